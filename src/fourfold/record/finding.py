"""A finding: one number, with its interval, its sample size and whom it is about."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from fourfold.record.base import Count, Scalar, Stored
from fourfold.record.basis import Basis

Verdict = Literal["pass", "fail", "inconclusive"]
Classic = Literal["inside", "outside"]
Group = dict[str, str | None]
Unit = Literal["percent", "points", "ratio", "number"]


class Metric(Stored):
    """How to put a metric into words."""

    title: str
    meaning: str = ""
    unit: Unit = "percent"
    """`points` is a difference of two percentages."""
    units: dict[str, Unit] = {}
    """Other units, for findings with one of these values among their params."""
    sentence: str | None = None
    """One finding in words, with $placeholders that the report fills from the finding and its basis."""


class Finding(Stored):
    check: str
    metric: str
    group: Group = {}
    """Empty for everyone. A null value stands for the rows where the column is missing."""
    reference: Group | None = None
    params: dict[str, Scalar] = {}
    """What else tells two findings of one metric apart."""
    value: float | None
    """Null where it is undefined; the note says why."""
    low: float | None = None
    high: float | None = None
    """With `low`, the plain 95% interval. Null beside a value means no upper limit."""
    n: Count
    basis: Basis | None = None
    share: float | None = None
    """The group's share of all rows."""
    exploratory: bool = False
    """An intersection, or something that a search turned up. It can fail but cannot hold back a pass."""
    chosen_from: Annotated[Count, Field(ge=1)] = 1
    """How many candidates the data chose this comparison from. The joint correction counts them all."""
    if_perfect: float | None = None
    """The value that a model which is always right would get, where that need not be the ideal."""
    note: str | None = None
    alternatives: dict[str, list[Basis]] = {}
    """By the id of a premise, what the number would be under its other readings."""

    # The policy sets the rest.
    rule: int | None = None
    """The place, among the policy's rules, of the one that matched."""
    band: tuple[float, float] | None = None
    joint: tuple[float, float | None] | None = None
    """The interval widened to hold, at 95%, together with those of the pillar's other gated findings."""
    verdict: Verdict | Literal["info"] = "info"
    indication: Verdict | None = None
    """The interval against the band, gated or not. Ungated, it is corrected for the groups of its metric alone."""
    classic: Classic | None = None
    """Where the bare value lies against the band. For an inconclusive finding, which way it leans."""
    holds_back: bool = False
    """Inconclusive, and important enough to keep the audit from passing."""
    rows_needed: int | None = None
    """For an inconclusive finding, about what `n` would settle it if the value stayed as it is."""
    awaits: list[str] = []
    """The open premises that keep it from the verdict which its interval alone would give."""

    @property
    def pillar(self) -> str:
        return self.check.partition(".")[0]

    @property
    def is_of_unknown(self) -> bool:
        """Whether it is about the people whose group is missing or not disclosed."""
        return None in (*self.group.values(), *(self.reference or {}).values())

    def has(self, params: Mapping[str, Scalar]) -> bool:
        return all(key in self.params and self.params[key] == value for key, value in params.items())


_FIELDS = list(Finding.model_fields)
JUDGED = {name: Finding.model_fields[name].default for name in _FIELDS[_FIELDS.index("rule") :]}
"""The fields that a policy sets, as they are before it does."""


def group_name(group: Group) -> str:
    """Such as "sex = Female, race = (missing)"."""
    return ", ".join(f"{column} = {value_name(value)}" for column, value in group.items()) or "everyone"


def value_name(value: str | None) -> str:
    return "(missing)" if value is None else value
