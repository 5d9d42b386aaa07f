"""What a score is: the risk by the horizon, the chance of survival, a percentage of either, a ranking, or a time."""

from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import narwhals as nw

from fourfold.data.words import mentions
from fourfold.errors import InputError
from fourfold.record.basis import Measured, Undefined
from fourfold.record.names import capital
from fourfold.record.premise import Premise, Scope
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.survival.cohort import Cohort, Estimates
from fourfold.tasks.survival.task import ScaleName

Scores = TypeVar("Scores", Floats, nw.Expr)
_PREMISE = "score_scale"
_PERCENT_WORDS = frozenset(["pct", "percent", "percentage"])
_RISK_WORDS = frozenset(["risk", "probability", "prob", "chance", "pd", "incidence"])
_SURVIVAL_WORDS = frozenset(["survival", "surv", "survive", "alive", "retention", "free"])
_TIME_WORDS = frozenset(["time", "days", "weeks", "months", "years", "median", "lifetime", "expectancy", "rmst"])
_GROSS = 4
"""Risks that are clearly off by this factor are more likely to be of something else than to be miscalibrated."""
_PLAUSIBLE = 1.5
_CALIBRATION = Scope(metrics=["observed_over_expected*", "calibration_*", "brier", "net_benefit*"])


@dataclass(frozen=True)
class ScoreScale:
    certainty: float | None
    """The score that stands for a probability of 1, or None for scores that only rank people."""
    is_reversed: bool = False
    """Whether a lower score means an earlier event."""

    @property
    def is_risk(self) -> bool:
        return self.certainty is not None

    def risk(self, scores: Scores) -> Scores:
        """Return the scores as probabilities of the event or, if they only rank people, with the riskiest highest."""
        if self.certainty is None:
            return -scores if self.is_reversed else scores
        return (self.certainty - scores if self.is_reversed else scores) / self.certainty

    @property
    def words(self) -> str:
        if self.certainty is None:
            side = "lower" if self.is_reversed else "higher"
            return f"a ranking in which the {side} score means the earlier event, so calibration is not judged"
        in_percent = ", in percent" if self.certainty > 1 else ""
        if self.is_reversed:
            return f"the chance of no event by the horizon{in_percent}, so the risk is the rest"
        return f"the risk of the event by the horizon{in_percent}"


@dataclass(frozen=True)
class ScaleReader:
    """The evidence on what some scores are."""

    subject: str
    """What sentences call the scores, such as "the model's output"."""
    name: str
    """The name of their column or function, whose words may be a clue."""
    span: tuple[float, float]
    as_written: Estimates
    """Of the scores as they are, for a sample of the rows."""

    def given(self, name: ScaleName | None, order: Literal["higher", "lower"] | None) -> tuple[ScoreScale, Premise]:
        """Return the scale that the user named. Raise an InputError if the scores cannot be on it."""
        low, high = self.span
        scales = {
            "risk": ScoreScale(1),
            "percent": ScoreScale(100),
            "survival": ScoreScale(1 if high <= 1 else 100, is_reversed=True),
            "points": ScoreScale(None, is_reversed=order == "lower"),
            "time": ScoreScale(None, is_reversed=True),
        }
        scale = scales[str(name)]
        if order is not None and scale.is_reversed != (order == "lower"):
            raise InputError(f"--score-scale {name} and --score-order {order} disagree; leave out --score-order")
        if scale.certainty is not None and (low < 0 or high > scale.certainty):
            raise InputError(
                f"{self.subject} does not lie between 0 and {scale.certainty:g}, as --score-scale {name} says; "
                "correct it, or write percent, points or time"
            )
        return scale, self._settled(scale, "given")

    def inferred(self, order: Literal["higher", "lower"] | None) -> tuple[ScoreScale, Premise]:
        """Return the scale that the scores' range, their name and the outcomes show, or else the likeliest one."""
        low, high = self.span
        trend = direction(self.as_written.concordance)
        is_named_reversed = mentions(self.name, _SURVIVAL_WORDS | _TIME_WORDS) and trend <= 0
        is_reversed = order == "lower" if order else is_named_reversed
        is_named_percent = "%" in self.name or mentions(self.name, _PERCENT_WORDS)
        certainty = None
        if low >= 0 and high <= (100 if is_named_percent else 1):
            certainty = 1 if high <= 1 else 100
        scale = ScoreScale(certainty, is_reversed)
        if order is None and trend < 0 and not is_reversed:
            return scale, self._ask_about_direction(scale)
        if scale.is_risk:
            is_gross = is_grossly_off(self._calibration(scale))
            return scale, self._ask_about_risk(scale) if is_gross else self._settled(scale, "tested")
        if low < 0 or high > 100 or mentions(self.name, _TIME_WORDS - {"years", "days"}):
            return scale, self._settled(scale, "tested")
        return self._perhaps_percent(scale)

    def _perhaps_percent(self, ranking: ScoreScale) -> tuple[ScoreScale, Premise]:
        """Return the scale of scores up to 100, which may be percentages, points or hazard ratios."""
        percent = replace(ranking, certainty=100)
        is_named_chance = mentions(self.name, _RISK_WORDS | _SURVIVAL_WORDS)
        if is_named_chance and is_about_right(self._calibration(percent)):
            return percent, self._settled(percent, "tested")
        as_percent, as_ranking = ("survival", "time") if ranking.is_reversed else ("percent", "points")
        premise = Premise(
            id=_PREMISE,
            status="open" if is_named_chance else "immaterial",
            sentence=f"{capital(self.subject)} lies between 0 and 100, and is read as {ranking.words}.",
            question="Is it a chance in percent?",
            setting="score_scale",
            answer=f"Add --score-scale {as_percent} if it is, or --score-scale {as_ranking} if it is not.",
            stated=True,
            scope=[],
            settled_by=None if is_named_chance else "policy",
        )
        return ranking, premise

    def _calibration(self, scale: ScoreScale) -> Measured:
        cohort: Cohort = self.as_written.cohort
        return Estimates(replace(cohort, risk=scale.risk(cohort.risk))).observed_over_expected

    def _settled(self, scale: ScoreScale, status: Literal["given", "tested"]) -> Premise:
        sentence = f"{capital(self.subject)} is read as {scale.words}."
        is_stated = status == "tested" or scale != ScoreScale(1)
        return Premise(id=_PREMISE, status=status, sentence=sentence, setting="score_scale", stated=is_stated)

    def _ask_about_direction(self, scale: ScoreScale) -> Premise:
        low, high = self.span
        others = {"survival": "a chance of survival"} if low >= 0 and high <= 100 else {}
        others |= {} if scale.is_risk else {"time": "a time, or any score of which less is riskier"}
        as_read = "points" if scale.certainty is None else "risk" if scale.certainty == 1 else "percent"
        answers = [f"--score-scale {name} for {meaning}" for name, meaning in others.items()]
        return Premise(
            id="score_direction",
            status="open",
            sentence=f"The higher {self.subject} is, the later the event comes.",
            question="Is it a chance of survival, or a time, and not a risk?",
            setting="score_scale",
            answer=f"Add {', or '.join(answers)}. If higher is meant to be riskier, add --score-scale {as_read}.",
            explains_failure=True,
        )

    def _ask_about_risk(self, scale: ScoreScale) -> Premise:
        as_read = "survival" if scale.is_reversed else "risk" if scale.certainty == 1 else "percent"
        return Premise(
            id=_PREMISE,
            status="open",
            sentence=f"{capital(self.subject)} was read as {scale.words}, and is then off by over {_GROSS} times.",
            question="Is it a probability, and by this horizon?",
            setting="score_scale",
            answer=f"If it is, add --score-scale {as_read}. If not, correct --horizon, or add --score-scale "
            f"{'time' if scale.is_reversed else 'points'}.",
            scope=[_CALIBRATION],
            explains_failure=True,
        )


def direction(concordance: Measured) -> int:
    """Return 1 if the higher scores clearly go with the earlier events, -1 if with the later ones, and otherwise 0."""
    if isinstance(concordance, Undefined):
        return 0
    _, low, high = concordance.interval(ALPHA)
    return int(low > 0.5) - int(high < 0.5)


def is_grossly_off(observed_over_expected: Measured) -> bool:
    if isinstance(observed_over_expected, Undefined):
        return False
    _, low, high = observed_over_expected.interval(ALPHA)
    return low > _GROSS or high < 1 / _GROSS


def is_about_right(observed_over_expected: Measured, factor: float = _PLAUSIBLE) -> bool:
    if isinstance(observed_over_expected, Undefined):
        return False
    return 1 / factor <= observed_over_expected.interval(ALPHA).value <= factor
