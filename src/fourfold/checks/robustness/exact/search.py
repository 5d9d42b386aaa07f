"""Finding a cell where another class may win, or proving that there is none, by the cheapest means that settles it.

In turn: the bound from each tree's best leaf; enumeration, where the cells are few; coordinate ascent; and branch and
bound over the features' intervals, with HiGHS for what that leaves.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.leaves import Leaves
from fourfold.checks.robustness.exact.program import solve_milp
from fourfold.checks.robustness.exact.prover import FlipMargin
from fourfold.stats.arrays import Ints

CellSearch = Generator[Ints, None, bool]
"""It yields cells to put to the model, by point and axis, and returns whether no other cell can change the decision."""

MAX_CELLS = 50_000
"""A grid of up to this many cells is enumerated."""
CLIMBS = 4
"""The random starts of coordinate ascent."""
FREE_BRANCHES = 50
"""The branches that each row has to itself."""
MAX_BRANCHES = 5000
"""The branches that a row may then draw from the budget that all rows share."""
MAX_TIES = 5000
MAX_MILP_NODES = 100
MAX_MILP_LEAVES = 3000
BOUNDS_PER_NODE = 20_000
"""A branch over this many leaves times axes costs about as much again as a small one."""


@dataclass
class NodeBudget:
    """The nodes left for hard rows. All draw on it, in a fixed order."""

    left: float


def search_cells(leaves: Leaves, flip: FlipMargin, rng: np.random.Generator, budget: NodeBudget) -> CellSearch:
    if leaves.bound() < flip.possible:
        return True
    if leaves.n_cells > MAX_CELLS:
        for _ in range(CLIMBS):
            corner = rng.integers(2, size=len(leaves.shape)) * (leaves.shape - 1)
            cell, margin = leaves.coordinate_ascent(corner)
            if margin > flip.certain:
                yield leaves.feature_cells(cell[:, None])
                return False
    stack = [leaves]
    if (proven := (yield from _branch_and_bound(stack, flip, FREE_BRANCHES, NodeBudget(np.inf)))) is not None:
        return proven
    # Branching suits deep trees on few features. Where shallow ones share many, a linear relaxation is far tighter.
    if (yield from _milp(leaves, flip, budget, max_nodes=0)):
        return True
    if (proven := (yield from _branch_and_bound(stack, flip, MAX_BRANCHES, budget))) is not None:
        return proven
    return (yield from _milp(leaves, flip, budget, MAX_MILP_NODES))


def _enumerate(leaves: Leaves, flip: FlipMargin) -> CellSearch:
    margins = leaves.all_margins()
    surely_flips = margins.max() > flip.certain
    may_flip = np.array([margins.argmax()]) if surely_flips else np.flatnonzero(margins >= flip.possible)
    if len(may_flip):
        best = may_flip[np.argsort(-margins[may_flip], kind="stable")[:MAX_TIES]]
        yield leaves.feature_cells(best // leaves.strides[:, None] % leaves.shape[:, None])
    return not surely_flips and len(may_flip) <= MAX_TIES


def _branch_and_bound(
    stack: list[Leaves], flip: FlipMargin, branches: int, budget: NodeBudget
) -> Generator[Ints, None, bool | None]:
    """Search depth first, the more promising half first. At a limit, return None and leave the rest on the stack."""
    while stack:
        if stack[-1].n_cells <= MAX_CELLS:
            if not (yield from _enumerate(stack.pop(), flip)):
                return False
            continue
        if not branches or budget.left <= 0:
            return None
        leaves = stack.pop()
        branches -= 1
        budget.left -= 1 + leaves.low.size / BOUNDS_PER_NODE
        axis, cut = _branching_cut(leaves)
        start, stop = np.zeros_like(leaves.shape), leaves.shape
        is_axis = np.arange(len(leaves.shape)) == axis
        halves = leaves.within(start, np.where(is_axis, cut, stop)), leaves.within(np.where(is_axis, cut, start), stop)
        stack += sorted((half for half in halves if half.bound() >= flip.possible), key=Leaves.bound)
    return True


def _branching_cut(leaves: Leaves) -> tuple[int, int]:
    """Return the axis and cut that most divide the trees' best leaves, so that the bound falls on both sides of it."""
    best = np.flatnonzero(leaves.gain == np.maximum.reduceat(leaves.gain, leaves.tree_starts).repeat(leaves.tree_sizes))
    total_gain = leaves.gain[best].sum()
    weights = np.tile(leaves.gain[best], len(leaves.shape))
    offsets = leaves.axis_offsets
    begun, ended = (
        np.cumsum(np.bincount((edge[:, best] + offsets[:, None]).ravel(), weights, leaves.n_edges))
        for edge in (leaves.low, leaves.high)
    )
    of_earlier_axes = (np.arange(len(offsets)) * total_gain).repeat(leaves.shape + 1)
    gain_below = ended - of_earlier_axes
    gain_above = of_earlier_axes + total_gain - np.append(0, begun[:-1])
    smoothing = 0.01 * leaves.gain.max()
    scores = (gain_below + smoothing) * (gain_above + smoothing)
    scores[offsets] = scores[offsets + leaves.shape] = -1
    axis = int(np.searchsorted(offsets, scores.argmax(), side="right") - 1)
    return axis, int(scores.argmax() - offsets[axis])


def _milp(leaves: Leaves, flip: FlipMargin, budget: NodeBudget, max_nodes: int) -> CellSearch:
    if budget.left <= 0 or len(leaves.gain) > MAX_MILP_LEAVES:
        return False
    solution = solve_milp(leaves, flip.possible, max_nodes)
    # The cost, found by trial, in branches of our own. HiGHS spends long on cutting planes before its first node.
    budget.left -= len(leaves.gain) * (20 + solution.nodes if max_nodes else 0.2)
    if solution.cell is not None:
        cell, margin = leaves.coordinate_ascent(solution.cell)
        if margin >= flip.possible:
            yield leaves.feature_cells(cell[:, None])
    return solution.infeasible
