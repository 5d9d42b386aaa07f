"""What a finding's number came from: enough to work out its interval again at any level.

A basis is a small tree. Its leaves are counts or estimates, and its branches combine them.
`interval(alpha, times)` gives the value and its limits, as if there were `times` as many rows.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from fourfold.record.base import LARGEST, Stored
from fourfold.stats import intervals
from fourfold.stats.intervals import Interval


class Share(Stored):
    """A rate."""

    kind: Literal["share"] = "share"
    hits: Annotated[float, Field(ge=0)]
    total: Annotated[float, Field(gt=0)]
    size: Annotated[float, Field(gt=0, le=LARGEST)] | None = None
    """The effective sample size, where it is not the total: with weights, or for the pairs of an AUC."""
    undecided: Annotated[float, Field(ge=0)] = 0
    """Rows that may or may not be hits. They raise the upper limit only."""

    def interval(self, alpha: float, times: float = 1) -> Interval:
        size = (self.size or self.total) * times
        sure = intervals.share(min(self.hits / self.total, 1.0), size, alpha)
        if not self.undecided:
            return sure
        most = min((self.hits + self.undecided) / self.total, 1.0)
        return sure._replace(high=intervals.share(most, size, alpha).high)


class Estimate(Stored):
    """A number with a standard error on each side."""

    kind: Literal["estimate"] = "estimate"
    estimate: float
    below: Annotated[float, Field(ge=0)]
    above: Annotated[float, Field(ge=0)]
    dof: Annotated[float, Field(gt=0)] | None = None
    """Degrees of freedom, for Student's t."""
    floor: float | None = None
    ceiling: float | None = None

    def interval(self, alpha: float, times: float = 1) -> Interval:
        reach = intervals.critical(alpha, self.dof and self.dof * times) / math.sqrt(times)
        low = max(self.estimate - reach * self.below, -math.inf if self.floor is None else self.floor)
        high = min(self.estimate + reach * self.above, math.inf if self.ceiling is None else self.ceiling)
        return Interval(self.estimate, min(low, self.estimate), max(high, self.estimate))


class F1(Stored):
    """2J / (1 + J), where J is the share of true positives among all but the true negatives."""

    kind: Literal["f1"] = "f1"
    of: Share

    def interval(self, alpha: float, times: float = 1) -> Interval:
        return Interval(*(2 * j / (1 + j) for j in self.of.interval(alpha, times)))


class Mean(Stored):
    kind: Literal["mean"] = "mean"
    of: Annotated[list["Basis"], Field(min_length=1)]

    def interval(self, alpha: float, times: float = 1) -> Interval:
        return intervals.mean([part.interval(alpha, times) for part in self.of])


class Contrast(Stored):
    """One quantity against another."""

    kind: Literal["difference", "ratio"]
    of: "Basis"
    against: "Basis"
    correlation: Annotated[float, Field(ge=-1, le=1)] = 0

    def interval(self, alpha: float, times: float = 1) -> Interval:
        combine = intervals.ratio if self.kind == "ratio" else intervals.difference
        return combine(self.of.interval(alpha, times), self.against.interval(alpha, times), self.correlation)


class Farthest(Stored):
    """Whichever part lies farthest from the neutral value."""

    kind: Literal["farthest"] = "farthest"
    of: Annotated[list["Basis"], Field(min_length=1)]
    neutral: float

    def interval(self, alpha: float, times: float = 1) -> Interval:
        parts = [part.interval(alpha / len(self.of), times) for part in self.of]
        return intervals.farthest(parts, self.neutral)


class Extremes(Stored):
    """The highest part less the lowest, or the lowest over the highest."""

    kind: Literal["widest_gap", "lowest_ratio"]
    of: Annotated[list["Basis"], Field(min_length=2)]

    def interval(self, alpha: float, times: float = 1) -> Interval:
        # Any part could be an extreme, so their intervals must hold together.
        values, lows, highs = zip(*(part.interval(alpha / len(self.of), times) for part in self.of), strict=True)
        if self.kind == "widest_gap":
            return Interval(max(values) - min(values), max(max(lows) - min(highs), 0.0), max(highs) - min(lows))
        return Interval(
            min(values) / max(values), min(lows) / max(highs), min(min(highs) / max(max(lows), 1e-300), 1.0)
        )


Basis = Annotated[Share | Estimate | F1 | Mean | Contrast | Farthest | Extremes, Field(discriminator="kind")]


@dataclass(frozen=True)
class Undefined:
    """Stands where a basis cannot be had, and passes through every combination."""

    reason: str


Measured = Basis | Undefined


def mean_of(parts: list[Measured]) -> Measured:
    defined = [part for part in parts if not isinstance(part, Undefined)]
    return Mean(of=defined) if len(defined) == len(parts) else _first_undefined(parts)


def farthest_of(parts: list[Measured], neutral: float) -> Measured:
    defined = [part for part in parts if not isinstance(part, Undefined)]
    return Farthest(of=defined, neutral=neutral) if len(defined) == len(parts) else _first_undefined(parts)


def extremes_of(kind: Literal["widest_gap", "lowest_ratio"], parts: list[Measured]) -> Measured:
    """Over the parts that are defined."""
    defined = [part for part in parts if not isinstance(part, Undefined)]
    if len(defined) < 2:
        return Undefined("fewer than two groups have a value")
    if kind == "lowest_ratio" and not any(map(value_of, defined)):
        return Undefined("every group's value is 0")
    return Extremes(kind=kind, of=defined)


def _first_undefined(parts: list[Measured]) -> Undefined:
    return next(part for part in parts if isinstance(part, Undefined))


def contrast(kind: Literal["difference", "ratio"], of: Measured, against: Measured, correlation: float = 0) -> Measured:
    """A group's number against its reference group's."""
    if isinstance(of, Undefined):
        return of
    if isinstance(against, Undefined):
        return Undefined(f"in the reference group, {against.reason}")
    if kind == "ratio":
        divisor = against.interval(intervals.ALPHA).value
        if divisor == 0:
            return Undefined("the reference group's value is 0; see the difference, or name another reference")
        if divisor < 0 or of.interval(intervals.ALPHA).value < 0:
            return Undefined("a ratio of negative values has no meaning; see the difference")
    return Contrast(kind=kind, of=of, against=against, correlation=correlation)


def sample_mean(
    mean: float, variance: float, size: float, floor: float | None = None, ceiling: float | None = None
) -> Measured:
    """The mean of `size` independent values, whose variance was found by dividing by `size`."""
    if size < 2 - 1e-9:
        return Undefined("fewer than two rows")
    error = math.sqrt(max(variance, 0.0) / (size - 1))
    return Estimate(estimate=mean, below=error, above=error, dof=size - 1, floor=floor, ceiling=ceiling)


def root_of(measured: Measured) -> Measured:
    """The square root of an estimate, with the roots of its limits as its own."""
    if not isinstance(measured, Estimate):
        return measured
    return within(Interval(*(math.sqrt(max(x, 0.0)) for x in measured.interval(intervals.ALPHA))), floor=0)


def within(interval: Interval, floor: float | None = None, ceiling: float | None = None) -> Estimate:
    """The basis of a plain interval that was worked out some other way, such as by resampling."""
    z = intervals.critical(intervals.ALPHA)
    below, above = max(interval.value - interval.low, 0.0) / z, max(interval.high - interval.value, 0.0) / z
    return Estimate(estimate=interval.value, below=below, above=above, floor=floor, ceiling=ceiling)


def area(auc: float, positives: float, negatives: float, size: float) -> Share:
    """An AUC is the share of pairs, one row of each kind, that are ranked rightly."""
    return Share(hits=auc * positives * negatives, total=positives * negatives, size=size)


def value_of(measured: Measured) -> float | None:
    return None if isinstance(measured, Undefined) else measured.interval(intervals.ALPHA).value
