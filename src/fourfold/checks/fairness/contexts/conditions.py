"""What a context is made of: columns cut into bins, and conditions that are runs of those bins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.sample import SampleColumn
from fourfold.stats.arrays import Floats, Ints, Mask

_DECILES = np.arange(1, 10) / 10
_PLAY = 0.02
"""How far from its decile, as a share of the rows, a cut may move in order to be a round number."""
_MAX_VALUES = 64
"""Numbers with no more values than this may be codes, so each value is a condition too."""
LONGEST_LEVEL = 80
"""A longer value is a text, however many rows repeat it."""


@dataclass(frozen=True)
class Factor:
    """A column in bins. Bin 0 holds the missing values."""

    name: str
    bins: Ints
    size: int
    starts: Ints
    stops: Ints
    """With `starts`, the conditions to try: each is the bins from its start to before its stop."""
    levels: Sequence[str] = ()
    """The value of each bin from 1 on, where it has just one."""
    edges: Sequence[str] = ()
    """Of an ordered column, where each bin from 2 on begins."""
    is_date: bool = False

    def words(self, start: int, stop: int) -> str:
        if start == 0:
            return f"{self.name} missing"
        if self.levels and stop == start + 1:
            return f"{self.name} = {self.levels[start - 1]}"
        under, onward = ("before", "or later") if self.is_date else ("under", "and over")
        if start == 1:
            return f"{self.name} {under} {self.edges[stop - 2]}" if stop < self.size else f"{self.name} known"
        if stop == self.size:
            return f"{self.name} {self.edges[start - 2]} {onward}"
        return f"{self.name} {self.edges[start - 2]} to {under} {self.edges[stop - 2]}"


class Condition(NamedTuple):
    factor: int
    start: int
    stop: int


Context = tuple[Condition, ...]
"""At most one condition for each factor, in the factors' order. With none, it is everyone."""


def narrowed(context: Context, by: Condition) -> Context:
    for own in context:
        if own.factor == by.factor:
            by = Condition(by.factor, max(own.start, by.start), min(own.stop, by.stop))
    return tuple(sorted([by, *(own for own in context if own.factor != by.factor)]))


def contains(outer: Context, inner: Context) -> bool:
    return all(any(o.factor == i.factor and o.start <= i.start and i.stop <= o.stop for i in inner) for o in outer)


def members(context: Context, bins: Sequence[Ints]) -> Mask:
    """`bins` has those of each factor, for the same cells."""
    inside = np.ones(len(bins[0]), bool)
    for factor, start, stop in context:
        inside &= (bins[factor] >= start) & (bins[factor] < stop)
    return inside


def in_words(context: Context, factors: Sequence[Factor]) -> str:
    return ", ".join(factors[factor].words(start, stop) for factor, start, stop in context) or "everyone"


def factor_of(column: SampleColumn, rows: Floats, smallest: int) -> Factor | None:
    """None where no condition on the column holds `smallest` rows and leaves some out."""
    known, bins = ~column.missing, np.zeros(len(rows), np.int64)
    values, edges = column.values[known], np.zeros(0)
    if column.kind == "category":
        bins[known], levels = values + 1, column.levels
        size = len(levels) + 1
        runs = {(at + 1, at + 2) for at, level in enumerate(levels) if len(level) <= LONGEST_LEVEL}
    elif column.kind in ("number", "date"):
        distinct, place = np.unique(values, return_inverse=True)
        edges = cuts = _cuts(distinct, np.bincount(place, rows[known]).astype(np.float64))
        levels = []
        if column.kind == "date":
            edges = cuts = np.unique(np.ceil(cuts))
        elif len(distinct) <= _MAX_VALUES:
            edges, levels = distinct[1:], [f"{value:.10g}" for value in distinct]
        bins[known], size = 1 + np.searchsorted(edges, distinct, side="right")[place], len(edges) + 2
        runs = set(combinations(sorted({1, size, *(2 + np.searchsorted(edges, cuts)).tolist()}), 2))
        runs |= {(at, at + 1) for at in range(1, size)}
    else:
        return None
    starts, stops = np.array(sorted({(0, 1), *runs})).T
    before = np.concatenate([[0], np.cumsum(np.bincount(bins, rows, size))])
    held = before[stops] - before[starts]
    if not (useful := (held >= smallest) & (held < before[-1])).any():
        return None
    starts, stops = starts[useful], stops[useful]
    if column.kind == "category":
        # Levels come commonest first, so one last bin can take the thousands that are too rare to use.
        size = min(size, int(stops.max()) + 1)
        bins = np.minimum(bins, size - 1)
    is_date = column.kind == "date"
    written = [f"{edge // 12:04.0f}-{edge % 12 + 1:02.0f}" if is_date else f"{edge:.10g}" for edge in edges]
    return Factor(column.name, bins.astype(np.min_scalar_type(size)), size, starts, stops, levels, written, is_date)


def _cuts(distinct: Floats, rows: Floats) -> Floats:
    """Round numbers near the deciles. They read well, and are no one person's value."""
    finite = np.isfinite(distinct) & (rows > 0)
    distinct, reached = distinct[finite], np.cumsum(rows[finite])
    if len(distinct) < 2:
        return np.zeros(0)
    spans = set()
    for decile in _DECILES:
        low, high = np.searchsorted(reached, (decile + np.array([-_PLAY, _PLAY])) * reached[-1]).tolist()
        # A heap of one value, such as 0, is cut off on both sides.
        spans |= {(low, high)} if low < high else {(low - 1, low), (low, low + 1)}
    inner = [(low, high) for low, high in spans if low >= 0 and high < len(distinct)]
    return np.unique([_roundest(float(distinct[low]), float(distinct[high])) for low, high in inner])


def _roundest(above: float, most: float) -> float:
    first = -math.floor(math.log10(max(abs(above), abs(most))))
    rounded = (round(x, digits) + 0.0 for digits in range(first, first + 10) for x in (above / 2 + most / 2, most))
    return next((value for value in rounded if above < value <= most), most)
