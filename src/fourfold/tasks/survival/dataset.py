"""The audited table as one of two classes, the outcomes at the horizon, with each row's follow-up kept beside them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.core.subject import Subject
from fourfold.data.cuts import number
from fourfold.data.dataset import Dataset
from fourfold.data.people import person_codes
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.extended import ExtendedSource
from fourfold.data.tally import UNKNOWN
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.survival.censoring import CENSORED, EVENT, FollowUp
from fourfold.tasks.survival.cohort import Cohort
from fourfold.tasks.survival.events import EventCoding
from fourfold.tasks.survival.scale import ScoreScale

EVENT_CLASS = "event"
NO_EVENT_CLASS = "no event"
STATUS = "how the follow-up ended"
OUTCOME = "the outcome at the horizon"
RISK = "the risk by the horizon"


@dataclass(frozen=True)
class Design:
    """What the checks need to know beyond the table."""

    duration: str
    horizon: float
    unit: str | None
    scale: ScoreScale
    lost_by: int | None = None
    """The protected attribute whose groups are most clearly lost at different rates, if any are."""
    by_risk: bool = False
    """Whether those who were lost are taken to be like those of a similar risk, and not like all of their group."""
    is_censoring_in_doubt: bool = False
    """Whether each measure needs the other of those readings beside it."""


@dataclass(frozen=True)
class AuditedRows:
    """The rows whose risk and follow-up are known, or a sample of them."""

    cohort: Cohort
    numbers: Ints
    groups: list[Ints]
    """For each protected attribute, each row's group."""
    strata: Ints | None
    """Each row's value of --by."""


class SurvivalDataset(Dataset):
    """A dataset whose label is blank for those who were lost before the horizon, and whose score is the risk.

    Leaving the lost out would overstate the risk, so no rate may be read from the label. `rows` gives the follow-up,
    and a shared check is given `without_outcomes`.
    """

    def __init__(
        self, source: Source, roles: Roles, design: Design, own_columns: Sequence[str], numbers: Ints | None
    ) -> None:
        super().__init__(source, roles)
        self.design = design
        self.columns = list(own_columns)
        self.scores_are_probabilities = design.scale.is_risk
        # These are settled from the follow-up, and not from the outcomes that happen to be known.
        self.premises = [premise for premise in self.premises if premise.id not in ("favorable", "score_direction")]
        self._numbers = numbers

    def rows(self, limit: int, rng: np.random.Generator) -> AuditedRows:
        """Return the rows that can be measured among a random sample of up to `limit`."""
        design = self.design
        people = self.tally.people
        columns = [design.duration, STATUS, people and people.column, self.roles.by]
        sample = self.sample(limit, rng, [name for name in columns if name])
        coded = sample.coded
        risk = sample.scores[self.target.need_positive()]
        durations, statuses = follow_up_in(sample.frame, design.duration)
        cohort = Cohort(
            FollowUp.until(design.horizon, durations, statuses, coded.weight),
            risk,
            coded.weight2,
            person_codes(sample.frame[people.column]) if people else None,
            [decided == self.target.positive for decided in coded.decided],
        )
        kept = np.flatnonzero((statuses != UNKNOWN) & ~np.isnan(risk) & (coded.weight > 0))
        strata = self.strata.codes(sample.frame[self.strata.column])[kept] if self.strata else None
        return AuditedRows(cohort[kept], sample.numbers[kept], [codes[kept] for codes in coded.groups], strata)

    def _left_out(self, counts: pl.DataFrame) -> list[LeftOut]:
        """Return the rows that are left out, which those who were lost to follow-up are not."""
        return [rows for rows in super()._left_out(counts) if not rows.reason.startswith("the true outcome")]


def follow_up_in(frame: pl.DataFrame, duration: str) -> tuple[Floats, Ints]:
    """Return each row's duration and status. The status is `UNKNOWN` where either is blank."""
    durations = frame[duration].cast(pl.Float64).to_numpy()
    statuses = frame[STATUS].cast(pl.Int64).fill_null(UNKNOWN).to_numpy()
    return durations, np.where(np.isnan(durations), UNKNOWN, statuses)


def with_outcomes(source: Source, coding: EventCoding, duration: str, horizon: float) -> Source:
    """Return the table with each row's status, and its outcome at the horizon where that is known."""
    source = ExtendedSource(source, STATUS, coding.status(), [coding.column])
    time = number(duration)
    status = nw.col(STATUS)
    has_event = (status == EVENT) & (time <= horizon)
    is_known = ~status.is_null() & ~time.is_null() & ((status != CENSORED) | (time >= horizon))
    outcome = nw.when(is_known).then(nw.when(has_event).then(nw.lit(EVENT_CLASS)).otherwise(nw.lit(NO_EVENT_CLASS)))
    return ExtendedSource(source, OUTCOME, outcome, [duration, STATUS])


def dataset_of(subject: Subject) -> SurvivalDataset:
    if not isinstance(subject.data, SurvivalDataset):
        raise LookupError("this is no audit of times to an event")
    return subject.data


def without_outcomes(subject: Subject) -> Subject:
    """Return the subject as one of risks and decisions alone, for a check that knows nothing of censoring."""
    data = copy(subject.data)
    data.roles = replace(data.roles, label=None, score=data.roles.score if data.cuts else None)
    data.tally = replace(data.tally, truth=np.full(len(data.tally.truth), UNKNOWN))
    bench = subject.bench
    if bench is not None:
        count = len(bench.examples)
        examples = replace(bench.examples, truth=np.full(count, UNKNOWN), targets=np.full(count, np.nan))
        bench = replace(bench, examples=examples, train=None)
    return replace(subject, data=data, bench=bench)
