"""How well do the model's masks cover the true ones? Context for the pillars.

Pixels of one image rise and fall together, so every interval counts images. An IoU is a mean over the images in which
the class occurs, in the true mask or the model's. Benchmarks pool all pixels first, which lets large things decide;
that is given too.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import Counted
from fourfold.record.basis import Undefined, sample_mean, within
from fourfold.record.evidence import Axis, Counts, Histogram, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import Interval
from fourfold.tasks.segmentation.overlap import BACKGROUND, Overlap
from fourfold.tasks.segmentation.space import MaskSpace

_MAX_GROUPS, _POOR = 20, 0.1

METRICS = {
    "iou": Metric(
        title="IoU",
        meaning="In an average image, of the pixels that either mask gives a class, the share that both do. "
        "Where no class is named, the mean over the foreground classes.",
    ),
    "pooled_iou": Metric(
        title="Pooled IoU", meaning="The same for all images' pixels together, as benchmarks give it."
    ),
}


def mean_ratio(above: Floats, below: Floats) -> Counted:
    """The mean over classes (columns) of one sum over images (rows) divided by another.

    The error is the delta method's: from how far each image pulls the result, in all its classes at once.
    """
    present, used = below.any(axis=0), below.any(axis=1)
    if not (images := int(used.sum())):
        return Undefined("neither the true masks nor the model's hold any"), 0
    above, below = above[used][:, present], below[used][:, present]
    ratios = above.sum(axis=0) / below.sum(axis=0)
    value = float(ratios.mean())
    if images == 1:
        return within(Interval(value, 0, 1), floor=0, ceiling=1), 1
    pulls = ((above - ratios * below) / below.mean(axis=0)).mean(axis=1)
    # A class in one image only pulls nowhere, though nothing is known of its spread: it gets the widest there is.
    lone = int((np.count_nonzero(below, axis=0) == 1).sum())
    variance = float(pulls.var()) + (images - 1) * lone * 0.25 / len(ratios) ** 2
    return sample_mean(value, variance, images, floor=0, ceiling=1), images


def _counts(overlaps: Sequence[Overlap], numbers: Sequence[int]) -> tuple[Floats, Floats]:
    """By image and class, the pixels in both masks and in either."""
    both, either = np.zeros((2, len(overlaps), len(numbers)))
    for at, own in enumerate(overlaps):
        listed = np.isin(own.classes, numbers)
        places = np.searchsorted(numbers, own.classes[listed])
        both[at, places], either[at, places] = own.both[listed], own.either[listed]
    return both, either


def run(job: Job, options: Options) -> Result:
    space, data, result = job.bench.of(MaskSpace), job.subject.data, Result(job.check)
    both, either = _counts(space.clean, list(space.names))
    sums = {"iou": (both / np.maximum(either, 1), np.minimum(either, 1)), "pooled_iou": (both, either)}
    columns: list[tuple[dict[str, str], Any]] = [({}, np.array(list(space.names)) != BACKGROUND)]
    columns += [({"class": name}, np.arange(both.shape[1]) == at) for at, name in enumerate(space.names.values())]

    def measure(metric: str, among: Any, **about: Any) -> None:
        above, below = (own[among] for own in sums[metric])
        for params, classes in columns:
            if either[:, classes].any() or not about:
                result.add(metric, *mean_ratio(above[:, classes], below[:, classes]), params=params, **about)

    for metric in sums:
        measure(metric, slice(None))
    result.evidence += [View(title="Overlap with the true masks", style="table", metrics=list(sums)), _spread(space)]
    groups = data.sample(data.source.height, job.rng).coded.groups if data.attributes else []
    for attribute, codes in zip(data.attributes, groups, strict=True):
        sizes, name = np.bincount(codes), attribute.name
        for code in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_GROUPS]):
            measure("iou", codes == code, group={name: attribute.groups[code]}, share=float(sizes[code] / len(codes)))
        caption = f"These are the {_MAX_GROUPS} largest groups." * (len(sizes) > _MAX_GROUPS)
        fold = f"Each class by {name}"
        result.evidence.append(
            View(title=fold, caption=caption, style="table", metrics=["iou"], columns=[name], fold=fold)
        )

    result.notes.append("Class 0 is the background, and is no part of any mean over classes.")
    if (overall := result.findings[0].value) is not None and overall < _POOR:
        result.warnings.append(
            f"The model's masks hardly meet the true ones (IoU {overall:.0%}), so the rest of the audit means little. "
            "Check that both number the classes in the same way, with 0 as the background."
        )
    return result


def _spread(space: MaskSpace) -> Histogram:
    ious = np.array([own.iou for own in space.clean])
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
