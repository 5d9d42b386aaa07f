"""mAP, recall and false boxes, overall and by class and size, as context for the pillars."""

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.record.audit import RowOutcomes
from fourfold.record.base import Scalar
from fourfold.record.basis import value_of
from fourfold.record.evidence import Axis, Curve, CurveLine, View
from fourfold.record.finding import Metric
from fourfold.record.rows import MAX_ROWS
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.tasks.detection.average_precision import (
    MAX_DETECTIONS,
    ClassPrecision,
    influences_on_mean,
    mean_precision,
)
from fourfold.tasks.detection.evaluation import ANY_SIZE, SIZE_TERMS, SIZES, Selection
from fourfold.tasks.detection.matching import FALSE, HIT, IGNORED
from fourfold.tasks.detection.task import NAME

_AT_ONE_IOU = {"map_50": slice(0, 1), "map_75": slice(5, 6)}
_MAX_CLASSES = 200
_FEW_OBJECTS = 10
_CURVE_THRESHOLDS = np.linspace(0.05, 0.95, 19)

METRICS = {
    "map": Metric(
        title="mAP",
        meaning="COCO's mean average precision: how well the boxes are placed and ranked, averaged over the classes "
        "and over IoUs from 0.5 to 0.95.",
        direction="higher",
    ),
    "recall": Metric(
        title="Recall",
        meaning="The share of the objects that are found.",
        sentence="The detector found $rate of the objects$of_class ($count).",
        direction="higher",
    ),
    "precision": Metric(title="Precision", meaning="The share of the boxes that find an object.", direction="higher"),
    "false_boxes": Metric(
        title="False boxes per image",
        meaning="The boxes that find no object, in an average image. An object that nobody annotated gives one.",
        unit="number",
        direction="lower",
    ),
    "map_50": Metric(title="mAP at IoU 0.5", meaning="The same, where a rough box will do.", direction="higher"),
    "map_75": Metric(title="mAP at IoU 0.75", meaning="The same, where a box must be tight.", direction="higher"),
}


def measure(result: Result, selection: Selection) -> dict[int, ClassPrecision]:
    """Record every measure of these images, and return each class's AP."""
    evaluation = selection.evaluation
    objects = int(selection.objects.sum())
    by_class = selection.class_precisions()
    result.add("map", mean_precision(list(by_class.values())), objects)
    result.add("recall", *selection.recall())
    result.add("precision", *selection.precision())
    result.add("false_boxes", *selection.false_boxes())
    for metric, thresholds in _AT_ONE_IOU.items():
        result.add(metric, mean_precision(list(selection.class_precisions(thresholds=thresholds).values())), objects)
    for band, size in enumerate(SIZES):
        if of_size := list(selection.class_precisions(size).values()):
            params: dict[str, Scalar] = {"size": size}
            result.add("map", mean_precision(of_size), sum(each.objects for each in of_size), params=params)
            result.add("recall", *selection.recall(evaluation.size_bands == band), params=params)
    for code in sorted(by_class, key=lambda code: -by_class[code].objects)[:_MAX_CLASSES]:
        params = {"class": evaluation.categories[code]}
        result.add("map", mean_precision([by_class[code]]), by_class[code].objects, params=params)
        result.add("recall", *selection.recall(evaluation.objects.classes == code), params=params)
        result.add("precision", *selection.precision(evaluation.detections.classes == code), params=params)
    return by_class


def run(job: Job, options: Options) -> Result:
    result = Result(job.check)
    selection = Selection.of(job.subject)
    by_class = measure(result, selection)
    images = int(selection.images.sum())
    empty = images - len(np.unique(selection.evaluation.objects.image[selection.objects]))
    result.notes += [
        f"There are {selection.objects.sum():,} objects in {images:,} images, of which {empty:,} have none. "
        "Intervals count images, since the boxes of one are alike.",
        selection.evaluation.point.describe(),
    ]
    if rare := sum(each.objects < _FEW_OBJECTS for each in by_class.values()):
        result.notes.append(
            f"{rare:,} of {len(by_class):,} classes have under {_FEW_OBJECTS} objects. AP comes out too high on so "
            "few, and the interval of mAP reaches further down to allow for that."
        )
    if selection.dense_images:
        uncapped = value_of(mean_precision(list(selection.uncapped().class_precisions().values())))
        result.warnings.append(
            f"{selection.dense_images:,} images have over {MAX_DETECTIONS} objects of one class, and COCO's mAP counts "
            f"only {MAX_DETECTIONS} boxes of a class in an image, so it is too low. With every box it is "
            f"{uncapped:.1%}. Recall, false boxes and the groups' mAP count every box."
        )
    if len(by_class) > _MAX_CLASSES:
        result.notes.append(f"Of the classes, the {_MAX_CLASSES} commonest are measured on their own.")
    if by_class:
        result.outcomes += _pseudo_values(selection, by_class)
        result.evidence += [
            View(title="Overall, by size and by class", style="table", metrics=list(METRICS)),
            _threshold_curve(selection),
        ]
    return result


def _pseudo_values(selection: Selection, by_class: dict[int, ClassPrecision]) -> list[RowOutcomes]:
    """Return, for each image, values whose means are the measures, by which two audits of the images are paired."""
    rows = np.flatnonzero(selection.images)
    evaluation = selection.evaluation
    if len(rows) > MAX_ROWS or not np.array_equal(selection.clusters[rows], rows):
        return []

    def by_image(images: Ints, weights: Mask) -> Floats:
        return np.bincount(images, weights, evaluation.image_count)[rows].astype(np.float64)

    def of_ratio(hits: Floats, totals: Floats) -> Floats:
        rate = hits.sum() / max(totals.sum(), 1)
        return np.asarray(rate + len(rows) * (hits - rate * totals) / max(totals.sum(), 1))

    classes = list(by_class.values())
    influences = influences_on_mean(classes, evaluation.image_count)[rows]
    found = by_image(evaluation.objects.image, evaluation.matched.is_found)
    false_boxes = by_image(evaluation.detections.image, evaluation.matched.is_false)
    values = {
        "map": (value_of(mean_precision(classes)) or 0) + len(rows) * (influences - influences.mean()),
        "recall": of_ratio(found, by_image(evaluation.objects.image, selection.objects)),
        "precision": of_ratio(found, found + false_boxes),
        "false_boxes": false_boxes,
    }
    return [
        RowOutcomes(metric=metric, rows=(rows + 1).tolist(), values=each.round(5).tolist())
        for metric, each in values.items()
    ]


def _threshold_curve(selection: Selection) -> Curve:
    evaluation = selection.evaluation
    ranked = evaluation.ranked
    outcomes = np.where(selection.images[ranked.image], evaluation.outcomes(ANY_SIZE)[0], IGNORED)
    thresholds = _CURVE_THRESHOLDS
    if len(ranked) and not 0 <= ranked.scores.min() <= ranked.scores.max() <= 1:
        thresholds = ranked.scores.min() + np.ptp(ranked.scores) * thresholds
    hits, false_boxes = (
        np.searchsorted(np.sort(-ranked.scores[outcomes == kind]), -thresholds, "right") for kind in (HIT, FALSE)
    )
    drawn = hits + false_boxes > 0
    recall = hits / selection.objects.sum()
    precision = hits[drawn] / (hits + false_boxes)[drawn]
    return Curve(
        title="Recall and precision at other thresholds",
        caption=f"At an IoU of 0.5. The upright line marks the audited threshold, {evaluation.point.threshold:g}.",
        x=Axis(title="Threshold on the score"),
        y=Axis(title="Share", unit="percent", domain=(0, 1)),
        lines=[
            CurveLine(name="Recall", x=thresholds.round(6).tolist(), y=recall.tolist()),
            CurveLine(name="Precision", x=thresholds[drawn].round(6).tolist(), y=precision.tolist()),
        ],
        marks=[evaluation.point.threshold],
    )


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How many of the objects does the detector find, and how many boxes are false?",
    needs=["truth"],
    options=Options,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    params=["size"],
    terms=SIZE_TERMS,
    clustered=True,
)
