"""The detections set against the annotations once, and the measures of any set of images that follow from that.

An image's boxes are dependent, so every interval counts images, or with --person the clusters of images.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fourfold.core.subject import Subject
from fourfold.data.dataset import Dataset
from fourfold.data.people import person_codes
from fourfold.data.tally import Counted
from fourfold.record.basis import Estimate, Measured, Share, Undefined
from fourfold.stats import clusters
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.sampling import generator
from fourfold.tasks.detection.average_precision import IOU_THRESHOLDS, MAX_DETECTIONS, ClassPrecision, class_precision
from fourfold.tasks.detection.boxes import Detections, Objects
from fourfold.tasks.detection.matching import Matcher, OperatingPoint, Outcomes, class_ranks, outcomes_of

ANY_SIZE = "all"
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
"""COCO's bands of area, in pixels."""
SIZE_TERMS = {name: f"{name} objects" for name in SIZES}
_SMALL_SAMPLE = 8
_AREAS = {ANY_SIZE: (0, np.inf), **SIZES}


class Evaluation:
    """A detector's boxes, matched with the true ones. An image's index is its row in the table of images."""

    def __init__(
        self,
        categories: Sequence[str],
        objects: Objects,
        detections: Detections,
        point: OperatingPoint,
        tie_ranks: Ints,
        max_detections: int = MAX_DETECTIONS,
    ) -> None:
        """Take in `tie_ranks` each image's place in the order of the ids, by which pycocotools breaks ties of score."""
        self.categories = categories
        self.objects = objects
        self.detections = detections
        self.point = point
        self._tie_ranks = tie_ranks
        self.image_count = len(tie_ranks)
        self.matched = point.match(detections, objects)
        self.size_bands: Ints = np.searchsorted([low for low, _ in SIZES.values()], objects.areas, "right") - 1
        """Each object's index in `SIZES`."""
        counted = detections[class_ranks(detections) < max_detections]
        self.ranked = counted[np.lexsort((tie_ranks[counted.image], -counted.scores, counted.classes))]
        """The detections that count towards AP, by class and from the highest score down."""
        self._outcomes: dict[str, Outcomes] = {}

    @cached_property
    def is_dense(self) -> Mask:
        """Which images have more objects of one class than COCO's AP counts boxes."""
        objects = self.objects[~self.objects.is_crowd]
        cells, counts = np.unique(objects.image * len(self.categories) + objects.classes, return_counts=True)
        return np.isin(np.arange(self.image_count), cells[counts > MAX_DETECTIONS] // len(self.categories))

    @cached_property
    def uncapped(self) -> "Evaluation":
        """The same, with every box counting towards AP."""
        count = len(self.detections)
        return Evaluation(self.categories, self.objects, self.detections, self.point, self._tie_ranks, count)

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.ranked, self.objects, IOU_THRESHOLDS)

    def is_counted(self, size: str) -> Mask:
        """Return which objects the AP of this size counts. As in pycocotools, a band includes both its ends."""
        return ~self.objects.is_crowd & _is_within(self.objects.areas, size)

    def outcomes(self, size: str) -> Outcomes:
        """Return what each of `ranked` counts as at each IoU threshold, where only objects of this size count."""
        if size not in self._outcomes:
            is_ignored = ~self.is_counted(size)
            is_excused = ~_is_within(self.ranked.boxes[:, 2] * self.ranked.boxes[:, 3], size)
            self._outcomes[size] = outcomes_of(self._matcher.claims(is_ignored), is_ignored, is_excused)
        return self._outcomes[size]


def _is_within(areas: Floats, size: str) -> Mask:
    low, high = _AREAS[size]
    return (areas >= low) & (areas <= high)


@dataclass(frozen=True, kw_only=True)
class DetectionSubject(Subject):
    """The subject of a detector's audit, which needs no model to be measured."""

    evaluation: Evaluation
    has_images: bool
    """Whether the images' files were found. Saved results can be audited without them."""


def detection_subject(subject: Subject) -> DetectionSubject:
    if not isinstance(subject, DetectionSubject):
        raise LookupError("this is no audit of a detector")
    return subject


def row_indices(data: Dataset) -> Ints:
    """Return the index of each of the dataset's rows in the table that it was taken from."""
    return data.sample(data.source.height, generator(0, "every row")).numbers - 1


@dataclass(frozen=True)
class Selection:
    """Some of the evaluated images, such as those of a group or of a period."""

    evaluation: Evaluation
    images: Mask
    clusters: Ints
    """By image, a number that is equal for images that are not independent."""

    @staticmethod
    def of(subject: Subject) -> "Selection":
        """Return the images of the subject's dataset."""
        evaluation = detection_subject(subject).evaluation
        data = subject.data
        rows = row_indices(data)
        codes = np.arange(evaluation.image_count)
        if data.tally.people:
            column = data.tally.people.column
            codes[rows] = person_codes(data.source.take(np.arange(len(rows)), [column])[column])
        return Selection(evaluation, np.zeros(evaluation.image_count, bool), codes).only(rows)

    def only(self, rows: Ints) -> "Selection":
        images = np.zeros(len(self.images), bool)
        images[rows] = True
        return replace(self, images=images)

    @cached_property
    def objects(self) -> Mask:
        """Which objects are to be found in these images."""
        objects = self.evaluation.objects
        return self.images[objects.image] & ~objects.is_crowd

    @property
    def dense_images(self) -> int:
        return int((self.images & self.evaluation.is_dense).sum())

    def uncapped(self) -> "Selection":
        return replace(self, evaluation=self.evaluation.uncapped)

    def class_precisions(self, size: str = ANY_SIZE, thresholds: Any = slice(None)) -> dict[int, ClassPrecision]:
        """Return the AP of each class that has an object of this size. `thresholds` indexes `IOU_THRESHOLDS`."""
        evaluation = self.evaluation
        objects = evaluation.objects[self.objects & evaluation.is_counted(size)]
        if not len(objects):
            return {}
        rows = np.flatnonzero(self.images[evaluation.ranked.image])
        outcomes = evaluation.outcomes(size)[thresholds][:, rows]
        detection_clusters = self.clusters[evaluation.ranked.image[rows]]
        object_clusters = self.clusters[objects.image]
        present = np.unique(objects.classes)
        starts, ends = np.searchsorted(evaluation.ranked.classes[rows], [present, present + 1])
        return {
            code: class_precision(
                outcomes[:, start:end], detection_clusters[start:end], object_clusters[objects.classes == code]
            )
            for code, start, end in zip(present.tolist(), starts, ends, strict=True)
        }

    def recall(self, among: Mask | bool = True, weights: Floats | None = None) -> Counted:
        """Return the share that is found of the objects `among` all the annotated ones."""
        evaluation = self.evaluation
        rows = np.flatnonzero(self.objects & among)
        of_objects = self.clusters[evaluation.objects.image[rows]]
        is_found = evaluation.matched.is_found[rows]
        recall = clustered_share(is_found, of_objects, None if weights is None else weights[rows])
        return recall or Undefined("there is no such object"), len(rows)

    def precision(self, among: Mask | bool = True) -> Counted:
        """Return the share that find an object, of the confident detections `among` all."""
        evaluation = self.evaluation
        matched = evaluation.matched
        images = evaluation.detections.image
        rows = np.flatnonzero((matched.is_hit | matched.is_false) & among & self.images[images])
        precision = clustered_share(matched.is_hit[rows], self.clusters[images[rows]])
        return precision or Undefined("no box has a score as high as the threshold"), len(rows)

    def false_boxes(self) -> Counted:
        """Return the mean number of false boxes in an image."""
        evaluation = self.evaluation
        counts = np.bincount(evaluation.detections.image, evaluation.matched.is_false, len(self.images))
        return _mean_count(counts[self.images].astype(np.float64), self.clusters[self.images]), int(self.images.sum())


def clustered_share(hits: Mask, cluster_codes: Ints, weights: Floats | None = None) -> Share | None:
    """Return a share with Korn and Graubard's (1998) effective sample size, or None if there is nothing to count."""
    if not len(hits):
        return None
    weights = np.ones(len(hits)) if weights is None else weights / weights.mean()
    codes = np.unique(cluster_codes, return_inverse=True)[1]
    totals = np.bincount(codes, weights).astype(np.float64)
    sums = np.bincount(codes, weights * hits).astype(np.float64)
    once = np.ones(len(totals))
    spread = clusters.cluster_variance(clusters.residuals(sums, totals, once), totals, once)
    size = spread.clusters
    if spread.variance:
        spread = spread._replace(dof=max(spread.clusters - 1, 1))
        size = clusters.effective_size(float(sums.sum() / len(hits)), spread)
    return Share(
        hits=round(float(sums.sum()), 9), total=len(hits), size=min(size, len(hits) ** 2 / float(weights @ weights))
    )


def _mean_count(counts: Floats, cluster_codes: Ints) -> Measured:
    """Return the mean of some counts. The limits are those of a score interval for an overdispersed Poisson mean."""
    codes = np.unique(cluster_codes, return_inverse=True)[1]
    sizes = np.bincount(codes).astype(np.float64)
    if len(sizes) < 2:
        return Undefined("there are fewer than two independent images")
    once = np.ones(len(sizes))
    sums = np.bincount(codes, counts).astype(np.float64)
    variance = clusters.cluster_variance(clusters.residuals(sums, sizes, once), sizes, once).variance
    mean = float(counts.mean())
    # What one more independent event would add to the mean. A few images seldom show the worst that there are.
    step = max(variance / mean if mean else 0, 1 / len(counts)) * (1 + _SMALL_SAMPLE / len(sizes))
    half_width = (step * mean + step**2) ** 0.5
    return Estimate(estimate=mean, below=half_width - step, above=half_width + step, dof=len(sizes) - 1, floor=0)
