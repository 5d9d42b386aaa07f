"""Settles the premises that depend on the policy, and withholds the verdicts that rest on open ones."""

from collections.abc import Sequence

from fourfold.policy.verdicts import by_value, decide
from fourfold.record.finding import Finding, Verdict
from fourfold.record.policy import Policy
from fourfold.record.premise import Premise
from fourfold.stats.intervals import ALPHA


def apply_premises(
    findings: Sequence[Finding], alphas: Sequence[float], premises: Sequence[Premise], policy: Policy
) -> tuple[list[Finding], list[Premise]]:
    """Return the findings with the verdicts that the premises allow, and the premises with their final status.

    The findings have been judged on their own intervals, each at the joint level that `alphas` gives for it.
    """
    awaited: dict[int, list[str]] = {}
    settled = []
    for premise in premises:
        if premise.status in ("given", "tested") or (premise.status == "immaterial" and not premise.settled_by):
            settled.append(premise)
            continue
        dependent = {
            index: finding
            for index, finding in enumerate(findings)
            if finding.verdict != "info" and premise.covers(finding)
        }
        if premise.settled_by in ("no_failure", "all_pass"):
            is_open, withheld = _weigh_alternatives(premise, dependent, alphas, policy)
        else:
            is_open = premise.settled_by is None or premise.id in policy.insists_on
            withheld = [index for index, finding in dependent.items() if is_open and _is_barred(finding, premise)]
        for index in withheld:
            awaited.setdefault(index, []).append(premise.id)
        settled.append(premise.model_copy(update={"status": "open" if is_open else "immaterial"}))
    judged = [
        _withhold(finding, awaited[index]) if index in awaited else finding for index, finding in enumerate(findings)
    ]
    return judged, settled


def _is_barred(finding: Finding, premise: Premise) -> bool:
    """Return whether an open premise withholds the verdict of a finding that rests on it."""
    is_explained = premise.explains_failure or any(scope.covers(finding) for scope in premise.explains_failure_of)
    return finding.verdict == "pass" or (finding.verdict == "fail" and is_explained)


def _weigh_alternatives(
    premise: Premise, dependent: dict[int, Finding], alphas: Sequence[float], policy: Policy
) -> tuple[bool, list[int]]:
    """Return whether the verdict depends on how the premise is read, and the findings whose verdict it withholds."""
    withheld = []
    any_fails = False
    always_fails = False
    other_fails = False
    for index, finding in dependent.items():
        other_verdicts = _alternative_verdicts(finding, premise, alphas[index], policy)
        other_fails |= "fail" in other_verdicts
        if finding.verdict == "fail":
            any_fails = True
            always_fails |= other_verdicts <= {"fail"}
            if premise.explains_failure and other_verdicts - {"fail"}:
                withheld.append(index)
        elif finding.verdict == "pass" and other_verdicts - {"pass"}:
            # What cannot hold back a pass by its own interval cannot do so by that of another reading.
            is_minor = finding.exploratory or policy.is_small(finding) or policy.only_fails(finding)
            if "fail" in other_verdicts or (premise.settled_by == "all_pass" and not is_minor):
                withheld.append(index)
    if always_fails or (any_fails and other_fails and not premise.explains_failure):
        return False, []
    return bool(withheld) or any_fails != other_fails, withheld


def _alternative_verdicts(finding: Finding, premise: Premise, alpha: float, policy: Policy) -> set[Verdict]:
    """Return the verdicts that the finding would get under the premise's other readings."""
    bases = finding.alternatives.get(premise.id)
    if finding.band is None or not bases:
        return set()
    values = [basis.interval(ALPHA).value for basis in bases]
    if policy.judge_by == "value" and not finding.exploratory:
        verdicts = {by_value(value, finding.band) for value in values}
    else:
        verdicts = {decide(basis, finding.band, alpha) for basis in bases}
    # Between two readings that fail on opposite sides of the band lies one that does not.
    if min(values) < finding.band[0] and max(values) > finding.band[1]:
        verdicts.add("inconclusive")
    return verdicts


def _withhold(finding: Finding, premise_ids: list[str]) -> Finding:
    update = {"verdict": "inconclusive", "indication": "inconclusive", "holds_back": True, "awaits": premise_ids}
    return finding.model_copy(update=update)
