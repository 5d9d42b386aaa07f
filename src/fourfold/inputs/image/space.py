"""The input space of images: RGB floats in [0, 1], all of one size, read lazily."""

import zlib
from base64 import b64encode
from collections import OrderedDict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import as_bytes, as_floats, resized
from fourfold.errors import InputError
from fourfold.inputs.image.corruptions import image_corruptions
from fourfold.inputs.image.device_corruptions import on_device
from fourfold.inputs.image.feeder import ImageFeeder
from fourfold.models.device import Placement, is_gpu
from fourfold.models.tensors import Block, copied, is_tensor
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats, Items, Mask

_CACHE_BYTES = 32 * 2**20
_ENTRY_BYTES = 400
_THUMBNAIL_SIDE = 192
_COST_PER_VALUE = 20_000
"""About how many multiply-adds a network spends on each value of its input."""


class ImageSpace:
    """Reads images at one size, and caches the most recent."""

    def __init__(self, shape: Shape, crop: bool = False) -> None:
        self.shape = shape
        self._crop = crop
        """Whether an image of another aspect ratio is centre-cropped rather than stretched."""
        self._cache: OrderedDict[Any, Any] = OrderedDict()
        self._cache_size = max(_CACHE_BYTES // (12 * shape[0] * shape[1] + _ENTRY_BYTES), 1)
        self.feeder: ImageFeeder | None = None

    def follow(self, placement: Placement | None) -> None:
        """If the model runs on a GPU, have its images brought there, and corrupted there."""
        if placement and is_gpu(placement.device):
            self.feeder = ImageFeeder(self.shape, self._crop, placement.device)

    def image(self, item: Any) -> Pixels:
        """Return the pixels of an image reference or array, resized. The caller must not write to them."""
        if isinstance(item, np.ndarray):
            return as_floats(resized(item, self.shape, self._crop))
        if item not in self._cache:
            self._cache[item] = resized(item.read(), self.shape, self._crop)
            if len(self._cache) > self._cache_size:
                self._cache.popitem(last=False)
        return as_floats(self._cache[item])

    def pixels(self, x: Items) -> Pixels:
        """Return a new array of shape (n, height, width, 3), from references, arrays or a stack of images."""
        if x.ndim == 4 and x.dtype.kind == "f":
            return np.array(x, np.float32, order="C")
        batch = np.empty((len(x), *self.shape, 3), np.float32)
        for index, item in enumerate(x):
            batch[index] = self.image(item)
        return batch

    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        if immutable:
            raise InputError("the option immutable names columns, and images have none; leave it out")
        on_host = image_corruptions(self.image, min(self.shape))
        return [on_device(corruption, self.feeder) for corruption in on_host] if self.feeder else on_host

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """Return summary features of each image, and which of them are categorical (none).

        They are each channel's mean, standard deviation and roughness, the brightness of nine regions, and a checksum.
        """
        table = np.array([_sketch(self.image(item)) for item in x], np.float64).reshape(len(x), 19)
        return table, np.zeros(table.shape[1], bool)


def _sketch(image: Pixels) -> list[float]:
    colours = image.reshape(-1, 3)
    roughness = np.abs(image - np.roll(image, 1, axis=1)).reshape(-1, 3)
    row_starts, column_starts = (np.arange(3) * side // 3 for side in image.shape[:2])
    bands = np.add.reduceat(image.sum(axis=2), row_starts)
    regions = np.add.reduceat(bands, column_starts, axis=1) / len(colours)
    checksum = zlib.crc32(image.tobytes())
    return [*colours.mean(axis=0), *colours.std(axis=0), *roughness.mean(axis=0), *regions.ravel(), checksum]


@dataclass
class ImageCodec:
    """Turns image references into the batch of pixels that a model takes."""

    space: ImageSpace
    columns: list[str]
    cost: float | None = None

    @property
    def width(self) -> int:
        """The size of one example, for batching. A costly network may enlarge a small image, and so counts more."""
        return max(3 * self.space.shape[0] * self.space.shape[1], int((self.cost or 0) / _COST_PER_VALUE))

    @property
    def feeder(self) -> ImageFeeder | None:
        return self.space.feeder

    def decode(self, x: Block) -> Block:
        return copied(x) if is_tensor(x) else self.space.pixels(x)

    def describe(self, batch: Any) -> str:
        shape = tuple(batch.shape)
        return f"it was given RGB floats from 0 to 1 of shape {shape}; if it takes another size, set --image-size"


def picture(pixels: Any, label: str, detail: str = "") -> Picture:
    """Return a thumbnail of one image. A tiny image is enlarged without smoothing, and stored losslessly."""
    from PIL import Image

    image = Image.fromarray(as_bytes(np.asarray(pixels)))
    buffer = BytesIO()
    zoom = _THUMBNAIL_SIDE // max(image.size)
    if zoom > 2:
        kind = "png"
        image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST).save(buffer, kind)
    else:
        kind = "jpeg"
        image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        image.save(buffer, kind, quality=88)
    data = b64encode(buffer.getvalue()).decode()
    return Picture(image=f"data:image/{kind};base64,{data}", label=label, detail=detail)
