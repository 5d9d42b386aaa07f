"""Score intervals for rates, and their combinations.

Rates get Wilson's (1927) interval. Sums, differences and ratios of them are combined by the method of
variance estimates recovery, MOVER (Newcombe 1998; Donner and Zou 2012), which keeps each side's asymmetry.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
"""The error rate of a plain interval."""
_FEW = 3.5


class Interval(NamedTuple):
    value: float
    low: float
    high: float


@lru_cache(maxsize=1024)
def critical(alpha: float, dof: float | None = None) -> float:
    """The two-sided critical value: Student's t given degrees of freedom, otherwise the normal's."""
    if dof is None:
        return -NormalDist().inv_cdf(alpha / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(dof, alpha / 2))


# One rate is part of a dozen findings, each of which is measured, judged and rolled up.
@lru_cache(maxsize=4096)
def wilson(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    rate, shrink = float(rate), critical(alpha) ** 2 / float(size)
    centre = (rate + shrink / 2) / (1 + shrink)
    half = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4) / (1 + shrink)
    low = 0.0 if rate == 0 else min(max(centre - half, 0.0), rate)
    high = 1.0 if rate == 1 else max(min(centre + half, 1.0), rate)
    return Interval(rate, low, high)


@lru_cache(maxsize=4096)
def share(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    """Wilson's interval. Far out in the tails it is too narrow on the side nearer 0 or 1, since a count is skewed: at
    a rate of 2% that would double the false alarms. So there it is widened to the skew-corrected score interval (Gart
    and Nam 1988), and where hits or misses are few, to Clopper and Pearson's exact one."""
    plain, hits, misses = wilson(rate, size, alpha), rate * size, (1 - rate) * size
    if alpha >= ALPHA:
        return plain
    skew = (critical(alpha) ** 2 - 1) / 6
    if min(hits, misses) > max(_FEW, 2 * skew):
        _, low, high = wilson((hits - skew) / (size - 2 * skew), (size - 2 * skew) ** 2 / size, alpha)
    else:
        from scipy.special import betaincinv

        low = float(betaincinv(hits, misses + 1, alpha / 2)) if hits else 0.0
        high = float(betaincinv(hits + 1, misses, 1 - alpha / 2)) if misses else 1.0
    return Interval(plain.value, min(plain.low, low), max(plain.high, high))


def _recovered(a: float, b: float, correlation: float) -> float:
    return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))


def difference(a: Interval, b: Interval, correlation: float = 0.0) -> Interval:
    value = a.value - b.value
    return Interval(
        value,
        value - _recovered(a.value - a.low, b.high - b.value, correlation),
        value + _recovered(a.high - a.value, b.value - b.low, correlation),
    )


def _ratio_floor(a: Interval, b: Interval, correlation: float) -> float:
    """The r at which the lower MOVER limit of a - r * b is zero."""
    below, above = a.value - a.low, b.high - b.value
    # A lower limit can be above 0 and still vanish beside the value.
    if below >= a.value:
        return 0.0
    cross = a.value * b.value - correlation * below * above
    top, bottom = a.value**2 - below**2, b.value**2 - above**2
    # This form of the quadratic's root stays finite where `bottom` is zero.
    divisor = cross + math.sqrt(max(cross**2 - top * bottom, 0.0))
    # The products of tiny amounts round to zero, and then nothing is known of the floor.
    return top / divisor if divisor else 0.0


@lru_cache(maxsize=4096)
def ratio(a: Interval, b: Interval, correlation: float = 0.0) -> Interval:
    """For quantities that cannot be negative, b's value being positive. The upper limit may be infinite."""
    value, inverse = a.value / b.value, _ratio_floor(b, a, correlation)
    high = 1 / inverse if inverse else math.inf
    return Interval(value, min(_ratio_floor(a, b, correlation), value), max(high, value))


def mean(parts: Sequence[Interval]) -> Interval:
    """Of independent quantities."""
    value = math.fsum(part.value for part in parts) / len(parts)
    return Interval(
        value,
        value - math.hypot(*(part.value - part.low for part in parts)) / len(parts),
        value + math.hypot(*(part.high - part.value for part in parts)) / len(parts),
    )


def farthest(parts: Sequence[Interval], neutral: float) -> Interval:
    """The part farthest from neutral, with every value that it takes as the parts range over their limits."""
    certain = max(max(part.low - neutral, neutral - part.high, 0.0) for part in parts)
    limits: list[float] = []
    for part in parts:
        if part.low <= neutral - certain + 1e-12:
            limits += [part.low, min(part.high, neutral - certain)]
        if part.high >= neutral + certain - 1e-12:
            limits += [max(part.low, neutral + certain), part.high]
    value = max((part.value for part in parts), key=lambda value: abs(value - neutral))
    return Interval(value, min([*limits, value]), max([*limits, value]))
