"""A model's treatment of each group, as a small Markov chain that is learnt from its traces (Sun et al. 2021).

A trace passes from the start through one state of each layer: a group, perhaps a cluster of values, and an outcome.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fourfold.record.basis import Extremes, Share
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA, Interval, wilson

State = tuple[int, int]
"""A layer, and the index of a state in it. The start is (0, 0)."""
_MIN_IN_CELL = 10
_EPSILONS = np.geomspace(1e-4, 0.25, 400)


@dataclass(frozen=True)
class MarkovChain:
    counts: list[Ints]
    """For each layer, the number of transitions from each of its states to each state of the next."""

    @property
    def states(self) -> int:
        return 1 + sum(counts.shape[1] for counts in self.counts)

    def transitions(self, layer: int) -> Floats:
        """Return the transition probabilities out of a layer. They are uniform from a state that was never visited."""
        counts = self.counts[layer]
        visits = counts.sum(axis=1, keepdims=True)
        return np.asarray(np.where(visits > 0, counts / np.maximum(visits, 1), 1 / counts.shape[1]))

    def reach(self, layer: int, target: State) -> Floats:
        """Return the probability of reaching `target` from each state of a layer.

        This solves r = A r, which takes one pass backwards since no trace returns to a layer.
        """
        target_layer, target_index = target
        reachability = np.eye(self.counts[target_layer - 1].shape[1])[target_index]
        for earlier in reversed(range(layer, target_layer)):
            reachability = self.transitions(earlier) @ reachability
        return np.asarray(reachability)

    def shortfall(self, epsilon: float, delta: float) -> float:
        """Return the factor by which the traces must grow to meet the sample bound; at most 1 where it is met."""
        return max(
            sample_bound(probabilities, self.states, epsilon, delta) / max(int(from_state.sum()), 1)
            for layer, counts in enumerate(self.counts)
            for from_state, probabilities in zip(counts, self.transitions(layer), strict=True)
        )

    def accuracy(self, delta: float) -> float | None:
        """Return the least epsilon whose sample bound the traces meet, or None if there is none of any use."""
        first = bisect_left(_EPSILONS.tolist(), True, key=lambda epsilon: self.shortfall(epsilon, delta) <= 1)
        return float(_EPSILONS[first]) if first < len(_EPSILONS) else None


def learn(traces: Sequence[Ints], sizes: Sequence[int]) -> MarkovChain:
    """Return the chain, given for each layer after the start the traces' states in it, and its number of states."""
    layers = zip([np.zeros(len(traces[0]), np.int64), *traces], [1, *sizes], strict=True)
    counts = [
        np.bincount(sources * width + targets, minlength=height * width).reshape(height, width)
        for (sources, height), (targets, width) in pairwise(layers)
    ]
    return MarkovChain(counts)


def sample_bound(probabilities: Floats, states: int, epsilon: float, delta: float) -> float:
    """Return the visits that put a state's probabilities within epsilon, at confidence 1 - delta over all states.

    It goes by the successor whose probability is nearest a half. The paper's code takes the farthest, which is always
    an impossible one, and so stops some thirty times too soon.
    """
    nearest = float(np.abs(0.5 - probabilities).min())
    return 2 / epsilon**2 * math.log(2 * states / delta) * (0.25 - (nearest - 2 * epsilon / 3) ** 2)


def for_gap(accuracy: float, risk: float) -> tuple[float, float]:
    """Return the epsilon and delta under which a difference of two probabilities has this accuracy, at this risk."""
    return accuracy / 2, 1 - math.sqrt(1 - risk)


def two_means(values: Floats) -> float:
    """Return the highest value of the lower cluster, in the split into two with the least variance within them."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < 2 or ordered[0] == ordered[-1]:
        return math.inf
    scaled = ordered / np.abs(ordered).max()
    lower_sizes = np.arange(1, len(ordered))
    between_variance = np.cumsum(scaled - scaled.mean())[:-1] ** 2 / (lower_sizes * (len(ordered) - lower_sizes))
    return float(ordered[between_variance.argmax()])


def _widest_gap(hits: Ints, totals: Ints, alpha: float) -> Interval:
    shares = [Share(hits=k, total=n) for k, n in zip(hits.tolist(), totals.tolist(), strict=True) if n >= _MIN_IN_CELL]
    return Extremes(kind="widest_gap", of=[*shares]).interval(alpha) if len(shares) > 1 else Interval(0.0, 0.0, 1.0)


def _weighted(weights: Sequence[Interval], gaps: Sequence[Interval]) -> Interval:
    value, low, high = (np.array(weights) * np.array(gaps)).sum(axis=0).tolist()
    return Interval(value, low, min(high, 1.0))


def feature_sensitivity(upper: Mask, groups: Ints, favored: Mask) -> Interval:
    """Return the gap between groups within each of a feature's two clusters, weighted by the clusters' sizes."""
    group_count = int(groups.max()) + 1
    weights = []
    gaps = []
    for cluster in (~upper, upper):
        hits = np.bincount(groups[cluster & favored], minlength=group_count)
        totals = np.bincount(groups[cluster], minlength=group_count)
        gaps.append(_widest_gap(hits, totals, ALPHA / 3))
        weights.append(wilson(float(cluster.mean()), len(cluster), ALPHA / 3))
    return _weighted(weights, gaps)


def neuron_sensitivity(upper: Mask, groups: Ints, favored: Mask) -> Interval:
    """Return the sum over a neuron's states i of reach(start, i) × reach(i, favorable) × the gap in reach(group, i).

    The first two make the share of traces that pass through i and are favored, and both states have the same gap.
    """
    totals = np.bincount(groups)
    gap = _widest_gap(np.bincount(groups[upper], minlength=len(totals)), totals, ALPHA / 2)
    return _weighted([wilson(float(favored.mean()), len(favored), ALPHA / 2)], [gap])
