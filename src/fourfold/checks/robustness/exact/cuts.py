"""Each split of an ensemble as a cut between two valid values of the user's own feature.

A tree compares a scaled and rounded value. Undoing that by algebra would be off by a rounding, so each cut is
found by bisection on the real pipeline. The cuts divide a feature into cells, and within a cell no tree changes.
"""

from dataclasses import dataclass

import numpy as np

from fourfold.inputs.table.space import Box
from fourfold.models.trees.forms import DOUBLE, Trees
from fourfold.models.trees.read import Structure
from fourfold.stats.arrays import Floats, Ints

_HUGE = 1e300
"""Stands in for an infinite end of a column's range, as the logarithm of 0 is."""


@dataclass(frozen=True)
class Cuts:
    features: Ints
    """Those that move and are split on. A place in this array is an axis."""
    last: list[Floats]
    """For each axis, the highest value of each cell."""
    first: list[Floats]
    axis: Ints
    """For each column of the trees, its axis, or -1."""
    right: Ints
    """For each node that splits on an axis, the first cell that goes right."""
    gap: Ints
    """For each column, the first cell that is read as missing, and the first after those."""

    def cells(self, rows: Floats) -> Ints:
        """By row and axis."""
        found = [np.searchsorted(last, rows[:, at]) for at, last in zip(self.features, self.last, strict=True)]
        return np.array(found, np.int64).reshape(len(found), len(rows)).T

    def rows(self, box: Box, cells: Ints) -> Floats:
        """A valid row in each of some cells: a whole number moves least, and any other well into its cell."""
        rows = np.tile(box.origin, (len(cells), 1))
        for axis in np.flatnonzero(box.free[self.features]):
            at, cell = self.features[axis], cells[:, axis]
            low, high = np.maximum(self.first[axis][cell], box.low[at]), np.minimum(self.last[axis][cell], box.high[at])
            nearest = box.origin[at].clip(low, high)
            rows[:, at] = np.where(box.whole[at] | (nearest == box.origin[at]), nearest, low + (high - low) / 2)
        return box.snap(rows)


def find_cuts(structure: Structure, trees: Trees, span: Box) -> Cuts:
    """`span` holds every value that any row may take."""
    used = np.unique(trees.column[~trees.leaf])
    columns = used[span.free[structure.sources[used]]]
    features, axes = np.unique(structure.sources[columns], return_inverse=True)
    nodes = {column: np.flatnonzero((trees.column == column) & ~trees.leaf) for column in columns}
    edges = [np.nextafter(trees.gap[0], -np.inf), trees.gap[1]] if trees.gapped.any() else []
    asked = {c: np.unique(np.append(trees.threshold[at], edges), return_inverse=True) for c, at in nodes.items()}
    found = _invert(structure, span, {column: thresholds for column, (thresholds, _) in asked.items()})

    axis, right = np.full(len(structure.sources), -1), np.zeros(len(trees.leaf), np.int64)
    gap, last, first = np.zeros((len(axis), 2), np.int64), [], []
    axis[columns] = axes
    for place, feature in enumerate(features):
        own = columns[axes == place]
        pairs = np.concatenate([found[column] for column in own])
        pairs = pairs[np.isfinite(pairs[:, 0])]
        last.append(np.append(np.unique(pairs[:, 0]), span.high[feature]))
        first.append(np.append(span.low[feature], np.unique(pairs[:, 1])))
        for column in own:
            cells = np.searchsorted(last[-1], found[column][:, 0], side="right")[asked[column][1]]
            right[nodes[column]] = cells[: len(nodes[column])]
            gap[column] = cells[-2:] if edges else 0
    return Cuts(features, last, first, axis, right, gap)


def _invert(structure: Structure, span: Box, thresholds: dict[int, Floats]) -> dict[int, Floats]:
    """By column and threshold, the last value that goes left and the first that goes right.

    Both are infinite where every value goes the same way.
    """
    found: dict[int, Floats] = {}
    ends = structure.inputs(np.array([span.low, span.high]))
    while waiting := {structure.sources[column]: column for column in thresholds if column not in found}:
        # One row can try a value of every feature at once, but only one value of each.
        searches = {}
        for feature, column in waiting.items():
            limits, reached = thresholds[column], ends[:, column]
            found[column] = np.where(limits < reached[0], -np.inf, np.inf)[:, None].repeat(2, axis=1)
            inside = (limits >= reached[0]) & (limits < reached[1])
            searches[column] = inside, _Bisection(span, feature, limits[inside], reached)
        columns = np.array(list(searches))
        while most := max(len(search.open) for _, search in searches.values()):
            rows = np.tile(span.origin, (most, 1))
            for _, search in searches.values():
                rows[: len(search.open), search.feature] = search.propose()
            for values, (_, search) in zip(structure.inputs(rows, columns).T, searches.values(), strict=True):
                search.narrow(values[: len(search.open)])
        for column, (inside, search) in searches.items():
            found[column][inside] = np.column_stack([search.value(search.low), search.value(search.high)])
    return found


class _Bisection:
    """Over the ranks of a feature's valid values, so that it ends on two neighbours."""

    def __init__(self, span: Box, feature: int, limits: Floats, reached: Floats) -> None:
        self.feature, self._limits, self._whole = feature, limits, span.whole[feature]
        self._float, self._int = ("float32", "int32") if span.single[feature] else ("float64", "int64")
        ends = np.array([span.low[feature], span.high[feature]])
        self.low, self.high = (np.full(len(limits), rank) for rank in self._rank(ends))
        # Behind a scaler a straight line all but finds the cut, which saves some fifty rounds.
        guess = np.interp(limits, reached.clip(-_HUGE, _HUGE), ends)
        error = 1 if self._whole else 4 * DOUBLE * np.abs(ends).max()
        self._guesses = [self._rank(guess - error) - 1, self._rank(guess + error) + 1]
        self.open = np.flatnonzero(self.low + 1 < self.high)

    def _rank(self, values: Floats) -> Ints:
        if self._whole:
            return values.astype(np.int64)
        bits: Ints = np.abs(values).astype(self._float).view(self._int).astype(np.int64)
        return np.where(values < 0, -bits, bits)

    def value(self, ranks: Ints) -> Floats:
        sizes: Floats = np.abs(ranks).astype(self._float if self._whole else self._int).view(self._float)
        return np.where(ranks < 0, -sizes, sizes).astype(np.float64)

    def propose(self) -> Floats:
        low, high = self.low[self.open], self.high[self.open]
        middle = self._guesses.pop()[self.open] if self._guesses else (low >> 1) + (high >> 1)
        self._tried = middle.clip(low + 1, high - 1)
        return self.value(self._tried)

    def narrow(self, values: Floats) -> None:
        left = values <= self._limits[self.open]
        self.low[self.open[left]], self.high[self.open[~left]] = self._tried[left], self._tried[~left]
        self.open = self.open[self.low[self.open] + 1 < self.high[self.open]]
