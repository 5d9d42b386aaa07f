"""Seeded randomness that does not depend on the order in which work is done."""

import zlib

import numpy as np

from fourfold.stats.arrays import Ints

MIN_EXAMPLES = 10
"""The smallest sample whose interval is taken at face value. Fewer examples may all agree by chance."""


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return an independent random generator for this purpose, so that skipping one check changes no other."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def sample_indices(total: int, wanted: int, rng: np.random.Generator) -> Ints:
    """Return the sorted indices of a sample without replacement, or all indices if `total` is at most `wanted`."""
    if total <= wanted:
        return np.arange(total)
    return np.sort(rng.choice(total, wanted, replace=False))


def shuffled_by_cluster(clusters: Ints, rng: np.random.Generator) -> Ints:
    """Return every index, with the clusters in random order and each one's rows together. Clusters count from 0."""
    return np.argsort(rng.permutation(clusters.max(initial=0) + 1)[clusters], kind="stable")


def first_clusters(order: Ints, clusters: Ints, wanted: int) -> Ints:
    """Return the first `wanted` indices of such an order, sorted, without a last cluster that they would cut short.

    Where the first cluster alone has more rows than that, it is cut.
    """
    taken = order[:wanted]
    if wanted < len(order):
        is_whole = clusters[taken] != clusters[order[wanted]]
        taken = taken[is_whole] if is_whole.any() else taken
    return np.sort(taken)


def sample_clusters(clusters: Ints, wanted: int, rng: np.random.Generator) -> Ints:
    """Return the sorted indices of random whole clusters, with at most `wanted` rows in all."""
    if len(clusters) <= wanted:
        return np.arange(len(clusters))
    return first_clusters(shuffled_by_cluster(clusters, rng), clusters, wanted)
