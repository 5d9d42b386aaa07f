"""Compressing masks. They are long runs of one value, so a photo's takes a kilobyte or two."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.images import Shape

MAX_CLASSES = 2**16


@dataclass(frozen=True, slots=True)
class CompressedMask:
    """A segmentation mask, compressed for storage."""

    shape: Shape
    largest: int
    """The highest class number in it, which sets the type of its pixels."""
    data: bytes

    @staticmethod
    def of(mask: Any) -> "CompressedMask":
        largest = int(mask.max())
        return CompressedMask(mask.shape, largest, zlib.compress(mask.astype(np.min_scalar_type(largest)).tobytes(), 4))

    def unpack(self) -> Any:
        return np.frombuffer(zlib.decompress(self.data), np.min_scalar_type(self.largest)).reshape(self.shape)
