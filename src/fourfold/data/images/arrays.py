"""Images that are already arrays: which axis holds the channels, and what value is white."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.data.images.decode import BadImage, as_bytes, as_rgb, from_pillow, whole_numbers
from fourfold.errors import InputError
from fourfold.stats.arrays import Ints

_CHANNELS = (1, 3, 4)
_RESCALE = "give bytes, or floats from 0 to 1, and put any normalisation inside the model"


class ImageArray:
    """An array of images or masks, or a list of them. It is never copied or changed."""

    def __init__(self, items: Any, name: str) -> None:
        self.items: Sequence[Any] = items
        self.name = name

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def channels_first(self) -> bool:
        shapes = {np.shape(item) for item in (self.items if isinstance(self.items, list) else self.items[:1])}
        if odd := sorted(shape for shape in shapes if len(shape) not in (2, 3) or 0 in shape):
            raise InputError(
                f"{self.name} holds an image of shape {odd[0]}; give (height, width) or (height, width, 3)"
            )
        deep = sorted(shape for shape in shapes if len(shape) == 3)
        first, last = (all(shape[axis] in _CHANNELS for shape in deep) for axis in (0, 2))
        if deep and first and last:
            raise InputError(
                f"{self.name} holds images of shape {deep[0]}, whose channels could come first or last; "
                "save them as image files, or give grey ones as (n, height, width)"
            )
        if not first and not last:
            raise InputError(f"{self.name} holds images of shape {deep[0]}; give 1, 3 or 4 channels, first or last")
        return bool(deep) and first

    @cached_property
    def white(self) -> int:
        """One value for all the images, or a dark one would be read on another scale."""
        parts: list[Any] = self.items if isinstance(self.items, list) else [self.items]
        if any(part.dtype.kind not in "biuf" for part in parts):
            raise InputError(f"{self.name} holds images that are not numbers; {_RESCALE}")
        low = min(np.fmin.reduce(part, axis=None, initial=0) for part in parts)
        high = max(np.fmax.reduce(part, axis=None, initial=0) for part in parts)
        if low >= -1e-3 and high <= 255.001:
            return 1 if high <= 1.001 else 255
        if all(part.dtype == np.uint16 for part in parts):
            return 65535
        raise InputError(f"the pixels of {self.name} run from {low:g} to {high:g}; {_RESCALE}")

    def describe(self) -> dict[str, str]:
        layout = {"channels": "first"} if self.channels_first else {}
        return {"pixel values": f"0 to {self.white:,}"} | layout


@dataclass(frozen=True, slots=True)
class ArrayImage:
    array: ImageArray
    row: int

    @property
    def name(self) -> str:
        return f"number {self.row + 1}"

    def size(self) -> Shape:
        height, width, _ = self._channels_last().shape
        return height, width

    def read(self) -> Any:
        image, white = self._channels_last(), self.array.white
        if image.dtype == np.uint8 and white == 255:
            return as_rgb(image)
        if not np.isfinite(image).all():
            raise BadImage(self.name, "has pixels that are not numbers")
        return as_rgb((image.astype(np.float32) / np.float32(white)).clip(0, 1))

    def mask(self) -> Ints:
        return whole_numbers(self._channels_last(), self.name)

    def _channels_last(self) -> Any:
        first, image = self.array.channels_first, self.array.items[self.row]
        return image[..., None] if image.ndim == 2 else image.transpose(1, 2, 0) if first else image


def as_images(column: Any) -> Any:
    """A column as an array of images or a list of them; None if it holds something else."""
    if getattr(column, "ndim", 0) > 2:
        return _array(column)
    if isinstance(column, str) or not hasattr(column, "__len__") or getattr(column, "ndim", 1) != 1:
        return None
    first = next(iter(column), None)
    return [_array(item) for item in column] if getattr(first, "ndim", 0) > 1 or hasattr(first, "getbands") else None


def _array(values: Any) -> Any:
    if hasattr(values, "getbands"):
        return as_bytes(from_pillow(values, "from Pillow"))
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
