"""Named fairness criteria, rolled up over the groups of each protected column."""

from collections import defaultdict
from collections.abc import Sequence

from fourfold.policy.verdicts import decide, joint_alpha
from fourfold.record.base import Scalar
from fourfold.record.finding import Classic, Finding, Verdict
from fourfold.record.policy import Criterion, Policy, RollUp

_Key = tuple[tuple[str, ...], tuple[tuple[str, Scalar], ...]]


def roll_ups(findings: Sequence[Finding], policy: Policy) -> list[RollUp]:
    compared = [finding for finding in findings if finding.band and len(finding.group) == 1]
    rolled = []
    for criterion in policy.criteria:
        parts: dict[_Key, list[Finding]] = defaultdict(list)
        for finding in compared:
            if finding.check == criterion.check and finding.metric in criterion.metrics:
                for columns in (tuple(finding.group), ()):
                    parts[columns, tuple(finding.params.items())].append(finding)
        rolled += [
            _roll_up(criterion, key, own)
            for key, own in sorted(parts.items(), key=lambda part: not part[0][0])
            # Without labels, part of a criterion cannot be measured, and the rest must not pass for all of it.
            if {finding.metric for finding in own} == set(criterion.metrics)
        ]
    return rolled


def _roll_up(criterion: Criterion, key: _Key, findings: Sequence[Finding]) -> RollUp:
    alpha = joint_alpha(findings)
    verdicts = {decide(finding.basis, finding.band, alpha) for finding in findings if finding.band}
    sides = {finding.classic for finding in findings}
    classic: Classic | None = "outside" if "outside" in sides else "inside" if "inside" in sides else None
    verdict: Verdict = "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
    return RollUp(criterion=criterion.name, columns=list(key[0]), params=dict(key[1]), classic=classic, verdict=verdict)
