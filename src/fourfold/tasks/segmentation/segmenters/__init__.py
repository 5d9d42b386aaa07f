"""Models that answer an image with a mask."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fourfold.data.images import Pixels
from fourfold.models.adapter import Adapter
from fourfold.stats.arrays import Floats
from fourfold.tasks.segmentation.segmenters.packed import Packed
from fourfold.tasks.segmentation.segmenters.reading import MaskReader


class Shot(NamedTuple):
    """What a segmenter is given of one image."""

    pixels: Pixels
    prompts: Floats | None
    """A row for each thing to find: a point (x, y) or a box (left, top, right, bottom), in pixels."""


@dataclass(frozen=True)
class Segmenter:
    adapter: Adapter
    """Its `score` takes a list of shots, and gives a packed mask for each."""
    reader: MaskReader
    prompted: bool = False


def batched_by_shape(segment: Callable[[list[Shot]], Iterable[Any]]) -> Callable[[Sequence[Shot]], list[Packed]]:
    """Images keep their own sizes, so only those of one size can be stacked."""

    def score(shots: Sequence[Shot]) -> list[Packed]:
        places: dict[tuple[int, ...], list[int]] = {}
        for at, shot in enumerate(shots):
            places.setdefault(shot.pixels.shape, []).append(at)
        made: dict[int, Packed] = {}
        for own in places.values():
            made |= zip(own, map(Packed.of, segment([shots[at] for at in own])), strict=True)
        return [made[at] for at in range(len(shots))]

    return score
