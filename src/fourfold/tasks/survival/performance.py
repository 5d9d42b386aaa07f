"""Do the risks rank people, and do they come true by the horizon? It is measured for everyone and for each group."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fourfold.checks.fairness.comparison import Grouping, Params, groupings
from fourfold.checks.performance import score_curves, validation
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Undefined, value_of
from fourfold.record.evidence import Axis, Curve, CurveLine, View
from fourfold.record.finding import PART_PARAMS
from fourfold.record.rows import MAX_ROWS
from fourfold.tasks.survival.cohort import Estimates
from fourfold.tasks.survival.dataset import Design
from fourfold.tasks.survival.measuring import METRICS, Measure, MeasuredRows, Readings
from fourfold.tasks.survival.task import NAME

_OF_ANY_SCORE = ["concordance", "observed_risk", "lost_rate"]
_OF_RISKS = ["mean_risk", "observed_over_expected", "calibration_slope", "brier"]
_BENEFIT = ["net_benefit", "net_benefit_over_all"]
_MAX_GROUPS = 100
_MAX_LINES = 6
_CURVE_POINTS = 25


class PerformanceOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 1_000_000
    """The most rows to measure."""


def run(job: Job, options: PerformanceOptions) -> Result:
    result = Result(job.check)
    measured = MeasuredRows.of(job, options.rows, result)
    data = measured.data
    whole, *strata = measured.parts()
    everyone = measured.of_everyone(whole.positions)
    _measure(result, measured, everyone, {})
    result.evidence += _views(measured, None)
    result.evidence += _curves(data.design, {"Everyone": everyone.main}, None)
    if data.design.scale.is_risk and not everyone.main.undefined:
        result.evidence += score_curves.decision_curve(everyone.main.scores, list(_thresholds(measured)))
    result.outcomes += _pseudo_values(measured, everyone.main)

    for grouping in groupings(data, 1, result):
        _measure_groups(result, measured, grouping, measured.of_groups(grouping, whole.positions))
    for stratum in strata:
        readings = measured.of_everyone(stratum.positions)
        _measure(result, measured, readings, stratum.params, share=stratum.share, exploratory=stratum.is_small)
    if data.strata:
        views = _views(measured, data.strata.column)
        result.evidence += [view.model_copy(update={"columns": [], "by_stratum": True}) for view in views]
    result.notes.append(
        "Those whose outcome at the horizon is known stand in for those who were lost before it, by the inverse of "
        "their chance of still being followed. Each group has its own weights."
    )
    return result


def _measure_groups(result: Result, measured: MeasuredRows, grouping: Grouping, groups: list[Readings]) -> None:
    [column] = grouping.columns
    if len(groups) > _MAX_GROUPS:
        result.notes.append(f"Only the {_MAX_GROUPS} largest groups of “{column}” are validated.")
    for group in sorted(grouping.largest(_MAX_GROUPS)):
        _measure(result, measured, groups[group], {}, group=grouping.groups[group], share=grouping.shares[group])
    result.evidence += _views(measured, column)
    drawn = {grouping.name(group): groups[group].main for group in sorted(grouping.largest(_MAX_LINES))}
    result.evidence += _curves(measured.data.design, drawn, column)


def _measure(result: Result, measured: MeasuredRows, readings: Readings, part: Params, **about: Any) -> None:
    cohort = readings.main.cohort
    note = None
    if cohort.count(cohort.follow_up.has_event) < validation.FEW_EVENTS:
        note = f"Fewer than {validation.FEW_EVENTS} people had the event, which is too few for a firm estimate."

    def add(metric: str, measure: Measure, params: Params) -> None:
        others = readings.alternatives(measure)
        result.add(
            metric, measure(readings.main), readings.count, params=params, note=note, alternatives=others, **about
        )

    for metric in _OF_ANY_SCORE + (_OF_RISKS if measured.data.design.scale.is_risk else []):
        add(metric, attrgetter(metric), part)
    for threshold, params in _thresholds(measured).items():
        for metric in _BENEFIT:
            add(metric, _benefit(metric, threshold), params | part)


def _benefit(metric: str, threshold: float) -> Measure:
    return lambda estimates: estimates.undefined or getattr(estimates.scores, metric)(threshold)


def _thresholds(measured: MeasuredRows) -> dict[float, Params]:
    """Return the risks at which people are treated, each with the params of its findings."""
    cuts = measured.data.cuts if measured.data.design.scale.is_risk else []
    return {
        cut.threshold: {"threshold": float(f"{cut.threshold:.6g}")} | cut.params
        for cut in cuts
        if 0 < cut.threshold < 1
    }


def _views(measured: MeasuredRows, column: str | None) -> list[View]:
    by = f" by {column}" if column else ""
    columns = [column] if column else []
    metrics = ["concordance", "observed_risk", "mean_risk", "observed_over_expected"]
    further = ["lost_rate", "calibration_slope", "brier", *_BENEFIT]
    return [
        View(title=f"Ranking and calibration{by}", style="table", metrics=metrics, columns=columns),
        View(
            title=f"Further measures{by}",
            style="table",
            metrics=further,
            columns=columns,
            fold=score_curves.fold_of(column),
        ),
    ]


def _curves(design: Design, groups: Mapping[str, Estimates], column: str | None) -> list[Curve]:
    """Return the risk over time and the calibration curve, of the groups that are large enough to draw."""
    drawn = {name: group for name, group in groups.items() if not group.undefined and _has_enough_events(group)}
    if not drawn:
        return []
    times = np.linspace(0, design.horizon, _CURVE_POINTS + 1)
    incidence = Curve(
        title=f"Events over time by {column}" if column else "Events over time",
        caption="The share who have had the event by each time up to the horizon, allowing for those who were lost.",
        x=Axis(title=f"Time in {design.unit}" if design.unit else design.duration),
        y=Axis(title="Observed risk", unit="percent"),
        lines=[CurveLine(name=name, x=times.tolist(), y=_incidence(group, times)) for name, group in drawn.items()],
        fold=score_curves.fold_of(column),
    )
    if not design.scale.is_risk:
        return [incidence]
    points = {name: score_curves.calibration_points(group.scores) for name, group in drawn.items()}
    return [*score_curves.calibration_curve(points, column), incidence]


def _has_enough_events(group: Estimates) -> bool:
    """Return whether a curve's steps would not give away the times of single people."""
    return int(group.cohort.follow_up.has_event.sum()) >= score_curves.MIN_BIN_ROWS


def _incidence(group: Estimates, times: Any) -> list[float]:
    follow_up = group.cohort.follow_up
    weights = follow_up.weight * group.censoring.weights
    events = np.bincount(np.searchsorted(times, follow_up.time), weights * follow_up.has_event, len(times))
    return list(np.round(events.cumsum() / weights.sum(), 4).tolist())


def _pseudo_values(measured: MeasuredRows, everyone: Estimates) -> list[RowOutcomes]:
    """Return each row's jackknife pseudo-value, by which a comparison pairs two audits. Their mean is the measure."""
    cohort = everyone.cohort
    if len(cohort) > MAX_ROWS:
        return []
    linearized = {"concordance": (everyone.linearized_concordance, 1.0)}
    if measured.data.design.scale.is_risk and not isinstance(everyone.observed_over_expected, Undefined):
        linearized["observed_over_expected"] = everyone.linearized_risk, value_of(everyone.expected) or 1.0
    outcomes = []
    for metric, (estimate, divisor) in linearized.items():
        if estimate is not None:
            values = (estimate.value + len(cohort) * cohort.follow_up.weight * estimate.influences) / divisor
            outcomes.append(
                RowOutcomes(metric=metric, rows=measured.rows.numbers.tolist(), values=values.round(4).tolist())
            )
    return outcomes


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="Do the risks rank people, and do they come true by the horizon?",
    needs=["predictions", "label"],
    options=PerformanceOptions,
    metrics={name: validation.METRICS[name] for name in ["calibration_slope", "brier", *_BENEFIT]} | METRICS,
    run=run,
    modalities=(NAME,),
    efforts={"quick": {"rows": 100_000}, "thorough": {"rows": 5_000_000}},
    params=PART_PARAMS,
    weighted=True,
    clustered=True,
)
