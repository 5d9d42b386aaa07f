"""Optimal transport between two groups: exactly, or block by block in bounded memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fourfold.checks.fairness.flips.points import Points, apart, distances
from fourfold.stats.arrays import Floats, Ints, Mask

BLOCK = 128
SWEEPS = 12
_RANDOM_SWEEPS = 2
_MAX_REPEATED = 600
_OFFERS = 10
"""Routes that each row may add to the linear programme in one round."""


@dataclass(frozen=True)
class Plan:
    """Pairs of rows, one from each group. Where sizes differ, a row is shared among several pairs."""

    source: Ints
    target: Ints
    mass: Floats
    """Sums to 1, and to the same for every source row."""

    def cost(self, a: Points, b: Points) -> float:
        return float(self.mass @ apart(a[self.source], b[self.target]) ** 2)


def exact(a: Points, b: Points) -> Plan:
    """The cheapest plan that gives equal weight to all the rows of a group. It holds every pair's cost at once."""
    from scipy.optimize import linear_sum_assignment

    costs, size = distances(a, b) ** 2, max(len(a), len(b))
    costs /= costs.mean() or 1.0
    # Where one size divides the other, repeating the smaller group's rows makes it an assignment.
    if size % min(len(a), len(b)) or (len(a) != len(b) and size > _MAX_REPEATED):
        return _programme(costs)
    source, target = np.arange(size) % len(a), np.arange(size) % len(b)
    return _one_to_one(source, target[linear_sum_assignment(_slack(costs)[np.ix_(source, target)])[1]])


def in_blocks(a: Points, b: Points, rng: np.random.Generator, sweeps: int = SWEEPS) -> Plan:
    """From a random matching, each sweep cuts the pairs into blocks of near ones and rematches each block exactly.

    The cost never rises, and the cuts fall elsewhere each time. The smaller group's rows are repeated.
    """
    from scipy.optimize import linear_sum_assignment

    size = max(len(a), len(b))
    source, target = np.resize(rng.permutation(len(a)), size), np.resize(rng.permutation(len(b)), size)
    for sweep in range(sweeps if size > BLOCK else 1):
        here, there, pairs = a[source], b[target], rng.permutation(size)
        # Random blocks each span both groups, and so lay out the map as a whole before near ones refine it.
        at_random = np.array_split(pairs, math.ceil(size / BLOCK))
        for block in at_random if sweep < _RANDOM_SWEEPS else _blocks(here, there, pairs, rng):
            # The L1 cost has many ties, which the solver would settle by the order that the cuts left.
            ours, theirs = rng.permutation(block), rng.permutation(block)
            costs = distances(here[ours], there[theirs]) ** 2
            target[ours] = target[theirs[linear_sum_assignment(_reduced(costs))[1]]]
    return _one_to_one(source, target)


def _blocks(here: Points, there: Points, pairs: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """Cuts the pairs in two, by which of two random ones they are nearer to, until the parts fit a block."""
    if len(pairs) <= BLOCK:
        yield pairs
        return
    poles = pairs[rng.integers(len(pairs), size=2)]
    far = distances(here[poles], here[pairs]) + distances(there[poles], there[pairs])
    order = np.lexsort((rng.random(len(pairs)), far[0] - far[1]))
    blocks = math.ceil(len(pairs) / BLOCK)
    for part in np.split(pairs[order], [len(pairs) * (blocks // 2) // blocks]):
        yield from _blocks(here, there, part, rng)


def _one_to_one(source: Ints, target: Ints) -> Plan:
    copies = np.bincount(source)
    return Plan(source, target, 1 / (copies[source] * len(copies)))


def _reduced(costs: Floats) -> Floats:
    """A constant off a row or a column changes no plan's rank, and the solvers finish sooner without them."""
    reduced: Floats = costs - costs.mean(axis=1, keepdims=True)
    reduced -= reduced.mean(axis=0)
    return reduced


def _programme(costs: Floats) -> Plan:
    """The transport programme over a few routes, adding those that its prices show to be cheaper until none is."""
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    n, m = costs.shape
    routes = _cheapest(_slack(costs), 2 * _OFFERS)
    # Walking down both groups in step makes a plan, so the programme is feasible from the start.
    steps = np.union1d(np.arange(n) * m, np.arange(m) * n)
    routes[steps // m, steps // n] = True
    while True:
        source, target = np.nonzero(routes)
        ends = np.concatenate([source, n + target]), np.tile(np.arange(len(source)), 2)
        solved = linprog(
            costs[routes],
            A_eq=coo_array((np.ones(2 * len(source)), ends)),
            b_eq=np.repeat([m, n], [n, m]),
            method="highs-ipm",
            options={"presolve": False},
        )
        if not solved.success:
            raise ArithmeticError(f"the transport programme was not solved: {solved.message}")
        slack = costs - solved.eqlin.marginals[:n, None] - solved.eqlin.marginals[n:]
        if not (slack[~routes] < -1e-7).any():
            # With whole amounts at both ends, every corner of the programme is whole.
            used = solved.x > 0.5
            return Plan(source[used], target[used], np.rint(solved.x[used]) / (n * m))
        routes |= _cheapest(np.where(routes, np.inf, slack), _OFFERS)


def _slack(costs: Floats) -> Floats:
    """Costs less Sinkhorn's prices, which are near enough to the exact ones to point out the likely routes."""
    slack = _reduced(costs)
    for blur in 0.3 * 0.4 ** np.arange(6):
        slack -= slack.min(axis=1, keepdims=True)
        slack -= slack.min(axis=0)
        kernel, v = np.exp(-np.minimum(slack / blur, 50)), np.ones(slack.shape[1])
        for _ in range(40):
            u = 1 / (len(kernel) * (kernel @ v))
            v = 1 / (len(v) * (u @ kernel))
        slack -= blur * (np.log(u)[:, None] + np.log(v))
    return slack


def _cheapest(slack: Floats, count: int) -> Mask:
    """The lowest few of each row and of each column. Ties fall at random, or like rows would all pick the same."""
    slack = slack + 1e-9 * np.random.default_rng(0).random(slack.shape)
    chosen = np.zeros(slack.shape, bool)
    for axis, length in enumerate(slack.shape):
        lowest = np.argpartition(slack, min(count, length) - 1, axis).take(range(min(count, length)), axis)
        np.put_along_axis(chosen, lowest, True, axis)
    return chosen
