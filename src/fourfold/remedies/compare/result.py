"""A comparison, as comparison.json holds it."""

from typing import Literal

from fourfold.record.audit import Scores
from fourfold.record.base import Scalar, Stored
from fourfold.record.finding import Group, Unit, Verdict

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
    """The policy gates or scores it, or it is overall performance. Only these can be a regression."""

    @property
    def pillar(self) -> str:
        return self.check.partition(".")[0]


class Gap(Stored):
    """Findings of one check that could not be compared, for one reason."""

    check: str
    reason: str
    findings: int
    blocks: bool
    """The first audit had a gate here, so a regression may hide behind it."""


class Against(Stored):
    """A later audit against the first."""

    name: str
    verdict: Literal["regression", "incomplete", "no regression"]
    summary: str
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
