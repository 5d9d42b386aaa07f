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
