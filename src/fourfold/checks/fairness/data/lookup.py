"""What one column alone says about a class: a table of counts, learnt on half of the rows."""

import numpy as np

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.stats.arrays import Floats, Ints


def common_classes(codes: Ints, most: int) -> Ints:
    """The largest classes that have enough rows for both halves. A negative code is no class."""
    sizes = np.bincount(codes[codes >= 0])
    order = np.argsort(-sizes, kind="stable")[:most]
    return order[sizes[order] >= 2 * MIN_CELL_ROWS]


def renumber(codes: Ints, classes: Ints) -> Ints:
    """Each row's place among `classes`; the other rows come after them."""
    places = np.full(codes.max() + 2, len(classes))
    places[classes] = np.arange(len(classes))
    return places[codes]


def halves(rows: Ints, classes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Two random halves of `rows`, alike in their classes."""
    shuffled = rng.permutation(rows)
    ordered = shuffled[np.argsort(classes[shuffled], kind="stable")]
    return ordered[::2], ordered[1::2]


def counts(column: Column, classes: Ints, rows: Ints) -> Floats:
    """Of these rows, by bin and class."""
    shape = int(column.bins.max()) + 1, int(classes.max()) + 1
    cells = np.bincount(column.bins[rows] * shape[1] + classes[rows], minlength=shape[0] * shape[1])
    return cells.reshape(shape).astype(np.float64)


def chances(table: Floats) -> Floats:
    """Each class's chance in each bin. One further row, of the overall mix, steadies the thin bins."""
    return np.asarray((table + table.sum(axis=0) / table.sum()) / (table.sum(axis=1, keepdims=True) + 1))


def strengths(table: Floats) -> Floats:
    """For each class against the rest, how far chi-squared lies above what so many bins give by chance."""
    table = table[table.any(axis=1)]
    sizes, mix = table.sum(axis=1, keepdims=True), table.sum(axis=0) / table.sum()
    chi2 = ((table - sizes * mix) ** 2 / sizes).sum(axis=0) / np.maximum(mix * (1 - mix), 1e-12)
    return np.asarray(chi2 - (len(table) - 1))
