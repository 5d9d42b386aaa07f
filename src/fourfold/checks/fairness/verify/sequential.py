"""Tests that may stop as soon as the draws settle the question. Outcomes in, verdicts out.

A rate is tested by Wald's (1945) sequential probability ratio test. A gap between groups is tested by a confidence
sequence for each group's rate (Robbins 1970), whose limits hold at every draw at once.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import Interval

Outcome = Literal["fair", "unfair", "undecided"]
_LOOKS = np.unique(np.ceil(10 * 1.1 ** np.arange(220))).astype(np.int64)
"""A gap is looked at whenever the draws have grown by a tenth."""


class RateTest(NamedTuple):
    outcome: Outcome
    path: Floats
    """The log likelihood ratio after each draw, up to the one that decided."""
    hits: int


class GapTest(NamedTuple):
    outcome: Outcome
    draws: Ints
    """At each look, up to the one that decided."""
    gap: Floats
    """The highest rate less the lowest."""
    low: Floats
    high: Floats
    hits: Ints
    totals: Ints
    """With `hits`, by group at the last look."""


def boundaries(alpha: float, beta: float) -> tuple[float, float]:
    """Fair at or below the first, and unfair at or above the second."""
    return math.log(beta / (1 - alpha)), math.log((1 - beta) / alpha)


def sprt(hits: Mask, threshold: float, margin: float, alpha: float, beta: float) -> RateTest:
    """Of independent draws. `alpha` bounds a false "unfair" where the rate is at most `threshold - margin`, and
    `beta` a false "fair" where it is at least `threshold + margin`. Nothing is promised between."""
    low, high = threshold - margin, threshold + margin
    path = np.cumsum(np.where(hits, math.log(high / low), math.log((1 - high) / (1 - low))))
    fair, unfair = boundaries(alpha, beta)
    if not len(ends := np.flatnonzero((path <= fair) | (path >= unfair))):
        return RateTest("undecided", path, int(hits.sum()))
    draws = ends[0] + 1
    return RateTest("fair" if path[ends[0]] <= fair else "unfair", path[:draws], int(hits[:draws].sum()))


def limit(hits: Any, totals: Any, alpha: float, end: Literal[0, 1]) -> Floats:
    """The lower (0) or upper (1) limit on a rate. The chance that either ever fails is at most `alpha`.

    A rate is ruled out once the Jeffreys mixture explains the draws 1/alpha times better (Ville's inequality).
    """
    from scipy.special import betaln, xlogy

    hits, misses = np.asarray(hits, np.float64), np.asarray(totals - hits, np.float64)
    least = betaln(hits + 0.5, misses + 0.5) - betaln(0.5, 0.5) + math.log(alpha)
    inside, outside = hits / np.maximum(totals, 1), np.full(hits.shape, float(end))
    for _ in range(30):
        middle = (inside + outside) / 2
        kept = xlogy(hits, middle) + xlogy(misses, 1 - middle) > least
        inside, outside = np.where(kept, middle, inside), np.where(kept, outside, middle)
    return outside


def rate_interval(hits: int, total: int, alpha: float) -> Interval:
    """It holds whatever made the draws stop."""
    return Interval(hits / total, float(limit(hits, total, alpha, 0)), float(limit(hits, total, alpha, 1)))


def gap_limits(hits: Ints, totals: Ints, alpha: float, beta: float) -> tuple[Floats, Floats, Floats]:
    """The widest gap, and limits that are ever too high with chance `alpha` and too low with chance `beta`.

    Groups run along the last axis. Any two could seem far apart, so the lower limit shares its risk among them all.
    The upper fails only if it does for one of the two that truly are farthest apart.
    """
    each = alpha / hits.shape[-1]
    low = limit(hits, totals, each, 0).max(axis=-1) - limit(hits, totals, each, 1).min(axis=-1)
    high = limit(hits, totals, beta / 2, 1).max(axis=-1) - limit(hits, totals, beta / 2, 0).min(axis=-1)
    rates, seen = hits / np.maximum(totals, 1), totals > 0
    gap = rates.max(axis=-1, where=seen, initial=0) - rates.min(axis=-1, where=seen, initial=1)
    return np.maximum(gap, 0), np.maximum(low, 0), high


def gap_test(groups: Ints, favored: Mask, count: int, threshold: float, alpha: float, beta: float) -> GapTest:
    """Is the widest gap in the rates of `count` groups above the threshold? There is at least one draw."""
    draws = np.append(_LOOKS[: np.searchsorted(_LOOKS, len(groups))], len(groups))
    cells = np.searchsorted(draws, np.arange(len(groups)), side="right") * count + groups
    hits, totals = (
        np.bincount(own, minlength=len(draws) * count).reshape(-1, count).cumsum(axis=0)
        for own in (cells[favored], cells)
    )
    gap, low, high = gap_limits(hits, totals, alpha, beta)
    ends = np.flatnonzero((low > threshold) | (high <= threshold))
    last = ends[0] if len(ends) else len(draws) - 1
    outcome: Outcome = "unfair" if low[last] > threshold else "fair" if high[last] <= threshold else "undecided"
    kept = slice(last + 1)
    return GapTest(outcome, draws[kept], gap[kept], low[kept], high[kept], hits[last], totals[last])
