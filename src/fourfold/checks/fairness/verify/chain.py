"""How does a model treat each group, as a small Markov chain learnt from its traces (Sun et al. 2021)?

A trace passes from the start through one state of each layer: a group, perhaps a cluster of values, an outcome.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fourfold.record.basis import Extremes, Share
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval, wilson

State = tuple[int, int]
"""A layer and a place in it. The start is (0, 0)."""
_MIN_IN_CELL = 10
_EPSILONS = np.geomspace(1e-4, 0.25, 400)


@dataclass(frozen=True)
class Chain:
    counts: list[Ints]
    """The moves from each layer to the next."""

    @property
    def states(self) -> int:
        return 1 + sum(moves.shape[1] for moves in self.counts)

    def chances(self, layer: int) -> Floats:
        """Of each move out of a layer. From a state that was never visited, all are alike."""
        moves = self.counts[layer]
        visits = moves.sum(axis=1, keepdims=True)
        return np.asarray(np.where(visits > 0, moves / np.maximum(visits, 1), 1 / moves.shape[1]))

    def reach(self, layer: int, target: State) -> Floats:
        """From each state of a layer. It solves r = A r, which takes one pass backwards as no trace returns."""
        reached = np.eye(self.counts[target[0] - 1].shape[1])[target[1]]
        for before in reversed(range(layer, target[0])):
            reached = self.chances(before) @ reached
        return np.asarray(reached)

    def shortfall(self, epsilon: float, delta: float) -> float:
        """By what factor the traces must grow to meet the sample bound in every state; at most 1 where it is met."""
        return max(
            sample_bound(chances, self.states, epsilon, delta) / max(int(moves.sum()), 1)
            for layer, counts in enumerate(self.counts)
            for moves, chances in zip(counts, self.chances(layer), strict=True)
        )

    def accuracy(self, delta: float) -> float | None:
        """The least epsilon whose bound the traces meet, if there is one of any use."""
        first, last = 0, len(_EPSILONS)
        while first < last:
            middle = (first + last) // 2
            first, last = (first, middle) if self.shortfall(_EPSILONS[middle], delta) <= 1 else (middle + 1, last)
        return float(_EPSILONS[first]) if first < len(_EPSILONS) else None


def learn(traces: Sequence[Ints], sizes: Sequence[int]) -> Chain:
    """From each trace's place in each layer after the start, and the number of states in those layers."""
    layers = zip([np.zeros(len(traces[0]), np.int64), *traces], [1, *sizes], strict=True)
    return Chain([np.bincount(a * n + b, minlength=m * n).reshape(m, n) for (a, m), (b, n) in pairwise(layers)])


def sample_bound(chances: Floats, states: int, epsilon: float, delta: float) -> float:
    """The visits after which a state's chances are within epsilon, with confidence 1 - delta over all states.

    It goes by the successor whose chance is nearest a half. The paper's code takes the farthest, which is always
    an impossible one, and so stops some thirty times too soon.
    """
    nearest = float(np.abs(0.5 - chances).min())
    return 2 / epsilon**2 * math.log(2 * states / delta) * (0.25 - (nearest - 2 * epsilon / 3) ** 2)


def for_gap(accuracy: float, risk: float) -> tuple[float, float]:
    """The epsilon and delta under which a difference of two chances has this accuracy, at this risk."""
    return accuracy / 2, 1 - math.sqrt(1 - risk)


def two_means(values: Floats) -> float:
    """The highest value of the lower of the two clusters with the least variance within them."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        return math.inf
    scaled, below = ordered / np.abs(ordered).max(), np.arange(1, len(ordered))
    between = np.cumsum(scaled - scaled.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    return float(ordered[between.argmax()])


def _widest_gap(hits: Ints, totals: Ints, alpha: float) -> Interval:
    shares = [Share(hits=k, total=n) for k, n in zip(hits.tolist(), totals.tolist(), strict=True) if n >= _MIN_IN_CELL]
    return Extremes(kind="widest_gap", of=[*shares]).interval(alpha) if len(shares) > 1 else Interval(0.0, 0.0, 1.0)


def _weighted(weights: Sequence[Interval], gaps: Sequence[Interval]) -> Interval:
    value, low, high = (np.array(weights) * np.array(gaps)).sum(axis=0).tolist()
    return Interval(value, low, min(high, 1.0))


def feature_sensitivity(upper: Mask, groups: Ints, favored: Mask) -> Interval:
    """The gap between groups within each of a feature's two clusters, weighted by the clusters' sizes."""
    size, sides = int(groups.max()) + 1, (~upper, upper)
    gaps = [
        _widest_gap(
            np.bincount(groups[side & favored], minlength=size), np.bincount(groups[side], minlength=size), ALPHA / 3
        )
        for side in sides
    ]
    return _weighted([wilson(float(side.mean()), len(side), ALPHA / 3) for side in sides], gaps)


def neuron_sensitivity(upper: Mask, groups: Ints, favored: Mask) -> Interval:
    """Over a neuron's two states i: reach(start, i) reach(i, favorable), times the widest gap in reach(group, i).

    The first two make the share of traces that pass through i and are favored, and both states have the same gap.
    """
    totals = np.bincount(groups)
    gap = _widest_gap(np.bincount(groups[upper], minlength=len(totals)), totals, ALPHA / 2)
    return _weighted([wilson(float(favored.mean()), len(favored), ALPHA / 2)], [gap])
