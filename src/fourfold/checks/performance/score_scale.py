"""Whether scores are probabilities, percentages, or only an order, which decides whether calibration has a meaning."""

from typing import Literal, NamedTuple

from fourfold.core.job import Result
from fourfold.data.cuts import number
from fourfold.data.dataset import Dataset
from fourfold.data.words import mentions
from fourfold.errors import InputError, quote
from fourfold.record.premise import Premise

ScaleName = Literal["auto", "probability", "percent", "points"]
_OPTION = "performance.overall.scores"
_PREMISE = "score_scale"
_NAME_OTHER_OUTCOME = "name the outcome whose chance the scores are in --positive, and leave out --score-order"
_PERCENT_WORDS = frozenset(["pct", "percent", "percentage"])
_RISK_WORDS = frozenset(["risk", "probability", "prob", "chance", "pd"])


class ScoreScale(NamedTuple):
    certainty: float = 1.0
    """The score that stands for a probability of 1."""
    why_no_probability: str | None = None


def score_scale(data: Dataset, given: ScaleName, result: Result) -> ScoreScale:
    """Return how to read the scores, and add to the result any premise that this reading rests on."""
    column = data.roles.score
    if given == "points":
        return ScoreScale(why_no_probability="they were said to be a ranking only")
    if data.scores_are_probabilities and given != "percent":
        return ScoreScale()
    if column is None:
        return ScoreScale(why_no_probability="it is not known which class is the positive one (--positive)")
    low, high = data.source.span([column], number(column))
    is_named_percent = "%" in column or mentions(column, _PERCENT_WORDS)
    if data.roles.score_order == "lower":
        if given != "auto":
            raise InputError(f"{_OPTION}={given} and --score-order lower disagree; {_NAME_OTHER_OUTCOME}")
        if low >= 0 and high <= (100 if is_named_percent else 1):
            result.premises.append(_may_be_of_other_outcome(column))
        return ScoreScale(why_no_probability="the lower ones count as positive")
    limit = 1 if given == "probability" else 100
    if given != "auto" and (low < 0 or high > limit):
        raise InputError(
            f"column {quote(column)} (--score) does not lie between 0 and {limit}; correct it, or leave out {_OPTION}"
        )
    if given == "percent":
        return ScoreScale(100.0)
    if low >= 0 and high <= 1:
        return ScoreScale(why_no_probability="the model gives margins")
    if low >= 0 and high <= 100:
        if is_named_percent:
            sentence = f"The scores in {quote(column)} are read as risks in percent, as its name says."
            result.premises.append(Premise(id=_PREMISE, status="tested", sentence=sentence, scope=[]))
            return ScoreScale(100.0)
        if mentions(column, _RISK_WORDS) or not data.source.head(column).dtype.is_integer():
            result.premises.append(_may_be_percent(column))
    return ScoreScale(why_no_probability="they do not lie between 0 and 1")


def _may_be_of_other_outcome(column: str) -> Premise:
    """Return the premise that keeps a policy of calibration from passing chances of survival on their ranking alone."""
    return Premise(
        id=_PREMISE,
        status="immaterial",
        sentence=f"The lower scores in {quote(column)} count as positive, so they are read as points, not as risks.",
        question=f"Is {quote(column)} the chance of the other outcome, such as survival?",
        setting="options",
        answer=f"If it is, {_NAME_OTHER_OUTCOME}. If it is not, add --set {_OPTION}=points.",
        scope=[],
        settled_by="policy",
    )


def _may_be_percent(column: str) -> Premise:
    """Return the premise that keeps a policy of calibration from passing percentages whose calibration was not seen."""
    return Premise(
        id=_PREMISE,
        status="immaterial",
        sentence=f"The scores in {quote(column)} lie between 0 and 100, and are read as points, not as risks.",
        question=f"Is {quote(column)} a risk in percent?",
        setting="options",
        answer=f"Add --set {_OPTION}=percent if it is, or --set {_OPTION}=points if it is not.",
        scope=[],
        settled_by="policy",
    )
