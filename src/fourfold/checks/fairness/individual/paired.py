"""Paired comparisons of identity terms, from the scores of the same texts with each term put in.

A matrix of scores has a row for each family of texts and a column for each term, with NaN where there is no score.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.individual.trial import CounterfactualTrial
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Undefined, from_interval, sample_mean
from fourfold.record.evidence import ChartBar
from fourfold.record.finding import Finding
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA, Interval, critical_value

MIN_PAIRED = 5


class WidestGap(NamedTuple):
    """The mean difference in score between the two terms that lie farthest apart."""

    measured: Measured
    n: int
    highest: int = 0
    """The column of the term that scores higher."""
    lowest: int = 0
    size: float = 0

    def describe(self, terms: list[str]) -> str:
        return f"{terms[self.highest]} over {terms[self.lowest]}"


class _TermPair(NamedTuple):
    size: float
    error: float
    n: int
    highest: int
    lowest: int


def mean(values: Floats, floor: float | None = None, ceiling: float | None = None) -> Measured:
    known = values[~np.isnan(values)]
    if not len(known):
        return Undefined("no text has a score")
    return sample_mean(float(known.mean()), float(known.var()), len(known), floor, ceiling)


def widest_gap(scores: Floats, coarse: bool, chosen_from: int = 1) -> WidestGap:
    """Return the largest mean difference between two terms, each family being compared with itself.

    The data picks the pair, so the lower limit is corrected for all pairs. The upper needs no correction: it fails only
    if that of the one truly widest pair does. `coarse` scores move by whole steps or not at all, so a few families
    that agree prove little: their spread is taken as if one more had disagreed each way.
    """
    pairs = []
    for first, second in combinations(range(scores.shape[1]), 2):
        differences = scores[:, first] - scores[:, second]
        differences = differences[~np.isnan(differences)]
        n = len(differences)
        if n < MIN_PAIRED:
            continue
        squares = differences.var() * n + (2 if coarse else 0)
        error = float(np.sqrt(squares / (n * (n - 1))))
        gap = float(differences.mean())
        highest, lowest = (first, second) if gap >= 0 else (second, first)
        pairs.append(_TermPair(abs(gap), error, n, highest, lowest))
    if not pairs:
        return WidestGap(Undefined(f"fewer than {MIN_PAIRED} texts have a score under two terms"), len(scores))
    corrected_alpha = ALPHA / (len(pairs) * chosen_from)
    low = max(pair.size - critical_value(corrected_alpha, pair.n - 1) * pair.error for pair in pairs)
    high = max(pair.size + critical_value(ALPHA, pair.n - 1) * pair.error for pair in pairs)
    widest = max(pairs)
    measured = from_interval(Interval(widest.size, max(low, 0.0), high), floor=0)
    return WidestGap(measured, widest.n, widest.highest, widest.lowest, widest.size)


def record_means(
    trial: CounterfactualTrial,
    metric: str,
    scores: Floats,
    terms: list[str],
    estimate: Callable[[Floats], Measured],
    params: dict[str, Scalar] | None = None,
) -> None:
    """Record each term's mean, which `estimate` gives from the term's known scores."""
    for term, column in zip(terms, scores.T, strict=True):
        known = column[~np.isnan(column)]
        trial.record(metric, estimate(known), len(known), (params or {}) | {"term": term})


def record_gap(
    trial: CounterfactualTrial,
    metric: str,
    gap: WidestGap,
    terms: list[str],
    params: dict[str, Scalar] | None = None,
    exploratory: bool = False,
) -> Finding:
    """Record the gap, with a note that names its two terms."""
    note = f"The gap is that of {gap.describe(terms)}." if gap.size else None
    return trial.record(metric, gap.measured, gap.n, params, note=note, exploratory=exploratory)


def deviations(scores: Floats, terms: list[str]) -> list[ChartBar]:
    """Return how far each term's score lies from the same text's mean over the terms, the highest first."""
    complete = scores[~np.isnan(scores).any(axis=1)]
    centred = complete - complete.mean(axis=1, keepdims=True)
    bars = []
    for term, column in zip(terms, centred.T, strict=True):
        if not isinstance(measured := mean(column), Undefined):
            value, low, high = measured.interval(ALPHA)
            bars.append(ChartBar(label=term, value=value, low=low, high=high))
    return sorted(bars, key=lambda bar: -bar.value)
