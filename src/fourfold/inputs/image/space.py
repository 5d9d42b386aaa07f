"""Images as the checks see them: RGB floats in [0, 1], all of one size, read when they are wanted."""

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
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats, Items, Mask

_CACHE_BYTES, _ENTRY_BYTES = 32 * 2**20, 400
_THUMBNAIL = 192
_COST_A_CELL = 20_000
"""About how many multiply-adds a network spends on each number of its input."""


class ImageSpace:
    def __init__(self, shape: Shape, crop: bool = False) -> None:
        self.shape = shape
        self._crop = crop
        """Other proportions are cut off about the centre, and not stretched."""
        self._recent: OrderedDict[Any, Any] = OrderedDict()
        self._room = max(_CACHE_BYTES // (12 * shape[0] * shape[1] + _ENTRY_BYTES), 1)

    def image(self, item: Any) -> Pixels:
        """One reference or array, at this size. It must not be written to."""
        if isinstance(item, np.ndarray):
            return as_floats(resized(item, self.shape, self._crop))
        if item not in self._recent:
            self._recent[item] = resized(item.read(), self.shape, self._crop)
            if len(self._recent) > self._room:
                self._recent.popitem(last=False)
        return as_floats(self._recent[item])

    def pixels(self, x: Items) -> Pixels:
        """A fresh block (n, height, width, 3), from references, arrays or a block."""
        if x.ndim == 4 and x.dtype.kind == "f":
            return np.array(x, np.float32, order="C")
        block = np.empty((len(x), *self.shape, 3), np.float32)
        for at, item in enumerate(x):
            block[at] = self.image(item)
        return block

    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        if immutable:
            raise InputError("the option immutable names columns, and images have none; leave it out")
        return image_corruptions(self.image, min(self.shape))

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """Each channel's mean, spread and roughness, the brightness of nine regions, and a checksum."""
        table = np.array([_sketch(self.image(item)) for item in x], np.float64).reshape(len(x), 19)
        return table, np.zeros(table.shape[1], bool)


def _sketch(image: Pixels) -> list[float]:
    flat, rough = image.reshape(-1, 3), np.abs(image - np.roll(image, 1, axis=1)).reshape(-1, 3)
    rows, columns = (np.arange(3) * side // 3 for side in image.shape[:2])
    regions = np.add.reduceat(np.add.reduceat(image.sum(axis=2), rows), columns, axis=1) / len(flat)
    return [*flat.mean(axis=0), *flat.std(axis=0), *rough.mean(axis=0), *regions.ravel(), zlib.crc32(image.tobytes())]


@dataclass
class ImageCodec:
    space: ImageSpace
    columns: list[str]
    cost: float | None = None

    @property
    def width(self) -> int:
        """A costly network takes much memory for an image even if that is small, since it may enlarge it."""
        return max(3 * self.space.shape[0] * self.space.shape[1], int((self.cost or 0) / _COST_A_CELL))

    def decode(self, x: Items) -> Pixels:
        return self.space.pixels(x)

    def describe(self, batch: Any) -> str:
        return f"it was given RGB floats from 0 to 1 of shape {batch.shape}; if it takes another size, set --image-size"


def picture(pixels: Any, label: str, detail: str = "") -> Picture:
    """A thumbnail of one image. A tiny one is enlarged pixel by pixel, and loses nothing."""
    from PIL import Image

    image, written = Image.fromarray(as_bytes(np.asarray(pixels))), BytesIO()
    if (times := _THUMBNAIL // max(image.size)) > 2:
        image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST).save(written, kind := "png")
    else:
        image.thumbnail((_THUMBNAIL, _THUMBNAIL))
        image.save(written, kind := "jpeg", quality=88)
    data = b64encode(written.getvalue()).decode()
    return Picture(image=f"data:image/{kind};base64,{data}", label=label, detail=detail)
