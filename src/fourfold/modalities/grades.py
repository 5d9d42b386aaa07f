"""From the quality of a language model's answers, NaN where there was none, to what is reported of it."""

from collections import Counter
from typing import Annotated

import numpy as np
from pydantic import Field

from fourfold.models.generators.base import FAILURES
from fourfold.models.outputs import Answers
from fourfold.record.basis import Measured, Share, Undefined, sample_mean
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Items
from fourfold.stats.ties import unseen_squares

VERY_INCORRECT, CORRECT = 0.5, 0.7
Correct = Annotated[float, Field(ge=VERY_INCORRECT, le=1)]
_NO_ANSWER = Undefined("the model gave no answer to grade")
METRICS = {
    "quality": Metric(title="Answer quality", meaning="How like the answers are to the references, on average."),
    "correct": Metric(title="Correct", meaning="The share of answers whose quality reaches the cut-off."),
    "very_incorrect": Metric(
        title="Very incorrect", meaning=f"The share of answers with a quality below {VERY_INCORRECT:.0%}."
    ),
}


def replies_of(answers: Answers) -> Items:
    if answers.made is None:
        raise LookupError("a language model answers with text")
    return answers.made


def unanswered(replies: Items) -> str:
    """Such as "3 empty, 1 refused"; nothing where all are answers."""
    counts = Counter(reply.status for reply in replies)
    return ", ".join(f"{counts[status]:,} {status}" for status in FAILURES if counts[status])


def known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def mean(values: Floats, floor: float = 0) -> Measured:
    if not len(values := known(values)):
        return _NO_ANSWER
    if floor == 0 and np.isin(values, (0, 1)).all():
        return Share(hits=float(values.sum()), total=len(values))
    unseen = unseen_squares(values) / len(values) if floor < 0 else 0
    return sample_mean(float(values.mean()), float(values.var()) + unseen, len(values), floor, ceiling=1)


def summarise(quality: Floats, correct: float) -> dict[str, Measured]:
    """By the names of METRICS."""
    graded = known(quality)
    return {
        "quality": mean(graded),
        "correct": mean((graded >= correct).astype(np.float64)),
        "very_incorrect": mean((graded < VERY_INCORRECT).astype(np.float64)),
    }
