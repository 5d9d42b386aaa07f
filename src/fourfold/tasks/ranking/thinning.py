"""Choosing rows that are nearly independent, for checks whose intervals know nothing of queries or people."""

from collections.abc import Sequence

import numpy as np

from fourfold.stats.arrays import Floats, Ints

_MAX_DESIGN_EFFECT = 1.1


def rows_per_cluster(values: Floats, cluster: Ints) -> int:
    """Return how many rows of a cluster can pass for independent, by a column's highest intraclass correlation."""
    sizes = np.bincount(cluster)
    pairs = float(sizes @ (sizes - 1))
    highest = 0.0
    for column in values.T:
        is_known = np.isfinite(column)
        centred = np.where(is_known, column - (column[is_known].mean() if is_known.any() else 0), 0)
        if pairs and (squares := float(centred @ centred)):
            sums = np.bincount(cluster, centred)
            highest = max(highest, (float(sums @ sums) - squares) / pairs / (squares / len(cluster)))
    return int(min(1 + (_MAX_DESIGN_EFFECT - 1) / max(highest, 1e-9), sizes.max()))


def thin(query: Ints, people: Sequence[Ints], per_query: int, rng: np.random.Generator) -> Ints:
    """Return random rows in order, with at most `per_query` of a query and one of each person."""
    rows = rng.permutation(len(query))
    for person in people:
        rows = rows[np.sort(np.unique(person[rows], return_index=True)[1])]
    rows = rows[np.argsort(query[rows], kind="stable")]
    place_in_query = np.arange(len(rows)) - np.searchsorted(query[rows], query[rows])
    return np.sort(rows[place_in_query < per_query])


def nearly_independent(values: Floats, clusterings: Sequence[Ints], rng: np.random.Generator) -> Ints:
    """Return random rows in order, with no more of any cluster than the likeness of their `values` allows."""
    rows = np.arange(len(values))
    for cluster in clusterings:
        rows = rows[thin(cluster[rows], (), rows_per_cluster(values, cluster), rng)]
    return rows
