"""The changes that an attacker may make to an image: within epsilon of it in a norm, and still between 0 and 1."""

from typing import Literal, NamedTuple

import numpy as np

from fourfold.stats.arrays import Floats, Items

Norm = Literal["linf", "l2"]


def column(values: Items) -> Items:
    """One number an image, shaped to multiply a block."""
    return np.asarray(values, np.float32).reshape(-1, 1, 1, 1)


def size(change: Items, norm: Norm) -> Floats:
    flat = change.reshape(len(change), -1)
    sizes: Floats = (
        np.abs(flat).max(axis=1).astype(np.float64)
        if norm == "linf"
        else np.sqrt(np.einsum("ij,ij->i", flat, flat, dtype=np.float64))
    )
    return sizes


def fits(sizes: Floats | float, epsilon: Items | float, norm: Norm) -> Items:
    """Allows for pixels being rounded to float32, and for nothing more."""
    return np.asarray(sizes <= epsilon * (1 + 1e-6) + (1e-7 if norm == "linf" else 1e-5))


def unit(direction: Items, norm: Norm) -> Items:
    """The change of size 1 that goes farthest along a direction; none where there is no direction."""
    if norm == "linf":
        return np.asarray(np.sign(direction))
    lengths = size(direction, "l2").reshape(-1, 1, 1, 1)
    return (direction / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def free(direction: Items, x: Items) -> Items:
    """Without the parts that would push a pixel out of range, on which a step's length would be wasted."""
    return np.asarray(direction * np.where(direction > 0, x < 1, x > 0))


def project(x: Items, clean: Items, epsilon: Items, norm: Norm) -> Items:
    change = x - clean
    if norm == "linf":
        np.minimum(change, column(epsilon), out=change)
        np.maximum(change, -column(epsilon), out=change)
    else:
        change *= column(np.minimum(epsilon / np.maximum(size(change, norm), 1e-30), 1))
    change += clean
    return np.asarray(np.clip(change, 0, 1, out=change))


def uniform(shape: tuple[int, ...], norm: Norm, rng: np.random.Generator) -> Items:
    """Points drawn evenly from the ball of size 1."""
    if norm == "linf":
        return 2 * rng.random(shape, np.float32) - 1
    radii = rng.random(shape[0]) ** (1 / np.prod(shape[1:]))
    return np.asarray(column(radii) * unit(rng.standard_normal(shape, np.float32), norm))


class Ball(NamedTuple):
    """One image's budget."""

    clean: Items
    epsilon: float
    norm: Norm

    def holds(self, row: Items) -> bool:
        within = fits(size((row - self.clean)[None], self.norm), self.epsilon, self.norm)
        return bool(within[0] and row.min() >= 0 and row.max() <= 1)
