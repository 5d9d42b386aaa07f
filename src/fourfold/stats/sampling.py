"""Seeded randomness that does not depend on the order in which work is done."""

import zlib

import numpy as np

from fourfold.stats.arrays import Ints

MIN_EXAMPLES = 10
"""Fewer examples say too little of the inputs that a model will meet, however well they agree with each other."""


def generator(seed: int, purpose: str) -> np.random.Generator:
    """An independent stream for each purpose, so that skipping one check changes no other."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def draw(total: int, wanted: int, rng: np.random.Generator) -> Ints:
    """Sorted positions of a random sample, or of everything if that is no more than is wanted."""
    if total <= wanted:
        return np.arange(total)
    return np.sort(rng.choice(total, wanted, replace=False))
