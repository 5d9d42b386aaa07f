"""Reading images that are already arrays: which axis holds the channels, and what value is white."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, as_bytes, as_class_numbers, as_rgb, from_pillow
from fourfold.errors import InputError
from fourfold.record.pixels import PixelFormat
from fourfold.stats.arrays import Ints

_CHANNELS = (1, 3, 4)
_RESCALE = "give bytes, or floats from 0 to 1"
_NORMALIZED = "if they were normalized for the model, say how with --pixel-mean and --pixel-std, or with --pixel-range"
_MAX_NORMALIZED = 8
"""Fractions that end between 1 and this are normalized pixels, and not those of very dark images on a scale of 255."""
_TOLERANCE = 0.01


class ImageArray:
    """An array of images or masks, or a list of them. It is never copied or changed.

    `pixels` is the format that the model takes, in which the images may already be.
    """

    def __init__(self, items: Any, name: str, pixels: PixelFormat | None = None) -> None:
        self.items: Sequence[Any] = items
        self.name = name
        self._pixels = pixels

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def channels_first(self) -> bool:
        """Return whether the channels come before the height. Raise an InputError if the shapes do not show it."""
        shapes = {np.shape(item) for item in (self.items if isinstance(self.items, list) else self.items[:1])}
        if invalid := sorted(shape for shape in shapes if len(shape) not in (2, 3) or 0 in shape):
            raise InputError(
                f"{self.name} holds an image of shape {invalid[0]}; give (height, width) or (height, width, 3)"
            )
        with_channels = sorted(shape for shape in shapes if len(shape) == 3)
        can_be_first = all(shape[0] in _CHANNELS for shape in with_channels)
        can_be_last = all(shape[2] in _CHANNELS for shape in with_channels)
        if with_channels and can_be_first and can_be_last:
            raise InputError(
                f"{self.name} holds images of shape {with_channels[0]}, whose channels could come first or last; "
                "save them as image files, or give grey ones as (n, height, width)"
            )
        if not can_be_first and not can_be_last:
            raise InputError(
                f"{self.name} holds images of shape {with_channels[0]}; give 1, 3 or 4 channels, first or last"
            )
        return bool(with_channels) and can_be_first

    @cached_property
    def scale(self) -> PixelFormat:
        """Return how the values stand for pixels. It is one scale for all, or a dark image would get its own."""
        arrays: list[Any] = self.items if isinstance(self.items, list) else [self.items]
        if any(array.dtype.kind not in "biuf" for array in arrays):
            raise InputError(f"{self.name} holds images that are not numbers; {_RESCALE}")
        low = min(np.fmin.reduce(array, axis=None, initial=0) for array in arrays)
        high = max(np.fmax.reduce(array, axis=None, initial=0) for array in arrays)
        if low >= -1e-3 and high <= 1.001:
            return PixelFormat()
        if low >= -1e-3 and high <= 255.001:
            if high > _MAX_NORMALIZED or all((array == np.rint(array)).all() for array in arrays):
                return PixelFormat(white=255)
        elif all(array.dtype == np.uint16 for array in arrays):
            return PixelFormat(white=65535)
        if self._pixels is None:
            raise InputError(
                f"the pixels of {self.name} run from {low:g} to {high:g}; {_NORMALIZED}, or else {_RESCALE}"
            )
        for row in range(len(self)):
            restored = self._pixels.undo(self.channels_last(row)[..., :3])
            if restored.min() < -_TOLERANCE or restored.max() > 1 + _TOLERANCE:
                raise InputError(
                    f"the pixels of {self.name} run from {low:g} to {high:g}, which {self._pixels.describe()} cannot; "
                    f"check --pixel-range, --pixel-mean and --pixel-std, or {_RESCALE}"
                )
        return self._pixels

    def channels_last(self, row: int) -> Any:
        """Return one image as (height, width, channels), with its values as they are stored."""
        image = self.items[row]
        channels_first = self.channels_first
        if image.ndim == 2:
            return image[..., None]
        return image.transpose(1, 2, 0) if channels_first else image

    def describe(self) -> dict[str, str]:
        """Return what the record states of how the array was read."""
        layout = {"channels": "first"} if self.channels_first else {}
        scale = self.scale
        values = scale.describe() if scale.is_normalized else f"{scale.black:,g} to {scale.white:,g}"
        return {"pixel values": values} | layout


@dataclass(frozen=True, slots=True)
class ArrayImage:
    """A `Reference` to one image of an array."""

    array: ImageArray
    row: int

    @property
    def name(self) -> str:
        return f"number {self.row + 1}"

    def size(self) -> Shape:
        height, width, _ = self._channels_last().shape
        return height, width

    def read(self) -> Any:
        image = self._channels_last()
        scale = self.array.scale
        if image.dtype == np.uint8 and scale.white == 255:
            return as_rgb(image)
        if not np.isfinite(image).all():
            raise BadImage(self.name, "has pixels that are not numbers")
        if scale.is_normalized or scale.black:
            return scale.undo(image[..., :3].astype(np.float32)).clip(0, 1)
        return as_rgb((image.astype(np.float32) / np.float32(scale.white)).clip(0, 1))

    def mask(self) -> Ints:
        return as_class_numbers(self._channels_last(), self.name)

    def digest(self) -> str:
        image = self._channels_last()
        return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()

    def _channels_last(self) -> Any:
        return self.array.channels_last(self.row)


def as_images(column: Any, masks: bool = False) -> Any:
    """Return a column as an array of images or a list of them, or None if it holds something else."""
    if getattr(column, "ndim", 0) > 2:
        return _array(column)
    if isinstance(column, str) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
        return None
    first = next(iter(column), None)
    if getattr(first, "ndim", 0) < 2 and not hasattr(first, "getbands"):
        return None
    return [_array(item, masks) for item in column]


def _array(values: Any, is_mask: bool = False) -> Any:
    # A mask's palette or its 32-bit numbers are classes, and must not become colors.
    if hasattr(values, "getbands") and not is_mask:
        return as_bytes(from_pillow(values, "from Pillow"))
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
