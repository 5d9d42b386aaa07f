"""All that membership inference asks of the outcome: each example's loss, confidence, label and stratum.

A new kind of outcome is a subclass of `MembershipOutcome`, which `outcome_of` returns. Beyond this, the check reads
only `Examples.truth`, by which it leaves out unlabelled rows and matches members with non-members.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fourfold.core.subject import Bench, Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask

_TARGET_QUANTILES = 4
_TOP_PROBABILITIES = 3
_MIN_LOSS = 1e-30


@dataclass(frozen=True)
class MembershipSignals:
    """What an attacker reads from one model's prediction for each record."""

    confidence: Floats
    """It is higher where the loss is lower. Its logistic function is the likelihood of the true outcome."""
    loss: Floats
    features: Floats
    """The inputs of an attacker that learns, with a row for each record."""


class MembershipOutcome(ABC):
    """How one kind of outcome is read."""

    has_classes: ClassVar[bool]
    """Whether the labels are categories, so that a prediction is right or wrong and the label-only attack can run."""
    loss_name: ClassVar[str] = "Loss"

    @abstractmethod
    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        """Return the signals of any model's predictions for the records, on a scale that the audited model sets."""

    @abstractmethod
    def labels(self, examples: Examples) -> Items:
        """Return the true outcomes as a model is trained on them: a number, or a row of numbers, for each example."""

    @abstractmethod
    def strata(self, records: Examples) -> Ints:
        """Return a code for each record. Folds are balanced by it, and a loss is ranked among those that share it."""

    def is_correct(self, records: Examples) -> Mask:
        """Return whether the audited model is right about each record. It is asked only where there are classes."""
        return np.asarray(records.answers.decisions == records.truth)

    def loss_scale(self, losses: Floats) -> float:
        """Return the size of a typical loss, around which the histogram of losses is drawn."""
        return 1


class ClassOutcome(MembershipOutcome):
    """One class for each example. The loss is the cross-entropy, and the stratum is the class."""

    has_classes = True

    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        confidence = true_class_log_odds(predictions, records.truth, min_probability(records.answers))
        top_probabilities = -np.sort(-predictions.probabilities, axis=1)[:, :_TOP_PROBABILITIES].round(12)
        is_correct = predictions.scores.argmax(axis=1) == records.truth
        features = np.column_stack([confidence, top_probabilities, records.truth, is_correct])
        return MembershipSignals(confidence, np.logaddexp(0, -confidence), features)

    def labels(self, examples: Examples) -> Items:
        return examples.truth

    def strata(self, records: Examples) -> Ints:
        return records.truth


class RegressionOutcome(MembershipOutcome):
    """A number for each example. The loss is the absolute error, and the stratum is the target's quartile."""

    has_classes = False
    loss_name = "Error"

    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        errors = predictions.scores[:, 0] - records.targets
        mean_error = np.abs(records.answers.scores[:, 0] - records.targets).mean() or 1.0
        confidence = -np.log(np.abs(errors) / mean_error + 1e-3).round(9)
        features = np.column_stack([confidence, errors / mean_error, records.targets])
        return MembershipSignals(confidence, np.abs(errors), features)

    def labels(self, examples: Examples) -> Items:
        return examples.targets

    def strata(self, records: Examples) -> Ints:
        edges = np.quantile(records.targets, np.arange(1, _TARGET_QUANTILES) / _TARGET_QUANTILES)
        return np.searchsorted(edges, records.targets)

    def loss_scale(self, losses: Floats) -> float:
        return float(losses.mean()) or 1


@dataclass(frozen=True)
class GradedOutcome(MembershipOutcome):
    """An outcome whose task supplies the loss and the grade. The stratum is the task's `Examples.truth`."""

    loss: Callable[[Examples, Predictions], Floats]
    grade: Callable[[Examples, Predictions], Floats]
    has_classes = True

    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        loss = self.loss(records, predictions)
        # These are the log-odds of the likelihood, exp(-loss).
        confidence = -(loss + np.log(np.maximum(-np.expm1(-loss), _MIN_LOSS))).round(9)
        features = np.column_stack([confidence, self.grade(records, predictions), records.truth])
        return MembershipSignals(confidence, loss, features)

    def labels(self, examples: Examples) -> Items:
        return examples.targets.astype(np.int64)

    def strata(self, records: Examples) -> Ints:
        return records.truth

    def is_correct(self, records: Examples) -> Mask:
        return np.asarray(self.grade(records, records.answers) == 1)


def outcome_of(bench: Bench) -> MembershipOutcome:
    if bench.loss is not None and bench.grader is not None:
        return GradedOutcome(bench.loss, bench.grader.grade)
    return RegressionOutcome() if bench.model.output == "value" else ClassOutcome()


def true_class_log_odds(predictions: Predictions, truth: Ints, floor: float) -> Floats:
    """Return the logit-scaled confidence of Carlini et al. (2022), which ranks as the loss does but never rounds to 0.

    A probability below `floor` counts as `floor`.
    """
    scores = predictions.scores
    is_true_class = np.arange(scores.shape[1]) == truth[:, None]
    if predictions.output == "logit":
        log_true = scores[is_true_class]
        log_others = np.logaddexp.reduce(np.where(is_true_class, -np.inf, scores), axis=1)
    else:
        log_true = np.log(np.maximum(scores[is_true_class], floor))
        log_others = np.log(np.maximum(np.where(is_true_class, 0, scores).sum(axis=1), floor))
    log_odds: Floats = (log_true - log_others).round(9)
    return log_odds


def min_probability(predictions: Predictions) -> float:
    """Return what a probability of 0 stands for, which is half the least positive one.

    A forest's 0 is one vote short of 0.01. Read as 1e-30, it would swamp every mean and variance of log-odds.
    """
    probabilities = predictions.probabilities
    return float(np.clip(probabilities[probabilities > 0].min(initial=1) / 2, 1e-30, 0.005))
