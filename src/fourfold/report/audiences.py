"""The report for each kind of reader. Each page leads with what that reader decides."""

from collections import Counter
from typing import NamedTuple

from fourfold.record import numbers
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.names import join_names
from fourfold.record.narrative import Narrative
from fourfold.record.policy import PILLARS
from fourfold.report import scans
from fourfold.report.advice import explain, next_steps
from fourfold.report.figures import templates
from fourfold.report.formats import common
from fourfold.report.highlights import by_severity, highlights
from fourfold.report.page import contents
from fourfold.report.plain_words import in_plain_words
from fourfold.report.words import ReportWording

_MAX_FINDINGS = 4
_MAX_STEPS = 6


class Gate(NamedTuple):
    """One measure that the policy gates, as a line of the auditor's criteria."""

    pillar: str
    measure: str
    band: str
    why: str
    outcomes: str


def executive(record: Record, narrative: Narrative | None = None) -> str:
    """Return one page for someone who decides whether to go ahead."""
    record = in_plain_words(record)
    words = ReportWording(record)
    steps = next_steps(record)
    counts = Counter(finding.verdict for finding in record.findings)
    steps_per_pillar = max(_MAX_STEPS // max(len(steps), 1), 1)
    tally = (
        f"Of the findings that the policy gates, {counts['fail']:,} failed, {counts['pass']:,} passed and "
        f"{counts['inconclusive']:,} could not be settled."
    )
    shown = highlights(record, _MAX_FINDINGS)
    failures = by_severity((finding for finding in record.findings if finding.verdict == "fail"), words.gaps)
    page = templates().get_template("executive.html")
    return page.render(
        record=record,
        narrative=narrative,
        decision=_go_ahead(record),
        flags=False,
        words=words,
        pillars=PILLARS,
        is_scan=scans.is_scan(record),
        scan_lines=scans.scan_lines(record, words),
        explained=[(finding, explain(record, finding).explanation) for finding in shown],
        failures=failures if narrative or any(finding not in shown for finding in failures) else [],
        steps={pillar: of_pillar[:steps_per_pillar] for pillar, of_pillar in steps.items()},
        unrun=[run.title for run in record.checks if run.status != "done"],
        tally=tally,
    )


def _go_ahead(record: Record) -> str:
    """Return what the verdict means for the decision to use what was audited."""
    subject = "the model" if record.model else "the system that was audited"
    if scans.is_scan(record):
        subject = "this data"
    if record.verdict == "fail":
        return f"Do not approve {subject} as it stands: it is outside the limits of the {record.policy.name} policy."
    if record.open_premises:
        return f"Do not decide on {subject} yet: a question must be answered first."
    if record.verdict == "inconclusive":
        return f"Do not approve {subject} on this evidence: it shows no failure, and is not enough for a pass."
    return f"Nothing that the {record.policy.name} policy judged stands against approving {subject}."


def auditor(record: Record, narrative: Narrative | None = None) -> str:
    """Return the report for someone who decides whether the evidence can carry an opinion."""
    record = in_plain_words(record)
    variables = contents(record)
    words = variables["words"]
    page = templates().get_template("auditor.html")
    return page.render(
        variables,
        narrative=narrative,
        decision=_reliance(record),
        flags=False,
        link="#{}".format,
        policy_hash=common.policy_hash(record.policy),
        gates=_gates(record, words),
        unsettled=by_severity((finding for finding in record.findings if finding.holds_back), words.gaps),
    )


def _reliance(record: Record) -> str:
    """Return what limits an opinion that is based on this audit."""
    counts = {
        ("open question", "open questions"): len(record.open_premises),
        ("check that ended in an error", "checks that ended in an error"): _runs(record, "error"),
        ("required measure that is missing", "required measures that are missing"): len(record.overall.missing),
        ("unsettled finding", "unsettled findings"): sum(finding.holds_back for finding in record.findings),
        ("check that did not run", "checks that did not run"): _runs(record, "skipped"),
        ("row that was left out", "rows that were left out"): sum(part.count for part in record.data.reading.left_out),
    }
    limits = [f"{count:,} {one if count == 1 else many}" for (one, many), count in counts.items() if count]
    if not limits:
        return "Every check ran on the data as it was given, and nothing that could hold back a pass is unsettled."
    return f"An opinion on this evidence must allow for {join_names(limits)}."


def _runs(record: Record, status: str) -> int:
    return sum(run.status == status for run in record.checks)


def _gates(record: Record, words: ReportWording) -> list[Gate]:
    """Return a line for each metric and rule that gates any finding."""
    families: dict[tuple[str, str, int], list[Finding]] = {}
    for finding in record.findings:
        if finding.verdict != "info" and finding.rule is not None:
            families.setdefault((finding.check, finding.metric, finding.rule), []).append(finding)
    gates = []
    for (_, _, rule), findings in families.items():
        metric = words.metric(findings[0])
        bands = dict.fromkeys(numbers.band(finding.band, metric.unit) for finding in findings if finding.band)
        why = record.policy.rules[rule].why or ""
        gates.append(Gate(findings[0].pillar, metric.title, "; ".join(bands), why, common.gated_counts(findings)))
    return gates


def engineer(record: Record, narrative: Narrative | None = None) -> str:
    """Return the report for someone who decides what to change first."""
    variables = contents(record)
    page = templates().get_template("engineer.html")
    return page.render(variables, narrative=narrative, link="#{}".format)
