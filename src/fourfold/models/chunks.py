"""Asking about more rows than should be in memory at once, as a search over every feature of a wide table does."""

from collections.abc import Callable

import numpy as np

from fourfold.models.engine import MAX_CELLS, Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, batches


def in_chunks(count: int, cells_each: int, build: Callable[[Ints], Floats]) -> Search[Predictions]:
    """Return the predictions for the rows of `count` items. `build` makes those of a few items from their indices."""
    parts = []
    for indices in batches(np.arange(count), max(MAX_CELLS // cells_each, 1)):
        parts.append((yield build(indices)))
    return Predictions.join(parts)


def single_changes(row: Floats, features: Ints, values: Floats) -> Search[Predictions]:
    """Return the predictions for copies of the row, in each of which one of the features takes its value."""

    def build(indices: Ints) -> Floats:
        rows = np.tile(row, (len(indices), 1))
        rows[np.arange(len(indices)), features[indices]] = values[indices]
        return rows

    return in_chunks(len(features), len(row), build)
