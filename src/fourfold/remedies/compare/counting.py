"""Which findings count: those whose worsening is a regression."""

from fourfold.policy import rules
from fourfold.record.audit import Record
from fourfold.record.finding import Finding

PERFORMANCE = ("accuracy", "balanced_accuracy", "auc", "mae", "rmse", "iou", "quality", "correct")
RARE_SHARE = 1 / 3
"""A class is rare where it has less than this share of the rows, and is not the commonest."""
MAX_CLASSES = 25
"""With more classes than this, their recalls would blunt every other test of the comparison."""


def counting(record: Record, other: Record) -> set[int]:
    """Return the identities of the record's findings that are gated, scored, or say how well the model performs."""
    found = {id(finding) for finding in [*_overall(record, other), *_rare_recalls(record)]}
    policy = record.policy
    for finding, places in zip(record.findings, rules.matches(record, policy), strict=True):
        scored = next((score for place in places if (score := policy.rules[place].score) is not None), False)
        if finding.verdict != "info" or scored:
            found.add(id(finding))
    return found


def is_overall(finding: Finding) -> bool:
    """Return whether the finding says how well the model performs for everyone, whichever check measured it."""
    if finding.metric not in PERFORMANCE or finding.group or "class" in finding.params:
        return False
    return finding.pillar == "performance" or finding.check == "fairness.groups"


def _overall(record: Record, other: Record) -> list[Finding]:
    """The group audit measures everyone too, and stands in where an audit has no such finding under performance."""
    own, theirs = (
        {finding.metric for finding in side.findings if finding.pillar == "performance"} for side in (record, other)
    )
    return [
        finding
        for finding in record.findings
        if is_overall(finding) and (finding.pillar == "performance" or finding.metric not in own & theirs)
    ]


def _rare_recalls(record: Record) -> list[Finding]:
    """Accuracy follows the recall of the commonest class, and can stand still while that of a rare one collapses."""
    recalls = [finding for finding in record.findings if finding.pillar == "performance" and finding.metric == "recall"]
    if not recalls or len(record.outcome.classes) > MAX_CLASSES:
        return []
    sizes = {finding.params.get("class"): finding.n for finding in recalls}.values()
    return [finding for finding in recalls if finding.n < min(RARE_SHARE * sum(sizes), max(sizes))]
