"""The IoU of the predicted masks with the true ones, as context for the pillars.

The pixels of one image are correlated, so every interval counts images. An IoU is a mean over the images in which the
class occurs, in the true or the predicted mask. Benchmarks pool all pixels first, which lets large objects dominate;
that is given too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import Counted
from fourfold.record.basis import Undefined, from_interval, sample_mean, with_unseen_spread
from fourfold.record.evidence import Axis, Counts, Histogram, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import Interval
from fourfold.tasks.segmentation.overlap import BACKGROUND, Overlap
from fourfold.tasks.segmentation.space import MaskSpace

_MAX_GROUPS = 20
_POOR_IOU = 0.1
"""An IoU below this suggests that the classes are numbered differently."""

METRICS = {
    "iou": Metric(
        title="IoU",
        meaning="In an average image, of the pixels that either mask gives a class, the share that both do. "
        "Where no class is named, the mean over the foreground classes.",
        direction="higher",
    ),
    "pooled_iou": Metric(
        title="Pooled IoU",
        meaning="The same for all images' pixels together, as benchmarks give it.",
        direction="higher",
    ),
}


def mean_ratio(numerators: Floats, denominators: Floats) -> Counted:
    """Return the mean over classes (columns) of a ratio of two sums over images (rows), and the number of images.

    The standard error is the delta method's, from each image's influence on the result in all its classes at once.
    """
    present = denominators.any(axis=0)
    used = denominators.any(axis=1)
    if not (images := int(used.sum())):
        return Undefined("neither the true masks nor the model's hold any"), 0
    numerators = numerators[used][:, present]
    denominators = denominators[used][:, present]
    ratios = numerators.sum(axis=0) / denominators.sum(axis=0)
    value = float(ratios.mean())
    if images == 1:
        return from_interval(Interval(value, 0, 1), floor=0, ceiling=1), 1
    influences = ((numerators - ratios * denominators) / denominators.mean(axis=0)).mean(axis=1)
    # A class that is in one image only has no influence, but its variance is unknown, so it gets the largest, 0.25.
    singletons = int((np.count_nonzero(denominators, axis=0) == 1).sum())
    variance = float(influences.var()) + (images - 1) * singletons * 0.25 / len(ratios) ** 2
    return with_unseen_spread(sample_mean(value, variance, images, floor=0, ceiling=1)), images


def _pixel_counts(overlaps: Sequence[Overlap], numbers: Sequence[int]) -> tuple[Floats, Floats]:
    """Return the intersection and the union in pixels, by image and class."""
    intersection, union = np.zeros((2, len(overlaps), len(numbers)))
    for image, overlap in enumerate(overlaps):
        listed = np.isin(overlap.classes, numbers)
        columns = np.searchsorted(numbers, overlap.classes[listed])
        intersection[image, columns] = overlap.intersection[listed]
        union[image, columns] = overlap.union[listed]
    return intersection, union


def run(job: Job, options: Options) -> Result:
    space = job.bench.of(MaskSpace)
    data = job.subject.data
    result = Result(job.check)
    intersection, union = _pixel_counts(space.clean, list(space.names))
    # The numerator and the denominator of each metric, by image and class.
    sums = {"iou": (intersection / np.maximum(union, 1), np.minimum(union, 1)), "pooled_iou": (intersection, union)}
    class_sets: list[tuple[dict[str, str], Any]] = [({}, np.array(list(space.names)) != BACKGROUND)]
    class_sets += [
        ({"class": name}, np.arange(intersection.shape[1]) == index) for index, name in enumerate(space.names.values())
    ]

    def measure(metric: str, images: Any, **about: Any) -> None:
        numerators, denominators = (term[images] for term in sums[metric])
        for params, classes in class_sets:
            if union[:, classes].any() or not about:
                result.add(
                    metric, *mean_ratio(numerators[:, classes], denominators[:, classes]), params=params, **about
                )

    for metric in sums:
        measure(metric, slice(None))
    result.evidence += [
        View(title="Overlap with the true masks", style="table", metrics=list(sums)),
        _iou_histogram(space),
    ]
    groups = data.sample(data.source.height, job.rng).coded.groups if data.attributes else []
    for attribute, codes in zip(data.attributes, groups, strict=True):
        sizes = np.bincount(codes)
        name = attribute.name
        for code in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_GROUPS]):
            measure("iou", codes == code, group={name: attribute.groups[code]}, share=float(sizes[code] / len(codes)))
        result.evidence.append(_group_table(name, len(sizes)))

    result.notes.append("Class 0 is the background, and is no part of any mean over classes.")
    if (overall := result.findings[0].value) is not None and overall < _POOR_IOU:
        result.warnings.append(
            f"The model's masks hardly meet the true ones (IoU {overall:.0%}), so the rest of the audit means little. "
            "Check that both number the classes in the same way, with 0 as the background."
        )
    return result


def _group_table(attribute: str, group_count: int) -> View:
    title = f"Each class by {attribute}"
    caption = f"These are the {_MAX_GROUPS} largest groups." if group_count > _MAX_GROUPS else ""
    return View(title=title, caption=caption, style="table", metrics=["iou"], columns=[attribute], fold=title)


def _iou_histogram(space: MaskSpace) -> Histogram:
    ious = np.array([overlap.iou for overlap in space.clean])
    counts, edges = np.histogram(ious[~np.isnan(ious)], 20, (0, 1))
    return Histogram(
        title="IoU image by image",
        caption="A good mean can hide a few images on which the model fails outright.",
        x=Axis(title="IoU", unit="percent"),
        edges=edges.tolist(),
        series=[Counts(name="Images", counts=counts.tolist())],
    )


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How well do the model's masks cover the true ones?",
    needs=["model", "truth"],
    options=Options,
    metrics=METRICS,
    run=run,
    modalities=("segmentation",),
)
