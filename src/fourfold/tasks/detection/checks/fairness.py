"""Group fairness for a detector: whose objects it misses, and in whose images it draws false boxes.

Groups may differ in the sizes and classes of their objects, and small objects are harder to find (Wilson, Hoffman and
Morgenstern 2019). So recall is also compared between like objects, and a verdict that hangs on it is left open.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Comparer, Grouping, groupings, measure_shares
from fourfold.checks.fairness.graded import group_table
from fourfold.checks.fairness.measures import METRICS as TABLE_METRICS
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.tally import Counted
from fourfold.record.base import Scalar
from fourfold.record.basis import Basis, Contrast, Estimate, Measured, Undefined, contrast
from fourfold.record.finding import Finding, Metric
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Ints, Mask
from fourfold.stats.sampling import generator
from fourfold.tasks.detection.average_precision import ClassPrecision, mean_precision
from fourfold.tasks.detection.checks.performance import METRICS as PERFORMANCE_METRICS
from fourfold.tasks.detection.evaluation import SIZE_TERMS, SIZES, Selection, row_indices
from fourfold.tasks.detection.task import NAME

MIN_CLASS_OBJECTS = 10
"""mAP is compared on the classes that are common enough for both groups to expect so many objects."""
_MIN_SEEN = 3
_MAX_CLASSES = 10
_PREMISE = "like_objects"
_ANY_GAP = Estimate(estimate=0, below=1, above=1, floor=-1, ceiling=1)
"""The gap between like objects, where two groups have none that are alike."""
_AGAINST = "against $reference_rate for $reference ($reference_count)."

METRICS = {
    "group_share": TABLE_METRICS["group_share"],
    **{name: PERFORMANCE_METRICS[name] for name in ("map", "precision", "false_boxes")},
    "recall": Metric(title="Recall", meaning="The share of the objects that are found.", direction="higher"),
    "recall_difference": Metric(
        title="Recall difference",
        meaning="The share of the objects that are found. The group's less the reference's.",
        unit="points",
        sentence=f"The detector found $rate of the objects$of_class for $group ($count), {_AGAINST}",
    ),
    "matched_recall": Metric(
        title="Recall of like objects",
        meaning="Recall, with the group and the reference weighted to one mix of classes and sizes.",
        direction="higher",
    ),
    "matched_recall_difference": Metric(
        title="Recall difference for like objects",
        meaning="The difference in recall between objects of the same class and size.",
        unit="points",
        sentence="Among objects$of_class that are alike in class and size, the detector found $rate for $group, "
        "against $reference_rate for $reference.",
    ),
    "false_boxes_difference": Metric(
        title="False boxes difference",
        meaning="The false boxes in an average image. The group's less the reference's.",
        unit="number",
        sentence="The detector draws $rate false boxes in an average image of $group, against $reference_rate for "
        "$reference.",
    ),
    "map_difference": Metric(
        title="mAP difference",
        meaning="The group's mAP less the reference's, on the classes that are common in both. "
        "It uses an estimate of AP that does not favour the smaller group, as COCO's does.",
        unit="points",
        sentence="On the classes that they share, mAP is $rate for $group, against $reference_rate for $reference.",
    ),
}


class DetectionGroupOptions(Options):
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""
    objects: Literal["all", "like"] | None = None
    """Whether a gap in recall counts among all objects, or only between those of like class and size."""


def run(job: Job, options: DetectionGroupOptions) -> Result:
    result = Result(job.check)
    data = job.subject.data
    selection = Selection.of(job.subject)
    objects = selection.evaluation.objects
    for grouping in groupings(data, options.intersections, result):
        of_images = [selection.only(rows) for rows in _rows_by_group(grouping)]
        _compare_recall(result, grouping, selection, [group.objects for group in of_images], options)
        _compare_images(result, grouping, of_images)
        _add_views(result, grouping)
    if (nested := job.subject.nested) is not None:
        in_view = np.flatnonzero(selection.images[objects.image[row_indices(nested)]])
        image_columns = {attribute.name for attribute in data.attributes}
        for grouping in groupings(nested.subset(in_view), options.intersections, result) if len(in_view) else []:
            if not image_columns.issuperset(grouping.columns):
                members = [np.isin(np.arange(len(objects)), rows) for rows in _rows_by_group(grouping)]
                _compare_recall(result, grouping, selection, members, options)
                _add_views(result, grouping)
        result.notes.append("A false box belongs to no object, so groups of objects are compared by recall alone.")
    result.notes.append(selection.evaluation.point.describe())
    if any(finding.metric == "matched_recall_difference" or finding.alternatives for finding in result.findings):
        result.premises.append(_premise(job.check, options))
    return result


def _rows_by_group(grouping: Grouping) -> list[Ints]:
    """Return the images, or the objects, of each group."""
    data = grouping.data
    everyone = data.sample(data.source.height, generator(0, "every row"))
    codes = np.column_stack([everyone.coded.groups[attribute] for attribute in grouping.attributes])
    return [everyone.numbers[(codes == key).all(axis=1)] - 1 for key in grouping.split.keys]


def _compare_recall(
    result: Result, grouping: Grouping, selection: Selection, members: Sequence[Mask], options: DetectionGroupOptions
) -> None:
    """Record each group's recall and its gap to the reference's: in all, between like objects, by size and by class."""
    measure_shares(result, grouping)
    evaluation = selection.evaluation
    strata = evaluation.objects.classes * len(SIZES) + evaluation.size_bands
    members_of = {tuple(group.items()): mask for group, mask in zip(grouping.groups, members, strict=True)}
    parts = _parts(selection) if len(grouping.attributes) == 1 else []
    for params, among in [({}, selection.objects), *parts]:
        comparer = Comparer(result, grouping, params, grouping.reference)
        recalls = [selection.recall(group & among) for group in members]
        comparer.record("recall", recalls)
        first = len(result.findings)
        if params:
            comparer.record_computed_contrasts("recall_difference", comparer.compute_contrasts("difference", recalls))
        else:
            comparer.record_contrast("recall_difference", "difference", recalls)
        is_mixed = "size" not in params and len(np.unique(strata[among & selection.objects])) > 1
        for index, gap in enumerate(result.findings[first:], first):
            if "class" in params:
                # One class's gap can fail the audit, and a rare class cannot hold back a pass.
                gap = gap.model_copy(update={"exploratory": True})
            if is_mixed and gap.reference and gap.basis:
                sides = (members_of[tuple(group.items())] & among for group in (gap.group, gap.reference))
                gap = _with_like_objects(result, gap, matched_gap(selection, strata, *sides), options)
            result.findings[index] = gap


def _parts(selection: Selection) -> list[tuple[dict[str, Scalar], Mask]]:
    """Return the objects of each size and of each common class, unless all are of one."""
    evaluation = selection.evaluation
    parts: list[tuple[dict[str, Scalar], Mask]] = []
    bands = np.unique(evaluation.size_bands[selection.objects]).tolist()
    if len(bands) > 1:
        parts += [({"size": list(SIZES)[band]}, evaluation.size_bands == band) for band in bands]
    counts = np.bincount(evaluation.objects.classes[selection.objects])
    if np.count_nonzero(counts) > 1:
        commonest = [code for code in np.argsort(-counts, kind="stable")[:_MAX_CLASSES].tolist() if counts[code]]
        parts += [({"class": evaluation.categories[code]}, evaluation.objects.classes == code) for code in commonest]
    return parts


def matched_gap(selection: Selection, strata: Ints, group: Mask, reference: Mask) -> Counted:
    """Return Mantel and Haenszel's (1959) difference in recall: that within each stratum, weighted by its precision."""
    sides = [side & selection.objects for side in (group, reference)]
    counts = [np.bincount(strata[side], minlength=strata.max() + 1) for side in sides]
    weights = counts[0] * counts[1] / np.maximum(counts[0] + counts[1], 1)
    (own, size), (other, _) = (
        selection.recall(side & (weights[strata] > 0), (weights / np.maximum(count, 1))[strata])
        for side, count in zip(sides, counts, strict=True)
    )
    return contrast("difference", own, other), size


def _with_like_objects(result: Result, gap: Finding, matched: Counted, options: DetectionGroupOptions) -> Finding:
    """Record the gap between like objects, and return the plain gap as the option `objects` has it judged."""
    measured, size = matched
    about = gap.model_dump(include={"group", "reference", "params", "share", "exploratory", "chosen_from"})
    like: Basis = _ANY_GAP if isinstance(measured, Undefined) else measured
    if isinstance(measured, Undefined):
        measured = Undefined("the two groups have no objects of the same class and size")
    if options.objects == "like" or not (isinstance(measured, Undefined) or "class" in gap.params):
        result.add("matched_recall_difference", measured, size, **about)
        if isinstance(measured, Contrast) and "between" not in gap.params:
            result.add("matched_recall", measured.of, size, **about | {"reference": None})
    if options.objects is None:
        return gap.model_copy(update={"alternatives": {_PREMISE: [like]}})
    return gap.model_copy(update={"crude": options.objects == "like"})


def _premise(check: str, options: DetectionGroupOptions) -> Premise:
    if options.objects:
        among = "all objects, and between like ones" if options.objects == "all" else "objects of like class and size"
        return Premise(id=_PREMISE, status="given", sentence=f"Recall is judged among {among}.", setting="options")
    return Premise(
        id=_PREMISE,
        status="open",
        sentence="Recall was compared among all objects, and again between objects of like class and size.",
        question="Does a gap count if it comes only from the classes and sizes of each group's objects?",
        setting="options",
        answer=f"Add --set {check}.objects=all to count a gap that comes from class or size, as where children are "
        f"missed for being small, or --set {check}.objects=like to leave it out.",
        scope=[Scope(check=check, metrics=["recall_difference"])],
        explains_failure=True,
        settled_by="no_failure",
    )


def _compare_images(result: Result, grouping: Grouping, groups: Sequence[Selection]) -> None:
    """Record the measures that count false boxes, which only groups of whole images have."""
    comparer = Comparer(result, grouping, {}, grouping.reference)
    false_boxes = [group.false_boxes() for group in groups]
    comparer.record("false_boxes", false_boxes)
    comparer.record_contrast("false_boxes_difference", "difference", false_boxes)
    comparer.record("precision", [group.precision() for group in groups])
    if len(grouping.attributes) > 1:
        return
    if any(group.dense_images for group in groups):
        # COCO's cap on the boxes of an image would show a gap against the group with the fuller images.
        groups = [group.uncapped() for group in groups]
    by_group = [group.class_precisions() for group in groups]
    counts = [sum(each.objects for each in classes.values()) for classes in by_group]
    comparer.record("map", [(mean_precision(list(each.values())), n) for each, n in zip(by_group, counts, strict=True)])
    gaps = [(map_gap(each, by_group[grouping.reference]), n) for each, n in zip(by_group, counts, strict=True)]
    comparer.record_computed_contrasts("map_difference", gaps)


def map_gap(group: dict[int, ClassPrecision], reference: dict[int, ClassPrecision]) -> Measured:
    """Return the difference in mAP on the classes that are well filled in both groups, by the centred estimate.

    Classes are chosen by their share of both groups together. A small group's own counts would choose those that happen
    to have many objects for their false boxes, and so flatter it.
    """
    totals = [sum(each.objects for each in side.values()) for side in (group, reference)]
    counts = {code: (group[code].objects, reference[code].objects) for code in group if code in reference}
    shared = [
        code
        for code, both in counts.items()
        if sum(both) * min(totals) >= MIN_CLASS_OBJECTS * sum(totals) and min(both) >= _MIN_SEEN
    ]
    if not shared:
        return Undefined(f"no class is common enough for {MIN_CLASS_OBJECTS} objects in both groups")
    own, other = (mean_precision([side[code] for code in shared], "centred") for side in (group, reference))
    return contrast("difference", own, other)


def _add_views(result: Result, grouping: Grouping) -> None:
    gaps = ["recall_difference", "matched_recall_difference"]
    result.evidence.append(group_table(grouping, "Objects found", ["recall", *gaps]))
    of_images = ["false_boxes", "false_boxes_difference", "precision", "map", "map_difference"]
    if any(finding.metric == "false_boxes" and list(finding.group) == grouping.columns for finding in result.findings):
        result.evidence.append(group_table(grouping, "False boxes and mAP", of_images))


CHECK = Check(
    id="fairness.groups",
    title="Group fairness",
    question="Does the detector miss more objects, or draw more false boxes, for some groups?",
    needs=["truth", "groups"],
    options=DetectionGroupOptions,
    metrics=METRICS,
    run=run,
    modalities=(NAME,),
    params=["size"],
    terms=SIZE_TERMS,
    clustered=True,
)
