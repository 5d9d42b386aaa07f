"""A random model's typical prediction: the median score and the commonest decision over repeated calls."""

from collections.abc import Callable

import numpy as np

from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items

STAGES = (5, 15, 45)
"""How many predictions an example has had after each stage. Only those still in doubt go on to the next."""
_MIN_VOTE_MARGIN = 9
"""The votes by which a decision must lead the next after the second stage."""

Draw = Callable[[Items, int], Predictions]
"""Takes examples and a count, and returns that many predictions for each example in turn."""


def typical_answers(draw: Draw, x: Items) -> Predictions:
    """Return each example's typical prediction, drawing more for those whose predictions disagree."""
    first = draw(x, STAGES[0])
    classes = first.scores.shape[1]
    scores = first.scores.reshape(len(x), STAGES[0], classes)
    votes = count_votes(first.decisions.reshape(len(x), -1), classes)
    medians: Floats = np.median(scores, axis=1)
    doubtful = (votes.max(axis=1) < STAGES[0]) | np.ptp(scores, axis=1).any(axis=1)
    rows = np.arange(len(x))
    for total in STAGES[1:]:
        rows = rows[doubtful]
        if not len(rows):
            break
        further = draw(x[rows], total - scores.shape[1])
        scores = np.concatenate([scores[doubtful], further.scores.reshape(len(rows), -1, classes)], axis=1)
        votes[rows] += count_votes(further.decisions.reshape(len(rows), -1), classes)
        medians[rows] = np.median(scores, axis=1)
        ranked = np.sort(votes[rows], axis=1)
        vote_margins = ranked[:, -1] - ranked[:, :-1].max(axis=1, initial=0)
        doubtful = vote_margins < _MIN_VOTE_MARGIN

    decisions = votes.argmax(axis=1)
    one_hot = (decisions[:, None] == np.arange(classes)).astype(np.float64)
    if first.output == "label":
        return Predictions(decisions, one_hot, "label")
    if first.output == "probability" and classes > 2:
        # The medians of several probabilities need not add up to 1, and may all be 0.
        totals = medians.sum(axis=1, keepdims=True)
        medians = np.divide(medians, totals, out=one_hot, where=totals > 0)
    return Predictions(decisions, medians, first.output)


def count_votes(decisions: Ints, classes: int) -> Ints:
    """Return, for each row of decisions, how often each class was chosen."""
    cells = decisions + classes * np.arange(len(decisions))[:, None]
    return np.bincount(cells.ravel(), minlength=len(decisions) * classes).reshape(-1, classes)
