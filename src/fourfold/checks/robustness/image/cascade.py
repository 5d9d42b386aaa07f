"""Running the attacks on images one after another, each starting from what those before it found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.adversarial import AdversarialExample, AttackOutcome
from fourfold.checks.robustness.attack import AttackRun
from fourfold.checks.robustness.epsilon_search import AttackRunner, EpsilonSearch
from fourfold.checks.robustness.image import evidence
from fourfold.checks.robustness.image.batch import ImageAttackBatch, ImageAttackContext
from fourfold.checks.robustness.image.plan import ATTACKS, ImageAttack, ImageAttackPlan
from fourfold.checks.robustness.image.straight_through import GradientOracle
from fourfold.checks.robustness.image.threat_model import Norm
from fourfold.core.job import Job
from fourfold.inputs.image.space import ImageSpace
from fourfold.models.batch_limit import BatchLimit
from fourfold.models.tensors import Block, to_host
from fourfold.models.vision.feeding import feeder_of
from fourfold.stats.arrays import Ints, Mask

MAX_BLOCK_VALUES = 1_500_000
MAX_BLOCK_IMAGES = 1024
"""A block of images has a generator of its own, so these two decide the findings, and no hardware changes them."""
MAX_GPU_VALUES = 2**27
"""A GPU attacks as many blocks at once as hold so many values, if they fit."""
_PASSES_HELD = 2
"""Broken images leave, so an attack starts with more images than one pass takes."""
MIN_SUBSAMPLE = 5
SOLO_OVERHEAD = 1.5
"""On a subsample of its own an attack also pays for its successes, and may fail at more than one budget."""


class _BlockResult(NamedTuple):
    outcome: AttackOutcome
    masked: Mask
    passes: int


@dataclass
class AttackCascade:
    """The attacks on a sample of images, and what they have found so far."""

    job: Job
    runner: AttackRunner
    plan: ImageAttackPlan
    epsilons: Sequence[float]
    norm: Norm
    passes: int = 0
    """The forward passes spent."""
    follow_ups: dict[str, int] = field(default_factory=dict)
    """By costly attack, how many images it was given because they had withstood the cheaper ones."""
    kept: dict[int, tuple[str, AdversarialExample]] = field(default_factory=dict)
    """For each of the first few images to break, its smallest adversarial example and the attack that found it."""

    def __post_init__(self) -> None:
        count = len(self.runner.examples)
        self.space = self.job.bench.of(ImageSpace)
        self.feeder = feeder_of(self.job.bench.model)
        self.values_per_image = 3 * self.space.shape[0] * self.space.shape[1]
        self.masked = np.zeros(count, bool)
        """Whether each image's gradient is masked."""
        self.broken_at = np.full(count, self.runner.n_levels)
        """The first level at which each image is known to break, or one past the last."""

    def run(self, attacks: Sequence[ImageAttack], headline_level: int) -> list[AttackRun]:
        """Run each attack on every image or, where its part of the allowance is too small, on those that matter most.

        Those are first the images that still stand at `headline_level`, the budget that is scored.
        """
        runner = self.runner
        count = len(runner.examples)
        advance = self.job.progress(count * sum(self.plan.costs.values()))
        runs = []
        for position, attack in enumerate(attacks):
            cost = self.plan.costs[attack.name]
            limit = self.passes + (self.plan.max_passes - self.passes) / (len(attacks) - position)
            is_weak = attack.name == "noise" or (attack.name == "square" and self.plan.square_is_starved)
            subsample = np.ones(len(runner.sampled), bool)
            holds_back = self.plan.only_follow_ups or self.passes + SOLO_OVERHEAD * cost * count > limit
            if attack.name not in self.plan.on_every_image and holds_back:
                by_priority = np.lexsort((runner.ranks[runner.is_attacked], self.broken_at <= headline_level))
                standing = by_priority[self.broken_at[by_priority] > runner.first_level]
                standing = standing[: max(int((limit - self.passes) / cost), 0)]
                runs.append(AttackRun(attack, self._attack(attack, standing, True, advance), None, is_weak))
                self.follow_ups[attack.name] = len(standing)
                size = min(int((limit - self.passes) / (SOLO_OVERHEAD * cost)), count - len(standing))
                subsample = runner.ranks < (size if size >= MIN_SUBSAMPLE and not self.plan.only_follow_ups else 0)
            indices = runner.indices_of(subsample)
            if subsample.any():
                runs.append(AttackRun(attack, self._attack(attack, indices, False, advance), subsample, is_weak))
            advance(cost * (count - self.follow_ups.get(attack.name, 0) - len(indices)))
        return runs

    def _attack(
        self, attack: ImageAttack, indices: Ints, is_follow_up: bool, advance: Callable[[int], object]
    ) -> AttackOutcome:
        """Run one attack, some blocks at a time. A follow-up skips the budgets that already broke an image."""
        block_size = int(np.clip(MAX_BLOCK_VALUES // self.values_per_image, 1, MAX_BLOCK_IMAGES))
        attack_number = [known.name for known in ATTACKS].index(attack.name)
        engine = self.job.engine

        def attack_blocks(starts: range) -> _BlockResult:
            chosen = indices[starts[0] : starts[-1] + block_size]
            oracle = GradientOracle(engine, self.masked.copy())
            generators = [np.random.default_rng([self.runner.seed, attack_number, is_follow_up, s]) for s in starts]
            block_of = {index: position // block_size for position, index in enumerate(chosen.tolist())}
            context = ImageAttackContext(
                self.runner, oracle, self.epsilons, self.norm, self.plan.steps, self.plan.queries, generators, block_of
            )
            queries = engine.queries
            try:
                clean = self._load(chosen, following=indices[starts[-1] + block_size :][: len(chosen)])
                outcome = self._search(attack, context, chosen, clean, is_follow_up)
            except Exception:
                # Blocks that ran out of memory are attacked again from the start, and count once.
                engine.queries = queries
                raise
            outcome.adversarial = dict(sorted(outcome.adversarial.items(), key=lambda entry: block_of[entry[0]]))
            # Only a few examples keep their pixels, so that memory does not grow with the number of images.
            kept = self._worth_keeping(outcome)
            for index, example in outcome.adversarial.items():
                outcome.adversarial[index] = replace(example, x=np.array(to_host(example.x)) if index in kept else None)
            advance(len(chosen) * self.plan.costs[attack.name])
            return _BlockResult(outcome, oracle.masked, oracle.passes)

        def attack_piece(starts: range) -> list[_BlockResult]:
            limit = BatchLimit(max(self._images_that_fit() // block_size, 1))
            return list(limit.map(lambda part: attack_blocks(starts[part]), len(starts)))

        block_starts = range(0, max(len(indices), 1), block_size)
        per_piece = max(MAX_GPU_VALUES // (block_size * self.values_per_image), 1) if self.feeder else 1
        pieces = [block_starts[first : first + per_piece] for first in range(0, len(block_starts), per_piece)]
        blocks = list(chain.from_iterable(self.job.each(attack_piece, pieces)))
        for outcome, masked, passes in blocks:
            self.masked |= masked
            self.passes += passes
            self.kept |= {index: (attack.name, outcome.adversarial[index]) for index in self._worth_keeping(outcome)}
            for index, example in outcome.adversarial.items():
                self.broken_at[index] = min(self.broken_at[index], example.level)
                outcome.adversarial[index] = replace(example, x=None)
        return AttackOutcome.merge([block.outcome for block in blocks])

    def _images_that_fit(self) -> int:
        """Return about how many images an attack can hold on the GPU. A CPU takes one block, whatever its size."""
        placement = self.job.bench.model.adapter.placement
        return _PASSES_HELD * placement.backward.size if self.feeder and placement else 0

    def _load(self, indices: Ints, following: Ints) -> Block:
        """Return the images where the model is. On a GPU, the following ones are decoded while these are attacked."""
        x = self.runner.examples.x
        if self.feeder is None:
            return self.space.pixels(x[indices])
        clean = self.feeder.load(x[indices])
        self.feeder.read_ahead(x[following])
        return clean

    def _search(
        self, attack: ImageAttack, context: ImageAttackContext, block: Ints, clean: Block, is_follow_up: bool
    ) -> AttackOutcome:
        """Search from the largest budget down.

        Each image starts just below where it is already broken, and so mostly meets one costly failure or none.
        """
        start = np.maximum(self.broken_at[block] - 1, self.runner.first_level)
        search = EpsilonSearch(self.runner, block, start, self.broken_at[block] if is_follow_up else None)
        position_in_block = {index: position for position, index in enumerate(block.tolist())}

        def make_batch(indices: Ints, levels: Ints) -> ImageAttackBatch:
            earlier = search.outcome.adversarial
            warm_starts = {row: earlier[index].x for row, index in enumerate(indices.tolist()) if index in earlier}
            positions = np.array([position_in_block[index] for index in indices.tolist()])
            return ImageAttackBatch(context, indices, levels, clean[positions], warm_starts)

        return search.run(attack, make_batch)

    def _worth_keeping(self, outcome: AttackOutcome) -> list[int]:
        """Return the images that broke at a smaller budget than before, and are kept already or find room."""
        improved = [index for index, example in outcome.adversarial.items() if example.level < self.broken_at[index]]
        room = evidence.max_kept(self.values_per_image) - len(self.kept)
        new = [index for index in improved if index not in self.kept][:room]
        return [index for index in improved if index in self.kept] + new
