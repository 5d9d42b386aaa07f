"""Which class each column of a model's scores stands for, tested against the true outcomes.

A class's own column ranks its members at least as high as any other column does, however rare the class is and
however badly the scores are calibrated. An order gives, for each class, its column.
"""

import numpy as np

from fourfold.stats.arrays import Floats, Ints

MIN_Z = 3.5
"""An order fits better only if its gain in rank is this many standard errors."""
MIN_GAIN = 0.05
"""The rows that it moves must also rise by this share of the ranking, on average."""


def column_ranks(probabilities: Floats) -> Floats:
    """Return each score's rank within its column, from 0 to 1."""
    from scipy.stats import rankdata

    ranks: Floats = rankdata(probabilities, axis=0) / len(probabilities)
    return ranks


def fits_better(ranks: Floats, truth: Ints, order: Ints, other: Ints) -> bool:
    """Return whether `order` ranks the true classes clearly higher than `other` does."""
    rows = np.flatnonzero(order[truth] != other[truth])
    gains = ranks[rows, order[truth[rows]]] - ranks[rows, other[truth[rows]]]
    return bool(len(rows) and gains.mean() > MIN_GAIN and gains.sum() > MIN_Z * np.sqrt((gains**2).sum()))


def better_order(ranks: Floats, truth: Ints, order: Ints, rng: np.random.Generator) -> Ints | None:
    """Return the best order, if one that is chosen on half of the rows beats `order` on the other half."""
    choosing, testing = np.array_split(rng.permutation(len(truth)), 2)
    chosen = _best_order(ranks[choosing], truth[choosing])
    return _best_order(ranks, truth) if fits_better(ranks[testing], truth[testing], chosen, order) else None


def _best_order(ranks: Floats, truth: Ints) -> Ints:
    """Return the assignment of columns to classes with the highest total rank of the true classes."""
    from scipy.optimize import linear_sum_assignment

    totals = np.zeros((ranks.shape[1], ranks.shape[1]))
    np.add.at(totals, truth, ranks)
    columns: Ints = linear_sum_assignment(totals, maximize=True)[1]
    return columns
