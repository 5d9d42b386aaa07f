"""From a table of scores, durations and events to its dataset, with every premise about those columns settled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fourfold.checks.performance.decides import decides_premise
from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.data.cuts import number, numeric_range
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.extended import ExtendedSource
from fourfold.data.tally import UNKNOWN
from fourfold.errors import InputError, quote
from fourfold.record.premise import Premise
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator, sample_indices
from fourfold.tasks.survival import premises
from fourfold.tasks.survival.censoring import CENSORED, EVENT, FollowUp
from fourfold.tasks.survival.cohort import Cohort, Estimates
from fourfold.tasks.survival.dataset import (
    EVENT_CLASS,
    NO_EVENT_CLASS,
    OUTCOME,
    RISK,
    STATUS,
    Design,
    SurvivalDataset,
    follow_up_in,
    with_outcomes,
)
from fourfold.tasks.survival.durations import count_rows, horizon_premise, horizon_words, is_short
from fourfold.tasks.survival.events import EventCoding
from fourfold.tasks.survival.scale import ScaleReader, ScoreScale, direction, is_about_right, is_grossly_off
from fourfold.tasks.survival.task import SurvivalOptions

_PILOT_ROWS = 100_000
"""The premises are tested on a sample of this many rows."""
_MAX_COHORT_FACTOR = 1.1
"""Risks that come true within this factor show that those without the event were not left out."""


@dataclass(frozen=True)
class Scores:
    """The column of scores, and what is known of them beforehand."""

    column: str
    subject: str
    """What sentences call them."""
    name: str
    """The name of the column or of the model, whose words may be a clue."""
    scale: ScoreScale | None = None
    """What they are, where the model's format shows it."""


class TableOfRisks:
    def __init__(
        self, source: Source, roles: Roles, settings: Settings, coding: EventCoding, duration: str, scores: Scores
    ) -> None:
        self._options = settings.of(SurvivalOptions)
        self._horizon = float(self._options.horizon or 0)
        self._own_columns = [name for name in source.columns if name not in (duration, coding.column, scores.column)]
        self._source = with_outcomes(source, coding, duration, self._horizon)
        self._roles = roles
        self._seed = settings.seed
        self._coding = coding
        self._duration = duration
        self._scores = scores

    def dataset(self, numbers: Ints | None = None) -> SurvivalDataset:
        """Return the dataset with its premises. `numbers` are its rows in the user's table."""
        span = numeric_range(self._source, self._scores.column, "--score")
        as_written = Estimates(self._pilot_cohort(self._pilot[STATUS].to_numpy()))
        self._require_outcomes(as_written)
        scale, scale_premise = self._read_scale(span, as_written)
        favorable, favorable_premise = premises.favorable_class(self._coding, list(self._roles.favorable))
        data = self._dataset(scale, favorable, numbers)
        if favorable_premise.settled_by:
            data.target = replace(data.target, favored_by=None)

        rows = data.rows(_PILOT_ROWS, generator(self._seed, "follow-up"))
        data.design, censoring_premise = premises.settle_censoring(data, rows, self._options.censoring)
        everyone = Estimates(rows.cohort)
        comes_true = scale.is_risk and is_about_right(everyone.observed_over_expected, _MAX_COHORT_FACTOR)
        data.premises += [
            *premises.whole_cohort_premises(self._coding, self._options.censoring, comes_true),
            premises.coding_premise(self._coding, as_written, self._with_events_swapped()),
            self._horizon_premise(everyone, scale),
            scale_premise,
            censoring_premise,
            *premises.unfollowed_premises(data, rows),
            *premises.unscored_premises(data),
            self._decides_premise(data, everyone, scale_premise),
        ]
        if data.cuts and data.attributes:
            data.premises.append(favorable_premise)
        data.left_out += self._left_out()
        return data

    @cached_property
    def _pilot(self) -> pl.DataFrame:
        """A sample of the rows whose score, duration, status and weight are known."""
        weight = self._roles.weight
        if weight:
            numeric_range(self._source, weight, "--weight")
        rows = sample_indices(self._source.height, _PILOT_ROWS, generator(self._seed, "follow-up"))
        columns = dict.fromkeys(filter(None, [self._duration, STATUS, self._scores.column, weight]))
        frame = self._source.take(rows, list(columns))
        durations, statuses = follow_up_in(frame, self._duration)
        pilot = pl.DataFrame(
            {
                "duration": durations,
                STATUS: statuses,
                "score": frame[self._scores.column].cast(pl.Float64),
                "weight": frame[weight].cast(pl.Float64) if weight else np.ones(len(rows)),
            }
        )
        return pilot.fill_nan(None).drop_nulls().filter(pl.col(STATUS) != UNKNOWN, pl.col("weight") > 0)

    def _pilot_cohort(self, statuses: Ints) -> Cohort:
        weight = self._pilot["weight"].to_numpy()
        follow_up = FollowUp.until(self._horizon, self._pilot["duration"].to_numpy(), statuses, weight)
        return Cohort(follow_up, self._pilot["score"].to_numpy(), weight**2)

    def _with_events_swapped(self) -> Estimates:
        statuses = self._pilot[STATUS].replace({EVENT: CENSORED, CENSORED: EVENT}).to_numpy()
        return Estimates(self._pilot_cohort(statuses))

    def _require_outcomes(self, pilot: Estimates) -> None:
        if not len(pilot.cohort):
            raise InputError("no row has a score, a duration and an event or its absence; check those three columns")
        if not pilot.cohort.follow_up.has_event.any():
            raise InputError(
                f"nobody had the event by the horizon, {self._horizon:g}; give a later --horizon, in the units of "
                f"{quote(self._duration)}, or check which value of {quote(self._coding.column)} is the event "
                "(--positive)"
            )
        if pilot.undefined:
            raise InputError(
                f"too few people were followed to the horizon, {self._horizon:g}, to stand in for those who were lost "
                f"before it; give an earlier --horizon, in the units of {quote(self._duration)}"
            )

    def _read_scale(self, span: tuple[float, float], as_written: Estimates) -> tuple[ScoreScale, Premise]:
        scores = self._scores
        given = self._options.score_scale
        if scores.scale is None:
            reader = ScaleReader(scores.subject, scores.name, span, as_written)
            order = self._roles.score_order
            return reader.given(given, order) if given else reader.inferred(order)
        if given or self._roles.score_order:
            option = "--score-scale" if given else "--score-order"
            raise InputError(f"the model itself shows that it gives {scores.scale.words}; leave out {option}")
        sentence = f"The model gives {scores.scale.words}."
        premise = Premise(id="score_scale", status="tested", sentence=sentence, stated=not scores.scale.is_risk)
        return scores.scale, premise

    def _dataset(self, scale: ScoreScale, favorable: str, numbers: Ints | None) -> SurvivalDataset:
        source = self._source
        score = self._scores.column
        thresholds = list(self._roles.threshold)
        if scale.is_risk and scale != ScoreScale(1):
            source = ExtendedSource(source, RISK, scale.risk(number(score)), [score])
            score = RISK
        if scale.certainty == 100:
            thresholds = [threshold / 100 if threshold >= 1 else threshold for threshold in thresholds]
        measure = "chance" if favorable == EVENT_CLASS else "risk"
        roles = replace(
            self._roles,
            label=OUTCOME,
            score=score,
            score_order="lower" if scale.is_reversed and not scale.is_risk else None,
            threshold=thresholds,
            positive=EVENT_CLASS,
            favorable=[favorable],
            class_names={EVENT_CLASS: f"high {measure}", NO_EVENT_CLASS: f"low {measure}"},
            needs_cut_off=False,
        )
        design = Design(self._duration, self._horizon, self._options.duration_unit, scale)
        return SurvivalDataset(source, roles, design, self._own_columns, numbers)

    def _horizon_premise(self, everyone: Estimates, scale: ScoreScale) -> Premise:
        """Return the premise on the horizon. Risks that were stated beforehand and come true show its unit."""
        is_gross = scale.is_risk and is_grossly_off(everyone.observed_over_expected)
        follows_horizon = self._scores.scale is not None
        comes_true = scale.is_risk and not follows_horizon and is_about_right(everyone.observed_over_expected)
        doubt = None
        if is_short(self._horizon, self._pilot["duration"].to_numpy()) and not comes_true:
            doubt = "Many were followed for over ten times as long."
        elif is_gross and follows_horizon:
            doubt = "The model's risks are off by several times, as if it had learnt times in another unit."
        unit = self._options.duration_unit
        in_words = horizon_words(self._horizon, unit, self._duration)
        premise = horizon_premise(everyone.cohort, in_words, unit is not None, doubt)
        if self._source.height <= _PILOT_ROWS:
            return premise
        return premise.model_copy(update={"sentence": f"{premise.sentence} That is in a random sample of the rows."})

    def _decides_premise(self, data: SurvivalDataset, everyone: Estimates, scale_premise: Premise) -> Premise:
        if scale_premise.id == "score_direction" and direction(everyone.concordance):
            return Premise(id="decides", status="tested", sentence="The scores go with the times of the events.")
        ranks = premises.ranks_premise(everyone.concordance)
        of_decisions = decides_premise(Subject(data)) if ranks.status != "open" else []
        return next((premise for premise in of_decisions if premise.status == "open"), ranks)

    def _left_out(self) -> list[LeftOut]:
        is_blank = number(self._duration).is_null() | number(STATUS).is_null()
        blanks = count_rows(self._source, [self._duration, STATUS], is_blank)
        reason = "the duration or the event is missing, so they count in no measure against the outcomes"
        return [LeftOut(reason=reason, count=blanks)] if blanks else []
