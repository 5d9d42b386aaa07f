"""Finding the least budget at which each image falls, a block of images at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.image.attack_batch import AttackBatch, Oracle
from fourfold.checks.robustness.image.ball import Norm
from fourfold.checks.robustness.image.methods import METHODS, Name
from fourfold.checks.robustness.image.store import SmallestExamples
from fourfold.checks.robustness.sweep import AdversarialExample, Swept, join
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.inputs.image.space import ImageSpace
from fourfold.stats.arrays import Ints, Items, Mask

_MAX_CELLS, _MAX_IMAGES = 1_500_000, 1024
_NO_PIXELS = np.zeros(0)


class _Block(NamedTuple):
    """What an attack on one block adds to the siege."""

    swept: Swept
    fell: Ints
    dead: Mask
    passes: int
    kept: dict[int, tuple[str, AdversarialExample]]


@dataclass
class EpsilonSearch:
    """The images under attack, and what all the attacks so far have done to them."""

    oracle: Oracle
    space: ImageSpace
    images: Examples
    epsilons: Sequence[float]
    norm: Norm
    seed: int
    shelf: SmallestExamples

    def __post_init__(self) -> None:
        self.fell: Ints = np.full(len(self.images), len(self.epsilons))
        """The first level at which each image is known to fall; past the last, where it has not."""
        self.first = int(self.epsilons[0] == 0)
        """The first level that allows any change."""

    def sweep(
        self, job: Job, name: Name, length: int, places: Ints, only_left: bool, advance: Callable[[int], object]
    ) -> Swept:
        """With `only_left`, the attack skips the budgets at which an image has already fallen."""
        block = int(np.clip(_MAX_CELLS // (3 * np.prod(self.space.shape)), 1, _MAX_IMAGES))
        shape = len(self.epsilons), len(self.images)

        def attack(start: int) -> _Block:
            some, untested = places[start : start + block], np.ones(shape, bool)
            untested[: self.first] = False
            swept = Swept(np.zeros(shape, bool), untested=untested)
            own = replace(self, oracle=Oracle(job.engine, self.oracle.dead.copy()), shelf=self.shelf.blank())
            own.fell = self.fell.copy()
            rng = np.random.default_rng([self.seed, list(METHODS).index(name), only_left, start])
            if len(some):
                own._walk(name, length, some, only_left, swept, untested, rng)
            advance(len(some))
            return _Block(swept, own.fell, own.oracle.dead, own.oracle.passes, own.shelf.kept)

        blocks = job.each(attack, range(0, max(len(places), 1), block))
        for done in blocks:
            self.fell = np.minimum(self.fell, done.fell)
            self.oracle.dead |= done.dead
            self.oracle.passes += done.passes
            for place, (by, found) in done.kept.items():
                self.shelf.offer(place, by, found)
        return join([done.swept for done in blocks])

    def _walk(
        self,
        name: Name,
        length: int,
        places: Ints,
        only_left: bool,
        swept: Swept,
        untested: Items,
        rng: np.random.Generator,
    ) -> None:
        """A success ends at once and a failure costs every step. So each image starts just below where it has
        already fallen, goes down while it falls and up while it does not, and mostly meets one failure or none."""
        method, top = METHODS[name], len(self.epsilons)
        clean, classes = self.space.pixels(self.images.x[places]), self.images.answers.decisions[places]
        held = np.full(len(places), self.first - 1)
        fell = self.fell[places] if only_left else np.full(len(places), top)
        level = fell - 1 if method.once else np.maximum(self.fell[places] - 1, self.first)
        finds: dict[int, Items] = {}
        while len(rows := np.flatnonzero(fell - held > 1)):
            earlier = {row: finds[at] for row, at in enumerate(rows.tolist()) if at in finds}
            bout = AttackBatch(
                self.oracle,
                places[rows],
                clean[rows],
                classes[rows],
                self.epsilons,
                level[rows],
                self.norm,
                rng,
                earlier,
            )
            method.attack(bout, length)
            for row, at in enumerate(rows.tolist()):
                place, tried = int(places[at]), slice(held[at] + 1, level[at] + 1)
                if method.once or row not in bout.breaks:
                    untested[tried, place] = bout.blind[row]
                    swept.undecided[level[at], place] |= bout.doubted[row]
                    held[at], level[at] = level[at], level[at] + 1
                if found := bout.breaks.get(row):
                    finds[at], fell[at], level[at] = found.row, found.level, found.level - 1
                    # Only the shelf keeps pixels, so that memory does not grow with the number of images.
                    swept.add({place: replace(found, row=_NO_PIXELS)})
                    if found.level < self.fell[place]:
                        self.fell[place] = found.level
                        self.shelf.offer(place, name, found)
