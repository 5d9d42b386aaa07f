"""Sequential tests, which may stop as soon as the draws settle the question.

A rate is tested by Wald's (1945) sequential probability ratio test. A gap between groups is tested by a confidence
sequence for each group's rate (Robbins 1970), whose limits hold at every draw at once.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import Interval

TestOutcome = Literal["fair", "unfair", "undecided"]
_LOOKS = np.unique(np.ceil(10 * 1.1 ** np.arange(220))).astype(np.int64)
"""A gap is looked at whenever the draws have grown by a tenth."""


class RateTest(NamedTuple):
    outcome: TestOutcome
    path: Floats
    """The log likelihood ratio after each draw, up to the one that decided."""
    hits: int


class GapTest(NamedTuple):
    """A test of the widest gap. `draws`, `gap`, `low` and `high` have an entry for each look, up to the last."""

    outcome: TestOutcome
    draws: Ints
    gap: Floats
    """The highest rate less the lowest."""
    low: Floats
    high: Floats
    hits: Ints
    """Each group's favorable draws at the last look."""
    totals: Ints
    """Each group's draws at the last look."""


def boundaries(alpha: float, beta: float) -> tuple[float, float]:
    """Return the log likelihood ratios at or below which a rate is fair, and at or above which it is unfair."""
    return math.log(beta / (1 - alpha)), math.log((1 - beta) / alpha)


def sprt(hits: Mask, threshold: float, margin: float, alpha: float, beta: float) -> RateTest:
    """Test whether the rate of `hits`, which are independent draws, is above the threshold.

    `alpha` bounds a false "unfair" where the rate is at most `threshold - margin`, and `beta` a false "fair" where it
    is at least `threshold + margin`. Nothing is promised between.
    """
    fair_rate = threshold - margin
    unfair_rate = threshold + margin
    on_hit = math.log(unfair_rate / fair_rate)
    on_miss = math.log((1 - unfair_rate) / (1 - fair_rate))
    path = np.cumsum(np.where(hits, on_hit, on_miss))
    fair, unfair = boundaries(alpha, beta)
    crossings = np.flatnonzero((path <= fair) | (path >= unfair))
    if not len(crossings):
        return RateTest("undecided", path, int(hits.sum()))
    draws = crossings[0] + 1
    return RateTest("fair" if path[crossings[0]] <= fair else "unfair", path[:draws], int(hits[:draws].sum()))


def limit(hits: Any, totals: Any, alpha: float, end: Literal[0, 1]) -> Floats:
    """Return the lower (0) or upper (1) limit on a rate. The probability that either ever fails is at most `alpha`.

    A rate is ruled out once the Jeffreys mixture explains the draws 1/alpha times better (Ville's inequality). The
    limit is found by bisection.
    """
    from scipy.special import betaln, xlogy

    misses = np.asarray(totals - hits, np.float64)
    hits = np.asarray(hits, np.float64)
    min_log_likelihood = betaln(hits + 0.5, misses + 0.5) - betaln(0.5, 0.5) + math.log(alpha)
    inside = hits / np.maximum(totals, 1)
    outside = np.full(hits.shape, float(end))
    for _ in range(30):
        middle = (inside + outside) / 2
        plausible = xlogy(hits, middle) + xlogy(misses, 1 - middle) > min_log_likelihood
        inside = np.where(plausible, middle, inside)
        outside = np.where(plausible, outside, middle)
    return outside


def rate_interval(hits: int, total: int, alpha: float) -> Interval:
    """Return an interval for the rate that holds whatever made the draws stop."""
    return Interval(hits / total, float(limit(hits, total, alpha, 0)), float(limit(hits, total, alpha, 1)))


def gap_limits(hits: Ints, totals: Ints, alpha: float, beta: float) -> tuple[Floats, Floats, Floats]:
    """Return the widest gap, and limits that are ever too high with probability `alpha`, or too low with `beta`.

    Groups run along the last axis. Any two could seem far apart, so the lower limit shares its risk among them all.
    The upper fails only if it does for one of the two that truly are farthest apart.
    """
    group_alpha = alpha / hits.shape[-1]
    low = limit(hits, totals, group_alpha, 0).max(axis=-1) - limit(hits, totals, group_alpha, 1).min(axis=-1)
    high = limit(hits, totals, beta / 2, 1).max(axis=-1) - limit(hits, totals, beta / 2, 0).min(axis=-1)
    rates = hits / np.maximum(totals, 1)
    seen = totals > 0
    gap = rates.max(axis=-1, where=seen, initial=0) - rates.min(axis=-1, where=seen, initial=1)
    return np.maximum(gap, 0), np.maximum(low, 0), high


def gap_test(groups: Ints, favored: Mask, count: int, threshold: float, alpha: float, beta: float) -> GapTest:
    """Test whether the widest gap in the rates of `count` groups is above the threshold. It needs at least one draw."""
    draws = np.append(_LOOKS[: np.searchsorted(_LOOKS, len(groups))], len(groups))
    first_look = np.searchsorted(draws, np.arange(len(groups)), side="right")
    cells = first_look * count + groups
    hits, totals = (
        np.bincount(counted, minlength=len(draws) * count).reshape(-1, count).cumsum(axis=0)
        for counted in (cells[favored], cells)
    )
    gap, low, high = gap_limits(hits, totals, alpha, beta)
    decisive = np.flatnonzero((low > threshold) | (high <= threshold))
    last = decisive[0] if len(decisive) else len(draws) - 1
    outcome: TestOutcome = "undecided"
    if low[last] > threshold:
        outcome = "unfair"
    elif high[last] <= threshold:
        outcome = "fair"
    looks = slice(last + 1)
    return GapTest(outcome, draws[looks], gap[looks], low[looks], high[looks], hits[last], totals[last])
