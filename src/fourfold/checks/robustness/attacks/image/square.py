"""Attacks on images that need no gradient: Square (Andriushchenko et al. 2020), and uniform noise as a baseline."""

import numpy as np

from fourfold.checks.robustness.image.batch import ImageAttackBatch
from fourfold.checks.robustness.image.threat_model import normalize, norms, per_image
from fourfold.models.tensors import Block, beside, library
from fourfold.stats.arrays import Ints

INITIAL_AREA = 0.8
"""The share of the image that the first square covers, which the paper calls p."""
AREA_HALVINGS = np.array([10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000]) / 10_000
"""The shares of the run after which the square's area halves."""


def noise(batch: ImageAttackBatch) -> None:
    batch.query(batch.random_points(), batch.active)


def square(batch: ImageAttackBatch) -> None:
    """Search at random: from vertical stripes, change one square at a time, and keep it if the margin falls."""
    max_queries = batch.context.max_queries
    count, height, width, _ = batch.clean.shape
    propose = _linf_update if batch.norm == "linf" else _l2_update
    stripes = library(batch.clean).broadcast_to(_random_signs(batch, np.arange(count), width), batch.clean.shape)
    perturbation = per_image(batch.epsilon, stripes) * normalize(stripes, batch.norm)
    best_margin = batch.query(batch.project(batch.clean + perturbation, batch.active), batch.active)
    margin_varied = np.zeros(count, bool)
    for query in range(1, max_queries):
        rows = batch.active
        if not len(rows):
            break
        area = INITIAL_AREA / 2 ** np.searchsorted(AREA_HALVINGS, query / max_queries) * height * width
        side = int(np.clip(round(area**0.5), 1, max(min(height, width) - 1, 1)))
        proposal = propose(batch, rows, perturbation[rows], side)
        margin = batch.query(batch.project(batch.clean[rows] + proposal, rows), rows)
        margin_varied[rows] |= margin != best_margin[rows]
        is_better = margin < best_margin[rows]
        perturbation[rows[is_better]] = proposal[is_better]
        best_margin[rows[is_better]] = margin[is_better]
    batch.blind |= ~margin_varied


def _random_signs(batch: ImageAttackBatch, rows: Ints, width: int = 1) -> Block:
    """Return 1 or -1 for each of these images, each of so many columns, and each channel."""
    bits = batch.draw(lambda rng, count: rng.integers(2, size=(count, 1, width, 3)), rows)
    return beside(batch.clean, (2 * bits - 1).astype(np.float32))


def _random_window(batch: ImageAttackBatch, rows: Ints, side: int) -> tuple[Block, ...]:
    """Return an index that takes a random square from each image of a block that holds these rows."""
    _, height, width, _ = batch.clean.shape
    top = batch.draw(lambda rng, count: rng.integers(height - side + 1, size=(count, 1, 1)), rows)
    left = batch.draw(lambda rng, count: rng.integers(width - side + 1, size=(count, 1, 1)), rows)
    window = np.arange(len(rows))[:, None, None], top + np.arange(side)[:, None], left + np.arange(side)
    return tuple(beside(batch.clean, index) for index in window)


def _linf_update(batch: ImageAttackBatch, rows: Ints, perturbation: Block, side: int) -> Block:
    """Set each channel of a random square to plus or minus epsilon, in place."""
    window = _random_window(batch, rows, side)
    colour = per_image(batch.epsilon[rows], perturbation) * _random_signs(batch, rows)
    is_unchanged = (perturbation[window] == colour).all(axis=(1, 2, 3), keepdims=True)
    perturbation[window] = library(colour).where(is_unchanged, -colour, colour)
    return perturbation


def _l2_update(batch: ImageAttackBatch, rows: Ints, perturbation: Block, side: int) -> Block:
    """Empty one random square, and give its part of the budget to another as two bumps of opposite sign, in place."""
    xp = library(perturbation)
    filled = _random_window(batch, rows, side)
    emptied = _random_window(batch, rows, side)
    offsets = beside(perturbation, np.arange(side, dtype=np.float32) - (side - 1) / 2)
    pyramid = side / 2 - xp.maximum(abs(offsets)[:, None], abs(offsets))
    bumps = xp.where(offsets < 0, -pyramid, pyramid)
    is_upright = beside(bumps, batch.draw(lambda rng, count: np.full((count, 1, 1), rng.integers(2) == 1), rows))
    bumps = xp.where(is_upright, bumps, bumps.T)[..., None] * _random_signs(batch, rows)
    pattern = normalize(normalize(bumps, "l2") + normalize(perturbation[filled], "l2"), "l2")
    perturbation[filled] = perturbation[emptied] = 0
    unused = np.maximum(batch.epsilon[rows] ** 2 - norms(perturbation, "l2") ** 2, 0)
    perturbation[filled] = per_image(np.sqrt(unused), pattern) * pattern
    return perturbation
