"""What the checks of performance and fairness share: the rows, their parts, and each measure under both readings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, Params
from fourfold.checks.performance.validation import METRICS as VALIDATION_METRICS
from fourfold.core.job import Job, Result
from fourfold.data.parts import is_small_stratum
from fourfold.record.basis import Basis, Measured, Undefined
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Ints
from fourfold.tasks.survival.cohort import Estimates
from fourfold.tasks.survival.dataset import AuditedRows, SurvivalDataset, dataset_of
from fourfold.tasks.survival.premises import CENSORING, loss_groups

Measure = Callable[[Estimates], Measured]
CONCORDANCE_MEANING = "Of two people, the chance that the one whose event came first had the higher risk (Uno's C)."
METRICS = {
    "concordance": Metric(
        title="Concordance",
        meaning=CONCORDANCE_MEANING,
        unit="number",
        sentence="For $group, the concordance is $value, where chance would give 0.5 and a perfect ranking 1.",
        direction="higher",
    ),
    "lost_rate": Metric(title="Lost to follow-up", meaning="The share who were censored before the horizon."),
    "observed_risk": Metric(
        title="Observed risk", meaning="The share who had the event by the horizon, allowing for those who were lost."
    ),
    "mean_risk": Metric(title="Stated risk", meaning="The mean of the stated risks by the horizon."),
    "observed_over_expected": VALIDATION_METRICS["observed_over_expected"].model_copy(
        update={
            "meaning": "The observed risk by the horizon over the stated one. Above 1, the risk is understated.",
            "sentence": "By the horizon, the event came to $rate of $group ($n people, allowing for those lost), "
            "where the risks said $reference_rate.",
        }
    ),
}


@dataclass(frozen=True)
class Readings:
    """Some people's measures, with those under the other reading of censoring where that is in doubt."""

    main: Estimates
    other: Estimates | None

    @property
    def count(self) -> int:
        return self.main.cohort.count()

    def alternatives(self, measure: Measure) -> dict[str, list[Basis]]:
        measured = None if self.other is None else measure(self.other)
        return {} if measured is None or isinstance(measured, Undefined) else {CENSORING: [measured]}


class Part(NamedTuple):
    """All the rows, or those of one stratum of --by."""

    params: Params
    positions: Ints
    share: float
    is_small: bool


@dataclass(frozen=True)
class MeasuredRows:
    data: SurvivalDataset
    rows: AuditedRows

    @classmethod
    def of(cls, job: Job, limit: int, result: Result) -> "MeasuredRows":
        data = dataset_of(job.subject)
        if limit < data.source.height:
            result.notes.append(f"What needs the follow-up is measured on a random sample of {limit:,} rows.")
        return cls(data, data.rows(limit, job.shared_rng("follow-up")))

    def parts(self) -> Iterator[Part]:
        """Yield the whole, and then each stratum."""
        everyone = len(self.rows.cohort)
        yield Part({}, np.arange(everyone), 1.0, is_small=False)
        if self.data.strata is None or self.rows.strata is None:
            return
        for code in np.unique(self.rows.strata):
            positions = np.flatnonzero(self.rows.strata == code)
            share = len(positions) / everyone
            is_small = is_small_stratum(self.rows.cohort[positions].count(), share)
            yield Part({"stratum": self.data.strata.names[code]}, positions, share, is_small)

    def of_everyone(self, positions: Ints) -> Readings:
        """Return the measures of these rows, among which each group is lost at its own rate where the rates differ."""
        lost_by = self.data.design.lost_by
        if lost_by is None or not len(positions):
            return self._readings(positions, None)
        return self._readings(positions, loss_groups(self.rows.groups[lost_by][positions]))

    def of_groups(self, grouping: Grouping, positions: Ints) -> list[Readings]:
        """Return the measures of each of the grouping's groups among these rows."""
        codes = np.column_stack([self.rows.groups[attribute][positions] for attribute in grouping.attributes])
        return [self._readings(positions[(codes == key).all(axis=1)], None) for key in grouping.split.keys]

    def recalibrated(self, positions: Ints) -> "MeasuredRows":
        """Return the rows with the risk that these people's scores stand for, where the scores only rank people."""
        everyone = self.of_everyone(positions).main
        risk = np.zeros(len(self.rows.cohort))
        # The groups that were followed can still be compared where another was not.
        if not replace(everyone, lost_with=None).undefined:
            risk[positions] = everyone.fitted_risk()
        return replace(self, rows=replace(self.rows, cohort=replace(self.rows.cohort, risk=risk)))

    def _readings(self, positions: Ints, lost_with: Ints | None) -> Readings:
        design = self.data.design
        cohort = self.rows.cohort[positions]
        other = Estimates(cohort, lost_with, by_risk=True) if design.is_censoring_in_doubt else None
        return Readings(Estimates(cohort, lost_with, design.by_risk), other)
