"""A comparison, as comparison.json holds it."""

from typing import Literal

from fourfold.record.audit import Scores
from fourfold.record.base import Scalar, Stored
from fourfold.record.finding import Group, Unit, Verdict
from fourfold.record.premise import Premise

ChangeDirection = Literal["better", "worse", "same", "unclear"]
Ideal = Literal["high", "low"] | float
ComparisonVerdict = Literal["regression", "incomplete", "no regression"]
OpenIn = Literal["first", "later", "both"]


class AuditSummary(Stored):
    """The verdicts and scores of one of the audits."""

    name: str
    model: str | None
    data: str
    created: str
    verdict: Verdict
    scores: Scores
    pillars: dict[str, Verdict | None]


class FindingChange(Stored):
    """One finding's values in the first audit and in a later one."""

    check: str
    metric: str
    group: Group
    params: dict[str, Scalar]
    title: str
    unit: Unit
    ideal: Ideal
    before: float
    after: float
    verdicts: tuple[str, str]
    gain: float
    """How much nearer the ideal it came. A ratio's nearness is the lesser of itself and its inverse."""
    low: float
    high: float
    """With `low`, the gain's joint interval."""
    paired: bool
    direction: ChangeDirection
    counts: bool
    """Whether the policy gates or scores it, or it says how well the model performs. Only these can be a regression."""
    pillar: str
    """The pillar of its check, or performance where it says how well the model performs for everyone."""


class NotCompared(Stored):
    """Findings of one check that could not be compared, for one reason."""

    check: str
    reason: str
    findings: int
    blocks: bool
    """Whether the first audit had a gate here, so that a regression may hide behind it."""


class OpenQuestion(Stored):
    """A premise that is open in one of two audits, or in both."""

    premise: Premise
    open_in: OpenIn
    regression: bool
    """Whether it was settled in the first audit."""
    blocks: bool
    """Whether a regression may hide behind it."""


class BaselineComparison(Stored):
    """The comparison of one later audit with the first."""

    name: str
    verdict: ComparisonVerdict
    summary: str
    questions: list[OpenQuestion]
    notes: list[str]
    gaps: list[NotCompared]
    changes: list[FindingChange]


class ComparisonRecord(Stored):
    """The content of comparison.json."""

    format: Literal[1] = 1
    policy: str
    notes: list[str]
    audits: list[AuditSummary]
    comparisons: list[BaselineComparison]

    @property
    def regressed(self) -> bool:
        return any(comparison.verdict != "no regression" for comparison in self.comparisons)
