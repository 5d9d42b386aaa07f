"""Boxes as flat arrays, with a row for each. A box is COCO's: left, top, width and height, in pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Items, Mask
from fourfold.tasks.detection.task import BoxFormat

_PAIRS_AT_ONCE = 1_000_000
_ORDERS = {
    "xywh": "left, top, width and height",
    "xyxy": "left, top, right and bottom",
    "cxcywh": "centre, width and height",
    "yxyx": "top, left, bottom and right",
}


@dataclass(frozen=True, eq=False)
class BoxTable:
    """Boxes in any number of images."""

    image: Ints
    """The index of each box's image."""
    boxes: Floats

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def join(cls, by_image: Sequence[Self], images: Ints | None = None) -> Self:
        """Return the boxes of several images as one table. The images are numbered from 0 unless `images` says."""
        joined = cls(*(np.concatenate([getattr(part, column.name) for part in by_image]) for column in fields(cls)))
        indices = np.arange(len(by_image)) if images is None else images
        return replace(joined, image=np.repeat(indices, list(map(len, by_image))))

    def split(self, images: Ints) -> list[Self]:
        """Return the boxes of each of these images."""
        order = np.argsort(self.image, kind="stable")
        starts, ends = np.searchsorted(self.image[order], [images, images + 1])
        return [self[order[start:end]] for start, end in zip(starts, ends, strict=True)]


@dataclass(frozen=True, eq=False)
class Objects(BoxTable):
    """The true boxes."""

    classes: Ints
    """The index of each one's category."""
    areas: Floats
    """The annotation's own area, which is its mask's where it has one."""
    is_crowd: Mask
    """A crowd region need not be found, and a box inside it is not false."""


@dataclass(frozen=True, eq=False)
class Detections(BoxTable):
    """A detector's boxes, in the terms of the annotations."""

    scores: Floats
    classes: Ints


@dataclass(frozen=True, eq=False)
class RawDetections(BoxTable):
    """A detector's boxes as it wrote them, before their format and their classes are settled."""

    scores: Floats
    labels: Items
    """Each one's class as text, which may be a number or a name."""
    scales: Floats
    """For each box, the image's width and height over those of the resized copy that the detector saw."""

    def scaled(self, scales: tuple[float, float]) -> "RawDetections":
        return replace(self, scales=self.scales * scales)


def describe_format(box_format: BoxFormat) -> str:
    unit = "as shares of the image's size" if box_format.endswith("n") else "in pixels"
    return f"{_ORDERS[box_format.removesuffix('n')]} {unit} ({box_format})"


def to_xywh(written: Floats, box_format: BoxFormat, sizes: Floats, scales: Floats | float = 1) -> Floats:
    """Return the boxes in COCO's format. `sizes` holds the width and the height of each box's image."""
    order = box_format.removesuffix("n")
    first, second = np.split(written[:, [1, 0, 3, 2]] if order == "yxyx" else written, 2, axis=1)
    extent = second - first if order in ("xyxy", "yxyx") else second
    corner = first - extent / 2 if order == "cxcywh" else first
    unit = sizes if box_format.endswith("n") else scales
    return np.hstack([corner * unit, np.maximum(extent, 0) * unit])


def iou(detected: Floats, true: Floats, is_crowd: Mask | bool = False) -> Floats:
    """Return the intersection over the union of each pair of boxes, or for a crowd region over the detection's area.

    The operations are in pycocotools' order, so that an overlap which is exactly at a threshold rounds in the same way.
    """
    ends = np.minimum(detected[..., :2] + detected[..., 2:], true[..., :2] + true[..., 2:])
    extent = np.maximum(ends - np.maximum(detected[..., :2], true[..., :2]), 0)
    intersection = extent[..., 0] * extent[..., 1]
    detected_area = detected[..., 2] * detected[..., 3]
    union = np.where(is_crowd, detected_area, detected_area + true[..., 2] * true[..., 3] - intersection)
    overlaps: Floats = np.divide(intersection, union, out=np.zeros_like(intersection), where=intersection > 0)
    return overlaps


def pairs_sharing(first_keys: Ints, second_keys: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the indices of all pairs with equal keys, in blocks of bounded size, ordered by the first index."""
    order = np.argsort(second_keys, kind="stable")
    starts, ends = np.searchsorted(second_keys[order], [first_keys, first_keys + 1])
    counts = ends - starts
    block_starts = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    for block in np.split(np.arange(len(first_keys)), block_starts):
        first = np.repeat(block, counts[block])
        yield first, order[starts[first] + ranks_in_runs(first)]


def ranks_in_runs(keys: Ints) -> Ints:
    """Return each key's position, from 0, within its run of equal neighbours."""
    positions = np.arange(len(keys))
    is_start = np.diff(keys, prepend=keys[:1] - 1) != 0
    return positions - np.maximum.accumulate(positions * is_start)


def ranks_by_score(keys: Ints, scores: Floats) -> Ints:
    """Return each box's rank, from 0 at the highest score, among those with its key. Ties keep their order."""
    order = np.lexsort((-scores, keys))
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = ranks_in_runs(keys[order])
    return ranks
