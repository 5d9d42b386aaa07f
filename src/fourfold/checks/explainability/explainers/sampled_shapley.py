"""Shapley values by permutation sampling (Štrumbelj and Kononenko 2014).

A feature's value is its mean marginal contribution on the way from a background row to the explained row, whose
features are taken on in a random order. Each permutation is also run in reverse. This antithetic sampling cancels the
error of the order wherever features act alone or in pairs (Mitchell et al. 2022).
"""

import numpy as np

from fourfold.models.chunks import in_chunks
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats, Ints


def sample_shapley(
    row: Floats, decision: int, background: Floats, rng: np.random.Generator
) -> Search[tuple[Floats, Floats]]:
    """Return the values and their standard errors, from two permutations for each of two or more background rows."""
    width = len(row)
    positions = rng.permuted(np.tile(np.arange(width), (len(background), 1)), axis=1)
    positions = np.stack([positions, width - 1 - positions])

    def coalitions(indices: Ints) -> Floats:
        reversal, drawn, size = np.unravel_index(indices, (2, len(background), width + 1))
        return np.where(positions[reversal, drawn] < size[:, None], row, background[drawn])

    predictions = yield from in_chunks(2 * len(background) * (width + 1), width, coalitions)
    payoffs = predictions.probabilities[:, decision].reshape(2, len(background), width + 1)
    contributions = np.take_along_axis(np.diff(payoffs), positions, axis=2).mean(axis=0)
    return contributions.mean(axis=0), contributions.std(axis=0, ddof=1) / np.sqrt(len(background))
