"""One attack on a batch of images. Whatever the attack puts to the model is checked, and broken images leave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.attacks.loss import BatchGoal, as_logits
from fourfold.checks.robustness.epsilon_search import Attack, AttackBatch, AttackRunner
from fourfold.checks.robustness.image.straight_through import GradientOracle
from fourfold.checks.robustness.image.threat_model import (
    EpsilonBall,
    Norm,
    feasible,
    normalize,
    norms,
    per_image,
    project,
    uniform_in_ball,
    within_epsilon,
)
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items

Loss = Callable[[BatchGoal, Floats], Floats]
"""From goals and logits, the derivative by the logits of a loss that the attack ascends."""
ImageAlgorithm = Callable[["ImageAttackBatch"], None]
MIN_PROBABILITY = 1e-300


@dataclass(frozen=True)
class ImageAttackContext:
    """What every batch of one attack on one block of images shares."""

    runner: AttackRunner
    oracle: GradientOracle
    epsilons: Sequence[float]
    norm: Norm
    steps: int
    """The cap for an attack that follows gradients."""
    max_queries: int
    """The cap for one that does not."""
    rng: np.random.Generator


class ImageAttackBatch(AttackBatch[ImageAlgorithm]):
    """Images, each at a budget of its own. Each method takes a block `x` and the rows of the batch that it holds."""

    def __init__(
        self, context: ImageAttackContext, indices: Ints, levels: Ints, clean: Items, warm_starts: Mapping[int, Items]
    ) -> None:
        """Take in `warm_starts`, by row, what the same attack found at a larger budget."""
        super().__init__(context.runner, indices, levels)
        self.context = context
        self.norm = context.norm
        self.clean = clean
        self.goal = BatchGoal(self.runner.examples.answers.decisions[indices], self.runner.target)
        self.epsilon = np.array(context.epsilons)[levels]
        self.is_active = np.ones(len(indices), bool)
        self._warm_starts = warm_starts

    def threat_model(self, row: int, level: int) -> EpsilonBall:
        return EpsilonBall(self.clean[row], self.context.epsilons[level], self.norm)

    def run(self, attack: Attack[ImageAlgorithm]) -> None:
        attack.run(self)

    @property
    def active(self) -> Ints:
        """The rows that are still under attack."""
        return np.flatnonzero(self.is_active)

    def project(self, x: Items, rows: Ints) -> Items:
        return project(x, self.clean[rows], self.epsilon[rows], self.norm)

    def steepest_ascent(self, gradient: Items, x: Items) -> Items:
        """Return the step of norm 1 along the gradient: its sign in L∞. The gradient's own length plays no part."""
        return normalize(gradient if self.norm == "linf" else feasible(gradient, x), self.norm)

    def random_points(self) -> Items:
        """Return a point drawn uniformly from each image's ball."""
        noise = per_image(self.epsilon) * uniform_in_ball(self.clean.shape, self.norm, self.context.rng)
        return np.asarray(np.clip(self.clean + noise, 0, 1))

    def warm_or_random_start(self) -> Items:
        """Return a random point for each image or, where it has one, its warm start projected into this budget."""
        x = self.random_points()
        for row, warm_start in self._warm_starts.items():
            x[row] = self.project(warm_start[None], np.array([row]))[0]
        return x

    def query(self, x: Items, rows: Ints) -> Floats:
        """Put the images to the model, keep those that succeed, and return each one's margin."""
        if not len(rows):
            return np.zeros(0)
        self.context.oracle.passes += len(rows)
        predictions = self.runner.engine.ask(x)
        self.unconfirmed[self._keep_successes(x, rows, predictions)] = True
        return self.goal[rows].margin(as_logits(predictions, MIN_PROBABILITY).scores)

    def gradient(
        self, loss: Loss, x: Items, rows: Ints, low_precision: bool = True, is_new_point: bool = True
    ) -> tuple[Floats, Items]:
        """Return the logits and the loss's gradient.

        At a new point, the images that succeed are kept, and those with no gradient at all leave the batch.
        """
        predictions, gradient = self.context.oracle.gradient(
            x,
            self.indices[rows],
            lambda logits, positions: loss(self.goal[rows[positions]], logits),
            low_precision,
            expect_nonzero=is_new_point,
        )
        if is_new_point:
            # A success seen only in low precision says nothing against the model, so it does not count as unconfirmed.
            self._keep_successes(x, rows, predictions)
            blind = rows[~gradient.any(axis=(1, 2, 3)) & self.is_active[rows]]
            self.blind[blind] = True
            self.is_active[blind] = False
        return as_logits(predictions, MIN_PROBABILITY).scores, gradient

    def _keep_successes(self, x: Items, rows: Ints, predictions: Predictions) -> list[int]:
        """Confirm the successes that are within their budget, and return the rows of those that do not repeat."""
        candidates = {}
        for position in np.flatnonzero(self.goal[rows].met(predictions)):
            row = int(rows[position])
            if within_epsilon(norms(x[position, None] - self.clean[row], self.norm), self.epsilon[row], self.norm):
                candidates[row] = x[position].copy()
            else:
                self.is_active[row] = False
        self.context.oracle.passes += len(candidates)
        rejected = self.confirm(candidates, range(self.runner.n_levels))
        self.is_active[[row for row in candidates if row not in rejected]] = False
        return rejected
