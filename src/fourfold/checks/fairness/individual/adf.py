"""Which other inputs does the model discriminate on? Adversarial Discrimination Finder (Zhang et al. 2020).

The global phase walks rows towards the decision boundary, where a protected value can tip them. The local phase
wanders from each find along the features that matter least. All walks step together, so that a round is one call.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.individual.moves import Moves
from fourfold.checks.fairness.individual.variants import Pairs, Swap, differ
from fourfold.errors import ModelError
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

MAX_STARTS = 1000
ITERATIONS = 10
_GLOBAL_SHARE = 0.4
_STRIDE = 5
"""A global step, in local ones."""
_ROUNDS = 8
"""Few, of many walks each, since a call to a forest costs as much as a thousand rows."""
_FREE_STEPS = 6
_MAX_VALUES = 10
_MAX_PROBED = 24


class Searched(NamedTuple):
    finds: Pairs
    """Distinct in the features other than the protected one."""
    tried: int
    """Distinct inputs."""
    starts: int
    queries: int


def has_gradients(engine: Engine, moves: Moves, x: Floats, answers: Predictions) -> bool:
    """A model that rounds its inputs has gradients that are 0 everywhere, and is better searched without."""
    if engine.model.adapter.gradient is None or not moves.numeric.any():
        return False
    try:
        return bool(np.nan_to_num(engine.gradients(x[:100], answers.decisions[:100])[:, moves.numeric]).any())
    except ModelError:
        return False


def lead(answers: Predictions, decisions: Ints) -> Floats:
    """How far the given class is ahead of its nearest rival; or the predicted amount."""
    if answers.output == "value":
        return answers.scores[:, 0]
    own = np.arange(answers.scores.shape[1]) == decisions[:, None]
    return np.asarray(answers.scores[own] - np.where(own, -np.inf, answers.scores).max(axis=1))


@dataclass(frozen=True)
class Finder:
    engine: Engine
    moves: Moves
    swap: Swap
    tolerance: float
    gradients: bool
    rng: np.random.Generator

    def search(self, rows: Floats, budget: int) -> Searched:
        """From shuffled rows of the data, within `budget` queries."""
        first, seen = self.engine.queries, dict[bytes, bool]()
        iteration = 1 + len(self.swap.values[:_MAX_VALUES]) + self._effects_cost
        count = min(max(int(_GLOBAL_SHARE * budget) // (iteration * ITERATIONS), 1), MAX_STARTS)
        starts = self.moves.starts(rows, self.rng)[:count]
        finds = self._global(starts, rows[starts], budget // (iteration * len(starts)), seen)
        if len(finds.x):
            finds = _joined([finds, self._local(finds, first + budget, seen)])
        return Searched(finds, len(seen), len(starts), self.engine.queries - first)

    @property
    def _probed(self) -> Ints:
        """The features whose effect must be asked for. Categories have no gradient."""
        return np.flatnonzero(self.moves.free & ~(self.moves.numeric & self.gradients))

    @property
    def _effects_cost(self) -> int:
        return 2 * (min(len(self._probed), _MAX_PROBED) + self.gradients)

    def _keys(self, x: Floats) -> list[bytes]:
        return [row.tobytes() for row in np.delete(x, self.swap.place, axis=1)]

    def _effects(self, x: Floats, values: Floats, answers: Predictions, moved: Floats) -> tuple[Floats, Floats]:
        """What each feature's step does to the lead of each input, and of its twin; NaN where that is not known.

        `answers` are to the inputs and then the twins.
        """
        both, moved = np.concatenate([x, self.swap.applied(x, values)]), np.tile(moved, (2, 1))
        effects = np.full(both.shape, np.nan)
        if self.gradients:
            with np.errstate(invalid="ignore"):
                slopes = self.engine.gradients(both, answers.decisions) * (moved - both)
            effects[:, self.moves.numeric] = np.where(np.isfinite(slopes), slopes, 0.0)[:, self.moves.numeric]
        if len(probed := self.rng.permutation(self._probed)[:_MAX_PROBED]):
            probes = np.tile(both, (len(probed), 1, 1))
            probes[np.arange(len(probed)), :, probed] = moved[:, probed].T
            leads = lead(self.engine.ask(np.concatenate(probes)), np.tile(answers.decisions, len(probed)))
            effects[:, probed] = (leads.reshape(len(probed), -1) - lead(answers, answers.decisions)).T
        return effects[: len(x)], effects[len(x) :]

    def _global(self, origins: Ints, x: Floats, affordable: int, seen: dict[bytes, bool]) -> Pairs:
        found, values = [Pairs(origins[:0], x[:0], np.empty(0))], self.swap.values[:_MAX_VALUES]
        for left in reversed(range(min(ITERATIONS, affordable))):
            variants = self.swap.applied(np.repeat(x, len(values), axis=0), np.tile(values, len(x)))
            answers, rows = self.engine.ask(np.concatenate([x, variants])), np.arange(len(x))
            own, others = answers[np.repeat(rows, len(values))], answers[len(x) :]
            changed = differ(own, others, self.tolerance).reshape(len(x), -1)
            apart = np.abs(lead(others, own.decisions) - lead(own, own.decisions)).reshape(len(x), -1)
            apart[x[:, self.swap.place, None] == values] = -1
            # The twin is a variant that is answered otherwise, or else the one whose answer is farthest.
            twin, hit = np.where(changed, np.inf, apart).argmax(axis=1), changed.sum(axis=1) > 0
            found.append(Pairs(origins, x, values[twin]).take(_note(self._keys(x), hit, seen)))
            if not left or hit.all():
                break
            rows, origins, x, twin = rows[~hit], origins[~hit], x[~hit], twin[~hit]
            x = self._approach(x, values[twin], Predictions.join([answers[rows], others[rows * len(values) + twin]]))
        return _joined(found)

    def _approach(self, x: Floats, values: Floats, answers: Predictions) -> Floats:
        """Steps on the features that bring both an input and its twin nearer the boundary."""
        moved = self.moves.stepped(x, _STRIDE, self.rng)
        own, twin = np.nan_to_num(self._effects(x, values, answers, moved))
        leads = lead(answers, answers.decisions).reshape(2, -1)
        room = leads.max(axis=0)
        if answers.output == "value":
            # Amounts have no boundary: the aim is to part the two.
            own = twin = np.where(leads[0] > leads[1], 1, -1)[:, None] * (twin - own)
            room = np.full(len(x), np.inf)
        effect = np.where(own * twin >= 0, (own + twin) / 2, 0.0)
        moved = np.where(effect > 0, self.moves.reversed(x, moved), moved)
        gain = np.where((moved != x) & self.moves.free, np.abs(effect), 0.0)
        # The smallest steps first, and no more than would carry both past the boundary.
        order = np.argsort(gain, axis=1)
        total = np.take_along_axis(np.take_along_axis(gain, order, 1).cumsum(axis=1), np.argsort(order, axis=1), 1)
        chosen = (gain > 0) & ((total <= room[:, None]) | (total == gain))
        # Where the answers are flat, or are bare labels that no step turned, there is only chance to go by.
        lost = ~chosen.any(axis=1, keepdims=True) & self.moves.free & (self.rng.random(x.shape) < 0.5)
        return np.where(chosen | lost, moved, x)

    def _local(self, finds: Pairs, limit: int, seen: dict[bytes, bool]) -> Pairs:
        found = [finds.take(np.arange(0))]
        origins, x, values = finds.take(
            np.arange(len(finds.x))[: (limit - self.engine.queries) // (4 * self._effects_cost)]
        )
        if not len(x):
            return found[0]
        answers = self.engine.ask(np.concatenate([x, self.swap.applied(x, values)]))
        chances = _chances(*self._effects(x, values, answers, self.moves.stepped(x, 1, self.rng)), self.moves.free)
        count = min(max((limit - self.engine.queries) // (2 * _ROUNDS), 1), MAX_CELLS // x.shape[1])
        walks = np.arange(count) % len(x)
        origins, x, values, chances = origins[walks], x[walks], values[walks], chances[walks]
        for _ in range(2 * _ROUNDS * max(1, (limit - self.engine.queries) // (2 * _ROUNDS * count))):
            if (left := (limit - self.engine.queries) // 2) <= count // 10:
                break
            if not (fresh := dict(list(self._propose(x, chances, seen).items())[:left])):
                break
            walks, trial = (np.array(part) for part in zip(*fresh.values(), strict=True))
            answers = self.engine.ask(np.concatenate([trial, self.swap.applied(trial, values[walks])]))
            hit = _note(list(fresh), differ(answers[: len(trial)], answers[len(trial) :], self.tolerance), seen)
            found.append(Pairs(origins[walks], trial, values[walks]).take(hit))
            # A walk that would step out of the discriminating region stays where it is.
            x[walks[hit]] = trial[hit]
        return _joined(found)

    def _propose(self, x: Floats, chances: Floats, seen: dict[bytes, bool]) -> dict[bytes, tuple[int, Floats]]:
        """An untried neighbour for each walk that comes upon one. On the way, walks in `x` cross known finds free."""
        fresh: dict[bytes, tuple[int, Floats]] = {}
        walks = np.arange(len(x))
        for _ in range(_FREE_STEPS):
            picked = (chances[walks] / self.rng.exponential(size=(len(walks), x.shape[1]))).argmax(axis=1)
            moved = self.moves.stepped(x[walks], 1, self.rng)
            trial, waiting = np.where(np.arange(x.shape[1]) == picked[:, None], moved, x[walks]), []
            for walk, row, key in zip(walks.tolist(), trial, self._keys(trial), strict=True):
                if key not in seen and key not in fresh:
                    fresh[key] = walk, row
                    continue
                waiting.append(walk)
                if seen.get(key):
                    x[walk] = row
            if not len(walks := np.array(waiting, np.int64)):
                break
        return fresh


def _chances(own: Floats, twin: Floats, free: Mask) -> Floats:
    """In inverse proportion to each feature's effect, with a floor so that one with none does not take every step."""
    size = np.abs(own) + np.abs(twin)
    usual = np.nanmean(size[:, free], axis=1, keepdims=True)
    size = np.where(np.isnan(size), usual, size) / np.where(usual > 0, usual, 1.0)
    return np.asarray(free / (size + 0.05))


def _note(keys: list[bytes], hit: Mask, seen: dict[bytes, bool]) -> Mask:
    """Remembers what was tried, and says which of the hits are new."""
    new = np.zeros(len(keys), bool)
    for at, (key, is_hit) in enumerate(zip(keys, hit.tolist(), strict=True)):
        if not seen.get(key):
            seen[key] = new[at] = is_hit
    return new


def _joined(parts: list[Pairs]) -> Pairs:
    origins, x, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Pairs(origins, x, values)
