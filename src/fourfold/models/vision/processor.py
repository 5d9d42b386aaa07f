"""A Hugging Face image processor's resize, crop and normalisation, done again in torch so that they have gradients.

Processors differ in many small ways, so the real one is measured and not read: its colours on plain images, and
its geometry by trying the sizes that its settings suggest on a test image.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import as_bytes
from fourfold.stats.arrays import Floats

_TOLERANCE = 1 / 255
"""On the mean difference from the real processor, which rounds to bytes as it resizes."""


@dataclass(frozen=True)
class Preprocess:
    rows: Floats | None
    """Each new row as a mix of the old ones; None where they are the same."""
    columns: Floats | None
    colours: Floats
    """Each channel of the model's input as a mix of red, green and blue."""
    black: Floats

    def __call__(self, block: Any) -> Any:
        """From a tensor (n, height, width, 3)."""
        planes = block.permute(0, 3, 1, 2)
        if self.rows is not None:
            planes = block.new_tensor(self.rows) @ planes
        if self.columns is not None:
            planes = planes @ block.new_tensor(self.columns).T
        # A bicubic resize overshoots. The slack keeps a slope on plain white and black.
        mixed = block.new_tensor(self.colours) @ planes.clamp(-1e-4, 1 + 1e-4).flatten(2)
        return (mixed + block.new_tensor(self.black)[:, None]).unflatten(2, planes.shape[2:])


def run_processor(processor: Any, block: Pixels) -> Any:
    """The real processor's answer, as an array with channels first."""
    from PIL import Image

    images = [Image.fromarray(image) for image in as_bytes(block)]
    return np.asarray(processor(images=images, return_tensors="pt")["pixel_values"])


def imitate(processor: Any, shape: Shape) -> Preprocess | None:
    """None where no resize, crop and change of colours gives what the processor gives."""
    import torch

    plain = np.vstack([np.zeros(3), np.eye(3)]).astype(np.float32)[:, None, None] * np.ones((*shape, 1), np.float32)
    patches = np.random.default_rng(0).integers(64, 192, (1, shape[0] // 4 + 1, shape[1] // 4 + 1, 3)) / np.float32(255)
    test = patches.astype(np.float32).repeat(4, axis=1).repeat(4, axis=2)[:, : shape[0], : shape[1]]
    real = run_processor(processor, np.concatenate([plain, test]))
    height, width = real.shape[2:]
    black, *primaries = real[:4, :, height // 2, width // 2].astype(np.float64)
    colours, smoothing = (np.array(primaries) - black).T, int(getattr(processor, "resample", None) or 0)
    tried = [
        Preprocess(_mix(shape[0], tall, height, smoothing), _mix(shape[1], wide, width, smoothing), colours, black)
        for tall, wide in dict.fromkeys(_sizes(processor, shape, (height, width)))
        if tall >= height and wide >= width
    ]
    errors = [np.abs(each(torch.from_numpy(test)).numpy() - real[4:]).mean() for each in tried]
    return tried[int(np.argmin(errors))] if min(errors) <= _TOLERANCE * np.abs(colours).max() else None


def working_size(processor: Any) -> tuple[Shape | None, bool]:
    """The size that it brings a square image to before any crop, and whether it keeps proportions."""
    size, share = getattr(processor, "size", None), getattr(processor, "crop_pct", None) or 1
    if not size or not getattr(processor, "do_resize", True):
        return None, False
    if not (edge := size.get("shortest_edge")):
        return (size["height"], size["width"]) if size.get("height") else None, False
    # ConvNeXT's processor, which ResNet shares, stretches large sizes and crops small ones.
    stretches = type(processor).__name__.startswith("ConvNext") and edge >= 384
    side = edge if stretches else int(edge / share)
    return (side, side), not stretches


def _sizes(processor: Any, shape: Shape, final: Shape) -> Iterator[Shape]:
    """What the processor may resize to, before it crops to `final`."""
    size, short = getattr(processor, "size", None) or {}, min(shape)
    yield from (final, shape)
    for share in (1, getattr(processor, "crop_pct", None) or 1, 224 / 256):
        if edge := int((size.get("shortest_edge") or size.get("height") or 0) / share):
            yield int(edge * shape[0] / short), int(edge * shape[1] / short)
            yield edge, int((size.get("width") or size["shortest_edge"]) / share)


def _mix(before: int, resized: int, cropped: int, smoothing: int) -> Floats | None:
    """Pillow's own weights along one axis, found by resizing an identity matrix."""
    from PIL import Image

    if before == resized == cropped:
        return None
    weights = Image.fromarray(np.eye(before, dtype=np.float32)).resize((before, resized), smoothing)
    start = (resized - cropped) // 2
    return np.array(weights, np.float64)[start : start + cropped]
