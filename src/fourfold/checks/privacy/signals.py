"""What an attacker reads from a model's answer to a record, alike for classes and for amounts."""

from dataclasses import dataclass

import numpy as np

from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints

_BANDS = 4


@dataclass(frozen=True)
class Signals:
    confidence: Floats
    """Higher where the loss is lower. Its logistic function is the likelihood of the true outcome."""
    loss: Floats
    """The cross-entropy, or for amounts the absolute error."""
    features: Floats
    """For an attacker that learns."""


def read(answers: Predictions, records: Examples) -> Signals:
    """Any model's answers to the records, on a scale that the audited model's own answers set."""
    if answers.output == "value":
        error = answers.scores[:, 0] - records.targets
        usual = np.abs(records.answers.scores[:, 0] - records.targets).mean() or 1.0
        confidence = -np.log(np.abs(error) / usual + 1e-3).round(9)
        return Signals(confidence, np.abs(error), np.column_stack([confidence, error / usual, records.targets]))
    confidence = log_odds(answers, records.truth, _resolution(records.answers))
    highest = -np.sort(-answers.probabilities, axis=1)[:, :3].round(12)
    right = answers.scores.argmax(axis=1) == records.truth
    return Signals(
        confidence, np.logaddexp(0, -confidence), np.column_stack([confidence, highest, records.truth, right])
    )


def log_odds(answers: Predictions, truth: Ints, floor: float) -> Floats:
    """Of the true class (Carlini et al. 2022): the order of the loss, without its rounding to 0."""
    logs = answers.scores if answers.output == "logit" else np.log(np.maximum(answers.scores, floor))
    is_true = np.arange(logs.shape[1]) == truth[:, None]
    rest = np.where(is_true, -np.inf, logs)
    if answers.output == "logit":
        against = np.logaddexp.reduce(rest, axis=1)
    else:
        against = np.log(np.maximum(np.where(is_true, 0, answers.scores).sum(axis=1), floor))
    odds: Floats = (logs[is_true] - against).round(9)
    return odds


def _resolution(answers: Predictions) -> float:
    """What a probability of 0 stands for: half the least above it.

    A forest's 0 is one vote short of 0.01. Read as 1e-30, it would swamp every mean and spread of log-odds.
    """
    chances = answers.probabilities
    return float(np.clip(chances[chances > 0].min(initial=1) / 2, 1e-30, 0.005))


def strata(records: Examples) -> Ints:
    """Each record's class, or the quartile of its amount."""
    if records.answers.output != "value":
        return records.truth
    return np.searchsorted(np.quantile(records.targets, np.arange(1, _BANDS) / _BANDS), records.targets)
