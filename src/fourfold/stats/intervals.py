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
"""The error rate of an interval that is not corrected for multiple comparisons."""
_MAX_EXACT_COUNT = 3.5
"""With no more successes or failures than this, a wide interval is Clopper and Pearson's."""


class Interval(NamedTuple):
    """An estimate with its lower and upper confidence limits."""

    value: float
    low: float
    high: float


@lru_cache(maxsize=1024)
def critical_value(alpha: float, dof: float | None = None) -> float:
    """Return the two-sided critical value of Student's t with `dof` degrees of freedom, or else of the normal."""
    if dof is None:
        return -NormalDist().inv_cdf(alpha / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(dof, alpha / 2))


# One rate is part of a dozen findings, each of which is measured, judged and rolled up.
@lru_cache(maxsize=4096)
def wilson(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    """Return Wilson's score interval for a rate observed in `size` trials."""
    rate = float(rate)
    shrink = critical_value(alpha) ** 2 / float(size)
    centre = (rate + shrink / 2) / (1 + shrink)
    half_width = math.sqrt(shrink * rate * (1 - rate) + shrink**2 / 4) / (1 + shrink)
    low = 0.0 if rate == 0 else min(max(centre - half_width, 0.0), rate)
    high = 1.0 if rate == 1 else max(min(centre + half_width, 1.0), rate)
    return Interval(rate, low, high)


@lru_cache(maxsize=4096)
def rate_interval(rate: float, size: float, alpha: float = ALPHA) -> Interval:
    """Return Wilson's interval for a rate, widened at confidence levels above 95%.

    A binomial count is skewed, so far out in the tails Wilson's interval is too narrow on the side nearer 0 or 1. At a
    rate of 2% that would double the false alarms. So it is widened to the skew-corrected score interval (Gart and Nam
    1988), or to Clopper and Pearson's exact interval where successes or failures are few.
    """
    score = wilson(rate, size, alpha)
    if alpha >= ALPHA:
        return score
    successes = rate * size
    failures = (1 - rate) * size
    skew = (critical_value(alpha) ** 2 - 1) / 6
    if min(successes, failures) > max(_MAX_EXACT_COUNT, 2 * skew):
        _, low, high = wilson((successes - skew) / (size - 2 * skew), (size - 2 * skew) ** 2 / size, alpha)
    else:
        from scipy.special import betaincinv

        low = float(betaincinv(successes, failures + 1, alpha / 2)) if successes else 0.0
        high = float(betaincinv(successes + 1, failures, 1 - alpha / 2)) if failures else 1.0
    return Interval(score.value, min(score.low, low), max(score.high, high))


def _combine_errors(a: float, b: float, correlation: float) -> float:
    """Return the margin of error of a difference, from the margins of error of its two terms."""
    return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0.0))


def difference(a: Interval, b: Interval, correlation: float = 0.0) -> Interval:
    """Return the MOVER interval of a - b."""
    value = a.value - b.value
    return Interval(
        value,
        value - _combine_errors(a.value - a.low, b.high - b.value, correlation),
        value + _combine_errors(a.high - a.value, b.value - b.low, correlation),
    )


def _ratio_lower_limit(a: Interval, b: Interval, correlation: float) -> float:
    """Return the lower limit of a / b, which is the r at which the lower MOVER limit of a - r * b is zero."""
    a_error = a.value - a.low
    b_error = b.high - b.value
    # A lower limit can be above 0 and still vanish beside the value.
    if a_error >= a.value:
        return 0.0
    cross = a.value * b.value - correlation * a_error * b_error
    constant = a.value**2 - a_error**2
    quadratic = b.value**2 - b_error**2
    # This form of the root stays finite where the quadratic coefficient is zero.
    divisor = cross + math.sqrt(max(cross**2 - constant * quadratic, 0.0))
    # The products of tiny values underflow to zero, and then nothing is known of the limit.
    return constant / divisor if divisor else 0.0


@lru_cache(maxsize=4096)
def ratio(a: Interval, b: Interval, correlation: float = 0.0) -> Interval:
    """Return the MOVER interval of a / b. Its upper limit may be infinite.

    Neither quantity may be negative, and b's value must be positive.
    """
    value = a.value / b.value
    inverse_low = _ratio_lower_limit(b, a, correlation)
    high = 1 / inverse_low if inverse_low else math.inf
    return Interval(value, min(_ratio_lower_limit(a, b, correlation), value), max(high, value))


def mean(parts: Sequence[Interval]) -> Interval:
    """Return the MOVER interval of the mean of independent quantities."""
    value = math.fsum(part.value for part in parts) / len(parts)
    return Interval(
        value,
        value - math.hypot(*(part.value - part.low for part in parts)) / len(parts),
        value + math.hypot(*(part.high - part.value for part in parts)) / len(parts),
    )


def farthest(parts: Sequence[Interval], neutral: float) -> Interval:
    """Return the interval of whichever part is farthest from `neutral`.

    It covers every value that the farthest part can take as each part ranges over its own interval.
    """
    min_distance = max(max(part.low - neutral, neutral - part.high, 0.0) for part in parts)
    limits: list[float] = []
    for part in parts:
        if part.low <= neutral - min_distance + 1e-12:
            limits += [part.low, min(part.high, neutral - min_distance)]
        if part.high >= neutral + min_distance - 1e-12:
            limits += [max(part.low, neutral + min_distance), part.high]
    value = max((part.value for part in parts), key=lambda value: abs(value - neutral))
    return Interval(value, min([*limits, value]), max([*limits, value]))
