"""Small steps from one valid row to another, and starting rows that are spread over the data."""

import warnings

import numpy as np

from fourfold.inputs.table.space import TableSpace
from fourfold.stats.arrays import Floats, Ints, Mask

CLUSTERS = 4
_STEPS = 100
"""In a number's range."""
_MAX_CLUSTERED = 2000
_MAX_LEVELS = 8


class Moves:
    """A number moves by a hundredth of its range, and a category to any other. Protected features stay."""

    def __init__(self, space: TableSpace) -> None:
        self._space, self._choices = space, space.choices(~space.protected)
        step = np.where(space.numeric & ~space.protected, space.highest / _STEPS - space.lowest / _STEPS, 0.0)
        whole = np.array([feature.whole for feature in space.features])
        self._step = np.where(whole & (step > 0), np.maximum(np.round(step), 1), step)
        self.numeric: Mask = self._step > 0
        self.free: Mask = self.numeric | np.isin(np.arange(len(step)), list(self._choices))

    def _snap(self, origins: Floats, x: Floats) -> Floats:
        return self._space.box(origins, np.where(self.numeric, np.inf, 0.0)).snap(x)

    def stepped(self, x: Floats, stride: int, rng: np.random.Generator) -> Floats:
        """The value that each cell would take after a step in a random direction."""
        shift = rng.choice([-stride, stride], x.shape) * self._step
        moved = self._snap(x, x + shift)
        moved = np.where(moved == x, self._snap(x, x - shift), moved)
        for at, (codes, _) in self._choices.items():
            places = np.searchsorted(codes, x[:, at]) + rng.integers(1, len(codes), len(x))
            moved[:, at] = codes[places % len(codes)]
        return moved

    def reversed(self, x: Floats, moved: Floats) -> Floats:
        """The same steps the other way, for numbers."""
        with np.errstate(invalid="ignore"):
            return self._snap(x, 2 * x - moved)

    def valid(self, origins: Floats, x: Floats) -> Mask:
        """Whether each row could have been reached from its origin."""
        fine = (self._snap(origins, x) == x) | (np.isnan(origins) & np.isnan(x))
        for at, (codes, _) in self._choices.items():
            fine[:, at] |= np.isin(x[:, at], codes)
        return np.asarray(fine.all(axis=1))

    def starts(self, x: Floats, rng: np.random.Generator) -> Ints:
        """Places among shuffled rows, taken in turn from each of a few k-means clusters."""
        from scipy.cluster.vq import kmeans2

        x, space = x[:_MAX_CLUSTERED], self._space
        numbers = np.clip(x, space.lowest, space.highest)[:, self.numeric] / (_STEPS * self._step[self.numeric])
        numbers = np.where(np.isnan(numbers), (space.lowest / _STEPS)[self.numeric] / self._step[self.numeric], numbers)
        levels = [
            x[:, [at]] == codes[np.argsort(-counts)[:_MAX_LEVELS]] for at, (codes, counts) in self._choices.items()
        ]
        points = np.column_stack([numbers, *levels])
        distinct = np.unique(points, axis=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a cluster may empty, which does no harm here
            clusters = kmeans2(points, rng.permutation(distinct)[:CLUSTERS], minit="matrix")[1]
        turns = (clusters[:, None] == np.arange(CLUSTERS)).cumsum(axis=0)[np.arange(len(x)), clusters]
        return np.lexsort((clusters, turns))
