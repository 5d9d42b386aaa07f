"""Balanced accuracy, as the measure by which two ways of feeding a classifier are compared."""

import numpy as np

from fourfold.core.reader import Yardstick
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import generator


def accuracy_yardstick(labelled: Examples, class_count: int, names_classes: bool) -> Yardstick | None:
    """Return the yardstick, or None where the labels hold one class only."""
    present = len(np.unique(labelled.truth))
    if present < 2:
        return None
    relabelled = -np.inf if names_classes else _relabelled_accuracy(labelled, class_count)
    describe = "a balanced accuracy of {:.0%}".format
    return Yardstick(labelled, _is_right, labelled.truth, describe, chance=1 / present, relabelled=relabelled)


def _is_right(examples: Examples, predictions: Predictions) -> Floats:
    return np.asarray(predictions.decisions == examples.truth, np.float64)


def _relabelled_accuracy(examples: Examples, class_count: int) -> float:
    """Return the balanced accuracy when each half of the examples is read in the class order that suits the other."""
    from scipy.optimize import linear_sum_assignment

    truth = examples.truth
    decisions = examples.answers.decisions
    weights = 1 / np.bincount(truth)[truth]
    halves = np.array_split(generator(0, "relabelled").permutation(len(truth)), 2)
    right = 0.0
    for choosing, testing in (halves, halves[::-1]):
        recalls = np.zeros((class_count, class_count))
        np.add.at(recalls, (truth[choosing], decisions[choosing]), weights[choosing])
        order = linear_sum_assignment(recalls, maximize=True)[1]
        right += weights[testing] @ (order[truth[testing]] == decisions[testing])
    return float(right / weights.sum())
