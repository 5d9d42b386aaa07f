"""Common corruptions of images. Each function takes one image of any size, and a parameter that sets the severity.

Those of darkness and contrast also take a block of images on a GPU; `device_corruptions` has the others for that.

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
from fourfold.models.tensors import Block, beside
from fourfold.stats.arrays import Items, as_objects

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_PHOTO_SIDE = 224
"""The side, in pixels, for which the levels of blur and pixelation are given."""
_FACTORS = (1, 0.9, 0.8, 0.6, 0.4, 0.2, 0.1, 0)
_JPEG_QUALITIES = (100, 90, 75, 50, 30, 20, 10, 5)
_NOISE_DEVIATIONS = (0, 0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4)


def darken(image: Block, factor: float) -> Block:
    return image * float(factor)


def reduce_contrast(image: Block, factor: float) -> Block:
    """Return the image blended towards its mean grey. A factor of 0 leaves only the grey."""
    grey = (image @ beside(image, _LUMA)).mean(axis=(-2, -1), keepdims=True)[..., None]
    return (darken(image, factor) + grey * float(1 - factor)).clip(0, 1)


def reduce_contrast_and_darken(image: Block, factor: float) -> Block:
    return darken(reduce_contrast(image, factor), factor)


def blur(image: Pixels, radius: float) -> Pixels:
    from PIL import Image, ImageFilter

    return as_floats(np.asarray(Image.fromarray(as_bytes(image)).filter(ImageFilter.GaussianBlur(radius))))


def pixelate(image: Pixels, block: float) -> Pixels:
    from PIL import Image

    original = Image.fromarray(as_bytes(image))
    coarse = original.resize([max(round(side / block), 1) for side in original.size], Image.Resampling.BOX)
    return as_floats(np.asarray(coarse.resize(original.size, Image.Resampling.NEAREST)))


def add_noise(image: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    return np.clip(image + np.float32(deviation) * rng.standard_normal(image.shape, np.float32), 0, 1)


def compress(image: Pixels, quality: float) -> Pixels:
    from PIL import Image

    buffer = BytesIO()
    Image.fromarray(as_bytes(image)).save(buffer, "jpeg", quality=round(quality))
    return as_floats(np.asarray(Image.open(buffer)))


def image_corruptions(read: Callable[[Any], Pixels], side: int) -> list[Corruption]:
    """Return the corruptions of images. `read` gives an example's pixels, and `side` is an image's shorter side."""
    # A small image has little detail to spare, but its pixels do not shrink with it: below a photo's size the
    # levels fall more slowly than the side, or none of them would do anything.
    scale = side / _PHOTO_SIDE if side > _PHOTO_SIDE else (side / _PHOTO_SIDE) ** 0.5
    radii = [0, *(float(f"{scale * radius:.2g}") for radius in (1, 2, 3, 4, 6, 8, 12))]
    blocks = sorted({float(f"{1 + scale * extra:.2g}") for extra in (0, 1, 2, 3, 5, 7, 11, 15)})
    mild_quality = 75 if side >= 64 else 90

    def corruption(
        name: str,
        words: str,
        transform: Callable[..., Pixels],
        levels: Sequence[float],
        unit: str,
        mild: float,
        **options: Any,
    ) -> Corruption:
        def apply(x: Items, level: float, rng: np.random.Generator) -> Items:
            if level == levels[0]:
                return as_objects(map(read, x))
            arguments = (level, rng) if transform is add_noise else (level,)
            return as_objects(transform(read(item), *arguments) for item in x)

        return Corruption(name, words, levels, unit, mild, apply, **options)

    return [
        corruption("blur", "blur", blur, radii, "radius in pixels", radii[1], limit=10_000),
        corruption("contrast", "low contrast", reduce_contrast, _FACTORS, "contrast factor", 0.8, limit=0),
        corruption("darkness", "darkness", darken, _FACTORS, "brightness factor", 0.8, limit=0),
        corruption(
            "contrast_darkness",
            "low contrast with darkness",
            reduce_contrast_and_darken,
            _FACTORS,
            "shared factor",
            0.9,
            limit=0,
        ),
        corruption("pixelation", "pixelation", pixelate, blocks, "block size in pixels", blocks[1]),
        corruption(
            "noise", "noise", add_noise, _NOISE_DEVIATIONS, "standard deviation, with white at 1", 0.02, limit=1
        ),
        corruption("jpeg", "JPEG compression", compress, _JPEG_QUALITIES, "JPEG quality", mild_quality, limit=1),
    ]
