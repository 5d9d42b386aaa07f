"""Bringing images to a GPU: they are decoded by several threads, sent as bytes, and kept there while there is room."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.data.images.arrays import ArrayImage
from fourfold.data.images.decode import ImageFile, as_floats, resized
from fourfold.models.device import batch_memory
from fourfold.models.tensors import Block, is_tensor, to_device
from fourfold.models.threads import cores
from fourfold.stats.arrays import Items

_KEPT_SHARE = 0.15
"""The memory for kept images, as a share of what one batch may fill."""
_MAX_THREADS = 16


class ImageFeeder:
    """The `Feeder` of images of one size. Only the calling thread touches the device.

    An example is a reference, an array of pixels, or the future of such an array.
    """

    def __init__(self, shape: Shape, crop: bool, device: Any) -> None:
        self.device = device
        self.pool = ThreadPoolExecutor(min(cores(), _MAX_THREADS), thread_name_prefix="fourfold images")
        self._shape = shape
        self._crop = crop
        self._decoding: dict[Hashable, Future[Any]] = {}
        self._kept: OrderedDict[Hashable, Block] = OrderedDict()
        self._room = _KEPT_SHARE * batch_memory(device)

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a cluster's worker none of the images, and no threads."""
        return ImageFeeder, (self._shape, self._crop, self.device)

    def read_ahead(self, x: Items) -> None:
        # A data set's own transforms may draw from global generators, so they are never run side by side.
        for item in x if x.ndim == 1 else ():
            if isinstance(item, ImageFile | ArrayImage) and item not in self._kept and item not in self._decoding:
                self._decoding[item] = self.pool.submit(self._decode, item)

    def load(self, x: Items) -> Block:
        import torch

        if is_tensor(x):
            return x
        if x.ndim == 4 and x.dtype.kind == "f":
            return to_device(as_floats(x), self.device)
        if not len(x):
            return torch.empty((0, *self._shape, 3), dtype=torch.float32, device=self.device)
        self.read_ahead(x)
        images = [self._kept.get(item) if _is_reference(item) else None for item in x]
        if absent := [row for row, image in enumerate(images) if image is None]:
            decoded = [self._decoded(x[row]) for row in absent]
            if any(image.dtype != np.uint8 for image in decoded):
                decoded = [as_floats(image) for image in decoded]
            for row, image in zip(absent, to_device(np.stack(decoded), self.device), strict=True):
                images[row] = self._keep(x[row], image) if _is_reference(x[row]) else image
        if len({getattr(image, "dtype", None) for image in images}) > 1:
            images = [to_floats(image) for image in images]
        return to_floats(torch.stack(images))

    def kept(self, key: Hashable, make: Callable[[], Any]) -> Block:
        """Return the array that `make` gives, on the device. It is made and sent again only if it found no room."""
        block = self._kept.get(key)
        return self._keep(key, to_device(make(), self.device)) if block is None else block

    def _keep(self, key: Hashable, block: Block) -> Block:
        """Keep a block, and drop the oldest ones to make room for it."""
        if key not in self._kept:
            self._kept[key] = block
            self._room -= block.nbytes
        while self._room < 0 and self._kept:
            self._room += self._kept.popitem(last=False)[1].nbytes
        return block

    def _decoded(self, item: Any) -> Any:
        future = self._decoding.pop(item, None) if _is_reference(item) else item
        return future.result() if isinstance(future, Future) else self._decode(item)

    def _decode(self, item: Any) -> Any:
        return resized(item.read() if _is_reference(item) else item, self._shape, self._crop)


def _is_reference(item: Any) -> bool:
    return not isinstance(item, np.ndarray | Future)


def to_floats(levels: Block) -> Block:
    """Return a tensor of bytes as floats from 0 to 1, equal to the host's to the last bit. Floats stay as they are."""
    if levels.is_floating_point():
        return levels
    floats = levels.float()
    # CUDA divides by a plain number by multiplying with its reciprocal, which may lose a bit.
    return floats.div_(floats.new_full((), 255))
