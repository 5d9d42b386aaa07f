"""Matching detections with true boxes by COCO's rules (Lin et al. 2014), for all images and thresholds at once.

Within an image and a class, the detections take turns from the highest score down. Each claims the unclaimed true box
that it overlaps most, at or above the IoU threshold, and takes an ignored box only if there is no other.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.tasks.detection.boxes import Detections, Objects, iou, pairs_sharing, ranks_by_score, ranks_in_runs

Outcomes = NDArray[np.int8]
"""HIT, FALSE or IGNORED, by IoU threshold and detection."""
HIT = 1
FALSE = 0
IGNORED = -1
_UNMATCHED = -1
_MAX_THRESHOLD = 1 - 1e-10
"""The IoU of two equal boxes may round to just under 1."""


class Overlaps(NamedTuple):
    """The pairs of a detection and a true box of one image and class, each with its IoU."""

    detection: Ints
    object: Ints
    iou: Floats


def _cells(detections: Detections, objects: Objects) -> tuple[Ints, Ints]:
    """Return a key for each detection and for each object, which is equal within one image and class."""
    class_count = max(detections.classes.max(initial=0), objects.classes.max(initial=0)) + 1
    return detections.image * class_count + detections.classes, objects.image * class_count + objects.classes


def class_ranks(detections: Detections) -> Ints:
    """Return each detection's rank by score among those of its image and class."""
    return ranks_by_score(
        detections.image * (detections.classes.max(initial=0) + 1) + detections.classes, detections.scores
    )


def find_overlaps(detections: Detections, objects: Objects, min_iou: float) -> Overlaps:
    """Return the pairs whose IoU is at least `min_iou`, ordered by detection."""
    blocks = []
    for detection, true in pairs_sharing(*_cells(detections, objects)):
        overlaps = iou(detections.boxes[detection], objects.boxes[true], objects.is_crowd[true])
        kept = overlaps >= min_iou
        blocks.append((detection[kept], true[kept], overlaps[kept]))
    columns: list[Any] = [np.concatenate(column) for column in zip(*blocks, strict=True)]
    return Overlaps(*columns)


class Matcher:
    """The greedy matching of some detections at several IoU thresholds.

    Images and classes are independent, so their first detections all claim together, then their second, and so on.
    """

    def __init__(self, detections: Detections, objects: Objects, thresholds: Floats) -> None:
        self._objects = objects
        self._shape = len(thresholds), len(detections)
        self._thresholds = np.minimum(thresholds, _MAX_THRESHOLD)[:, None]
        pairs = find_overlaps(detections, objects, float(self._thresholds.min()))
        claimants, claimant_of_pair = np.unique(pairs.detection, return_inverse=True)
        cells, _ = _cells(detections, objects)
        turns = ranks_by_score(cells[claimants], detections.scores[claimants])[claimant_of_pair]
        # A detection's pairs end with its best, and of equal overlaps with the later box, as pycocotools prefers it.
        order = np.lexsort((pairs.object, pairs.iou, pairs.detection, turns))
        by_turn = np.split(order, np.flatnonzero(np.diff(turns[order])) + 1) if len(order) else []
        self._turns = [Overlaps(pairs.detection[rows], pairs.object[rows], pairs.iou[rows]) for rows in by_turn]

    def claims(self, is_ignored: Mask) -> Ints:
        """Return, by threshold and detection, the index of the true box that was claimed, or -1."""
        claimed = np.full(self._shape, _UNMATCHED)
        is_taken = np.zeros((len(self._thresholds), len(self._objects)), bool)
        for pairs in self._turns:
            count = len(pairs.iou)
            is_free = ~is_taken[:, pairs.object] | self._objects.is_crowd[pairs.object]
            preference = np.arange(count) + count * ~is_ignored[pairs.object]
            offers = np.where(is_free & (pairs.iou >= self._thresholds), preference, _UNMATCHED)
            best = np.maximum.reduceat(offers, np.flatnonzero(ranks_in_runs(pairs.detection) == 0), axis=1)
            threshold, claimant = np.nonzero(best != _UNMATCHED)
            pair = best[threshold, claimant] % count
            claimed[threshold, pairs.detection[pair]] = pairs.object[pair]
            is_taken[threshold, pairs.object[pair]] = True
        return claimed


def outcomes_of(claimed: Ints, is_ignored: Mask, is_excused: Mask | bool = False) -> Outcomes:
    """Return what each claim counts as. A detection that `is_excused` is ignored where it claims nothing."""
    by_object = np.append(np.where(is_ignored, IGNORED, HIT), FALSE).astype(np.int8)
    outcomes: Outcomes = by_object[claimed]
    outcomes[(claimed == _UNMATCHED) & is_excused] = IGNORED
    return outcomes


@dataclass(frozen=True)
class Matched:
    """What became of the objects and the detections at one operating point."""

    is_found: Mask
    """By object. It is false for a crowd region."""
    is_hit: Mask
    """By detection. One that scores under the threshold, or lies in a crowd region, is neither a hit nor false."""
    is_false: Mask


@dataclass(frozen=True)
class OperatingPoint:
    """The score from which a box is acted on, and the IoU at which it finds an object."""

    threshold: float
    iou: float

    def match(self, detections: Detections, objects: Objects) -> Matched:
        """Return the matching. Unlike COCO's mAP, it counts any number of detections in an image."""
        confident = np.flatnonzero(detections.scores >= self.threshold)
        [claimed] = Matcher(detections[confident], objects, np.array([self.iou])).claims(objects.is_crowd)
        outcomes = np.full(len(detections), IGNORED)
        outcomes[confident] = outcomes_of(claimed, objects.is_crowd)
        is_found = np.isin(np.arange(len(objects)), claimed) & ~objects.is_crowd
        return Matched(is_found, outcomes == HIT, outcomes == FALSE)

    def describe(self) -> str:
        return (
            f"An object is found by a box of its class with a score of at least {self.threshold:g} (--threshold) and "
            f"an IoU of at least {self.iou:g} (--iou). Any other box with such a score is false."
        )


def f1_by_image(matched: Matched, detections: Detections, objects: Objects, image_count: int) -> Floats:
    """Return each image's F1 score. It is 1 where there is nothing to find and nothing was drawn."""
    hits = np.bincount(objects.image, matched.is_found, image_count)
    misses = np.bincount(objects.image, ~matched.is_found & ~objects.is_crowd, image_count)
    errors = misses + np.bincount(detections.image, matched.is_false, image_count)
    scores: Floats = np.divide(2 * hits, 2 * hits + errors, out=np.ones(image_count), where=errors > 0)
    return scores
