"""The corruptions of `corruptions`, for a whole block of images on a GPU.

Blur and pixelation are Pillow's filters in its own fixed-point arithmetic, so a GPU sees the very pixels that a CPU
does. JPEG needs the real codec, so its images go to the host's threads and come back.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images.decode import as_bytes
from fourfold.inputs.image import corruptions
from fourfold.inputs.image.feeder import ImageFeeder, to_floats
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.precision import own_precision
from fourfold.models.tensors import Block, concatenate, to_host
from fourfold.stats.arrays import Items, as_objects

_BOX_PASSES = 3
"""Pillow makes a Gaussian blur from this many box blurs along each axis."""
_HEIGHT = 1
_WIDTH = 2
_BLUR_BITS = 24
_RESIZE_BITS = 22
"""The binary places of Pillow's weights."""
_SHARED = {
    "contrast": corruptions.reduce_contrast,
    "darkness": corruptions.darken,
    "contrast_darkness": corruptions.reduce_contrast_and_darken,
}


def on_device(corruption: Corruption, feeder: ImageFeeder) -> Corruption:
    """Return the corruption as one whose results only a model with this feeder can read."""
    filter_limit = BatchLimit()

    def apply(x: Items, level: float, rng: np.random.Generator) -> Any:
        images = feeder.load(x)
        if level == corruption.levels[0]:
            return images
        with own_precision(feeder.device):
            if corruption.name in _SHARED:
                return _SHARED[corruption.name](images, level)
            if corruption.name == "noise":
                return _add_noise(feeder, images, level, rng)
            if corruption.name == "jpeg":
                return _compress(feeder, images, level)
            # A filter holds several copies of its images as long integers, so it may have to take fewer at a time.
            filtered = {"blur": _blur, "pixelation": _pixelate}[corruption.name]
            return concatenate(list(filter_limit.map(lambda rows: filtered(feeder, images[rows], level), len(images))))

    return replace(corruption, apply=apply)


def _add_noise(feeder: ImageFeeder, images: Block, deviation: float, rng: np.random.Generator) -> Block:
    """Add the noise that a CPU would. Every level's generator is in the same state, so it is drawn and sent once."""
    shape = tuple(images.shape)
    noise = feeder.kept((repr(rng.bit_generator.state), shape), lambda: rng.standard_normal(shape, np.float32))
    return (images + deviation * noise).clip(0, 1)


def _compress(feeder: ImageFeeder, images: Block, quality: float) -> Items:
    """Return a future for each image, so that later ones are compressed while the model answers the first."""

    def compress(image: Any) -> Any:
        return as_bytes(corruptions.compress(image, quality))

    return as_objects(feeder.pool.submit(compress, image) for image in to_host(_levels(images).byte()))


def _blur(feeder: ImageFeeder, images: Block, radius: float) -> Block:
    whole, weight, edge_weight = _box_for(radius)
    levels = _levels(images)
    for axis in (_WIDTH, _HEIGHT):
        side = images.shape[axis]
        inside, with_edges = (
            feeder.kept(("box", side, reach), partial(_box_counts, side, reach)) for reach in (whole, whole + 1)
        )
        lines = levels.movedim(axis, -1)
        for _ in range(_BOX_PASSES):
            total = (weight - edge_weight) * _sums(lines, inside) + edge_weight * _sums(lines, with_edges)
            lines = _rounded(total, _BLUR_BITS)
        levels = lines.movedim(-1, axis)
    return to_floats(levels.byte())


def _pixelate(feeder: ImageFeeder, images: Block, block: float) -> Block:
    levels = _levels(images)
    for axis in (_WIDTH, _HEIGHT):
        side = images.shape[axis]
        members = feeder.kept(("blocks", side, block), partial(_block_members, side, block))
        sizes = members.sum(1).long()
        weights = (2**_RESIZE_BITS + sizes // 2) // sizes
        levels = _rounded(weights * _sums(levels.movedim(axis, -1), members), _RESIZE_BITS).movedim(-1, axis)
    return to_floats(levels.byte())


def _levels(images: Block) -> Block:
    """Return the pixels as whole numbers from 0 to 255, still as floats."""
    return (images.clip(0, 1) * 255).round()


def _sums(lines: Block, counts: Block) -> Block:
    """Return each pixel's sum over its line, as integers. CUDA multiplies only floats, which hold these exactly."""
    return (lines @ counts.T).long()


def _rounded(fixed_point: Block, bits: int) -> Block:
    return ((fixed_point + 2 ** (bits - 1)) // 2**bits).float()


def _box_for(radius: float) -> tuple[int, int, int]:
    """Return the box blur that adds up to this Gaussian's variance in its passes (Gwosdek et al. 2011).

    That is how many whole pixels it reaches on each side, their weight, and the weight of the next pixel at each end.
    """
    variance = np.float32(radius) ** 2 / _BOX_PASSES
    whole = int((np.sqrt(12 * variance + 1) - 1) // 2)
    part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    weight = int(2**_BLUR_BITS / (2 * (whole + part) + 1))
    return whole, weight, (2**_BLUR_BITS - (2 * whole + 1) * weight) // 2


def _box_counts(side: int, reach: int) -> Items:
    """Return how often each pixel of a line lies in the box about each. The outermost repeats beyond the border."""
    pixel_edges = np.concatenate([[-np.inf], np.arange(side - 1) + 0.5, [np.inf]])
    covered = np.clip(pixel_edges - np.arange(side)[:, None], -reach - 0.5, reach + 0.5)
    return np.asarray(np.diff(covered), np.float32)


def _block_members(side: int, block: float) -> Items:
    """Return which pixels of a line Pillow averages for each, found by pixelating the rows of an identity matrix."""
    from PIL import Image

    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    coarse = identity.resize((side, max(round(side / block), 1)), Image.Resampling.BOX)
    return np.asarray(np.asarray(coarse.resize((side, side), Image.Resampling.NEAREST)) > 0, np.float32)
