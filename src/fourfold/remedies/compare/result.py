"""A comparison, as comparison.json holds it."""

from typing import Literal

from fourfold.record.audit import Scores
from fourfold.record.base import Scalar, Stored
from fourfold.record.finding import Group, Unit, Verdict
from fourfold.record.premise import Premise

Direction = Literal["better", "worse", "same", "unclear"]
Ideal = Literal["high", "low"] | float


class Side(Stored):
    """One of the audits."""

    name: str
    model: str | None
    data: str
    created: str
    verdict: Verdict
    scores: Scores
    pillars: dict[str, Verdict | None]


class Change(Stored):
    """One finding, in the first audit and a later one."""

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
    direction: Direction
    counts: bool
    """The policy gates or scores it, or it says how well the model performs. Only these can be a regression."""
    pillar: str
    """That of its check, or performance where it says how well the model performs for everyone."""


class Gap(Stored):
    """Findings of one check that could not be compared, for one reason."""

    check: str
    reason: str
    findings: int
    blocks: bool
    """The first audit had a gate here, so a regression may hide behind it."""


class Question(Stored):
    """A premise that is open in one of two audits, or in both."""

    premise: Premise
    open_in: Literal["first", "later", "both"]
    regression: bool
    """It was settled in the first audit."""
    blocks: bool
    """A regression may hide behind it."""


class Against(Stored):
    """A later audit against the first."""

    name: str
    verdict: Literal["regression", "incomplete", "no regression"]
    summary: str
    questions: list[Question]
    notes: list[str]
    gaps: list[Gap]
    changes: list[Change]


class Compared(Stored):
    format: Literal[1] = 1
    policy: str
    notes: list[str]
    audits: list[Side]
    comparisons: list[Against]

    @property
    def regressed(self) -> bool:
        return any(each.verdict != "no regression" for each in self.comparisons)
