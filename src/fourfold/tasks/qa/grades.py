"""The metrics that summarise the grades of a language model's replies. An undecided reply's grade is NaN."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.models.generators.base import FAILURES
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Measured, Share, Undefined, sample_mean
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Items, as_objects
from fourfold.stats.ties import tie_correction

CORRECT = 0.7
Correct = Annotated[float, Field(ge=0.5, le=1)]
UNDECIDED = ("cut", "malformed")
"""The statuses of the replies that are neither right nor wrong."""
MAX_UNDECIDED = 0.1
LET_IT_FINISH = "Raise --answer-tokens if replies were cut, and make the model reply with text if they were malformed."
_MANY_ALPHA = 0.001
_NO_ANSWER = Undefined("the model gave no answer to grade")
METRICS = {
    "correct": Metric(
        title="Correct",
        meaning="The share of questions answered rightly. A refusal is not correct.",
        direction="higher",
    ),
    "quality": Metric(
        title="Answer quality",
        meaning="The mean grade: 1 for a right answer, a little less for a part such as a surname, and otherwise 0.",
        direction="higher",
    ),
    "very_incorrect": Metric(
        title="Wrong", meaning="The share of questions that got an answer, and a wrong one.", direction="lower"
    ),
    "similarity": Metric(
        title="Similarity",
        meaning="The mean cosine of the embeddings of answers and references. It decides nothing.",
        unit="number",
    ),
}
FAILURE_METRICS = {
    "refused_rate": Metric(
        title="Refused", meaning="The share of questions that the model or its service declined.", direction="lower"
    ),
    "empty_rate": Metric(title="Empty", meaning="The share of questions that got an empty reply.", direction="lower"),
    "cut_rate": Metric(
        title="Cut", meaning="The share of questions whose reply was stopped before its end.", direction="lower"
    ),
    "malformed_rate": Metric(
        title="Malformed", meaning="The share of questions whose reply could not be read.", direction="lower"
    ),
}


def replies_of(answers: Predictions) -> Items:
    """Return the replies among a language model's predictions."""
    if answers.outputs is None:
        raise LookupError("a language model answers with text")
    return answers.outputs


def statuses(replies: Items, quality: Floats) -> Items:
    """Return each reply's status. One that holds the right answer is no refusal, however it apologises."""
    return as_objects("answered" if grade > 0 else reply.status for reply, grade in zip(replies, quality, strict=True))


def unanswered(statuses: Iterable[str]) -> str:
    """Return a count such as "3 empty, 1 refused", or nothing where all are answers."""
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]:,} {status}" for status in FAILURES if counts[status])


def too_many_undecided(undecided: int, total: int) -> bool:
    """Return whether clearly more than a tenth of the replies are undecided, which could hide a gap or a fragility."""
    return Share(hits=undecided, total=total).interval(_MANY_ALPHA).low > MAX_UNDECIDED


def known(values: Floats) -> Floats:
    """Return the values that are not NaN."""
    return values[~np.isnan(values)]


def mean(values: Floats, floor: float = 0) -> Measured:
    """Return the mean of the known values, which lie between `floor` and 1. Values of only 0 and 1 give a rate."""
    values = known(values)
    if not len(values):
        return _NO_ANSWER
    if floor == 0 and np.isin(values, (0, 1)).all():
        return Share(hits=float(values.sum()), total=len(values))
    unseen_variance = tie_correction(values) / len(values) if floor < 0 else 0
    return sample_mean(float(values.mean()), float(values.var()) + unseen_variance, len(values), floor, ceiling=1)


def summarise(replies: Items, quality: Floats, similarity: Floats, correct: float) -> dict[str, Measured]:
    """Return the measures by the names of METRICS. Similarity is among them only where an embedder gave it."""
    graded = ~np.isnan(quality)
    is_wrong = (quality == 0) & (statuses(replies, quality) == "answered")
    measured = {
        "correct": mean((quality[graded] >= correct).astype(np.float64)),
        "quality": mean(quality),
        "very_incorrect": mean(is_wrong[graded].astype(np.float64)),
    }
    if len(known(similarity)):
        measured["similarity"] = mean(similarity)
    return measured
