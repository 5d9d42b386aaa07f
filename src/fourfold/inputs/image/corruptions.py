"""How images decay by accident. Each function takes one image of any size, and its own parameter.

Darkness, contrast, blur and pixelation follow Fallon, Lorenz, Loucks-Tavitas, Tsiorintsoa and Warren's study of
Segment Anything; noise and JPEG follow Hendrycks and Dietterich (2019).
"""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images import Pixels
from fourfold.data.images.decode import as_bytes, as_floats
from fourfold.stats.arrays import Items, as_objects

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PHOTO = 224
"""The side at which the levels of blur and pixelation are as written."""
_FACTORS = (1, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1, 0)


def darken(image: Pixels, factor: float) -> Pixels:
    return image * np.float32(factor)


def flatten(image: Pixels, factor: float) -> Pixels:
    """Towards the image's mean grey."""
    return np.clip(image * np.float32(factor) + np.float32((image @ _LUMA).mean() * (1 - factor)), 0, 1)


def blur(image: Pixels, radius: float) -> Pixels:
    from PIL import Image, ImageFilter

    return as_floats(np.asarray(Image.fromarray(as_bytes(image)).filter(ImageFilter.GaussianBlur(radius))))


def pixelate(image: Pixels, block: float) -> Pixels:
    from PIL import Image

    whole = Image.fromarray(as_bytes(image))
    coarse = whole.resize([max(round(side / block), 1) for side in whole.size], Image.Resampling.BOX)
    return as_floats(np.asarray(coarse.resize(whole.size, Image.Resampling.NEAREST)))


def add_noise(image: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    return np.clip(image + np.float32(deviation) * rng.standard_normal(image.shape, np.float32), 0, 1)


def compress(image: Pixels, quality: float) -> Pixels:
    from PIL import Image

    Image.fromarray(as_bytes(image)).save(written := BytesIO(), "jpeg", quality=round(quality))
    return as_floats(np.asarray(Image.open(written)))


def image_corruptions(read: Callable[[Any], Pixels], side: int) -> list[Corruption]:
    """`read` gives an example's pixels, and `side` is the shorter side of a typical image."""
    # A small image has little detail to spare, but its pixels do not shrink with it: below a photo's size the
    # levels fall more slowly than the side, or none of them would do anything.
    scale = side / _PHOTO if side > _PHOTO else (side / _PHOTO) ** 0.5
    radii = [0, *(float(f"{scale * radius:.2g}") for radius in (1, 2, 3, 4, 6, 8, 12))]
    blocks = sorted({float(f"{1 + scale * more:.2g}") for more in (0, 1, 2, 3, 5, 7, 11, 15)})

    def each(
        name: str,
        words: str,
        change: Callable[..., Pixels],
        levels: Sequence[float],
        unit: str,
        mild: float,
        **more: Any,
    ) -> Corruption:
        def apply(x: Items, level: float, rng: np.random.Generator) -> Items:
            given = (level, rng) if change is add_noise else (level,)
            return as_objects(read(item) if level == levels[0] else change(read(item), *given) for item in x)

        return Corruption(name, words, levels, unit, mild, apply, **more)

    def both(image: Pixels, factor: float) -> Pixels:
        return darken(flatten(image, factor), factor)

    qualities, deviations = (100, 90, 75, 50, 30, 20, 10, 5), (0, 0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4)
    return [
        each("blur", "blur", blur, radii, "radius in pixels", radii[1], limit=10_000),
        each("contrast", "low contrast", flatten, _FACTORS, "contrast factor", 0.8, limit=0),
        each("darkness", "darkness", darken, _FACTORS, "brightness factor", 0.8, limit=0),
        each("contrast_darkness", "low contrast with darkness", both, _FACTORS, "shared factor", 0.9, limit=0),
        each("pixelation", "pixelation", pixelate, blocks, "block size in pixels", blocks[1]),
        each("noise", "noise", add_noise, deviations, "standard deviation, with white at 1", 0.02, limit=1),
        each("jpeg", "JPEG compression", compress, qualities, "JPEG quality", 75 if side >= 64 else 90, limit=1),
    ]
