"""COCO's average precision, with an interval from each image's influence on it, which takes no resampling.

COCO's estimate is too high on few objects: each hit counts itself in its own precision, and the curve is replaced by
its upper envelope. So two more estimates are made without the envelope. In the `centred` one a hit counts as half of
itself, which leaves hardly any bias, and groups are compared by it. In the `cautious` one it counts as half a hit and a
share of a false box, which errs downwards, and the interval's lower limit starts from it.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from fourfold.record.basis import Estimate, Measured, Undefined
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, critical_value
from fourfold.tasks.detection.matching import FALSE, HIT, IGNORED, Outcomes

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
MAX_DETECTIONS = 100
"""So many of each image's detections of a class count towards its AP."""
_RECALLS = np.linspace(0, 1, 101)
_CAUTION = 0.25
_UNSEEN_VARIANCE = 0.25
"""The variance of one more object, which is added to each class's. A class that is always found shows none."""


class ClassPrecision(NamedTuple):
    """The average precision of one class, over some IoU thresholds."""

    value: float
    centred: float
    cautious: float
    objects: int
    clusters: Ints
    """The cluster, which is usually the image, of each of its detections and objects."""
    influences: Floats
    """The derivative of `centred` by the weight of each of those."""


def class_precision(outcomes: Outcomes, detection_clusters: Ints, object_clusters: Ints) -> ClassPrecision:
    """Return the AP of a class that has objects. Its detections must be in order, from the highest score down."""
    objects = len(object_clusters)
    is_hit = outcomes == HIT
    hits_so_far = np.cumsum(is_hit, axis=1)
    threshold, detection = np.nonzero(is_hit)
    # By threshold, how many detections it takes to reach each number of hits.
    depths = np.full((len(outcomes), objects), np.inf)
    depths[threshold, hits_so_far[is_hit] - 1] = np.cumsum(outcomes != IGNORED, axis=1)[is_hit]
    hits = np.arange(1, objects + 1)

    envelope = np.maximum.accumulate((hits / depths)[:, ::-1], axis=1)[:, ::-1]
    value = envelope[:, np.searchsorted(hits / objects, _RECALLS)].mean()
    precision = (hits - 0.5) / (depths - 0.5)
    cautious = (hits - 0.5) / (depths - 0.5 + _CAUTION)

    # A detection changes the precision of every later hit: a hit raises it, and a false box lowers it.
    raised = _sums_from((1 - precision) / (depths - 0.5))
    lowered = _sums_from(precision / (depths - 0.5))
    of_false_boxes = -(np.take_along_axis(lowered, hits_so_far, axis=1) * (outcomes == FALSE)).sum(axis=0)
    of_each_hit = (precision + (raised[:, :-1] + raised[:, 1:]) / 2)[threshold, hits_so_far[is_hit] - 1]
    of_detections = (of_false_boxes + np.bincount(detection, of_each_hit, outcomes.shape[1])) / len(outcomes)
    influences = np.concatenate([of_detections, np.full(objects, -precision.mean())]) / objects
    clusters = np.concatenate([detection_clusters, object_clusters])
    return ClassPrecision(float(value), float(precision.mean()), float(cautious.mean()), objects, clusters, influences)


def _sums_from(terms: Floats) -> Floats:
    """Return the sums of each row's terms from each column on, with a last column of zeros."""
    sums = np.zeros((len(terms), terms.shape[1] + 1))
    sums[:, :-1] = np.cumsum(terms[:, ::-1], axis=1)[:, ::-1]
    return sums


def influences_on_mean(classes: Sequence[ClassPrecision], cluster_count: int = 0) -> Floats:
    """Return each cluster's influence on the mean over the classes."""
    clusters = np.concatenate([each.clusters for each in classes])
    influences = np.concatenate([each.influences for each in classes])
    return np.bincount(clusters, influences, cluster_count) / len(classes)


def mean_precision(classes: Sequence[ClassPrecision], estimate: Literal["coco", "centred"] = "coco") -> Measured:
    """Return the mean of the classes' APs, with an interval for the value that endless such images would give."""
    if not classes:
        return Undefined("there is no such object")
    value, centred, cautious = np.mean([(each.value, each.centred, each.cautious) for each in classes], axis=0).tolist()
    if estimate == "centred":
        value = centred
    # Only the clusters that hold an object say anything of recall.
    clusters = len(np.unique(np.concatenate([each.clusters[-each.objects :] for each in classes])))
    dof = max(clusters - 1, 1)
    seen = float((influences_on_mean(classes) ** 2).sum()) * clusters / dof
    unseen = sum(_UNSEEN_VARIANCE / each.objects**2 for each in classes) / len(classes) ** 2
    error = math.sqrt(seen + unseen)
    bias = max(value - cautious, 0) / critical_value(ALPHA, dof)
    return Estimate(estimate=value, below=error + bias, above=error, dof=dof, floor=0, ceiling=1)
