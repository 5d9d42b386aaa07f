"""The Adversarial Discrimination Finder (ADF; Zhang et al. 2020), a search for further inputs that have a flip.

The global phase walks seed rows towards the decision boundary, where a protected value can tip them. The local phase
perturbs each discriminatory input along the features that matter least. All walks step together, so that a round is
one call to the model.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.fairness.individual.counterfactuals import CandidatePairs, ProtectedFeature
from fourfold.checks.fairness.individual.trial import differ
from fourfold.errors import ModelError
from fourfold.inputs.table.space import TableSpace
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

MAX_SEEDS = 1000
GLOBAL_ITERATIONS = 10
SEED_CLUSTERS = 4
_GLOBAL_SHARE = 0.4
"""The share of the budget that the global phase is planned for."""
_GLOBAL_STRIDE = 5
"""The size of a global step, in local steps."""
_LOCAL_ROUNDS = 8
"""Rounds are few, of many walks each, since a call to a forest costs as much as a thousand rows."""
_MAX_FREE_STEPS = 6
"""The steps that a local walk may take in one round to reach an input that has not been tried."""
_MAX_PROTECTED_VALUES = 10
_MAX_PROBED_FEATURES = 24
_STEPS_IN_RANGE = 100
_MAX_CLUSTERED_ROWS = 2000
_MAX_CLUSTERED_LEVELS = 8

Seen = dict[bytes, bool]
"""Whether each input that was tried is discriminatory, by the bytes of its other features."""


class Perturber:
    """Small steps from one valid row to another.

    A number moves by a hundredth of its range, and a category to any other. Protected features stay as they are.
    """

    def __init__(self, space: TableSpace) -> None:
        self._space = space
        self._categories = space.choices(~space.protected)
        step = space.highest / _STEPS_IN_RANGE - space.lowest / _STEPS_IN_RANGE
        step = np.where(space.numeric & ~space.protected, step, 0.0)
        whole = np.array([feature.whole for feature in space.features])
        self._step = np.where(whole & (step > 0), np.maximum(np.round(step), 1), step)
        self.numeric: Mask = self._step > 0
        self.mutable: Mask = self.numeric | np.isin(np.arange(len(step)), list(self._categories))

    def _project(self, origins: Floats, x: Floats) -> Floats:
        return self._space.box(origins, np.where(self.numeric, np.inf, 0.0)).project(x)

    def step(self, x: Floats, stride: int, rng: np.random.Generator) -> Floats:
        """Return the value that each cell would take after a step in a random direction."""
        shift = rng.choice([-stride, stride], x.shape) * self._step
        moved = self._project(x, x + shift)
        moved = np.where(moved == x, self._project(x, x - shift), moved)
        for column, (codes, _) in self._categories.items():
            indices = np.searchsorted(codes, x[:, column]) + rng.integers(1, len(codes), len(x))
            moved[:, column] = codes[indices % len(codes)]
        return moved

    def reverse(self, x: Floats, moved: Floats) -> Floats:
        """Return the rows after the same steps in the opposite direction. Only numbers move."""
        with np.errstate(invalid="ignore"):
            return self._project(x, 2 * x - moved)

    def is_reachable(self, origins: Floats, x: Floats) -> Mask:
        """Return whether each row could have been reached from its origin."""
        valid = (self._project(origins, x) == x) | (np.isnan(origins) & np.isnan(x))
        for column, (codes, _) in self._categories.items():
            valid[:, column] |= np.isin(x[:, column], codes)
        return np.asarray(valid.all(axis=1))

    def seed_order(self, x: Floats, rng: np.random.Generator) -> Ints:
        """Return indices of the shuffled rows `x`, taken in turn from each of a few k-means clusters."""
        from scipy.cluster.vq import kmeans2

        space = self._space
        x = x[:_MAX_CLUSTERED_ROWS]
        step = self._step[self.numeric]
        numbers = np.clip(x, space.lowest, space.highest)[:, self.numeric] / (_STEPS_IN_RANGE * step)
        numbers = np.where(np.isnan(numbers), (space.lowest / _STEPS_IN_RANGE)[self.numeric] / step, numbers)
        indicators = [
            x[:, [column]] == codes[np.argsort(-counts)[:_MAX_CLUSTERED_LEVELS]]
            for column, (codes, counts) in self._categories.items()
        ]
        points = np.column_stack([numbers, *indicators])
        centroids = rng.permutation(np.unique(points, axis=0))[:SEED_CLUSTERS]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a cluster may empty, which does no harm here
            clusters = kmeans2(points, centroids, minit="matrix")[1]
        sizes_so_far = (clusters[:, None] == np.arange(SEED_CLUSTERS)).cumsum(axis=0)
        rank_in_cluster = sizes_so_far[np.arange(len(x)), clusters]
        return np.lexsort((clusters, rank_in_cluster))


class AdfResult(NamedTuple):
    pairs: CandidatePairs
    """The discriminatory inputs, which are distinct in the features other than the protected one."""
    tried: int
    """The number of distinct inputs that were tried."""
    seeds: int
    queries: int


def has_gradients(engine: Engine, perturber: Perturber, x: Floats, predictions: Predictions) -> bool:
    """Return whether the model gives useful gradients. One that rounds its inputs has gradients of 0 everywhere."""
    if engine.model.adapter.gradient is None or not perturber.numeric.any():
        return False
    try:
        gradients = engine.gradients(x[:100], predictions.decisions[:100])
    except ModelError:
        return False
    return bool(np.nan_to_num(gradients[:, perturber.numeric]).any())


def margins(predictions: Predictions, classes: Ints) -> Floats:
    """Return each row's margin of the given class over the best other class, or its continuous prediction."""
    scores = predictions.scores
    if predictions.output == "value":
        return scores[:, 0]
    is_given = np.arange(scores.shape[1]) == classes[:, None]
    return np.asarray(scores[is_given] - np.where(is_given, -np.inf, scores).max(axis=1))


@dataclass(frozen=True)
class DiscriminationFinder:
    """The search for one protected feature."""

    engine: Engine
    perturber: Perturber
    feature: ProtectedFeature
    tolerance: float
    use_gradients: bool
    rng: np.random.Generator

    def search(self, rows: Floats, budget: int) -> AdfResult:
        """Search from the shuffled `rows` of the data, within `budget` queries."""
        queries_before = self.engine.queries
        seen: Seen = {}
        iteration_cost = 1 + len(self.feature.values[:_MAX_PROTECTED_VALUES]) + self._effects_cost
        affordable_seeds = int(_GLOBAL_SHARE * budget) // (iteration_cost * GLOBAL_ITERATIONS)
        seeds = self.perturber.seed_order(rows, self.rng)[: min(max(affordable_seeds, 1), MAX_SEEDS)]
        iterations = min(GLOBAL_ITERATIONS, budget // (iteration_cost * len(seeds)))
        pairs = self._global_phase(seeds, rows[seeds], iterations, seen)
        if len(pairs.x):
            pairs = CandidatePairs.join([pairs, self._local_phase(pairs, queries_before + budget, seen)])
        return AdfResult(pairs, len(seen), len(seeds), self.engine.queries - queries_before)

    @property
    def _probed_features(self) -> Ints:
        """The features whose effect takes a query to measure. Categories have no gradient."""
        return np.flatnonzero(self.perturber.mutable & ~(self.perturber.numeric & self.use_gradients))

    @property
    def _effects_cost(self) -> int:
        """The queries that `_effects` spends on one pair."""
        return 2 * (min(len(self._probed_features), _MAX_PROBED_FEATURES) + self.use_gradients)

    def _keys(self, x: Floats) -> list[bytes]:
        return [row.tobytes() for row in np.delete(x, self.feature.column, axis=1)]

    def _with_counterfactuals(self, x: Floats, values: Floats) -> Floats:
        return np.concatenate([x, self.feature.substitute(x, values)])

    def _effects(self, x: Floats, values: Floats, predictions: Predictions, moved: Floats) -> tuple[Floats, Floats]:
        """Return what each feature's step does to the margin of each input, and to that of its counterfactual.

        `predictions` are for the inputs and then the counterfactuals. An effect that was not measured is NaN.
        """
        both = self._with_counterfactuals(x, values)
        moved = np.tile(moved, (2, 1))
        effects = np.full(both.shape, np.nan)
        if self.use_gradients:
            numeric = self.perturber.numeric
            # The gradient is of the scores, not of the logits, so that it is in the units of `margins`.
            with np.errstate(invalid="ignore"):
                first_order = self.engine.gradients(both, predictions.decisions) * (moved - both)
            effects[:, numeric] = np.where(np.isfinite(first_order), first_order, 0.0)[:, numeric]
        probed = self.rng.permutation(self._probed_features)[:_MAX_PROBED_FEATURES]
        if len(probed):
            probes = np.tile(both, (len(probed), 1, 1))
            probes[np.arange(len(probed)), :, probed] = moved[:, probed].T
            after = margins(self.engine.ask(np.concatenate(probes)), np.tile(predictions.decisions, len(probed)))
            effects[:, probed] = (after.reshape(len(probed), -1) - margins(predictions, predictions.decisions)).T
        return effects[: len(x)], effects[len(x) :]

    def _global_phase(self, origins: Ints, x: Floats, iterations: int, seen: Seen) -> CandidatePairs:
        """Walk each seed towards the decision boundary until it has a flip, and return those that get one."""
        pairs = [CandidatePairs(origins[:0], x[:0], np.empty(0))]
        values = self.feature.values[:_MAX_PROTECTED_VALUES]
        for iteration in range(iterations):
            rows = np.arange(len(x))
            counterfactuals = self.feature.substitute(np.repeat(x, len(values), axis=0), np.tile(values, len(x)))
            predictions = self.engine.ask(np.concatenate([x, counterfactuals]))
            before = predictions[np.repeat(rows, len(values))]
            after = predictions[len(x) :]
            changed = differ(before, after, self.tolerance).reshape(len(x), -1)
            distances = np.abs(margins(after, before.decisions) - margins(before, before.decisions)).reshape(len(x), -1)
            distances[x[:, self.feature.column, None] == values] = -1
            # Each input is paired with a counterfactual that flips, or else with the one whose margin is farthest.
            partner = np.where(changed, np.inf, distances).argmax(axis=1)
            flipped = np.asarray(changed.any(axis=1))
            pairs.append(CandidatePairs(origins, x, values[partner]).take(_mark_seen(self._keys(x), flipped, seen)))
            if iteration == iterations - 1 or flipped.all():
                break
            rows = np.flatnonzero(~flipped)
            origins = origins[rows]
            x = x[rows]
            partner = partner[rows]
            pair_predictions = Predictions.join([predictions[rows], after[rows * len(values) + partner]])
            x = self._step_to_boundary(x, values[partner], pair_predictions)
        return CandidatePairs.join(pairs)

    def _step_to_boundary(self, x: Floats, values: Floats, predictions: Predictions) -> Floats:
        """Return the inputs after a step on the features that bring both sides of a pair nearer the boundary."""
        moved = self.perturber.step(x, _GLOBAL_STRIDE, self.rng)
        on_input, on_counterfactual = np.nan_to_num(self._effects(x, values, predictions, moved))
        pair_margins = margins(predictions, predictions.decisions).reshape(2, -1)
        max_decrease = pair_margins.max(axis=0)
        if predictions.output == "value":
            # A continuous prediction has no boundary, so the aim is to widen the gap between the two sides.
            sign = np.where(pair_margins[0] > pair_margins[1], 1, -1)[:, None]
            on_input = on_counterfactual = sign * (on_counterfactual - on_input)
            max_decrease = np.full(len(x), np.inf)
        effect = np.where(on_input * on_counterfactual >= 0, (on_input + on_counterfactual) / 2, 0.0)
        moved = np.where(effect > 0, self.perturber.reverse(x, moved), moved)
        decrease = np.where((moved != x) & self.perturber.mutable, np.abs(effect), 0.0)
        # The smallest steps are taken first, and no more than would carry both sides past the boundary.
        order = np.argsort(decrease, axis=1)
        sorted_totals = np.take_along_axis(decrease, order, 1).cumsum(axis=1)
        totals = np.take_along_axis(sorted_totals, np.argsort(order, axis=1), 1)
        chosen = (decrease > 0) & ((totals <= max_decrease[:, None]) | (totals == decrease))
        # Where the scores are flat, or are bare labels that no step changed, the step is random.
        stuck = ~chosen.any(axis=1, keepdims=True)
        at_random = stuck & self.perturber.mutable & (self.rng.random(x.shape) < 0.5)
        return np.where(chosen | at_random, moved, x)

    def _local_phase(self, starts: CandidatePairs, query_limit: int, seen: Seen) -> CandidatePairs:
        """Walk at random from each discriminatory input, and return the further ones that the walks meet."""

        def queries_left() -> int:
            return query_limit - self.engine.queries

        pairs = [starts.take(np.arange(0))]
        affordable_starts = queries_left() // (4 * self._effects_cost)
        origins, x, values = starts.take(np.arange(len(starts.x))[:affordable_starts])
        if not len(x):
            return pairs[0]
        predictions = self.engine.ask(self._with_counterfactuals(x, values))
        effects = self._effects(x, values, predictions, self.perturber.step(x, 1, self.rng))
        weights = _feature_weights(*effects, self.perturber.mutable)

        walk_count = min(max(queries_left() // (2 * _LOCAL_ROUNDS), 1), MAX_CELLS // x.shape[1])
        start_of_walk = np.arange(walk_count) % len(x)
        origins, x, values = CandidatePairs(origins, x, values).take(start_of_walk)
        weights = weights[start_of_walk]
        max_rounds = 2 * _LOCAL_ROUNDS * max(1, queries_left() // (2 * _LOCAL_ROUNDS * walk_count))
        for _ in range(max_rounds):
            pairs_left = queries_left() // 2
            if pairs_left <= walk_count // 10:
                break
            proposals = dict(list(self._propose(x, weights, seen).items())[:pairs_left])
            if not proposals:
                break
            walks, proposed = (np.array(field) for field in zip(*proposals.values(), strict=True))
            predictions = self.engine.ask(self._with_counterfactuals(proposed, values[walks]))
            changed = differ(predictions[: len(proposed)], predictions[len(proposed) :], self.tolerance)
            flipped = _mark_seen(list(proposals), changed, seen)
            pairs.append(CandidatePairs(origins[walks], proposed, values[walks]).take(flipped))
            # A walk that would step out of the discriminatory region stays where it is.
            x[walks[flipped]] = proposed[flipped]
        return CandidatePairs.join(pairs)

    def _propose(self, x: Floats, weights: Floats, seen: Seen) -> dict[bytes, tuple[int, Floats]]:
        """Return, by its key, an untried neighbour for each walk that comes upon one, with that walk's index.

        On the way, the walks in `x` move in place across known discriminatory inputs, which costs no query.
        """
        proposals: dict[bytes, tuple[int, Floats]] = {}
        walks = np.arange(len(x))
        for _ in range(_MAX_FREE_STEPS):
            # Dividing by exponential noise picks each feature in proportion to its weight.
            features = (weights[walks] / self.rng.exponential(size=(len(walks), x.shape[1]))).argmax(axis=1)
            moved = self.perturber.step(x[walks], 1, self.rng)
            neighbours = np.where(np.arange(x.shape[1]) == features[:, None], moved, x[walks])
            unserved = []
            for walk, neighbour, key in zip(walks.tolist(), neighbours, self._keys(neighbours), strict=True):
                if key not in seen and key not in proposals:
                    proposals[key] = walk, neighbour
                    continue
                unserved.append(walk)
                if seen.get(key):
                    x[walk] = neighbour
            if not unserved:
                break
            walks = np.array(unserved, np.int64)
        return proposals


def _feature_weights(on_input: Floats, on_counterfactual: Floats, mutable: Mask) -> Floats:
    """Return weights in inverse proportion to each feature's effect, capped so that none takes every step."""
    effects = np.abs(on_input) + np.abs(on_counterfactual)
    mean_effect = np.nanmean(effects[:, mutable], axis=1, keepdims=True)
    relative = np.where(np.isnan(effects), mean_effect, effects) / np.where(mean_effect > 0, mean_effect, 1.0)
    return np.asarray(mutable / (relative + 0.05))


def _mark_seen(keys: list[bytes], flipped: Mask, seen: Seen) -> Mask:
    """Add the inputs to `seen`, and return which are discriminatory and were not known to be."""
    is_new = np.zeros(len(keys), bool)
    for index, (key, is_flipped) in enumerate(zip(keys, flipped.tolist(), strict=True)):
        if not seen.get(key):
            seen[key] = is_new[index] = is_flipped
    return is_new
