"""The threat model for images: a perturbation within epsilon in the L∞ or L2 norm, with pixels still from 0 to 1.

The functions take a block of images or perturbations, of shape (n, height, width, 3).
"""

from typing import Literal, NamedTuple

import numpy as np

from fourfold.stats.arrays import Floats, Items

Norm = Literal["linf", "l2"]


class EpsilonBall(NamedTuple):
    """The images that an attacker may make of one."""

    clean: Items
    epsilon: float
    norm: Norm

    def contains(self, image: Items) -> bool:
        is_near = within_epsilon(norms((image - self.clean)[None], self.norm), self.epsilon, self.norm)
        return bool(is_near[0] and image.min() >= 0 and image.max() <= 1)


def per_image(values: Items) -> Items:
    """Return one number for each image, shaped to multiply a block."""
    return np.asarray(values, np.float32).reshape(-1, 1, 1, 1)


def norms(perturbation: Items, norm: Norm) -> Floats:
    flat = perturbation.reshape(len(perturbation), -1)
    if norm == "linf":
        return np.asarray(np.abs(flat).max(axis=1), np.float64)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", flat, flat, dtype=np.float64)))


def within_epsilon(sizes: Floats, epsilon: Items | float, norm: Norm) -> Items:
    """Return whether each norm is at most epsilon, allowing for the rounding of pixels to float32 and no more."""
    return np.asarray(sizes <= epsilon * (1 + 1e-6) + (1e-7 if norm == "linf" else 1e-5))


def normalize(direction: Items, norm: Norm) -> Items:
    """Return the perturbation of norm 1 that goes farthest along a direction: in L∞, its sign. Zero stays zero."""
    if norm == "linf":
        return np.asarray(np.sign(direction))
    lengths = norms(direction, "l2").reshape(-1, 1, 1, 1)
    return (direction / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def feasible(direction: Items, x: Items) -> Items:
    """Return the direction without the parts that push a pixel out of range, on which a step would be wasted."""
    return np.asarray(direction * np.where(direction > 0, x < 1, x > 0))


def project(x: Items, clean: Items, epsilon: Items, norm: Norm) -> Items:
    """Return each image projected onto the ball of its epsilon about its clean image, and clipped to valid pixels."""
    perturbation = x - clean
    if norm == "linf":
        np.minimum(perturbation, per_image(epsilon), out=perturbation)
        np.maximum(perturbation, -per_image(epsilon), out=perturbation)
    else:
        perturbation *= per_image(np.minimum(epsilon / np.maximum(norms(perturbation, norm), 1e-30), 1))
    projected = np.add(perturbation, clean, out=perturbation)
    return np.asarray(np.clip(projected, 0, 1, out=projected))


def uniform_in_ball(shape: tuple[int, ...], norm: Norm, rng: np.random.Generator) -> Items:
    """Return perturbations drawn uniformly from the ball of radius 1."""
    if norm == "linf":
        return 2 * rng.random(shape, np.float32) - 1
    radii = rng.random(shape[0]) ** (1 / np.prod(shape[1:]))
    return np.asarray(per_image(radii) * normalize(rng.standard_normal(shape, np.float32), norm))
