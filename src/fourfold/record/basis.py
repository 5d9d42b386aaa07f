"""The counts and estimates behind a finding, from which its interval can be computed again at any level.

A basis is a small tree. Its leaves are counts or estimates, and its branches combine them. Every node has
`interval(alpha, times)`, which returns the value and its confidence limits as if there were `times` as many rows.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from fourfold.record.base import LARGEST, Stored
from fourfold.stats import intervals
from fourfold.stats.intervals import Interval

_NO_SPREAD = 1e-7
"""A standard error under this share of the range is rounding."""

Spent = Annotated[
    float,
    Field(
        ge=1e-6,
        le=1,
        description="Where a sample was looked at in rounds, the share of the error rate that this look had.",
    ),
]


class Share(Stored):
    """A proportion: `hits` out of `total`."""

    kind: Literal["share"] = "share"
    hits: Annotated[float, Field(ge=0)]
    total: Annotated[float, Field(gt=0)]
    size: Annotated[float, Field(gt=0, le=LARGEST)] | None = None
    """The effective sample size, where it is not the total: with weights, or for the pairs of an AUC."""
    undecided: Annotated[float, Field(ge=0)] = 0
    """The number of rows that may or may not be hits. They raise the upper limit only."""
    spent: Spent = 1

    def interval(self, alpha: float, times: float = 1) -> Interval:
        alpha *= self.spent
        size = (self.size or self.total) * times
        of_hits = intervals.rate_interval(min(self.hits / self.total, 1.0), size, alpha)
        if not self.undecided:
            return of_hits
        highest_share = min((self.hits + self.undecided) / self.total, 1.0)
        return of_hits._replace(high=intervals.rate_interval(highest_share, size, alpha).high)


class Estimate(Stored):
    """A point estimate with a standard error on each side."""

    kind: Literal["estimate"] = "estimate"
    estimate: float
    below: Annotated[float, Field(ge=0)]
    above: Annotated[float, Field(ge=0)]
    dof: Annotated[float, Field(gt=0)] | None = None
    """The degrees of freedom of Student's t. Without them, the interval is a normal one."""
    floor: float | None = None
    ceiling: float | None = None
    logarithmic: bool = False
    """Whether the errors are those of the estimate's logarithm."""
    spent: Spent = 1

    def interval(self, alpha: float, times: float = 1) -> Interval:
        alpha *= self.spent
        critical_value = intervals.critical_value(alpha, self.dof and self.dof * times) / math.sqrt(times)
        if self.logarithmic:
            below, above = (math.exp(min(critical_value * error, 100)) for error in (self.below, self.above))
            return Interval(self.estimate, self.estimate / below, self.estimate * above)
        floor = -math.inf if self.floor is None else self.floor
        ceiling = math.inf if self.ceiling is None else self.ceiling
        low = max(self.estimate - critical_value * self.below, floor)
        high = min(self.estimate + critical_value * self.above, ceiling)
        return Interval(self.estimate, min(low, self.estimate), max(high, self.estimate))


class F1(Stored):
    """The F1 score, 2J / (1 + J), where the Jaccard index J is TP / (TP + FP + FN)."""

    kind: Literal["f1"] = "f1"
    of: Share

    def interval(self, alpha: float, times: float = 1) -> Interval:
        return Interval(*(2 * jaccard / (1 + jaccard) for jaccard in self.of.interval(alpha, times)))


class Corrected(Stored):
    """A grader's share of accepted answers, corrected by people's marks on a random sample of them.

    It is q a + (1 - q) b, where people find a share a of the accepted answers right, and b of the rejected. A kind
    with no marks keeps the grader's verdict, and spans 0 to 1.
    """

    kind: Literal["corrected"] = "corrected"
    of: Share
    accepted: Share | None
    rejected: Share | None

    def interval(self, alpha: float, times: float = 1) -> Interval:
        q = min(self.of.hits / self.of.total, 1.0)
        a = self.accepted.interval(alpha, times) if self.accepted else Interval(1.0, 0.0, 1.0)
        b = self.rejected.interval(alpha, times) if self.rejected else Interval(0.0, 0.0, 1.0)
        value = q * a.value + (1 - q) * b.value
        q_error = math.sqrt(q * (1 - q) / ((self.of.size or self.of.total) * times))
        from_q = intervals.critical_value(alpha * self.of.spent) * q_error * (a.value - b.value)
        below = math.hypot(q * (a.value - a.low), (1 - q) * (b.value - b.low), from_q)
        above = math.hypot(q * (a.high - a.value), (1 - q) * (b.high - b.value), from_q)
        return Interval(value, max(value - below, 0.0), min(value + above, 1.0))


class Mean(Stored):
    """The unweighted mean of independent parts."""

    kind: Literal["mean"] = "mean"
    of: Annotated[list["Basis"], Field(min_length=1)]

    def interval(self, alpha: float, times: float = 1) -> Interval:
        return intervals.mean([part.interval(alpha, times) for part in self.of])


class Contrast(Stored):
    """The difference or the ratio of two quantities."""

    kind: Literal["difference", "ratio"]
    of: "Basis"
    against: "Basis"
    correlation: Annotated[float, Field(ge=-1, le=1)] = 0

    def interval(self, alpha: float, times: float = 1) -> Interval:
        combine = intervals.ratio if self.kind == "ratio" else intervals.difference
        return combine(self.of.interval(alpha, times), self.against.interval(alpha, times), self.correlation)


class Farthest(Stored):
    """The part that lies farthest from the neutral value."""

    kind: Literal["farthest"] = "farthest"
    of: Annotated[list["Basis"], Field(min_length=1)]
    neutral: float

    def interval(self, alpha: float, times: float = 1) -> Interval:
        parts = [part.interval(alpha / len(self.of), times) for part in self.of]
        return intervals.farthest(parts, self.neutral)


class Extremes(Stored):
    """The highest part minus the lowest, or the lowest divided by the highest."""

    kind: Literal["widest_gap", "lowest_ratio"]
    of: Annotated[list["Basis"], Field(min_length=2)]

    def interval(self, alpha: float, times: float = 1) -> Interval:
        # Any part could be an extreme, so their intervals must hold simultaneously.
        parts = [part.interval(alpha / len(self.of), times) for part in self.of]
        values, lows, highs = zip(*parts, strict=True)
        if self.kind == "widest_gap":
            narrowest_gap = max(max(lows) - min(highs), 0.0)
            return Interval(max(values) - min(values), narrowest_gap, max(highs) - min(lows))
        highest_ratio = min(min(highs) / max(max(lows), 1e-300), 1.0)
        return Interval(min(values) / max(values), min(lows) / max(highs), highest_ratio)


Basis = Annotated[
    Share | Estimate | F1 | Corrected | Mean | Contrast | Farthest | Extremes, Field(discriminator="kind")
]


@dataclass(frozen=True)
class Undefined:
    """The reason why a number cannot be measured. It takes the place of a basis, and so of any built on that one."""

    reason: str


Measured = Basis | Undefined
BasisT = TypeVar("BasisT", bound=Stored)


def at_look(basis: BasisT, spent: float) -> BasisT:
    """Return the basis as one look of several may state it, with only this share of any error rate."""
    update: dict[str, object] = {}
    for name, part in basis:
        if name == "spent":
            update[name] = spent
        elif isinstance(part, Stored):
            update[name] = at_look(part, spent)
        elif isinstance(part, list):
            update[name] = [at_look(each, spent) for each in part]
    return basis.model_copy(update=update)


def mean_of(parts: list[Measured]) -> Measured:
    """Return the mean of the parts, which is undefined if any of them is."""
    defined = _defined(parts)
    return Mean(of=defined) if len(defined) == len(parts) else _first_undefined(parts)


def farthest_of(parts: list[Measured], neutral: float) -> Measured:
    """Return the part farthest from the neutral value, which is undefined if any of them is."""
    defined = _defined(parts)
    return Farthest(of=defined, neutral=neutral) if len(defined) == len(parts) else _first_undefined(parts)


def extremes_of(kind: Literal["widest_gap", "lowest_ratio"], parts: list[Measured]) -> Measured:
    """Return the widest gap or the lowest ratio among the parts that are defined."""
    defined = _defined(parts)
    if len(defined) < 2:
        return Undefined("fewer than two groups have a value")
    if kind == "lowest_ratio" and not any(map(value_of, defined)):
        return Undefined("every group's value is 0")
    return Extremes(kind=kind, of=defined)


def _defined(parts: list[Measured]) -> list[Basis]:
    return [part for part in parts if not isinstance(part, Undefined)]


def _first_undefined(parts: list[Measured]) -> Undefined:
    return next(part for part in parts if isinstance(part, Undefined))


def contrast(kind: Literal["difference", "ratio"], of: Measured, against: Measured, correlation: float = 0) -> Measured:
    """Return the difference or the ratio of a group's number to its reference group's."""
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
    """Return the basis of the mean of `size` independent values. Give the variance that divides by `size`."""
    if size < 2 - 1e-9:
        return Undefined("fewer than two rows")
    error = math.sqrt(max(variance, 0.0) / (size - 1))
    return Estimate(estimate=mean, below=error, above=error, dof=size - 1, floor=floor, ceiling=ceiling)


def with_unseen_spread(mean: Measured) -> Measured:
    """Return a bounded mean of values that are all equal with room for others, where its interval would be a point.

    So many equal values rule out no more than a rate of zero does, and the others could lie at either bound.
    """
    if not isinstance(mean, Estimate) or mean.floor is None or mean.ceiling is None or mean.dof is None:
        return mean
    if max(mean.below, mean.above) > _NO_SPREAD * (mean.ceiling - mean.floor):
        return mean
    error = intervals.wilson(0, mean.dof + 1).high / intervals.critical_value(intervals.ALPHA, mean.dof)
    below = error * max(mean.estimate - mean.floor, 0.0)
    above = error * max(mean.ceiling - mean.estimate, 0.0)
    return mean.model_copy(update={"below": below, "above": above})


def root_of(measured: Measured) -> Measured:
    """Return the square root of an estimate, whose limits are the roots of the estimate's limits."""
    if not isinstance(measured, Estimate):
        return measured
    roots = Interval(*(math.sqrt(max(square, 0.0)) for square in measured.interval(intervals.ALPHA)))
    return from_interval(roots, floor=0)


def from_interval(interval: Interval, floor: float | None = None, ceiling: float | None = None) -> Estimate:
    """Return the basis of a 95% interval that was computed in some other way, such as by resampling."""
    z = intervals.critical_value(intervals.ALPHA)
    below = max(interval.value - interval.low, 0.0) / z
    above = max(interval.high - interval.value, 0.0) / z
    return Estimate(estimate=interval.value, below=below, above=above, floor=floor, ceiling=ceiling)


def auc_basis(auc: float, positives: float, negatives: float, size: float) -> Share:
    """Return the basis of an AUC: the share of the pairs of a positive and a negative row that are ranked correctly."""
    return Share(hits=auc * positives * negatives, total=positives * negatives, size=size)


def value_of(measured: Measured) -> float | None:
    """Return the point estimate, or None where it is undefined."""
    return None if isinstance(measured, Undefined) else measured.interval(intervals.ALPHA).value
