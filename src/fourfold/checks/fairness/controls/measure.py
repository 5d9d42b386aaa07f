"""Giving each crude comparison of groups an adjusted twin, which the policy then judges in its place."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.checks.fairness.controls.estimators import Estimator, Regression, Stratified
from fourfold.checks.fairness.controls.metrics import ADJUSTED_RATES, AMOUNT, CRUDE, STANDARDIZED
from fourfold.checks.fairness.controls.twins import OVERLAP, TwinRecorder
from fourfold.core.job import Result
from fourfold.data.controls import QUANTILE_STRATA, Design, category_codes
from fourfold.data.dataset import Dataset
from fourfold.data.parts import Part, part_keys, parts
from fourfold.data.tally import UNKNOWN, CountTable
from fourfold.errors import listing, quote
from fourfold.record import numbers
from fourfold.record.base import Scalar
from fourfold.record.evidence import Table, View
from fourfold.record.finding import Finding, group_name
from fourfold.record.names import join_names
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA

_MAX_DESIGN_CELLS = 100
"""The sample is cut where the design matrix is wider than this, so that it takes no more memory."""
_FOUR_FIFTHS = 0.8


class Reweighting(NamedTuple):
    """How rows whose outcome is known stand in for those whose outcome is not."""

    columns: Sequence[str]
    factors: Callable[[pl.DataFrame, CountTable], Floats]
    """From some rows with those columns, and their table with an entry for each, how many each row stands for."""

    def apply(self, frame: pl.DataFrame, tally: CountTable) -> CountTable:
        factors = self.factors(frame, tally)
        return replace(
            tally, rows=tally.rows * (factors > 0), weight=tally.weight * factors, weight2=tally.weight2 * factors**2
        )


def measure_adjusted(
    result: Result, data: Dataset, max_rows: int, rng: np.random.Generator, reweighting: Reweighting | None = None
) -> None:
    """Add an adjusted finding for each crude one in `result`, and mark those as crude."""
    known = {attribute.name for attribute in data.attributes}
    by_part = defaultdict(list)
    for index, finding in enumerate(result.findings):
        if finding.metric in CRUDE and finding.reference and known.issuperset(finding.group):
            by_part[tuple(finding.part.items())].append(finding)
            result.findings[index] = finding.model_copy(update={"crude": True})
        elif finding.metric.startswith(("demographic_parity", "equal")) and not finding.group:
            result.findings[index] = finding.model_copy(update={"crude": True})

    explained: list[list[Scalar]] = []
    for part, recorder in _recorders(result, data, max_rows, rng, reweighting):
        explained += _record_twins(result, data, recorder, by_part.pop(tuple(part.params.items()), []))
    if by_part:
        result.warnings.append(
            f"{len(by_part):,} strata or stages are too small to be in the sample that is adjusted for the controls, "
            "and were not judged. Raise fairness.groups.adjusted_rows."
        )
    result.evidence[:0] = _evidence(data, explained)
    result.notes += _method_notes(data)
    result.premises += _premises(result, data)


def _is_stratified(data: Dataset) -> bool:
    """Return whether the controls make strata. A price is better fitted by a spline than by steps."""
    return len(data.controls) == 1 and (data.target.has_classes or not data.controls[0].edges)


def _recorders(
    result: Result, data: Dataset, max_rows: int, rng: np.random.Generator, reweighting: Reweighting | None
) -> Iterator[tuple[Part, TwinRecorder]]:
    """Yield each part of the table with its recorder. Strata are counted over all rows, and the rest from a sample."""
    controls = data.controls
    columns, keys = part_keys(data)
    columns += [control.name for control in controls]
    columns += reweighting.columns if reweighting else []
    is_stratified = _is_stratified(data)
    if is_stratified:
        keys["control"] = controls[0].stratum
    amounts = None
    values: list[Floats] = []
    if is_stratified and data.target.has_classes and not reweighting:
        tally, cells = data.count_with(columns, keys)
    else:
        if not is_stratified:
            max_rows = max_rows * _MAX_DESIGN_CELLS // max(data.control_terms, _MAX_DESIGN_CELLS)
        frame, tally, cells = data.sample_with(max_rows, rng, columns, keys)
        if reweighting:
            tally = reweighting.apply(frame, tally)
        if max_rows < data.source.height:
            result.notes.append(
                f"Adjusted gaps are measured on a random sample of {max_rows:,} rows; adjusted_rows sets how many."
            )
        if not is_stratified:
            values = [control.read(frame) for control in controls]
        if not data.target.has_classes:
            amounts = frame[str(data.roles.decision or data.roles.score)].cast(pl.Float64).to_numpy()
    strata = category_codes(cells["control"]) if is_stratified else None
    for part in parts(data, tally, cells):
        estimator: Estimator
        if strata is None:
            design = Design(controls, [column[part.entries] for column in values], _events(data, part))
            estimator = Regression(controls, part.tally, design)
        else:
            estimator = Stratified(controls, part.tally, strata[part.entries])
        yield (
            part,
            TwinRecorder(result, data, part.tally, estimator, None if amounts is None else amounts[part.entries]),
        )


def _events(data: Dataset, part: Part) -> float:
    """Return about how many rows a model of the reference can learn from, taking that to be half of everyone."""
    decided = part.tally.decided[0]
    rows = np.bincount(decided[decided != UNKNOWN], part.tally.rows[decided != UNKNOWN], 1)
    return float(rows.sum() - rows.max() * data.target.has_classes) / 2


def _record_twins(
    result: Result, data: Dataset, recorder: TwinRecorder, crude: Sequence[Finding]
) -> list[list[Scalar]]:
    """Record the twins of one part's findings, and return the rows of the table of what the controls explain."""
    explained = []
    selection_ratios = []
    families = defaultdict(list)
    for finding in crude:
        if finding.metric == "four_fifths_ratio":
            families[tuple(finding.params.items()), tuple(finding.group)].append(finding)
        elif finding.metric in (*ADJUSTED_RATES, STANDARDIZED):
            twin = recorder.record(finding, finding.group, finding.reference or {})
            if finding.metric == "selection_rate_ratio":
                selection_ratios.append(twin)
            is_leading = finding.metric in ("selection_rate_ratio", STANDARDIZED) and len(finding.group) == 1
            if (
                is_leading
                and "stratum" not in finding.params
                and (shares := recorder.explained_shares(finding)) is not None
            ):
                explained.append(_explain(result, data, finding, shares))
    shares_of_rows = {tuple(finding.group.items()): finding.share or 0.0 for finding in crude}
    for family in families.values():
        against_best = recorder.record_against_best(family, shares_of_rows)
        _record_widest(result, data, against_best, selection_ratios)
    return explained


def _record_widest(result: Result, data: Dataset, against_best: Sequence[Finding], ratios: Sequence[Finding]) -> None:
    """Record a clear gap between two groups that a reference halfway between them would hide."""
    first = against_best[0]
    if len(first.group) > 1 or data.references.keys() >= first.group.keys() or len(against_best) < 2:
        return
    pairs = len(against_best) * (len(against_best) + 1) // 2

    def is_beyond_limits(finding: Finding) -> bool:
        if finding.basis is None or finding.is_of_unknown:
            return False
        _, low, high = finding.basis.interval(ALPHA / pairs)
        return high < _FOUR_FIFTHS or low > 1 / _FOUR_FIFTHS

    shown = [ratio for ratio in ratios if ratio.has(first.params) and ratio.group.keys() == first.group.keys()]
    beyond = list(filter(is_beyond_limits, against_best))
    if beyond and not any(map(is_beyond_limits, shown)):
        widest = min(beyond, key=lambda finding: finding.value or 0.0)
        changes = {
            "metric": "adjusted_selection_rate_ratio",
            "params": widest.params | {"between": "farthest groups"},
            "judged_as": {"selection_rate_ratio": 1.0},
            "chosen_from": pairs,
        }
        result.findings.append(widest.model_copy(update=changes))


def _explained(share: float) -> str:
    if share > 1:
        return f"The controls explain all of the crude gap ({_percent(share)}), which then leans the other way"
    if share < 0:
        return f"The controls explain none of the crude gap, and widen it by {_percent(-share)}"
    return f"The controls explain {_percent(share)} of the crude gap"


def _explain(result: Result, data: Dataset, crude: Finding, shares: Floats) -> list[Scalar]:
    """Note on the last finding what each control explains of its crude gap, and return that as a row of a table."""
    twin = result.findings[-1]
    percents = [_percent(share) for share in shares]
    each = join_names([f"{control.name} {percent}" for control, percent in zip(data.controls, percents, strict=True)])
    sentence = _explained(float(shares.sum())) + (f": {each}." if len(shares) > 1 else ".")
    result.findings[-1] = twin.model_copy(update={"note": " ".join(filter(None, [sentence, twin.note]))})
    where = ", ".join(str(value) for value in crude.params.values())
    label = f"{group_name(crude.group)} against {group_name(crude.reference or {})}" + (f" ({where})" if where else "")
    left = numbers.value(twin, "number" if twin.metric == AMOUNT else "ratio")
    return [label, *percents, *([_percent(shares.sum())] if len(shares) > 1 else []), left]


def _percent(share: float) -> str:
    return numbers.number(round(share, 2), "percent", -1)


def _evidence(data: Dataset, explained: list[list[Scalar]]) -> Iterator[View | Table]:
    metrics = ["mean_prediction", "mean_prediction_difference", AMOUNT]
    if data.target.has_classes:
        metrics = ["selection_rate", "selection_rate_ratio", "adjusted_selection_rate_ratio"]
    names = [control.name for control in data.controls]
    for attribute in data.attributes:
        yield View(
            title=f"Crude and adjusted, by {attribute.name}",
            caption=f"The adjusted gap is among people who are alike in {join_names(names)}. It is the one judged.",
            style="table",
            metrics=metrics,
            columns=[attribute.name],
        )
    if explained:
        left = "Adjusted ratio" if data.target.has_classes else "Adjusted gap"
        yield Table(
            title="The share of each gap that each control explains",
            caption="Only clear crude gaps are listed. A negative share widens the gap, and a total over 100% "
            "reverses it. They describe these rows, and have no intervals.",
            columns=["Gap", *names, *(["All controls"] if len(names) > 1 else []), left],
            rows=explained,
        )


def _method_notes(data: Dataset) -> Iterator[str]:
    controls = data.controls
    if _is_stratified(data):
        control = controls[0]
        strata = f"about {QUANTILE_STRATA} quantiles" if control.edges else "each value"
        yield f"Adjusted gaps are Mantel-Haenszel averages of the gaps within {strata} of {quote(control.name)}."
    elif data.target.has_classes:
        yield "An adjusted gap sets a group's decisions against those that a logistic model of its reference expects."
    else:
        yield "An adjusted gap is the group's coefficient in a least-squares fit, with a spline for each number."
    if amounts := [control.name for control in controls if control.edges]:
        yield f"These controls are read as amounts: {listing(amounts)}. Name any that hold codes in --categorical."
    yield "People with no value of a control are compared with others who have none."


def _premises(result: Result, data: Dataset) -> Iterator[Premise]:
    lacking = [finding for finding in result.findings if OVERLAP in finding.alternatives]
    if lacking:
        largest = max(lacking, key=lambda finding: (not finding.exploratory, finding.share or 0.0))
        yield Premise(
            id=OVERLAP,
            status="immaterial",
            sentence=f"Some people are like nobody in their reference group in {listing(data.roles.controls)}, "
            f"as in {group_name(largest.group)}, so no adjusted gap speaks for them.",
            question="Are the people who have no counterpart treated fairly too?",
            setting="controls",
            answer="Name fewer or coarser --controls, so that they have one.",
            scope=[Scope(check="fairness.groups", metrics=["adjusted_*"])],
            settled_by="all_pass",
        )
