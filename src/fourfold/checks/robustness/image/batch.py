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
    are_in_range,
    are_zero,
    feasible,
    normalize,
    norms,
    per_image,
    project,
    uniform_in_ball,
    within_epsilon,
)
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import Block, beside, concatenate, stack
from fourfold.models.threads import parallel_map
from fourfold.stats.arrays import Floats, Ints, Items

Loss = Callable[[BatchGoal, Floats], Floats]
"""From goals and logits, the derivative by the logits of a loss that the attack ascends."""
Sampler = Callable[[np.random.Generator, int], Items]
"""From a generator and a count of images, random numbers with a row for each."""
ImageAlgorithm = Callable[["ImageAttackBatch"], None]
MIN_PROBABILITY = 1e-300


@dataclass(frozen=True)
class ImageAttackContext:
    """What every batch of one attack on some blocks of images shares."""

    runner: AttackRunner
    oracle: GradientOracle
    epsilons: Sequence[float]
    norm: Norm
    steps: int
    """The cap for an attack that follows gradients."""
    max_queries: int
    """The cap for one that does not."""
    generators: Sequence[np.random.Generator]
    """One for each block. A GPU attacks many blocks at once, and each still gets the numbers that it gets on a CPU."""
    block_of: Mapping[int, int]
    """For each image's index, the position of its block's generator."""


class ImageAttackBatch(AttackBatch[ImageAlgorithm]):
    """Images, each at a budget of its own. Each method takes a block `x` and the rows of the batch that it holds."""

    def __init__(
        self, context: ImageAttackContext, indices: Ints, levels: Ints, clean: Block, warm_starts: Mapping[int, Block]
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
        self._blocks = np.array([context.block_of[index] for index in indices.tolist()])
        self._distances = np.full(len(indices), np.inf)
        """The distance of each row's latest candidate from its clean image."""

    def threat_model(self, row: int, level: int) -> EpsilonBall:
        return EpsilonBall(self._distances[row], self.context.epsilons[level], self.norm)

    def run(self, attack: Attack[ImageAlgorithm]) -> None:
        attack.run(self)

    @property
    def active(self) -> Ints:
        """The rows that are still under attack."""
        return np.flatnonzero(self.is_active)

    def project(self, x: Block, rows: Ints) -> Block:
        return project(x, self.clean[rows], self.epsilon[rows], self.norm)

    def steepest_ascent(self, gradient: Block, x: Block) -> Block:
        """Return the step of norm 1 along the gradient: its sign in L∞. The gradient's own length plays no part."""
        return normalize(gradient if self.norm == "linf" else feasible(gradient, x), self.norm)

    def draw(self, sample: Sampler, rows: Ints) -> Items:
        """Return random numbers for these rows on the host, each from the generator of its own block."""
        return np.asarray(concatenate(self._draw_by_block(sample, rows, threaded=False)))

    def _draw_by_block(self, sample: Sampler, rows: Ints, threaded: bool) -> list[Items]:
        generators = self.context.generators
        if len(generators) == 1:
            return [sample(generators[0], len(rows))]
        counts = np.bincount(self._blocks[rows])
        blocks = np.flatnonzero(counts).tolist()
        return parallel_map(lambda block: sample(generators[block], int(counts[block])), blocks, threaded)

    def random_points(self) -> Block:
        """Return a point drawn uniformly from each image's ball."""
        clean = self.clean
        shape = tuple(clean.shape[1:])
        by_block = self._draw_by_block(
            lambda rng, count: uniform_in_ball((count, *shape), self.norm, rng), np.arange(len(clean)), threaded=True
        )
        noise = per_image(self.epsilon, clean) * concatenate([beside(clean, points) for points in by_block])
        return (clean + noise).clip(0, 1)

    def warm_or_random_start(self) -> Block:
        """Return a random point for each image or, where it has one, its warm start projected into this budget."""
        x = self.random_points()
        if self._warm_starts:
            rows = np.array(list(self._warm_starts))
            x[rows] = self.project(stack(list(self._warm_starts.values())), rows)
        return x

    def query(self, x: Block, rows: Ints) -> Floats:
        """Put the images to the model, keep those that succeed, and return each one's margin."""
        if not len(rows):
            return np.zeros(0)
        self.context.oracle.passes += len(rows)
        predictions = self.runner.engine.ask(x)
        self.unconfirmed[self._keep_successes(x, rows, predictions)] = True
        return self.goal[rows].margin(as_logits(predictions, MIN_PROBABILITY).scores)

    def gradient(
        self, loss: Loss, x: Block, rows: Ints, low_precision: bool = True, is_new_point: bool = True
    ) -> tuple[Floats, Block]:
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
            blind = rows[are_zero(gradient) & self.is_active[rows]]
            self.blind[blind] = True
            self.is_active[blind] = False
        return as_logits(predictions, MIN_PROBABILITY).scores, gradient

    def _keep_successes(self, x: Block, rows: Ints, predictions: Predictions) -> list[int]:
        """Confirm the successes that are within their budget, and return the rows of those that do not repeat."""
        positions = np.flatnonzero(self.goal[rows].met(predictions))
        if not len(positions):
            return []
        successes = x[positions]
        rows = rows[positions]
        distances = norms(successes - self.clean[rows], self.norm)
        self._distances[rows] = np.where(are_in_range(successes), distances, np.inf)
        is_within = within_epsilon(distances, self.epsilon[rows], self.norm)
        self.is_active[rows[~is_within]] = False
        candidates = {row: image for row, image, keep in zip(rows.tolist(), successes, is_within, strict=True) if keep}
        self.context.oracle.passes += len(candidates)
        rejected = self.confirm(candidates, range(self.runner.n_levels))
        self.is_active[[row for row in candidates if row not in rejected]] = False
        return rejected
