"""Models that predict a mask for an image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fourfold.data.images import Pixels
from fourfold.inputs.image.scenes import map_by_shape
from fourfold.models.adapter import Adapter
from fourfold.stats.arrays import Floats
from fourfold.tasks.segmentation.segmenters.packed import CompressedMask
from fourfold.tasks.segmentation.segmenters.reading import MaskDecoder


class SegmenterInput(NamedTuple):
    """What a segmenter is given of one image."""

    pixels: Pixels
    prompts: Floats | None
    """A row for each thing to find: a point (x, y) or a box (left, top, right, bottom), in pixels."""


@dataclass(frozen=True)
class Segmenter:
    """A segmenter's adapter, with the reader that has learnt what its predictions hold."""

    adapter: Adapter
    """Its `score` takes a list of shots, and gives a packed mask for each."""
    reader: MaskDecoder
    prompted: bool = False


def batched_by_shape(
    segment: Callable[[list[SegmenterInput]], Iterable[Any]],
) -> Callable[[Sequence[SegmenterInput]], list[CompressedMask]]:
    """Return a function that segments images of any sizes, by handing `segment` those of one size at a time."""

    def score(shots: Sequence[SegmenterInput]) -> list[CompressedMask]:
        shapes = (shot.pixels.shape for shot in shots)
        return map_by_shape(lambda alike: map(CompressedMask.of, segment(alike)), shots, shapes)

    return score
