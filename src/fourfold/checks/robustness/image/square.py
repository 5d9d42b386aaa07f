"""Attacks that need no gradient: Square (Andriushchenko et al. 2020), and uniform noise as a baseline."""

import numpy as np

from fourfold.checks.robustness.image import ball
from fourfold.checks.robustness.image.attack_batch import AttackBatch
from fourfold.stats.arrays import Ints, Items

_FIRST_AREA = 0.8
_HALVINGS = np.array([10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000]) / 10_000
"""The shares of the run after which the square's area halves."""


def noise(bout: AttackBatch, queries: int) -> None:
    bout.ask(bout.random(), bout.live)


def square(bout: AttackBatch, queries: int) -> None:
    """From vertical stripes, changes one random square at a time, and keeps it if the class's lead shrinks."""
    count, height, width, _ = bout.clean.shape
    stripes = np.broadcast_to(_signs(bout.rng, (count, 1, width, 3)), bout.clean.shape)
    change = ball.column(bout.epsilon) * ball.unit(stripes, bout.norm)
    lowest = bout.ask(bout.project(bout.clean + change, bout.live), bout.live)
    moved = np.zeros(count, bool)
    for query in range(1, queries):
        if not len(live := bout.live):
            break
        area = _FIRST_AREA / 2 ** np.searchsorted(_HALVINGS, query / queries) * height * width
        side = int(np.clip(round(area**0.5), 1, max(min(height, width) - 1, 1)))
        propose = _repaint if bout.norm == "linf" else _shift_mass
        tried = propose(change[live], ball.column(bout.epsilon[live]), side, bout.rng)
        margin = bout.ask(bout.project(bout.clean[live] + tried, live), live)
        moved[live] |= margin != lowest[live]
        better = margin < lowest[live]
        change[live[better]], lowest[live[better]] = tried[better], margin[better]
    bout.blind |= ~moved


def _signs(rng: np.random.Generator, shape: tuple[int, ...]) -> Items:
    return (2 * rng.integers(2, size=shape) - 1).astype(np.float32)


def _window(shape: tuple[int, ...], side: int, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
    """An index that takes a random square from each image of a block."""
    count, height, width, _ = shape
    top, left = (rng.integers(length - side + 1, size=(count, 1, 1)) for length in (height, width))
    return np.arange(count)[:, None, None], top + np.arange(side)[:, None], left + np.arange(side)


def _repaint(change: Items, epsilon: Items, side: int, rng: np.random.Generator) -> Items:
    """L-infinity: each channel of the square goes to one end of the budget."""
    window, colour = _window(change.shape, side, rng), epsilon * _signs(rng, (len(change), 1, 1, 3))
    same = (change[window] == colour).all(axis=(1, 2, 3), keepdims=True)
    change[window] = np.where(same, -colour, colour)
    return change


def _shift_mass(change: Items, epsilon: Items, side: int, rng: np.random.Generator) -> Items:
    """L2: a second square is emptied, and the first gets its share of the budget, in two bumps of opposite sign."""
    first, second = _window(change.shape, side, rng), _window(change.shape, side, rng)
    offset = np.arange(side) - (side - 1) / 2
    bump = (side / 2 - np.maximum.outer(np.abs(offset), np.abs(offset))) * np.where(offset < 0, -1, 1)
    bump = (bump if rng.integers(2) else bump.T)[None, :, :, None] * _signs(rng, (len(change), 1, 1, 3))
    pattern = ball.unit(ball.unit(bump, "l2") + ball.unit(change[first], "l2"), "l2")
    change[first] = change[second] = 0
    spare = np.maximum(epsilon**2 - ball.column(ball.size(change, "l2")) ** 2, 0)
    change[first] = np.sqrt(spare) * pattern
    return change
