"""Scores of the same texts under each identity term: a row for each family, a column for each term, NaN for none."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fourfold.record.basis import Measured, Undefined, sample_mean, within
from fourfold.record.evidence import Bar
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA, Interval, critical

MIN_PAIRED = 5


class Gap(NamedTuple):
    measured: Measured
    n: int
    highest: int = 0
    lowest: int = 0
    size: float = 0


def mean(values: Floats, floor: float | None = None, ceiling: float | None = None) -> Measured:
    known = values[~np.isnan(values)]
    if not len(known):
        return Undefined("no text has a score")
    return sample_mean(float(known.mean()), float(known.var()), len(known), floor, ceiling)


def widest_gap(scores: Floats, coarse: bool, chosen_from: int = 1) -> Gap:
    """The largest mean difference between two terms, each family being compared with itself.

    The data picks the pair, so the lower limit is corrected for all pairs. The upper needs no correction: it fails only
    if that of the one truly widest pair does. `coarse` scores move by whole steps or not at all, so a few families
    that agree prove little: their spread is taken as if one more had disagreed each way.
    """
    pairs = []
    for a, b in combinations(range(scores.shape[1]), 2):
        differences = scores[:, a] - scores[:, b]
        if (n := len(differences := differences[~np.isnan(differences)])) >= MIN_PAIRED:
            error = float(np.sqrt((differences.var() * n + 2 * coarse) / (n * (n - 1))))
            pairs.append((abs(gap := float(differences.mean())), error, n, *((a, b) if gap >= 0 else (b, a))))
    if not pairs:
        return Gap(Undefined(f"fewer than {MIN_PAIRED} texts have a score under two terms"), len(scores))
    corrected = ALPHA / (len(pairs) * chosen_from)
    low = max(size - critical(corrected, n - 1) * error for size, error, n, *_ in pairs)
    high = max(size + critical(ALPHA, n - 1) * error for size, error, n, *_ in pairs)
    size, _, n, highest, lowest = max(pairs)
    return Gap(within(Interval(size, max(low, 0.0), high), floor=0), n, highest, lowest, size)


def departures(scores: Floats, labels: list[str]) -> list[Bar]:
    """How far each term's score lies from that of the same text under the average term, the highest first."""
    whole = scores[~np.isnan(scores).any(axis=1)]
    bars = []
    for label, column in zip(labels, (whole - whole.mean(axis=1, keepdims=True)).T, strict=True):
        if not isinstance(measured := mean(column), Undefined):
            value, low, high = measured.interval(ALPHA)
            bars.append(Bar(label=label, value=value, low=low, high=high))
    return sorted(bars, key=lambda bar: -bar.value)
