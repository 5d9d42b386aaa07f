"""Group fairness for a multi-label model: each label's selection and error rates, and the error rates of all labels.

The shared group check measures one label at a time. A rare label can fail an audit, but has too few examples to pass
one, so a pass rests on the common labels and on the rates that pool all of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.record.basis import Contrast, Measured, Share, Undefined, contrast
from fourfold.record.evidence import View
from fourfold.record.finding import Finding, Group, Metric
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.multilabel.model import given_labels, multi_label
from fourfold.tasks.multilabel.one_label import label_decisions, tag
from fourfold.tasks.multilabel.task import NAME

ENOUGH_TO_CLEAR = 400
"""From this effective size, n m / (n + m), a gap's 95% interval reaches at most 5 points each way: half the band."""
_MAX_DRAWN_LABELS = 30
_AGAINST = "$rate of $group ($count), against $reference_rate of $reference ($reference_count)."
_SENTENCES = {
    "selection_rate": f"The label $positive went to {_AGAINST}",
    "tpr": f"Where $positive is a true label, the model gave it to {_AGAINST}",
    "fpr": f"Where $positive is not a true label, the model still gave it to {_AGAINST}",
}
_BY_LABEL = [
    *("selection_rate", "selection_rate_ratio"),
    *("tpr", "tpr_difference"),
    *("fpr", "fpr_difference"),
]
_POOLED = {"pooled_tpr": 1, "pooled_fpr": 0}
"""The rates over all labels, each with the true value of the cells that it counts."""
_SAME_MIX = "with the labels weighted alike in both groups."
_POOLED_METRICS = {
    "pooled_tpr": Metric(title="True positive rate over all labels", direction="higher"),
    "pooled_fpr": Metric(title="False positive rate over all labels", direction="lower"),
    "pooled_tpr_difference": Metric(
        title="Gap in true labels found",
        meaning=f"The group's true positive rate over all labels less the reference's, {_SAME_MIX}",
        unit="points",
        sentence="Over all labels, the model finds $rate of the true ones for $group, against $reference_rate for "
        "$reference.",
    ),
    "pooled_fpr_difference": Metric(
        title="Gap in false labels given",
        meaning=f"The group's false positive rate over all labels less the reference's, {_SAME_MIX}",
        unit="points",
        sentence="Over all labels, the model gives $rate of the false ones to $group, against $reference_rate for "
        "$reference.",
    ),
}


class LabelGroupOptions(Options):
    intersections: Annotated[int, Field(ge=1, le=4)] = 2
    """How many protected columns to cross at most; 1 crosses none."""
    labels: Annotated[int, Field(ge=1)] = 100
    """How many of the commonest labels to measure one by one. All count in the pooled rates."""


def run(shared: Check[Any], job: Job, options: LabelGroupOptions) -> Result:
    result = Result(job.check)
    labels = multi_label(job.bench.model).labels
    positives = (job.bench.examples.targets == 1).sum(axis=0)
    commonest = np.argsort(-positives, kind="stable")[: options.labels].tolist()
    shared_options = shared.options(intersections=options.intersections)
    by_label: list[Finding] = []
    for index in commonest:
        subject = label_decisions(job.subject, job.bench, index)
        of_label = job.run_on(subject, lambda label_job: shared.run(label_job, shared_options))
        if index == commonest[0]:
            result.findings += [finding for finding in of_label.findings if finding.metric == "group_share"]
            result.notes += of_label.notes
            result.warnings += of_label.warnings
        of_label = Result(job.check, [finding for finding in of_label.findings if finding.metric in _BY_LABEL])
        by_label += tag(of_label, labels[index], None).findings
    gaps = sum(finding.metric.endswith("_difference") for finding in by_label)
    by_label = [_mark_if_rare(finding, ALPHA / max(gaps, 1)) for finding in by_label]

    first = [finding for finding in by_label if finding.params == {"class": labels[commonest[0]]}]
    _measure_pooled_rates(job, result, [finding for finding in first if finding.metric == "tpr_difference"])
    result.findings += by_label
    if len(commonest) < len(labels):
        result.notes.append(f"The {len(commonest):,} commonest of the {len(labels):,} labels were measured one by one.")
    result.notes.append(
        "Any label can fail the audit. One that is too rare to be cleared, with under about "
        f"{2 * ENOUGH_TO_CLEAR} examples in each group, holds back a pass only if its gap is more than chance explains."
    )
    result.evidence += _views(result.findings, [labels[index] for index in commonest])
    return result


def _mark_if_rare(finding: Finding, alpha: float) -> Finding:
    """Return a gap as exploratory where it has too few examples to be cleared, unless it is significant at `alpha`."""
    if finding.reference is None and not finding.metric.endswith(("_difference", "_ratio")):
        return finding
    gap = finding.basis
    if isinstance(gap, Contrast) and isinstance(gap.of, Share) and isinstance(gap.against, Share):
        group_size, other = (side.size or side.total for side in (gap.of, gap.against))
        _, low, high = gap.interval(alpha)
        parity = 1 if gap.kind == "ratio" else 0
        if group_size * other / (group_size + other) >= ENOUGH_TO_CLEAR or not low <= parity <= high:
            return finding
    return finding.model_copy(update={"exploratory": True})


def _measure_pooled_rates(job: Job, result: Result, comparisons: Sequence[Finding]) -> None:
    """Record the gaps over all labels, between the same groups as these findings compare."""
    data = job.subject.data
    examples = job.bench.examples
    rows = data.sample(data.source.height, job.rng).coded
    given = given_labels(examples.answers)

    def members(group: Group) -> Mask:
        is_member = rows.weight > 0
        for attribute, codes in zip(data.attributes, rows.groups, strict=True):
            if attribute.name in group:
                is_member &= codes == attribute.groups.index(group[attribute.name])
        return is_member

    known_columns = {attribute.name for attribute in data.attributes}
    for finding in comparisons:
        if not finding.group.keys() <= known_columns:
            continue
        about = {"group": finding.group, "reference": finding.reference, "share": finding.share}
        sides = [members(finding.group), members(finding.reference or {})]
        for metric, true_value in _POOLED.items():
            gap: Measured = Undefined("there is no other group to compare with")
            if finding.reference is not None:
                counted = [examples.targets[side] == true_value for side in sides]
                gap = pooled_gap(counted, [given[side] for side in sides], [rows.weight[side] for side in sides])
            result.add(f"{metric}_difference", gap, int(sides[0].sum()), exploratory=len(finding.group) > 1, **about)


def pooled_gap(counted: Sequence[Mask], given: Sequence[Mask], weights: Sequence[Floats]) -> Measured:
    """Return the Mantel-Haenszel difference between two groups' rates of being given a label, over the labels.

    Each argument has an entry for each group. `counted` marks the cells that the rate is of. Both groups' labels get
    the same weights, so a model that treats each label alike has no gap, however the groups' labels differ.
    """
    totals = np.array([weight @ cells for weight, cells in zip(weights, counted, strict=True)])
    hits = np.array(
        [weight @ (cells & is_given) for weight, cells, is_given in zip(weights, counted, given, strict=True)]
    )
    shared = totals.min(axis=0) > 0
    if not shared.any():
        return Undefined("the two groups have no label in common")
    totals = totals[:, shared]
    hits = hits[:, shared]
    label_weights = totals.prod(axis=0) / totals.sum(axis=0)
    label_weights /= label_weights.sum()
    common_rates = hits.sum(axis=0) / totals.sum(axis=0)

    def rate(side: int) -> Share:
        """Return a group's rate, with the size of a binomial sample that would vary as much as its examples do."""
        cell_weights = weights[side][:, None] * counted[side][:, shared] * label_weights / totals[side]
        value = float(label_weights @ (hits[side] / totals[side]))
        # A rare label's residuals from the group's own rate would be near 0, so they are from that of both groups.
        influences = (cell_weights * (given[side][:, shared] - common_rates)).sum(axis=1)
        independent = 1 / float((cell_weights**2).sum())
        variance = float(influences @ influences)
        if variance > 0 and 0 < value < 1:
            size = min(independent, value * (1 - value) / variance)
        else:
            size = 1 / float((cell_weights.sum(axis=1) ** 2).sum())
        return Share(hits=value * totals[side].sum(), total=totals[side].sum(), size=size)

    return contrast("difference", rate(0), rate(1))


def _views(findings: Sequence[Finding], labels: Sequence[str]) -> Iterator[View]:
    pooled = [f"{metric}_difference" for metric in _POOLED]
    for columns in dict.fromkeys(tuple(finding.group) for finding in findings if finding.group):
        name = " and ".join(columns)
        fold = f"Intersections of {name}" if len(columns) > 1 else None
        view = partial(View, columns=list(columns), fold=fold)
        rates_fold = fold or f"Each label's rates by {name}"
        gaps = [metric for metric in _BY_LABEL if metric not in _SENTENCES]
        yield view(title=f"Gaps in each label, by {name}", style="grid", metrics=gaps)
        yield view(title=f"Gaps over all labels, by {name}", style="table", metrics=pooled, fold=rates_fold)
        for label in labels[:_MAX_DRAWN_LABELS] if len(columns) == 1 else ():
            title = f"“{label}”: rates by {name}"
            rates = list(_SENTENCES)
            yield view(title=title, style="table", metrics=rates, params={"class": label}, fold=rates_fold)


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of the group check."""
    groups = next(check for check in shared if check.id == "fairness.groups" and "table" in check.modalities)
    metrics = {"group_share": groups.metrics["group_share"]} | _POOLED_METRICS
    for name in _BY_LABEL:
        meaning = groups.metrics[name].meaning.replace("the favorable decision", "the label")
        sentence = _SENTENCES.get(name.rpartition("_")[0])
        metrics[name] = groups.metrics[name].model_copy(update={"meaning": meaning, "sentence": sentence})
    check = replace(
        groups,
        question="Are some labels given, missed or wrongly given more often in some groups?",
        needs=["model", "protected"],
        options=LabelGroupOptions,
        metrics=metrics,
        run=partial(run, groups),
        modalities=(NAME,),
        efforts={},
        clustered=False,
    )
    return [check]
