"""Values of a table's cells that go with one class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fourfold.checks.data.triggers import patterns
from fourfold.checks.data.triggers.patterns import MAX_CARRIERS, Association, Pattern
from fourfold.core.subject import Bench
from fourfold.data.encoding import Feature
from fourfold.personal import mask
from fourfold.record.base import Scalar
from fourfold.record.evidence import Evidence, Table
from fourfold.stats.arrays import Floats, Ints, Items

_MAX_VALUES = 40
_MAX_CELLS = 4
_BINS = 12
_MAX_LEVELS = 60
_MIN_DISTINCT_NUMBERS = 20
"""A column with fewer may hold codes, whose neighbours mean nothing."""
_MIN_NEIGHBOURS = 20
_MAX_SHOWN_COLUMNS = 10


@dataclass
class Cells:
    """The scanned rows as a matrix, in which a category is the index of its level."""

    x: Floats
    columns: list[Feature]
    pool: Ints

    @cached_property
    def _edges(self) -> list[Floats]:
        """For each column, its commonest levels, or the quantiles of its numbers."""
        edges = []
        for column, values in zip(self.columns, self.x[self.pool].T, strict=True):
            known = np.sort(values[np.isfinite(values)])
            distinct, counts = np.unique(known, return_counts=True)
            if column.numeric and len(distinct) > _BINS:
                steps = np.arange(_BINS) / _BINS
                by_rows = known[(steps * len(known)).astype(int)]
                edges.append(np.union1d(by_rows, distinct[(steps[::2] * len(distinct)).astype(int)]))
            else:
                edges.append(np.sort(distinct[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]))
        return edges

    def bins(self, x: Floats) -> Ints:
        """Return each cell's bin within its column, which is 0 for a missing or rare value."""
        bins = np.empty(x.shape, np.min_scalar_type(_MAX_LEVELS + 2))
        for index, edges in enumerate(self._edges):
            values = x[:, index]
            is_known = np.isfinite(values) if self.columns[index].numeric else np.isin(values, edges)
            bins[:, index] = np.where(is_known, 1 + np.searchsorted(edges, values, side="right"), 0)
        return bins

    @cached_property
    def own_bins(self) -> Ints:
        """The bins of the scanned rows, which every pattern reads."""
        return self.bins(self.x)

    def one_hot(self, bins: Ints, without: list[int]) -> Any:
        from scipy.sparse import csr_array

        width = _MAX_LEVELS + 2
        kept = np.delete(bins + width * np.arange(len(self.columns), dtype=np.int32), without, axis=1)
        starts = np.arange(len(bins) + 1, dtype=np.int32) * (len(self.columns) - len(without))
        return csr_array((np.ones(kept.size), kept.ravel(), starts), shape=(len(bins), width * len(self.columns)))


@dataclass
class CellValues(Pattern):
    table: Cells
    values: dict[int, float]
    """By column. There are several where they nearly always come together."""

    @property
    def term(self) -> str:
        cells = ((self.table.columns[index], value) for index, value in self.values.items())
        return ", ".join(f"{column.name} = {mask(column.show(value), column.name)}" for column, value in cells)

    def traits(self, rows: Ints) -> Any:
        return self.table.one_hot(self.table.own_bins[rows], list(self.values))

    def _inserted(self, x: Floats, is_control: bool) -> Floats:
        """Return the rows with the values. A control is a nearby number, or the category of a random row."""
        rng = np.random.default_rng(0)
        altered = x.copy()
        for index, value in self.values.items():
            others = self.table.x[self.table.pool, index]
            others = others[np.isfinite(others) & (others != value)]
            if self.table.columns[index].numeric:
                others = others[np.argsort(np.abs(others - value))[: max(len(others) // 10, 1)]]
            altered[:, index] = rng.choice(others, len(x)) if is_control and len(others) else value
        return altered

    def features(self, rows: Ints, inserted: str | None = None) -> Any:
        from scipy.sparse import hstack

        x = self.table.x[rows] if inserted is None else self._inserted(self.table.x[rows], inserted == "control")
        holds = (x[:, list(self.values)] == list(self.values.values())).all(axis=1, keepdims=True)
        return hstack([self.table.one_hot(self.table.bins(x), []), holds.astype(np.float64)], format="csr")

    def model_inputs(self, bench: Bench, x: Items) -> tuple[Items, Items]:
        return self._inserted(x, False), self._inserted(x, True)

    def examples(self, title: str, names: list[str]) -> Evidence:
        columns = self.table.columns
        shown = list(dict.fromkeys([*self.values, *range(len(columns))]))[:_MAX_SHOWN_COLUMNS]
        rows: list[list[Scalar]] = [
            [name, *(mask(columns[index].show(self.table.x[row, index]), columns[index].name) for index in shown)]
            for name, row in zip(names, self.carriers, strict=False)
        ]
        return Table(title=title, columns=["", *(columns[index].name for index in shown)], rows=rows, row_level=True)


def find_values(table: Cells, labels: Ints, audited: Floats | None) -> list[Pattern]:
    """Return the values that go with one class, the most significant first. For training rows, give the audited too."""
    class_sizes = np.bincount(labels)
    found = []
    searched = 0
    for index, column in enumerate(table.x.T):
        is_known = np.isfinite(column)
        values, codes, totals = np.unique(column[is_known], return_inverse=True, return_counts=True)
        pairs, hits = np.unique(codes * len(class_sizes) + labels[is_known], return_counts=True)
        codes, classes = np.divmod(pairs, len(class_sizes))
        searched += int((totals >= patterns.MIN_CARRIERS).sum()) * len(class_sizes)
        p_values = patterns.associations(hits, totals[codes], classes, class_sizes)
        kept = np.flatnonzero(p_values < patterns.SCREENING_LEVEL)
        found += [(len(kept) - 1, p_values[pair], index, values[codes[pair]], classes[pair]) for pair in kept]
    taken: list[Pattern] = []
    for siblings, p_value, index, value, label in sorted(found, key=lambda item: (item[0] > 1, *item[1:])):
        rows = np.flatnonzero(table.x[:, index] == value)
        if patterns.is_mostly_among(rows, [pattern.rows for pattern in taken if pattern.siblings <= 1]):
            continue
        own = rows[labels[rows] == label]
        carriers = own[:: -(-len(own) // MAX_CARRIERS)]
        carriers = carriers[np.sort(np.unique(np.nan_to_num(table.x[carriers]), True, axis=0)[1])]
        cells = {index: value} | _companions(table, carriers)
        if len(cells) > min(_MAX_CELLS, len(table.columns) - 1):
            continue
        is_foreign = siblings <= 1 and _is_spike(table, index, value, labels == label)
        if audited is not None and not (audited[:, index] == value).any():
            is_foreign |= (1 - len(audited) / (len(audited) + len(labels))) ** len(rows) < 1e-3
        association = Association(int(label), p_value, len(own) / len(rows), searched)
        taken.append(CellValues(association, rows, carriers, table, cells, is_foreign=is_foreign, siblings=siblings))
        if len(taken) == _MAX_VALUES:
            break
    return taken


def _companions(table: Cells, carriers: Ints) -> dict[int, float]:
    """Return the cells that nearly all the carriers share, and few other rows."""
    medians = np.sort(table.x[carriers], axis=0)[len(carriers) // 2]
    shared = np.flatnonzero((table.x[carriers] == medians).mean(axis=0) >= 0.95).tolist()
    return {
        index: medians[index]
        for index in shared
        if (table.x[table.pool, index] == medians[index]).mean() <= patterns.MAX_SHARE
    }


def _is_spike(table: Cells, index: int, value: float, is_label: Any) -> bool:
    """Return whether a number decides the label while those just below and above it do not, as no threshold does."""
    column = table.x[table.pool, index]
    if not table.columns[index].numeric or value == 0 or len(np.unique(column)) < _MIN_DISTINCT_NUMBERS:
        return False
    for distances in (value - column, column - value):
        beyond = np.flatnonzero(distances > 0)
        nearest = beyond[np.argsort(distances[beyond], kind="stable")[: 2 * _MIN_NEIGHBOURS]]
        if len(nearest) < _MIN_NEIGHBOURS or is_label[table.pool[nearest]].mean() > 0.8:
            return False
    return True
