"""Confirming counterexamples. No search is trusted: each candidate is checked and put to the model again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fourfold.models.engine import Engine
from fourfold.models.memo import bypassing_memo
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import stack
from fourfold.stats.arrays import Floats, Ints, Items, Mask

CONFIRMING_DRAWS = 60
STEADY_SHARE = 0.8
"""A random model must give the changed prediction in this share of the draws.

A bare majority would confirm rows that it decides by a coin toss, whose first prediction was the luck of the draw.
"""


class ThreatModel(Protocol):
    """The changes that are allowed for one example."""

    def contains(self, candidate: Floats, /) -> bool:
        """Return whether the candidate is among them."""


@dataclass(frozen=True)
class Goal:
    """What an attacker wants for one example.

    That is any other class, or the `target` class, or in a regression a prediction moved by more than `tolerance`.
    """

    decision: int
    """The class that the model gives the clean example."""
    value: float | None = None
    """In a regression, the prediction for the clean example."""
    tolerance: float = 0
    direction: int = 0
    """In a regression, the way that a search pushes the prediction: 1 for up, -1 for down and 0 for either."""
    target: int | None = None

    def met(self, predictions: Predictions) -> Mask:
        """Return whether each prediction is a success for the attacker."""
        if self.value is not None:
            return np.abs(predictions.scores[:, 0] - self.value) > self.tolerance
        if self.target is not None:
            return np.equal(predictions.decisions, self.target)
        return np.not_equal(predictions.decisions, self.decision)

    def margin(self, predictions: Predictions) -> Floats:
        """Return how far each prediction is from the goal, which is what a search minimizes."""
        if self.value is not None:
            shift = predictions.scores[:, 0] - self.value
            return self.tolerance - (self.direction * shift if self.direction else np.abs(shift))
        if self.target is not None:
            return -predictions.margin(self.target)
        return predictions.margin(self.decision)


def goals_for(predictions: Predictions, tolerance: float = 0, target: int | None = None) -> list[Goal]:
    """Return a goal for each of the predictions on clean examples."""
    if predictions.output == "value":
        return [Goal(0, value, tolerance) for value in predictions.scores[:, 0].tolist()]
    return [Goal(decision, target=target) for decision in predictions.decisions.tolist()]


def confirm_predictions(
    engine: Engine, found: Mapping[int, Floats], goals: Sequence[Goal], allowed: Mapping[int, ThreatModel]
) -> dict[int, Predictions]:
    """Return the new prediction, as a batch of one, of each example whose candidate is allowed and meets its goal."""
    valid = [example for example, candidate in found.items() if allowed[example].contains(candidate)]
    if not valid:
        return {}
    candidates = stack([found[example] for example in valid])
    with bypassing_memo():
        predictions = engine.ask(candidates)
    successes = [row for row, example in enumerate(valid) if goals[example].met(predictions[row : row + 1])[0]]
    # An engine that reads a regression's predictions as classes has goals that do not apply to the model's own draws.
    if successes and predictions.output == engine.model.output:
        steady = beyond_noise(engine, candidates[successes], [goals[valid[row]] for row in successes])
        successes = [row for row, is_steady in zip(successes, steady, strict=True) if is_steady]
    return {valid[row]: predictions[row : row + 1] for row in successes}


def beyond_noise(engine: Engine, candidates: Items, goals: Sequence[Goal]) -> Mask:
    """Return whether each candidate meets its goal too steadily for a random model's noise to explain.

    A deterministic model has no noise, and is not asked.
    """
    steady = np.ones(len(goals), bool)
    if not engine.model.random:
        return steady
    all_draws = engine.draws(candidates, CONFIRMING_DRAWS)
    for row, goal in enumerate(goals):
        draws = all_draws[row * CONFIRMING_DRAWS : (row + 1) * CONFIRMING_DRAWS]
        if goal.value is None:
            steady[row] = goal.met(draws).mean() >= STEADY_SHARE
            continue
        low, median, high = np.quantile(draws.scores[:, 0], [0.25, 0.5, 0.75])
        shifts = np.sign(median - goal.value) * (draws.scores[:, 0] - goal.value)
        # The clean prediction is noisy too, so the shift must clear the tolerance by half the interquartile range.
        steady[row] = (shifts > goal.tolerance + (high - low) / 2).mean() >= STEADY_SHARE
    return steady


def confirm_decisions(
    engine: Engine, found: Mapping[int, Floats], decisions: Ints, allowed: Mapping[int, ThreatModel]
) -> dict[int, int]:
    """Return the new decision of each example whose candidate in `found` is allowed and does change its decision."""
    confirmed = confirm_predictions(engine, found, [Goal(int(decision)) for decision in decisions], allowed)
    return {example: int(prediction.decisions[0]) for example, prediction in confirmed.items()}
