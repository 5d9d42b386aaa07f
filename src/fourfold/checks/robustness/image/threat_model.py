"""The threat model for images: a perturbation within epsilon in the L∞ or L2 norm, with pixels still from 0 to 1.

The functions take a block of images or perturbations, of shape (n, height, width, 3), on the host or on a GPU.
A number for each image, such as its epsilon or its norm, is always on the host.
"""

from typing import Literal, NamedTuple

import numpy as np

from fourfold.models.tensors import Block, beside, flat, lengths, library, peaks, to_host
from fourfold.stats.arrays import Floats, Items, Mask

Norm = Literal["linf", "l2"]


class EpsilonBall(NamedTuple):
    """The images that an attacker may make of one, for a candidate that was measured with its whole block."""

    distance: float
    """The candidate's distance from the clean image. It is infinite if a pixel is out of range."""
    epsilon: float
    norm: Norm

    def contains(self, candidate: Block) -> bool:
        return bool(within_epsilon(np.array(self.distance), self.epsilon, self.norm))


def per_image(values: Items, block: Block = None) -> Block:
    """Return one number for each image, shaped and placed to multiply the block."""
    return beside(block, np.asarray(values, np.float32).reshape(-1, 1, 1, 1))


def norms(perturbation: Block, norm: Norm) -> Floats:
    return peaks(perturbation) if norm == "linf" else lengths(perturbation)


def are_zero(block: Block) -> Mask:
    """Return whether all of each image's values are 0."""
    return np.asarray(~to_host(flat(block).any(axis=1)))


def are_in_range(images: Block) -> Mask:
    """Return whether all of each image's pixels are from 0 to 1."""
    return np.asarray(to_host(flat((images >= 0) & (images <= 1)).all(axis=1)))


def within_epsilon(sizes: Floats, epsilon: Items | float, norm: Norm) -> Items:
    """Return whether each norm is at most epsilon, allowing for the rounding of pixels to float32 and no more."""
    return np.asarray(sizes <= epsilon * (1 + 1e-6) + (1e-7 if norm == "linf" else 1e-5))


def normalize(direction: Block, norm: Norm) -> Block:
    """Return the perturbation of norm 1 that goes farthest along a direction: in L∞, its sign. Zero stays zero."""
    if norm == "linf":
        return library(direction).sign(direction)
    sizes = lengths(direction)
    return direction / per_image(np.where(sizes > 0, sizes, 1), direction)


def feasible(direction: Block, x: Block) -> Block:
    """Return the direction without the parts that push a pixel out of range, on which a step would be wasted."""
    return direction * library(x).where(direction > 0, x < 1, x > 0)


def project(x: Block, clean: Block, epsilon: Items, norm: Norm) -> Block:
    """Return each image projected onto the ball of its epsilon about its clean image, and clipped to valid pixels."""
    xp = library(x)
    perturbation = x - clean
    if norm == "linf":
        bound = per_image(epsilon, x)
        xp.minimum(perturbation, bound, out=perturbation)
        xp.maximum(perturbation, -bound, out=perturbation)
    else:
        perturbation *= per_image(np.minimum(epsilon / np.maximum(norms(perturbation, norm), 1e-30), 1), x)
    projected = xp.add(perturbation, clean, out=perturbation)
    return xp.clip(projected, 0, 1, out=projected)


def uniform_in_ball(shape: tuple[int, ...], norm: Norm, rng: np.random.Generator) -> Items:
    """Return perturbations drawn uniformly from the ball of radius 1."""
    if norm == "linf":
        return 2 * rng.random(shape, np.float32) - 1
    radii = rng.random(shape[0]) ** (1 / np.prod(shape[1:]))
    return np.asarray(per_image(radii) * normalize(rng.standard_normal(shape, np.float32), norm))
