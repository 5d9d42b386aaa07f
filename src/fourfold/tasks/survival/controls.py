"""Gaps in error rates among people who are alike in the controls, weighted for those who were lost."""

from functools import partial

import numpy as np
import polars as pl

from fourfold.checks.fairness.controls.measure import Reweighting, measure_adjusted
from fourfold.checks.fairness.controls.metrics import ADJUSTED_RATES
from fourfold.core.job import Job, Result
from fourfold.data.tally import UNKNOWN, CountTable
from fourfold.record.finding import Finding
from fourfold.stats.arrays import Floats
from fourfold.tasks.survival.censoring import Censoring, FollowUp
from fourfold.tasks.survival.cohort import MAX_RISK_BANDS, Cohort
from fourfold.tasks.survival.dataset import STATUS, SurvivalDataset, dataset_of, follow_up_in
from fourfold.tasks.survival.premises import loss_groups

_MAX_LOSS_GROUPS = 30


def adjust_errors(job: Job, result: Result, max_rows: int) -> None:
    """Give each measured gap in error rates its adjusted twin. The gaps in selection rates have theirs already."""
    data = dataset_of(job.subject)
    errors = Result(job.check)
    errors.findings += filter(_lacks_twin, result.findings)
    reweighting = Reweighting([data.design.duration, STATUS], partial(_censoring_weights, data))
    measure_adjusted(errors, data, max_rows, job.shared_rng("controls"), reweighting)
    result.findings[:] = [finding for finding in result.findings if not _lacks_twin(finding)] + errors.findings
    known = {premise.id for premise in result.premises}
    result.premises += [premise for premise in errors.premises if premise.id not in known]
    result.warnings += [warning for warning in errors.warnings if warning not in result.warnings]
    result.notes += [note for note in errors.notes if note not in result.notes]
    result.notes.append("Error rates are adjusted for the controls. Concordance and calibration are not.")


def _lacks_twin(finding: Finding) -> bool:
    """Return whether the finding needs a twin. A group that was not followed for long enough can have none."""
    return finding.metric in ADJUSTED_RATES and not finding.crude and finding.value is not None


def _censoring_weights(data: SurvivalDataset, frame: pl.DataFrame, tally: CountTable) -> Floats:
    """Return each row's weight within its group and its band of the risk, which suits either reading of the losses."""
    durations, statuses = follow_up_in(frame, data.design.duration)
    risk = frame[str(data.roles.score)].cast(pl.Float64).to_numpy()
    kept = np.flatnonzero((statuses != UNKNOWN) & ~np.isnan(risk) & (tally.weight > 0))
    follow_up = FollowUp.until(data.design.horizon, durations, statuses, tally.weight)
    cohort = Cohort(follow_up, risk, tally.weight2)[kept]
    groups = loss_groups(tally.split(range(len(tally.groups))).member[kept], _MAX_LOSS_GROUPS)
    weights = np.zeros(len(risk))
    weights[kept] = Censoring(cohort.follow_up, 2 * MAX_RISK_BANDS * groups + cohort.risk_bands()).weights
    return weights
