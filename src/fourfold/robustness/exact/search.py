"""Finding a cell where a rival class may win, or proving that there is none, by the cheapest means that settles it.

In turn: the bound from each tree's best leaf; every cell, where they are few; a climb; branch and bound over the
features' intervals; and HiGHS.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fourfold.robustness.exact.leaves import Leaves
from fourfold.robustness.exact.program import solve
from fourfold.robustness.exact.rule import Bar
from fourfold.stats.arrays import Ints

Candidates = Generator[Ints, None, bool]
"""Yields cells to put to the model, by point and axis. Returns whether no other cell can change the decision."""

MOST_CELLS = 100_000
MOST_BRANCHES = 100
_MOST_TIES, _CLIMBS, _NODES, _MOST_LEAVES = 5000, 6, 200, 10_000
_CORNER_AXES = 12


@dataclass
class Work:
    """What is left for the hard rows, in leaves visited. All rows draw on it, in a fixed order."""

    left: float


def candidates(leaves: Leaves, bar: Bar, rng: np.random.Generator, work: Work) -> Candidates:
    if leaves.bound() < bar.maybe:
        return True
    if _is_small(leaves):
        return (yield from _every_cell(leaves, bar))
    for _ in range(_CLIMBS):
        cell, gain = leaves.climb(rng.integers(2, size=len(leaves.shape)) * (leaves.shape - 1))
        if gain > bar.surely:
            yield leaves.name(cell[:, None])
            return False
    if (yield from _branch(leaves, bar, work)):
        return True
    return (yield from _program(leaves, bar, work))


def _is_small(leaves: Leaves) -> bool:
    return leaves.cells <= MOST_CELLS


def _every_cell(leaves: Leaves, bar: Bar) -> Candidates:
    gains = leaves.grid()
    sure = gains.max() > bar.surely
    close = gains.argmax(keepdims=True) if sure else np.flatnonzero(gains >= bar.maybe)
    if len(close):
        best = close[np.argsort(-gains[close], kind="stable")[:_MOST_TIES]]
        yield leaves.name(best // leaves.strides[:, None] % leaves.shape[:, None])
    return not sure and len(close) <= _MOST_TIES


def _branch(whole: Leaves, bar: Bar, work: Work) -> Candidates:
    """Depth first, and the more promising half first."""
    parts, branches = [whole], 0
    while parts:
        leaves = parts.pop()
        if _is_small(leaves):
            if not (yield from _every_cell(leaves, bar)):
                return False
            continue
        branches += 1
        if branches > MOST_BRANCHES or work.left <= 0:
            return False
        work.left -= len(leaves.gain)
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


def _program(leaves: Leaves, bar: Bar, work: Work) -> Candidates:
    if work.left <= 0 or len(leaves.gain) > _MOST_LEAVES:
        return False
    solved = solve(leaves, bar.maybe, _NODES)
    work.left -= len(leaves.gain) * (1 + solved.nodes)
    if solved.cell is not None:
        yield leaves.name(leaves.climb(solved.cell)[0][:, None])
    return solved.impossible
