"""Finding a cell where a rival class may win, or proving that there is none, by the cheapest means that settles it.

In turn: the bound from each tree's best leaf; every cell, where they are few; a climb; and branch and bound
over the features' intervals, with HiGHS for what that leaves.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.leaves import Leaves
from fourfold.checks.robustness.exact.program import solve
from fourfold.checks.robustness.exact.rule import Bar
from fourfold.stats.arrays import Ints

Candidates = Generator[Ints, None, bool]
"""Yields cells to put to the model, by point and axis. Returns whether no other cell can change the decision."""

MAX_CELLS, CLIMBS = 50_000, 4
FREE_BRANCHES, MAX_BRANCHES = 50, 5000
"""Each row has the first number to itself, and may draw up to the second from what all rows share."""
_MAX_TIES, _HIGHS_NODES, _HIGHS_LEAVES = 5000, 100, 3000
_NODE = 20_000
"""A branch over this many leaves times axes costs about as much again as a small one."""


@dataclass
class Work:
    """The nodes left for hard rows. All draw on it, in a fixed order."""

    left: float


def candidates(leaves: Leaves, bar: Bar, rng: np.random.Generator, work: Work) -> Candidates:
    if leaves.bound() < bar.maybe:
        return True
    for _ in range(CLIMBS * (leaves.cells > MAX_CELLS)):
        cell, gain = leaves.climb(rng.integers(2, size=len(leaves.shape)) * (leaves.shape - 1))
        if gain > bar.surely:
            yield leaves.name(cell[:, None])
            return False
    parts = [leaves]
    if (settled := (yield from _branch(parts, bar, FREE_BRANCHES, Work(np.inf)))) is not None:
        return settled
    # Branching suits deep trees on few features. Where shallow ones share many, a linear relaxation is far tighter.
    if (yield from _program(leaves, bar, work, 0)):
        return True
    if (settled := (yield from _branch(parts, bar, MAX_BRANCHES, work))) is not None:
        return settled
    return (yield from _program(leaves, bar, work, _HIGHS_NODES))


def _every_cell(leaves: Leaves, bar: Bar) -> Candidates:
    gains = leaves.grid()
    sure = gains.max() > bar.surely
    close = np.array([gains.argmax()]) if sure else np.flatnonzero(gains >= bar.maybe)
    if len(close):
        best = close[np.argsort(-gains[close], kind="stable")[:_MAX_TIES]]
        yield leaves.name(best // leaves.strides[:, None] % leaves.shape[:, None])
    return not sure and len(close) <= _MAX_TIES


def _branch(parts: list[Leaves], bar: Bar, branches: int, work: Work) -> Generator[Ints, None, bool | None]:
    """Depth first, and the more promising half first. At the limit it returns None, and `parts` are those left."""
    while parts:
        if parts[-1].cells <= MAX_CELLS:
            if not (yield from _every_cell(parts.pop(), bar)):
                return False
            continue
        if not branches or work.left <= 0:
            return None
        leaves, branches = parts.pop(), branches - 1
        work.left -= 1 + leaves.low.size / _NODE
        axis, cut = _dispute(leaves)
        start, stop, at = np.zeros_like(leaves.shape), leaves.shape, np.arange(len(leaves.shape)) == axis
        halves = leaves.within(start, np.where(at, cut, stop)), leaves.within(np.where(at, cut, start), stop)
        parts += sorted((half for half in halves if half.bound() >= bar.maybe), key=Leaves.bound)
    return True


def _dispute(leaves: Leaves) -> tuple[int, int]:
    """The cut that most divides the trees' best leaves, so that the bound falls on both sides of it."""
    best = np.flatnonzero(leaves.gain == np.maximum.reduceat(leaves.gain, leaves.starts).repeat(leaves.sizes))
    weight = np.tile(leaves.gain[best], len(leaves.shape))
    shift, size = np.cumsum(leaves.shape + 1) - leaves.shape - 1, int((leaves.shape + 1).sum())
    begun, ended = (
        np.cumsum(np.bincount((edge[:, best] + shift[:, None]).ravel(), weight, size))
        for edge in (leaves.low, leaves.high)
    )
    before = (np.arange(len(shift)) * leaves.gain[best].sum()).repeat(leaves.shape + 1)
    below, above = ended - before, before + leaves.gain[best].sum() - np.append(0, begun[:-1])
    little = 0.01 * leaves.gain.max()
    score = (below + little) * (above + little)
    score[shift] = score[shift + leaves.shape] = -1
    axis = int(np.searchsorted(shift, score.argmax(), side="right") - 1)
    return axis, int(score.argmax() - shift[axis])


def _program(leaves: Leaves, bar: Bar, work: Work, nodes: int) -> Candidates:
    if work.left <= 0 or len(leaves.gain) > _HIGHS_LEAVES:
        return False
    solved = solve(leaves, bar.maybe, nodes)
    # By trial, in branches of our own: HiGHS spends long on cutting planes before its first node.
    work.left -= len(leaves.gain) * (20 + solved.nodes if nodes else 0.2)
    if solved.cell is not None:
        cell, gain = leaves.climb(solved.cell)
        if gain >= bar.maybe:
            yield leaves.name(cell[:, None])
    return solved.impossible
