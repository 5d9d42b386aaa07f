"""The corruptions of `corruptions`, for a whole block of images on a GPU.

Blur and pixelation are Pillow's filters as products of matrices, rounded to bytes wherever Pillow rounds. JPEG needs
the real codec, so its images go to the host's threads and come back.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images.decode import as_bytes
from fourfold.inputs.image import corruptions
from fourfold.inputs.image.feeder import ImageFeeder, to_floats
from fourfold.models.precision import own_precision
from fourfold.models.tensors import Block, to_host
from fourfold.stats.arrays import Items, as_objects

_BOX_PASSES = 3
"""Pillow makes a Gaussian blur from this many box blurs along each axis."""
_HEIGHT = 1
_WIDTH = 2
_HALF = 0.5001
"""Pillow rounds a half upwards. The excess keeps float32's error from deciding such a tie."""
_SHARED = {
    "contrast": corruptions.reduce_contrast,
    "darkness": corruptions.darken,
    "contrast_darkness": corruptions.reduce_contrast_and_darken,
}


def on_device(corruption: Corruption, feeder: ImageFeeder) -> Corruption:
    """Return the corruption as one whose results only a model with this feeder can read."""

    def apply(x: Items, level: float, rng: np.random.Generator) -> Any:
        images = feeder.load(x)
        if level == corruption.levels[0]:
            return images
        with own_precision(feeder.device):
            if corruption.name in _SHARED:
                return _SHARED[corruption.name](images, level)
            if corruption.name == "noise":
                return _add_noise(feeder, images, level, rng)
            return {"blur": _blur, "pixelation": _pixelate, "jpeg": _compress}[corruption.name](feeder, images, level)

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
    levels = _levels(images)
    for axis in (_WIDTH, _HEIGHT):
        side = images.shape[axis]
        weights = feeder.kept(("blur", side, radius), partial(_box_blur_weights, side, radius))
        for _ in range(_BOX_PASSES):
            levels = _filtered(levels, weights, axis)
    return to_floats(levels.byte())


def _pixelate(feeder: ImageFeeder, images: Block, block: float) -> Block:
    levels = _levels(images)
    for axis in (_WIDTH, _HEIGHT):
        side = images.shape[axis]
        weights = feeder.kept(("pixelation", side, block), partial(_pixelation_weights, side, block))
        levels = _filtered(levels, weights, axis)
    return to_floats(levels.byte())


def _levels(images: Block) -> Block:
    """Return the pixels as whole numbers from 0 to 255, still as floats."""
    return (images.clip(0, 1) * 255).round()


def _filtered(levels: Block, weights: Block, axis: int) -> Block:
    """Return each line along the axis as a weighted sum of the old lines, rounded."""
    return (levels.movedim(axis, -1) @ weights.T + _HALF).floor().movedim(-1, axis)


def _box_blur_weights(side: int, radius: float) -> Items:
    """Return the weights of one box blur, whose edges may cover part of a pixel (Gwosdek et al. 2011).

    Beyond the image's border, its outermost pixel is repeated.
    """
    variance = radius**2 / _BOX_PASSES
    whole = math.floor((math.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    reach = whole + part + 0.5
    pixel_edges = np.concatenate([[-np.inf], np.arange(side - 1) + 0.5, [np.inf]])
    covered = np.clip(pixel_edges - np.arange(side)[:, None], -reach, reach)
    return np.asarray(np.diff(covered) / (2 * reach), np.float32)


def _pixelation_weights(side: int, block: float) -> Items:
    """Return Pillow's own weights along one axis, found by pixelating the rows of an identity matrix."""
    from PIL import Image

    identity = Image.fromarray(np.eye(side, dtype=np.float32))
    coarse = identity.resize((side, max(round(side / block), 1)), Image.Resampling.BOX)
    return np.array(coarse.resize((side, side), Image.Resampling.NEAREST))
