"""A Hugging Face image processor's resize, crop and normalisation, done again in torch so that they have gradients.

Processors differ in many small ways, so the real one is measured and not read: its colours on plain images, and
its geometry by trying the sizes that its settings suggest on a test image.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import as_bytes
from fourfold.stats.arrays import Floats

_TOLERANCE = 1 / 255
"""The largest mean difference from the real processor, which rounds to bytes as it resizes."""


@dataclass(frozen=True)
class Preprocess:
    """A resize, a crop and a change of colours, as products of matrices."""

    rows: Floats | None
    """Each new row as a weighted sum of the old ones, or None where they are the same."""
    columns: Floats | None
    colours: Floats
    """Each channel of the model's input as a weighted sum of red, green and blue."""
    black: Floats
    _tensors: dict[Any, list[Any]] = field(default_factory=dict, repr=False, compare=False)
    """The four arrays by device and dtype, so that each is sent there once."""

    def __call__(self, batch: Any) -> Any:
        """Return the model's input for a tensor (n, height, width, 3)."""
        import torch

        key = batch.device, batch.dtype
        if key not in self._tensors:
            arrays = (self.rows, self.columns, self.colours, self.black)
            # Tensors that were made in inference mode could serve no later gradient.
            with torch.inference_mode(False):
                self._tensors[key] = [None if array is None else batch.new_tensor(array) for array in arrays]
        rows, columns, colours, black = self._tensors[key]
        planes = batch.permute(0, 3, 1, 2)
        if rows is not None:
            planes = rows @ planes
        if columns is not None:
            planes = planes @ columns.T
        # A bicubic resize overshoots. The slack keeps a gradient on plain white and black.
        mixed = colours @ planes.clamp(-1e-4, 1 + 1e-4).flatten(2)
        return (mixed + black[:, None]).unflatten(2, planes.shape[2:])


def run_processor(processor: Any, batch: Pixels) -> Any:
    """Return the real processor's output, as an array with channels first."""
    from PIL import Image

    images = [Image.fromarray(image) for image in as_bytes(batch)]
    return np.asarray(processor(images=images, return_tensors="pt")["pixel_values"])


def imitate(processor: Any, shape: Shape) -> Preprocess | None:
    """Return the resize, crop and change of colours that give what the processor gives, or None if none do."""
    import torch

    black_and_primaries = np.vstack([np.zeros(3), np.eye(3)]).astype(np.float32)
    plain_images = black_and_primaries[:, None, None] * np.ones((*shape, 1), np.float32)
    probe = _random_patches(shape)
    processed = run_processor(processor, np.concatenate([plain_images, probe]))
    height, width = processed.shape[2:]
    black, *primaries = processed[:4, :, height // 2, width // 2].astype(np.float64)
    colours = (np.array(primaries) - black).T
    resample = int(getattr(processor, "resample", None) or 0)

    candidates = []
    for resized_height, resized_width in dict.fromkeys(_candidate_sizes(processor, shape, (height, width))):
        if resized_height >= height and resized_width >= width:
            rows = _resize_weights(shape[0], resized_height, height, resample)
            columns = _resize_weights(shape[1], resized_width, width, resample)
            candidates.append(Preprocess(rows, columns, colours, black))
    errors = [np.abs(candidate(torch.from_numpy(probe)).numpy() - processed[4:]).mean() for candidate in candidates]
    return candidates[int(np.argmin(errors))] if min(errors) <= _TOLERANCE * np.abs(colours).max() else None


def _random_patches(shape: Shape) -> Pixels:
    """Return a batch of one image, made of 4 × 4 patches of random middling colours."""
    height, width = shape
    patches = np.random.default_rng(0).integers(64, 192, (1, height // 4 + 1, width // 4 + 1, 3)) / np.float32(255)
    return patches.astype(np.float32).repeat(4, axis=1).repeat(4, axis=2)[:, :height, :width]


def working_size(processor: Any) -> tuple[Shape | None, bool]:
    """Return the size that it brings a square image to before any crop, and whether it keeps proportions."""
    size = getattr(processor, "size", None)
    crop_share = getattr(processor, "crop_pct", None) or 1
    if not size or not getattr(processor, "do_resize", True):
        return None, False
    if not (edge := size.get("shortest_edge")):
        return (size["height"], size["width"]) if size.get("height") else None, False
    # ConvNeXT's processor, which ResNet shares, stretches large sizes and crops small ones.
    stretches = type(processor).__name__.startswith("ConvNext") and edge >= 384
    side = edge if stretches else int(edge / crop_share)
    return (side, side), not stretches


def _candidate_sizes(processor: Any, shape: Shape, final: Shape) -> Iterator[Shape]:
    """Yield the sizes that the processor may resize to, before it crops to `final`."""
    size = getattr(processor, "size", None) or {}
    short_side = min(shape)
    yield from (final, shape)
    for crop_share in (1, getattr(processor, "crop_pct", None) or 1, 224 / 256):
        if edge := int((size.get("shortest_edge") or size.get("height") or 0) / crop_share):
            yield int(edge * shape[0] / short_side), int(edge * shape[1] / short_side)
            yield edge, int((size.get("width") or size["shortest_edge"]) / crop_share)


def _resize_weights(before: int, resized: int, cropped: int, resample: int) -> Floats | None:
    """Return Pillow's own weights along one axis, found by resizing an identity matrix, and cropped at the centre."""
    from PIL import Image

    if before == resized == cropped:
        return None
    weights = Image.fromarray(np.eye(before, dtype=np.float32)).resize((before, resized), resample)
    start = (resized - cropped) // 2
    return np.array(weights, np.float64)[start : start + cropped]
