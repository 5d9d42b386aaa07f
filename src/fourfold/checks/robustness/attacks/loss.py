"""The losses that attacks on a classifier follow, for a batch of examples at once.

A loss is given to the engine as its derivative by the logits, a weight for each example and class. The engine then
returns the gradient of that weighted sum by the input.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

SHARPNESS = 8
"""The cross-entropy's temperature is the logits' standard deviation over this."""


def as_logits(predictions: Predictions, floor: float) -> Predictions:
    """Return the predictions with probabilities as their logarithms, which still move when a model is very sure."""
    if predictions.output in ("logit", "value"):
        return predictions
    return replace(predictions, scores=np.log(np.maximum(predictions.scores, floor)), output="logit")


@dataclass(frozen=True)
class BatchGoal:
    """The goals of a batch of examples: to leave each one's class or, where there is a `target`, to reach that."""

    decisions: Ints
    target: int | None = None

    def __getitem__(self, rows: Any) -> "BatchGoal":
        return BatchGoal(self.decisions[rows], self.target)

    @property
    def classes(self) -> Ints:
        """The class whose margin over the others each attack works on."""
        return self.decisions if self.target is None else np.full_like(self.decisions, self.target)

    @property
    def sign(self) -> int:
        """It is 1 where the attack lowers the margin of `classes`, and -1 where it raises it."""
        return 1 if self.target is None else -1

    def met(self, predictions: Predictions) -> Mask:
        has_class: Mask = np.equal(predictions.decisions, self.classes)
        return ~has_class if self.target is None else has_class

    def margin(self, logits: Floats) -> Floats:
        """Return how far each example is from its goal, as `Goal.margin` does for one."""
        return np.asarray((self.margin_weights(logits) * logits).sum(axis=1))

    def margin_weights(self, logits: Floats, rank: int = 0) -> Floats:
        """Return the derivative of the margin over the best other class, or over the one `rank` places behind it."""
        is_class = _one_hot(self.classes, logits)
        others = np.where(is_class, -np.inf, logits)
        other = np.argsort(-others, axis=1, kind="stable")[:, rank] if rank else others.argmax(axis=1)
        return self.sign * (is_class.astype(np.float64) - _one_hot(other, logits))

    def margin_loss_derivative(self, logits: Floats) -> Floats:
        """Return the derivative of the negative margin, the loss of Carlini and Wagner (2017)."""
        return -self.margin_weights(logits)

    def cross_entropy_derivative(self, logits: Floats) -> Floats:
        """Return the direction of the cross-entropy's derivative, which a targeted attack descends.

        The derivative is (1 − p_y) · (q − onehot(y)), where q is the softmax over the other classes. The factor 1 − p_y
        rounds to 0 once the model is sure, so it is dropped, which leaves the direction as it is. Apart from that, q is
        sharpened by a temperature that follows the logits' spread, so that their scale plays no part.
        """
        is_class = _one_hot(self.classes, logits)
        others = np.where(is_class, -np.inf, logits)
        temperature = np.maximum(logits.std(axis=1, keepdims=True), 1e-300) / SHARPNESS
        odds = np.exp((others - others.max(axis=1, keepdims=True)) / temperature)
        return np.asarray(self.sign * (odds / odds.sum(axis=1, keepdims=True) - is_class))


def _one_hot(classes: Ints, logits: Floats) -> Mask:
    return np.equal(np.arange(logits.shape[1]), classes[:, None])
