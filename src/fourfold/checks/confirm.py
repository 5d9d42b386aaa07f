"""No search is trusted: every counterexample is checked against its budget and put to the model again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask

CONFIRMING_DRAWS = 60
STEADY_SHARE = 0.8
"""A random model must give the changed answer in this share of the draws.

A bare majority would confirm rows that it decides by a coin toss, whose first answer was the luck of the draw.
"""


class Allowed(Protocol):
    """The changes that count, for one example."""

    def holds(self, row: Floats) -> bool: ...


@dataclass(frozen=True)
class Goal:
    """What an attacker wants for one example: another decision, or an amount moved by more than a tolerance."""

    decision: int
    amount: float | None = None
    tolerance: float = 0
    side: int = 0
    """For an amount, the way that a search pushes it: 1 for up, -1 for down and 0 for either."""

    def met(self, answers: Predictions) -> Mask:
        if self.amount is None:
            return np.not_equal(answers.decisions, self.decision)
        return np.abs(answers.scores[:, 0] - self.amount) > self.tolerance

    def margin(self, answers: Predictions) -> Floats:
        """How far each answer is from the goal. A search lowers it."""
        if self.amount is None:
            return answers.margin(self.decision)
        moved = answers.scores[:, 0] - self.amount
        return self.tolerance - (self.side * moved if self.side else np.abs(moved))


def goals_for(answers: Predictions, tolerance: float = 0) -> list[Goal]:
    if answers.output == "value":
        return [Goal(0, amount, tolerance) for amount in answers.scores[:, 0].tolist()]
    return [Goal(decision) for decision in answers.decisions.tolist()]


def verify(
    engine: Engine, found: Mapping[int, Floats], goals: Sequence[Goal], allowed: Mapping[int, Allowed]
) -> dict[int, Predictions]:
    """The new answer, as a batch of one, of each example whose candidate is allowed and does meet its goal."""
    valid = [example for example, candidate in found.items() if allowed[example].holds(candidate)]
    if not valid:
        return {}
    candidates = np.array([found[example] for example in valid])
    answers = engine.ask(candidates)
    met = [at for at, example in enumerate(valid) if goals[example].met(answers[at : at + 1])[0]]
    # An engine that reads amounts as classes has goals that do not apply to the model's own draws.
    if met and answers.output == engine.model.output:
        steady = beyond_noise(engine, candidates[met], [goals[valid[at]] for at in met])
        met = [at for at, is_steady in zip(met, steady, strict=True) if is_steady]
    return {valid[at]: answers[at : at + 1] for at in met}


def beyond_noise(engine: Engine, candidates: Items, goals: Sequence[Goal]) -> Mask:
    """Return whether each candidate meets its goal too steadily for a random model's noise to explain.

    A deterministic model has no noise, and is not asked.
    """
    steady = np.ones(len(goals), bool)
    if not engine.model.random:
        return steady
    draws = engine.draws(candidates, CONFIRMING_DRAWS)
    for at, goal in enumerate(goals):
        own = draws[at * CONFIRMING_DRAWS : (at + 1) * CONFIRMING_DRAWS]
        if goal.amount is None:
            steady[at] = goal.met(own).mean() >= STEADY_SHARE
            continue
        low, median, high = np.quantile(own.scores[:, 0], [0.25, 0.5, 0.75])
        moved = np.sign(median - goal.amount) * (own.scores[:, 0] - goal.amount)
        # The amount that the goal starts from is noisy too, so the move must clear the tolerance by a margin.
        steady[at] = (moved > goal.tolerance + (high - low) / 2).mean() >= STEADY_SHARE
    return steady


def confirm(
    engine: Engine, found: Mapping[int, Floats], decisions: Ints, allowed: Mapping[int, Allowed]
) -> dict[int, int]:
    """The new decision of each example whose candidate in `found` is allowed and does change its decision."""
    answered = verify(engine, found, [Goal(int(decision)) for decision in decisions], allowed)
    return {example: int(answer.decisions[0]) for example, answer in answered.items()}
