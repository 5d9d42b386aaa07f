"""The verdict of a pillar and of the audit, and the sentence that states it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from fourfold.record.audit import CheckRun
from fourfold.record.finding import Finding, Verdict, group_name
from fourfold.record.names import series
from fourfold.record.policy import Pillar, Policy
from fourfold.record.premise import Premise
from fourfold.record.questions import opening

_MAX_NAMED = 6


def unjudged(findings: Sequence[Finding], policy: Policy) -> tuple[list[str], float]:
    """The groups that were too small to judge, and the most of the rows that those of one column hold."""
    shares = {
        tuple(finding.group.items()): finding.share or 0.0
        for finding in findings
        if finding.verdict == "inconclusive" and policy.is_small(finding) and not finding.exploratory
        if not policy.only_fails(finding) and not finding.awaits
    }
    by_column: dict[tuple[str, ...], float] = defaultdict(float)
    for group, share in shares.items():
        by_column[tuple(column for column, _ in group)] += share
    names = [group_name(dict(group)) for group in sorted(shares, key=lambda group: -shares[group])]
    return names, max(by_column.values(), default=0.0)


def pillar_verdict(findings: Sequence[Finding], runs: Sequence[CheckRun], policy: Policy) -> Verdict | None:
    # What a search turns up can fail a pillar, and says nothing of the rest of it.
    verdicts = {f.verdict for f in findings if f.verdict == "fail" or not f.exploratory} - {"info"}
    if "fail" in verdicts:
        return "fail"
    if any(run.status == "error" for run in runs) or any(finding.holds_back for finding in findings):
        return "inconclusive"
    if not verdicts:
        return None
    judged_enough = "pass" in verdicts and unjudged(findings, policy)[1] <= policy.most_unjudged + 1e-12
    return "pass" if judged_enough else "inconclusive"


def overall_verdict(
    pillars: Mapping[Pillar, Verdict | None], findings: Sequence[Finding], runs: Sequence[CheckRun]
) -> Verdict:
    # A policy may gate findings that belong to no pillar, such as accuracy.
    if any(finding.verdict == "fail" for finding in findings):
        return "fail"
    held = "inconclusive" in pillars.values() or any(finding.holds_back for finding in findings)
    if held or any(run.status == "error" for run in runs):
        return "inconclusive"
    return "pass" if any(f.verdict == "pass" and not f.exploratory for f in findings) else "inconclusive"


def summary(
    verdict: Verdict,
    pillars: Mapping[Pillar, Verdict | None],
    findings: Sequence[Finding],
    runs: Sequence[CheckRun],
    policy: Policy,
    missing: Sequence[str],
    premises: Sequence[Premise],
    worse_off: Sequence[str],
) -> str:
    """Return the open questions and the stated premises, where each pillar stands, and who is worse off."""

    def those(wanted: Verdict | None) -> list[str]:
        return [pillar for pillar, own in pillars.items() if own == wanted]

    failed = list(dict.fromkeys(finding.pillar for finding in findings if finding.verdict == "fail"))
    passed, unsettled = those("pass"), those("inconclusive")
    clauses = [
        f"{words} {series(names)}"
        for words, names in (("fails on", failed), ("is inconclusive on", unsettled), ("passes on", passed))
        if names
    ]
    nothing = "No finding that the policy gates could be measured, so nothing has passed."
    sentences = [f"It {'; it '.join(clauses)}."] if clauses else [nothing] * (verdict != "pass")
    if verdict != "fail" and any(premise.status == "open" for premise in premises):
        sentences.insert(0, "There is no pass while a question is open.")
    sentences += worse_off
    if crashed := [run.id for run in runs if run.status == "error"]:
        sentences.append(f"{series(crashed)} ended in an error.")
    if missing:
        sentences.append(f"The policy asks for what was not measured: {series(missing)}.")
    names, share = unjudged(findings, policy)
    if names:
        more = [f"{len(names) - _MAX_NAMED:,} more"] * (len(names) > _MAX_NAMED)
        sentences.append(f"Too small to judge: {series(names[:_MAX_NAMED] + more)}.")
        if share > policy.most_unjudged + 1e-12:
            sentences.append(f"Such groups hold {share:.0%} of the rows, too many for a pass.")
    if clauses and those(None):
        sentences.append(f"Not judged: {series(those(None))}.")
    return " ".join(filter(None, [opening(premises), *sentences]))
