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
"""It stands in for an infinite end of a column's range, as the logarithm of 0 is."""


@dataclass(frozen=True)
class Cuts:
    """The grid that an ensemble's splits make of the movable features."""

    features: Ints
    """The features that move and are split on. A position in this array is an axis."""
    last_values: list[Floats]
    """For each axis, the highest value of each cell."""
    first_values: list[Floats]
    """For each axis, the lowest value of each cell."""
    axis_of_column: Ints
    """For each column of the trees, its axis, or -1."""
    first_right_cell: Ints
    """For each node that splits on an axis, the first cell that goes right."""
    missing_cells: Ints
    """For each column, the first cell that is read as missing, and the first after those."""

    def cells(self, rows: Floats) -> Ints:
        """Return the cell of each row on each axis."""
        by_axis = [
            np.searchsorted(last_values, rows[:, feature])
            for feature, last_values in zip(self.features, self.last_values, strict=True)
        ]
        return np.array(by_axis, np.int64).reshape(len(by_axis), len(rows)).T

    def rows(self, box: Box, cells: Ints) -> Floats:
        """Return a valid row in each of some cells. A whole number moves least, and any other well into its cell."""
        rows = np.tile(box.origin, (len(cells), 1))
        for axis in np.flatnonzero(box.free[self.features]):
            feature = self.features[axis]
            low = np.maximum(self.first_values[axis][cells[:, axis]], box.low[feature])
            high = np.minimum(self.last_values[axis][cells[:, axis]], box.high[feature])
            nearest = box.origin[feature].clip(low, high)
            takes_nearest = box.whole[feature] | (nearest == box.origin[feature])
            rows[:, feature] = np.where(takes_nearest, nearest, low + (high - low) / 2)
        return box.project(rows)


def find_cuts(structure: Structure, trees: Trees, domain: Box) -> Cuts:
    """Return the cuts within `domain`, which holds every value that any row may take."""
    split_columns = np.unique(trees.column[~trees.leaf])
    columns = split_columns[domain.free[structure.sources[split_columns]]]
    features, axes = np.unique(structure.sources[columns], return_inverse=True)
    missing_edges = [np.nextafter(trees.gap[0], -np.inf), trees.gap[1]] if trees.gapped.any() else []
    nodes = {}
    thresholds = {}
    threshold_of_node = {}
    for column in columns:
        nodes[column] = np.flatnonzero((trees.column == column) & ~trees.leaf)
        with_repeats = np.append(trees.threshold[nodes[column]], missing_edges)
        thresholds[column], threshold_of_node[column] = np.unique(with_repeats, return_inverse=True)
    neighbours = _invert_pipeline(structure, domain, thresholds)

    axis_of_column = np.full(len(structure.sources), -1)
    axis_of_column[columns] = axes
    first_right_cell = np.zeros(len(trees.leaf), np.int64)
    missing_cells = np.zeros((len(axis_of_column), 2), np.int64)
    last_values = []
    first_values = []
    for axis, feature in enumerate(features):
        feature_columns = columns[axes == axis]
        pairs = np.concatenate([neighbours[column] for column in feature_columns])
        pairs = pairs[np.isfinite(pairs[:, 0])]
        last_values.append(np.append(np.unique(pairs[:, 0]), domain.high[feature]))
        first_values.append(np.append(domain.low[feature], np.unique(pairs[:, 1])))
        for column in feature_columns:
            cells = np.searchsorted(last_values[-1], neighbours[column][:, 0], side="right")[threshold_of_node[column]]
            first_right_cell[nodes[column]] = cells[: len(nodes[column])]
            if missing_edges:
                missing_cells[column] = cells[-2:]
    return Cuts(features, last_values, first_values, axis_of_column, first_right_cell, missing_cells)


def _invert_pipeline(structure: Structure, domain: Box, thresholds: dict[int, Floats]) -> dict[int, Floats]:
    """Return, by column and threshold, the feature's last value that goes left and its first that goes right.

    Both are infinite where every value goes the same way.
    """
    neighbours: dict[int, Floats] = {}
    input_ranges = structure.inputs(np.array([domain.low, domain.high])).T
    while waiting := {structure.sources[column]: column for column in thresholds if column not in neighbours}:
        # One row can try a value of every feature at once, but only one value of each.
        bisections = {}
        in_range = {}
        for feature, column in waiting.items():
            lowest, highest = input_ranges[column]
            neighbours[column] = np.where(thresholds[column] < lowest, -np.inf, np.inf)[:, None].repeat(2, axis=1)
            in_range[column] = (thresholds[column] >= lowest) & (thresholds[column] < highest)
            bisections[column] = _Bisection(domain, feature, thresholds[column][in_range[column]], input_ranges[column])
        columns = np.array(list(bisections))
        while n_rows := max(len(bisection.unsettled) for bisection in bisections.values()):
            rows = np.tile(domain.origin, (n_rows, 1))
            for bisection in bisections.values():
                rows[: len(bisection.unsettled), bisection.feature] = bisection.propose()
            for inputs, bisection in zip(structure.inputs(rows, columns).T, bisections.values(), strict=True):
                bisection.narrow(inputs[: len(bisection.unsettled)])
        for column, bisection in bisections.items():
            ends = [bisection.value(bisection.low), bisection.value(bisection.high)]
            neighbours[column][in_range[column]] = np.column_stack(ends)
    return neighbours


class _Bisection:
    """A bisection for each threshold, over the ranks of a feature's valid values, so that it ends on neighbours."""

    def __init__(self, domain: Box, feature: int, thresholds: Floats, input_range: Floats) -> None:
        self.feature = feature
        self._thresholds = thresholds
        self._is_whole = domain.whole[feature]
        self._float, self._int = ("float32", "int32") if domain.single[feature] else ("float64", "int64")
        ends = np.array([domain.low[feature], domain.high[feature]])
        self.low, self.high = (np.full(len(thresholds), rank) for rank in self._rank(ends))
        # Behind a scaler a straight line all but finds the cut, which saves some fifty rounds.
        guess = np.interp(thresholds, input_range.clip(-_HUGE, _HUGE), ends)
        error = 1 if self._is_whole else 4 * DOUBLE * np.abs(ends).max()
        self._guesses = [self._rank(guess - error) - 1, self._rank(guess + error) + 1]
        self.unsettled = np.flatnonzero(self.low + 1 < self.high)

    def _rank(self, values: Floats) -> Ints:
        """Return integers that are consecutive for consecutive valid values: for floats, their bits."""
        if self._is_whole:
            return values.astype(np.int64)
        bits: Ints = np.abs(values).astype(self._float).view(self._int).astype(np.int64)
        return np.where(values < 0, -bits, bits)

    def value(self, ranks: Ints) -> Floats:
        magnitudes: Floats = np.abs(ranks).astype(self._float if self._is_whole else self._int).view(self._float)
        return np.where(ranks < 0, -magnitudes, magnitudes).astype(np.float64)

    def propose(self) -> Floats:
        """Return the next value to try for each unsettled threshold."""
        low, high = self.low[self.unsettled], self.high[self.unsettled]
        middle = self._guesses.pop()[self.unsettled] if self._guesses else (low >> 1) + (high >> 1)
        self._proposed = middle.clip(low + 1, high - 1)
        return self.value(self._proposed)

    def narrow(self, inputs: Floats) -> None:
        """Halve the intervals, given what the pipeline made of the proposed values."""
        goes_left = inputs <= self._thresholds[self.unsettled]
        self.low[self.unsettled[goes_left]] = self._proposed[goes_left]
        self.high[self.unsettled[~goes_left]] = self._proposed[~goes_left]
        self.unsettled = self.unsettled[self.low[self.unsettled] + 1 < self.high[self.unsettled]]
