"""Attacks that hide one object, by changing no pixel of its image by more than epsilon."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.robustness.epsilon_search import Attack, AttackBatch, AttackRunner
from fourfold.checks.robustness.image.threat_model import within_epsilon
from fourfold.errors import ModelError, brief
from fourfold.models.engine import Search
from fourfold.models.tensors import to_host
from fourfold.stats.arrays import Floats, Ints, as_objects
from fourfold.tasks.detection.boxes import RawDetections
from fourfold.tasks.detection.one_object import ObjectModel, SoughtObject

HidingAlgorithm = Callable[["HidingBatch"], None]
GRADIENT_PASSES = 2
"""The forward passes that a gradient counts as. No weight's gradient is computed."""
PGD_LAST_STEP = 0.125
"""As a share of epsilon."""
SQUARE_FIRST_AREA = 0.3
SQUARE_HALVINGS = 6
_SURROUNDINGS = 0.25
"""How far beyond the box, as a share of its size, Square changes pixels."""


class SearchLimits(NamedTuple):
    """What one object may cost at one budget. A limit that was cut below what is fair leaves a survivor undecided."""

    steps: int
    queries: int
    has_fair_steps: bool
    has_fair_queries: bool


class _ObjectBall(NamedTuple):
    clean: SoughtObject
    epsilon: float

    def contains(self, candidate: Any) -> bool:
        pixels = candidate.pixels()
        is_near = within_epsilon(np.abs(pixels - self.clean.pixels()).max().astype(np.float64), self.epsilon, "linf")
        return bool(is_near and pixels.min() >= 0 and pixels.max() <= 1)


class HidingBatch(AttackBatch[HidingAlgorithm]):
    """Objects under attack, each at a budget of its own."""

    def __init__(
        self,
        model: ObjectModel,
        runner: AttackRunner,
        epsilons: Sequence[float],
        limits: SearchLimits,
        rng: np.random.Generator,
        indices: Ints,
        levels: Ints,
    ) -> None:
        super().__init__(runner, indices, levels)
        self.model = model
        self.limits = limits
        self.rng = rng
        self.objects: Sequence[SoughtObject] = runner.examples.x[indices].tolist()
        self.epsilon = [epsilons[level] for level in levels]
        self._epsilons = epsilons

    def threat_model(self, row: int, level: int) -> _ObjectBall:
        return _ObjectBall(self.objects[row], self._epsilons[level])

    def run(self, attack: Attack[HidingAlgorithm]) -> None:
        attack.run(self)

    def hides(self, row: int, candidate: SoughtObject) -> bool:
        """Return whether the model confirms that it loses the object in this image, which is then kept."""
        return not self.confirm({row: candidate}, range(self.runner.first_level, self.runner.n_levels))


def pgd(batch: HidingBatch) -> None:
    """Lower the scores of the boxes on the object by signed gradient steps (Madry et al. 2018).

    The loss is that of Dense Adversary Generation (Xie et al. 2017), confined to one object: it sums over every box
    that covers the object, so that none takes over from the best. Steps shrink from epsilon, in whole 255ths.
    """
    for row in range(len(batch.objects)):
        _descend(batch, row)


def _descend(batch: HidingBatch, row: int) -> None:
    import torch

    model = batch.model
    adapter: Any = model.adapter
    sought = batch.objects[row]
    epsilon = batch.epsilon[row]
    margins = []

    def weigh(output: RawDetections) -> Floats:
        margins.append(model.margin(sought, output))
        return (sought.overlaps(model.detections(sought, output)) >= model.space.point.iou / 2).astype(np.float64)

    def is_hidden(x: Any) -> bool:
        return batch.hides(row, sought.with_pixels(to_host(x)))

    x = clean = torch.tensor(sought.pixels(), device=adapter.placement.device)
    lowest, highest = (clean - epsilon).clamp(min=0), (clean + epsilon).clamp(max=1)
    for step, share in enumerate(np.geomspace(1, PGD_LAST_STEP, batch.limits.steps)):
        try:
            gradient = adapter.gradient(x, weigh)
        except RuntimeError as error:
            raise ModelError(f"the model's gradient raised {brief(error)}") from error
        batch.runner.engine.queries += GRADIENT_PASSES
        if step and margins and margins[-1] < 0 and is_hidden(x):
            return
        if not gradient.any():
            batch.blind[row] = True
            return
        step_size = max(round(share * epsilon * 255), 1) / 255
        x = torch.clamp(x - step_size * gradient.sign(), lowest, highest)
    if not is_hidden(x):
        batch.cut_short[row] = not batch.limits.has_fair_steps


def square(batch: HidingBatch) -> None:
    """Search at random round the object: change one square at a time, and keep it if the margin falls.

    This is the Square attack (Andriushchenko et al. 2020), with the object's surroundings as its image.
    """
    searches = (_search_squares(batch, row, rng) for row, rng in enumerate(batch.rng.spawn(len(batch.objects))))
    for row, ended in enumerate(batch.runner.engine.run(searches)):
        if ended.result is None:
            batch.cut_short[row] = not batch.limits.has_fair_queries
        else:
            batch.unconfirmed[row] = not batch.hides(row, ended.result)


def _search_squares(batch: HidingBatch, row: int, rng: np.random.Generator) -> Search[SoughtObject | None]:
    sought = batch.objects[row]
    clean = sought.pixels()
    epsilon = np.float32(batch.epsilon[row])
    limits = np.array(clean.shape[1::-1])
    first = np.clip(sought.box[:2] - _SURROUNDINGS * sought.box[2:], 0, limits - 1).astype(int)
    last = np.clip(np.ceil(sought.box[:2] + (1 + _SURROUNDINGS) * sought.box[2:]), first + 1, limits).astype(int)
    region = np.s_[first[1] : last[1], first[0] : last[0]]
    width, height = (last - first).tolist()

    def signs(*shape: int) -> Any:
        return (2 * rng.integers(2, size=shape) - 1).astype(np.float32)

    best = np.zeros((height, width, 3), np.float32)
    best_margin = np.inf
    margins = set()
    for query in range(batch.limits.queries):
        proposal = best.copy()
        if query:
            area = SQUARE_FIRST_AREA * width * height / 2 ** (SQUARE_HALVINGS * query / batch.limits.queries)
            side = int(np.clip(round(area**0.5), 1, min(width, height)))
            top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
            proposal[top : top + side, left : left + side] = epsilon * signs(3)
        else:
            proposal[:] = epsilon * signs(1, width, 3)
        pixels = clean.copy()
        pixels[region] = np.clip(clean[region] + proposal, 0, 1)
        candidate = sought.with_pixels(pixels)
        predictions = yield as_objects([candidate])
        margin = float(predictions.scores[0, sought.category])
        if margin < 0:
            return candidate
        margins.add(margin)
        # The margin is flat while the overlap sets it, so an equal one is accepted too.
        if margin <= best_margin:
            best, best_margin = proposal, margin
    batch.blind[row] = len(margins) == 1
    return None
