"""Finding the least budget at which each image falls, a block of images at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fourfold.check import Examples
from fourfold.modalities.image import ImageSpace
from fourfold.robustness.image.ball import Norm
from fourfold.robustness.image.bout import Bout, Oracle
from fourfold.robustness.image.methods import METHODS, Name
from fourfold.robustness.image.store import Shelf
from fourfold.robustness.sweep import Swept
from fourfold.stats.arrays import Ints, Items

_MOST_CELLS, _MOST_IMAGES = 1_500_000, 1024
_NO_PIXELS = np.zeros(0)


@dataclass
class Siege:
    """The images under attack, and what all the attacks so far have done to them."""

    oracle: Oracle
    space: ImageSpace
    images: Examples
    epsilons: Sequence[float]
    norm: Norm
    seed: int
    shelf: Shelf

    def __post_init__(self) -> None:
        self.fell: Ints = np.full(len(self.images), len(self.epsilons))
        """The first level at which each image is known to fall; past the last, where it has not."""
        self.first = int(self.epsilons[0] == 0)
        """The first level that allows any change."""

    def sweep(self, name: Name, length: int, places: Ints, only_left: bool, advance: Callable[[int], object]) -> Swept:
        """With `only_left`, the attack skips the budgets at which an image has already fallen."""
        shape = len(self.epsilons), len(self.images)
        untested = np.ones(shape, bool)
        untested[: self.first] = False
        swept = Swept(np.zeros(shape, bool), untested=untested)
        block = int(np.clip(_MOST_CELLS // (3 * np.prod(self.space.shape)), 1, _MOST_IMAGES))
        rng = np.random.default_rng([self.seed, list(METHODS).index(name), only_left])
        for start in range(0, len(places), block):
            some = places[start : start + block]
            self._walk(name, length, some, only_left, swept, untested, rng)
            advance(len(some))
        return swept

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
            bout = Bout(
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
