"""Attacks on images that need no gradient: Square (Andriushchenko et al. 2020), and uniform noise as a baseline."""

import numpy as np

from fourfold.checks.robustness.image.batch import ImageAttackBatch
from fourfold.checks.robustness.image.threat_model import normalize, norms, per_image
from fourfold.stats.arrays import Ints, Items

INITIAL_AREA = 0.8
"""The share of the image that the first square covers, which the paper calls p."""
AREA_HALVINGS = np.array([10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000]) / 10_000
"""The shares of the run after which the square's area halves."""


def noise(batch: ImageAttackBatch) -> None:
    batch.query(batch.random_points(), batch.active)


def square(batch: ImageAttackBatch) -> None:
    """Search at random: from vertical stripes, change one square at a time, and keep it if the margin falls."""
    rng = batch.context.rng
    max_queries = batch.context.max_queries
    count, height, width, _ = batch.clean.shape
    propose = _linf_update if batch.norm == "linf" else _l2_update
    stripes = np.broadcast_to(_random_signs(rng, (count, 1, width, 3)), batch.clean.shape)
    perturbation = per_image(batch.epsilon) * normalize(stripes, batch.norm)
    best_margin = batch.query(batch.project(batch.clean + perturbation, batch.active), batch.active)
    margin_varied = np.zeros(count, bool)
    for query in range(1, max_queries):
        rows = batch.active
        if not len(rows):
            break
        area = INITIAL_AREA / 2 ** np.searchsorted(AREA_HALVINGS, query / max_queries) * height * width
        side = int(np.clip(round(area**0.5), 1, max(min(height, width) - 1, 1)))
        proposal = propose(perturbation[rows], per_image(batch.epsilon[rows]), side, rng)
        margin = batch.query(batch.project(batch.clean[rows] + proposal, rows), rows)
        margin_varied[rows] |= margin != best_margin[rows]
        is_better = margin < best_margin[rows]
        perturbation[rows[is_better]] = proposal[is_better]
        best_margin[rows[is_better]] = margin[is_better]
    batch.blind |= ~margin_varied


def _random_signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Items:
    return (2 * rng.integers(2, size=shape) - 1).astype(np.float32)


def _random_window(shape: tuple[int, ...], side: int, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """Return an index that takes a random square from each image of a block."""
    count, height, width, _ = shape
    top, left = (rng.integers(length - side + 1, size=(count, 1, 1)) for length in (height, width))
    return np.arange(count)[:, None, None], top + np.arange(side)[:, None], left + np.arange(side)


def _linf_update(perturbation: Items, epsilon: Items, side: int, rng: np.random.Generator) -> Items:
    """Set each channel of a random square to plus or minus epsilon, in place."""
    window = _random_window(perturbation.shape, side, rng)
    colour = epsilon * _random_signs(rng, (len(perturbation), 1, 1, 3))
    is_unchanged = (perturbation[window] == colour).all(axis=(1, 2, 3), keepdims=True)
    perturbation[window] = np.where(is_unchanged, -colour, colour)
    return perturbation


def _l2_update(perturbation: Items, epsilon: Items, side: int, rng: np.random.Generator) -> Items:
    """Empty one random square, and give its part of the budget to another as two bumps of opposite sign, in place."""
    filled = _random_window(perturbation.shape, side, rng)
    emptied = _random_window(perturbation.shape, side, rng)
    offsets = np.arange(side) - (side - 1) / 2
    pyramid = side / 2 - np.maximum.outer(np.abs(offsets), np.abs(offsets))
    bumps = pyramid * np.where(offsets < 0, -1, 1)
    bumps = (bumps if rng.integers(2) else bumps.T)[None, :, :, None] * _random_signs(rng, (len(perturbation), 1, 1, 3))
    pattern = normalize(normalize(bumps, "l2") + normalize(perturbation[filled], "l2"), "l2")
    perturbation[filled] = perturbation[emptied] = 0
    unused = np.maximum(epsilon**2 - per_image(norms(perturbation, "l2")) ** 2, 0)
    perturbation[filled] = np.sqrt(unused) * pattern
    return perturbation
