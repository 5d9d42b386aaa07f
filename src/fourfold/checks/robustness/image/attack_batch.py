"""One attack on one block of images. An attack only proposes; here its finds are confirmed, and solved images leave."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from fourfold.checks.confirm import confirm
from fourfold.checks.robustness.image import ball
from fourfold.checks.robustness.image.ball import Ball, Norm
from fourfold.checks.robustness.image.straight_through import see_through
from fourfold.checks.robustness.sweep import AdversarialExample
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Items, Mask

Weigh = Callable[[Floats, Ints], Floats]
"""From logits and the images that they belong to, the weights of the sum to be raised."""
BACKWARD = 2
"""What a backward pass costs, in forward passes."""
_SHARPNESS = 8
"""The loss's temperature is the logits' standard deviation over this."""


@dataclass
class Oracle:
    """The model, and what has been learned of its gradients. Images go by their place among those attacked."""

    engine: Engine
    dead: Mask
    """The image's own gradient was zero, so it gets the straight-through one."""
    passes: int = 0

    def slopes(self, x: Items, places: Ints, weigh: Weigh, fast: bool, expected: bool) -> tuple[Predictions, Items]:
        """`weigh` is given places in `x`. Where a slope is `expected`, a gradient of zeros counts as masked."""
        known = self.dead[places]
        if known.any() and not known.all():
            sides = np.flatnonzero(known), np.flatnonzero(~known)
            parts = [self._of(side, x, places, weigh, fast, expected) for side in sides]
            order = np.argsort(np.concatenate(sides))
            return Predictions.join([part[0] for part in parts])[order], np.concatenate([part[1] for part in parts])[
                order
            ]
        self.passes += (1 + BACKWARD) * len(x)
        # In bf16 a sigmoid is flat much sooner, even a cooled one. So only float32 can show a mask, or see through it.
        fast = fast and not known.all()
        with see_through() if known.all() else nullcontext():
            answers, slopes = self.engine.slopes(x, lambda logits, rows: weigh(logits, np.arange(len(x))[rows]), fast)
        if expected and not known.all() and (flat := ~slopes.any(axis=(1, 2, 3))).any():
            self.dead[places[flat]] = not fast
            return self.slopes(x, places, weigh, False, expected)
        return answers, slopes

    def _of(
        self, some: Ints, x: Items, places: Ints, weigh: Weigh, fast: bool, expect: bool
    ) -> tuple[Predictions, Items]:
        return self.slopes(x[some], places[some], lambda logits, rows: weigh(logits, some[rows]), fast, expect)


@dataclass
class AttackBatch:
    oracle: Oracle
    places: Ints
    clean: Items
    classes: Ints
    epsilons: Sequence[float]
    levels: Ints
    """Each image's budget here, as a place in `epsilons`."""
    norm: Norm
    rng: np.random.Generator
    earlier: dict[int, Items] = field(default_factory=dict)
    """What this attack found at a larger budget."""
    breaks: dict[int, AdversarialExample] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.epsilon = np.array(self.epsilons)[self.levels]
        self.open = np.ones(len(self.clean), bool)
        self.blind = np.zeros(len(self.clean), bool)
        """The attack had no slope to follow, or no change in the scores."""
        self.doubted = np.zeros(len(self.clean), bool)
        """The model gave a wrong answer, and did not repeat it."""

    @property
    def live(self) -> Ints:
        return np.flatnonzero(self.open)

    def project(self, x: Items, rows: Ints) -> Items:
        return ball.project(x, self.clean[rows], self.epsilon[rows], self.norm)

    def step(self, x: Items, slopes: Items, rows: Ints, share: Items | float) -> Items:
        """Uphill by a share of the budget. The length ignores the gradient's own, and so the logits' scale."""
        direction = ball.unit(slopes if self.norm == "linf" else ball.free(slopes, x), self.norm)
        return self.project(x + ball.column(share * self.epsilon[rows]) * direction, rows)

    def random(self) -> Items:
        noise = ball.column(self.epsilon) * ball.uniform(self.clean.shape, self.norm, self.rng)
        return np.asarray(np.clip(self.clean + noise, 0, 1))

    def start(self) -> Items:
        """A random point, or an earlier find brought within this budget."""
        x = self.random()
        for row, found in self.earlier.items():
            x[row] = self.project(found[None], np.array([row]))[0]
        return x

    def ask(self, x: Items, rows: Ints) -> Floats:
        """How far each image's class leads."""
        if not len(rows):
            return np.zeros(0)
        self.oracle.passes += len(rows)
        answers = self.oracle.engine.ask(x)
        self.doubted[self._settle(x, rows, answers)] = True
        return lead(logits_of(answers), self.classes[rows])

    def slopes(
        self, x: Items, rows: Ints, weigh: Weigh, fast: bool = True, expected: bool = True
    ) -> tuple[Floats, Items]:
        """The logits and the gradient. `weigh` is given rows of this bout."""
        answers, slopes = self.oracle.slopes(x, self.places[rows], lambda z, at: weigh(z, rows[at]), fast, expected)
        if expected:
            self._settle(x, rows, answers)
            flat = rows[~slopes.any(axis=(1, 2, 3)) & self.open[rows]]
            self.blind[flat], self.open[flat] = True, False
        return logits_of(answers), slopes

    def against_rivals(self, logits: Floats, rows: Ints) -> Floats:
        """Cross-entropy's direction, at a temperature that follows the logits' spread so that it never saturates."""
        own = np.arange(logits.shape[1]) == self.classes[rows, None]
        rivals = np.where(own, -np.inf, logits)
        heat = np.maximum(logits.std(axis=1, keepdims=True), 1e-300) / _SHARPNESS
        shares = np.exp((rivals - rivals.max(axis=1, keepdims=True)) / heat)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True) - own)

    def against_nearest(self, logits: Floats, rows: Ints) -> Floats:
        """The nearest rival's lead."""
        own = np.arange(logits.shape[1]) == self.classes[rows, None]
        nearest = np.where(own, -np.inf, logits).argmax(axis=1)
        return np.asarray((np.arange(logits.shape[1]) == nearest[:, None]) - own.astype(np.float64))

    def _settle(self, x: Items, rows: Ints, answers: Predictions) -> list[int]:
        """Keeps the wrong answers that are within budget and that the model repeats. Gives those that it does not."""
        found, rooms, levels = {}, {}, {}
        for at in np.flatnonzero(answers.decisions != self.classes[rows]):
            row = int(rows[at])
            enough = ball.fits(ball.size(x[at, None] - self.clean[row], self.norm), np.array(self.epsilons), self.norm)
            if enough[self.levels[row]]:
                found[row], levels[row] = x[at].copy(), int(enough.argmax())
                rooms[row] = Ball(self.clean[row], self.epsilons[levels[row]], self.norm)
            else:
                self.open[row] = False
        if found:
            self.oracle.passes += len(found)
            for row, decision in confirm(self.oracle.engine, found, self.classes, rooms).items():
                self.breaks[row], self.open[row] = AdversarialExample(levels[row], found[row], decision), False
        return [row for row in found if row not in self.breaks]


def logits_of(answers: Predictions) -> Floats:
    return answers.scores if answers.output == "logit" else np.log(np.maximum(answers.scores, 1e-300))


def lead(logits: Floats, classes: Ints) -> Floats:
    own = np.arange(logits.shape[1]) == classes[:, None]
    return np.asarray(logits[own] - np.where(own, -np.inf, logits).max(axis=1))
