"""The check's section of the report: the rates and the clearest flipsets in view, and the rest folded."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, Params
from fourfold.checks.fairness.flips import evidence
from fourfold.checks.fairness.flips.gan import mismatch
from fourfold.checks.fairness.flips.matching import Matching
from fourfold.checks.fairness.flips.people import Comparison, People
from fourfold.checks.fairness.flips.rates import DIRECTIONS, flipset
from fourfold.core.job import Result
from fourfold.data.dataset import Dataset
from fourfold.record.base import Scalar
from fourfold.record.evidence import Table, View
from fourfold.record.finding import group_name

_IN_VIEW = 2
_NET = "The favored less the disfavored. It is the gap in favorable decisions, and near 0 where the flips cancel out."
_METHODS = {"exact": "exact", "blocks": "in blocks", "gan": "GAN"}


def lay_out(
    result: Result,
    data: Dataset,
    people: People,
    found: Sequence[Grouping],
    matched: Sequence[tuple[Comparison, Matching]],
) -> None:
    labels = list(dict.fromkeys(f.params["label"] for f in result.findings if "label" in f.params))
    for grouping in found:
        result.evidence += _views(grouping, labels)
    cut = data.cuts[0].params if data.cuts else {}
    favored = np.isin(people.decided[0], data.target.favored)
    flipsets = []
    for comparison, matching in matched:
        grouping, decisions = comparison.grouping, (favored[matching.own], favored[matching.other])
        names = grouping.columns[0], grouping.name(comparison.group), grouping.name(grouping.reference)
        for way in DIRECTIONS:
            flips = evidence.Flipset(*names, way, people.columns, matching, flipset(matching.plan, *decisions, way))
            flipsets.append((_excess(result, grouping, comparison.group, {"direction": way} | cut), flips))

    clearest = sorted((pair for pair in flipsets if pair[0] > 0 and pair[1].report), key=lambda pair: -pair[0])
    in_view = [flips for _, flips in clearest[:_IN_VIEW]]
    result.evidence += [evidence.leading_columns(flips, None) for flips in in_view]
    for _, flips in flipsets:
        fold = f"The flipsets of {flips.column} = {flips.group}"
        if flips.report:
            if flips not in in_view:
                result.evidence.append(evidence.leading_columns(flips, fold))
            result.evidence += [*evidence.histograms(flips, fold), evidence.transparency_table(flips, fold)]
        result.evidence += evidence.pairs(flips, people.sample, people.places, people.decided[0], data.target, fold)
    if matched:
        result.evidence.append(_methods(matched))
    if not all(comparison.is_whole for comparison, _ in matched):
        result.notes.append("Not every row was matched: large groups are seeded random samples of their decided rows.")
    if cut:
        result.notes.append("The flipsets that are described are those of the first cut-off.")


def _excess(result: Result, grouping: Grouping, group: int, params: Params) -> float:
    """How far the flip rate is above chance, at the least."""
    wanted = "excess_flip_rate", grouping.groups[group], params
    return next(f.low or 0.0 for f in result.findings if (f.metric, f.group, f.params) == wanted)


def _views(grouping: Grouping, labels: Sequence[Scalar]) -> list[View]:
    name, reference = grouping.columns[0], grouping.name(grouping.reference)
    caption = (
        f"Each person is matched with a comparable member of {name} = {reference}. The favored got the better "
        "decision of the two, and the disfavored the worse. No match is perfect, so some flip by chance."
    )
    # No finding's label is null, so that picks the ones that have none.
    view = partial(View, style="grid", columns=grouping.columns, params={"label": None})
    views = [
        view(title=f"Flips by {name}", caption=caption, metrics=["flip_rate", "null_flip_rate", "excess_flip_rate"]),
        view(title=f"Net flips by {name}", caption=_NET, metrics=["net_flip_rate"], fold="Net flips"),
    ]
    for label in labels:
        title, fold = f"Flips by {name} within one true outcome", "Equalized odds: flips within each true outcome"
        caption = f"Only people whose true outcome is {label} are matched here. These rates include flips by chance."
        views.append(
            view(title=title, caption=caption, style="table", metrics=["flip_rate"], params={"label": label}, fold=fold)
        )
    return views


def _methods(matched: Sequence[tuple[Comparison, Matching]]) -> Table:
    columns = ["Group", "Its rows", "The reference's", "Method", "Mean cost"]
    caption = "The cost of a pair is its squared distance, so a higher cost means less alike."
    rows: list[list[Scalar]] = []
    for comparison, m in matched:
        name = group_name(comparison.grouping.groups[comparison.group])
        rows.append([name, len(m.own), len(m.other), _METHODS[m.method], m.plan.cost(m.a, m.b)])
    if any(m.check for _, m in matched):
        columns += ["Cost by transport", "Mismatch"]
        caption += (
            " A GAN that has learnt the map costs about as much as transport, and has a mismatch near 0: the widest "
            "Kolmogorov-Smirnov distance, in any column, between its counterparts and the reference."
        )
        for row, (_, m) in zip(rows, matched, strict=True):
            row += [(m.check or m.plan).cost(m.a, m.b), mismatch(m.plan, m.b)]
    return Table(title="The matchings", caption=caption, columns=columns, rows=rows, fold="How people were matched")
