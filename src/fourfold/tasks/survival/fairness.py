"""Group fairness under censoring: whether the risks rank, come true and err alike in every group.

Who reaches a cut-off needs no outcome, so the shared check measures that.
"""

from copy import copy
from dataclasses import replace
from functools import cache
from operator import attrgetter

from fourfold.checks.fairness import groups
from fourfold.checks.fairness.comparison import (
    ContrastKind,
    Grouping,
    Params,
    PremiseReading,
    cut_params,
    groupings,
    measure_shares,
)
from fourfold.checks.fairness.graded import group_table
from fourfold.checks.fairness.measures import with_contrasts
from fourfold.checks.fairness.rates import GroupMeasurer, ReferenceRule
from fourfold.core.job import Job, Result
from fourfold.data.tally import Counted
from fourfold.record.basis import Measured
from fourfold.record.finding import Finding, Metric
from fourfold.tasks.survival.cohort import Estimates
from fourfold.tasks.survival.controls import adjust_errors
from fourfold.tasks.survival.dataset import SurvivalDataset, dataset_of, without_outcomes
from fourfold.tasks.survival.measuring import CONCORDANCE_MEANING, METRICS, Measure, MeasuredRows, Part, Readings
from fourfold.tasks.survival.premises import CENSORING
from fourfold.tasks.survival.task import NAME

_AGAINST = "$rate of $group ($count), against $reference_rate of $reference ($reference_count)."
_ERROR_SENTENCES = {
    "tpr": f"Of those who had the event by the horizon, the decision $positive went to {_AGAINST}",
    "fnr": f"Of those who had the event by the horizon, the decision missed {_AGAINST}",
    "fpr": f"Of those who did not have the event by the horizon, the decision $positive still went to {_AGAINST}",
}
_CONCORDANCE = with_contrasts("concordance", "Concordance", CONCORDANCE_MEANING, "number", direction="higher")
_METRICS = {
    **groups.CHECK.metrics,
    **{
        name: groups.CHECK.metrics[name].model_copy(update={"sentence": sentence})
        for rate, sentence in _ERROR_SENTENCES.items()
        for name in (f"{rate}_ratio", f"{rate}_difference")
    },
    **METRICS,
    "concordance_difference": _CONCORDANCE["concordance_difference"],
    "observed_over_expected_ratio": Metric(
        title="Calibration ratio",
        meaning="The group's observed over expected, over the reference's. Above 1, its risk is the more understated.",
        unit="ratio",
        sentence="The events in $group number $rate of what the risks said, against $reference_rate in $reference.",
    ),
    "risk_at_equal_scores": Metric(
        title="Risk at equal scores",
        meaning="The group's observed risk by the horizon, over that of all the people who have the same scores.",
        unit="ratio",
    ),
    "risk_at_equal_scores_ratio": Metric(
        title="Risk at equal scores ratio",
        meaning="That of the group over the reference's. Above 1, the scores rank the group as safer than it is.",
        unit="ratio",
        sentence="The events in $group number $rate of those among all people with the same scores, against "
        "$reference_rate in $reference.",
    ),
    "calibration_gap": Metric(
        title="Calibration gap",
        meaning="The mean stated risk less the observed risk by the horizon.",
        unit="points",
        sentence="For $group, the stated risk less the observed one is $value, over $n people.",
    ),
}


def run(job: Job, options: groups.GroupOptions) -> Result:
    data = dataset_of(job.subject)
    if data.has_decisions:
        result = groups.run(replace(job, subject=without_outcomes(job.subject)), options)
        protected = groupings(data, options.intersections, Result(job.check))
    else:
        result = Result(job.check)
        result.notes.append("No cut-off was given (--threshold or --top), so no decisions or errors are compared.")
        protected = groupings(data, options.intersections, result)
        for grouping in protected:
            measure_shares(result, grouping)
    if data.roles.label is None:
        return result

    measured = MeasuredRows.of(job, options.rows, result)
    for part in measured.parts():
        of_part = Result(job.check)
        # Each group's concordance stays as it is when all its scores are raised, so a ranking is held to a risk too.
        of_risks = measured if data.design.scale.is_risk else measured.recalibrated(part.positions)
        for grouping in protected:
            readings = measured.of_groups(grouping, part.positions)
            comparison = _GroupComparison(of_part, grouping, options.reference, readings, part.params)
            comparison.measure(data)
            if of_risks is not measured:
                comparison.measure_at_equal_scores(of_risks.of_groups(grouping, part.positions))
        result.findings += [_within(part, finding) for finding in of_part.findings] if part.params else of_part.findings
    if data.has_decisions:
        _measure_everyone(result, measured)
        result.notes.append("Errors are against the outcome at the horizon, and weighted for those who were lost.")
    if data.controls:
        adjust_errors(job, result, options.adjusted_rows)
    calibration = "observed_over_expected" if data.design.scale.is_risk else "risk_at_equal_scores"
    metrics = ["concordance", "concordance_difference", calibration, f"{calibration}_ratio"]
    result.evidence[:0] = [group_table(grouping, "Ranking and calibration", metrics) for grouping in protected]
    return result


def _within(part: Part, finding: Finding) -> Finding:
    """Return a stratum's finding. One of a small stratum, or of a group that it lacks, cannot hold back a pass."""
    is_minor = finding.exploratory or part.is_small or finding.value is None
    return finding.model_copy(update={"share": (finding.share or 1) * part.share, "exploratory": is_minor})


def _measure_everyone(result: Result, measured: MeasuredRows) -> None:
    everyone = measured.of_everyone(next(measured.parts()).positions)
    for cut in range(len(measured.data.cuts)):
        for metric, rate in everyone.main.error_rates(cut).items():
            result.add(metric, rate, everyone.count, params=cut_params(measured.data, cut))


class _GroupComparison:
    """A recorder of one grouping's measures in one part of the table."""

    def __init__(
        self, result: Result, grouping: Grouping, rule: ReferenceRule, readings: list[Readings], part: Params
    ) -> None:
        self._result = result
        self._grouping = grouping
        self._readings = readings
        self._part = part
        self._measurer = GroupMeasurer(result, grouping, rule, self._values(attrgetter("concordance")))

    def measure(self, data: SurvivalDataset) -> None:
        self._compare("concordance", attrgetter("concordance"), ["difference"], {})
        if data.design.scale.is_risk:
            self._compare("observed_over_expected", attrgetter("observed_over_expected"), ["ratio"], {})
            self._compare("calibration_gap", attrgetter("calibration_gap"), [], {})
        for cut in range(len(data.cuts)):
            self._compare_errors(cut, cut_params(data, cut), data.target.favorable == data.target.positive)

    def measure_at_equal_scores(self, recalibrated: list[Readings]) -> None:
        """Record whether the groups have as many events as everyone with the same scores does."""
        comparison = copy(self)
        comparison._readings = recalibrated
        comparison._compare("risk_at_equal_scores", attrgetter("observed_over_expected"), ["ratio"], {})

    def _compare_errors(self, cut: int, params: Params, is_event_good: bool) -> None:
        @cache
        def error_rates(estimates: Estimates) -> dict[str, Measured]:
            return estimates.error_rates(cut)

        def rate(metric: str) -> Measure:
            return lambda estimates: error_rates(estimates)[metric]

        for metric in ("tpr", "fpr", "fnr", "tnr", "precision"):
            self._compare(metric, rate(metric), ["ratio", "difference"], params)
        self._contrast("equal_opportunity", rate("tpr" if is_event_good else "tnr"), "difference", params)

    def _values(self, measure: Measure) -> list[Counted]:
        return [(measure(group.main), group.count) for group in self._readings]

    def _compare(self, metric: str, measure: Measure, kinds: list[ContrastKind], params: Params) -> None:
        """Record each group's measure, and its contrasts with the reference."""
        for index, group in enumerate(self._readings):
            about = self._grouping.about(index, params | self._part)
            self._result.add(
                metric, measure(group.main), group.count, alternatives=group.alternatives(measure), **about
            )
        for kind in kinds:
            self._contrast(metric, measure, kind, params)

    def _contrast(self, metric: str, measure: Measure, kind: ContrastKind, params: Params) -> None:
        values = self._values(measure)
        others = [(measure(group.other), group.count) for group in self._readings if group.other]
        readings = [PremiseReading(CENSORING, others, others)] if others else []
        comparer = self._measurer.comparer(params | self._part, values)
        comparer.record_contrast(f"{metric}_{kind}", kind, values, readings=readings)


CHECK = replace(
    groups.CHECK,
    question="Are the risks less true of some groups, or do their decisions and errors differ?",
    needs=["predictions", "groups"],
    metrics=_METRICS,
    run=run,
    modalities=(NAME,),
)
