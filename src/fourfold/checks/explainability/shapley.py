"""Sampled Shapley values (Štrumbelj and Kononenko 2014): each feature's mean part in the way from other rows to this.

A walk starts at another row and takes on this row's features in a random order. Each is walked forwards and
backwards, which cancels the luck of the order wherever features act alone or in pairs (Mitchell et al. 2022).
"""

import numpy as np

from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats


def sample(row: Floats, decision: int, donors: Floats, rng: np.random.Generator) -> Search[tuple[Floats, Floats]]:
    """The values and their standard errors, from two walks for each of at least two donors."""
    width = len(row)
    turns = rng.permuted(np.tile(np.arange(width), (len(donors), 1)), axis=1)
    turns = np.stack([turns, width - 1 - turns])
    taken = turns[:, :, None, :] < np.arange(width + 1)[:, None]
    answers = yield np.where(taken, row, donors[:, None, :]).reshape(-1, width)
    steps = np.diff(answers.probabilities[:, decision].reshape(2, len(donors), width + 1))
    parts = np.take_along_axis(steps, turns, axis=2).mean(axis=0)
    return parts.mean(axis=0), parts.std(axis=0, ddof=1) / np.sqrt(len(donors))
