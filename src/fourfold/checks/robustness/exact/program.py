"""The best cell as a mixed-integer program (Kantchelian, Tygar and Joseph 2016), solved by HiGHS.

Each cut has a binary that says the cell lies above it, and each leaf a share between 0 and 1. The paper ties the
leaves under one node to that node's cut; here all of a tree's leaves on one side of a cut are tied to it, which
admits the same cells and relaxes less.
"""

from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.robustness.exact.leaves import Leaves
from fourfold.stats.arrays import Ints

_TOLERANCE = 1e-5
"""The program asks for this much less, of the largest gain, so that HiGHS's own tolerance cannot lose a cell."""
_INFEASIBLE = 2


class Solved(NamedTuple):
    cell: Ints | None
    impossible: bool
    nodes: int


def solve(leaves: Leaves, least: float, nodes: int) -> Solved:
    """A cell that gains at least so much, or a proof that there is none, or at the limit of nodes neither.

    With no nodes it solves only the linear relaxation, whose cell is a guess.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    cuts, unit = int((leaves.shape - 1).sum()), leaves.gain.max()
    gains = np.append(np.zeros(cuts), leaves.gain / unit)
    matrix, most = _constraints(leaves)
    solved = milp(
        -gains,
        integrality=np.arange(len(gains)) < (cuts if nodes else 0),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(matrix, ub=most),
            LinearConstraint(gains, lb=(least - leaves.floor) / unit - _TOLERANCE),
        ],
        options={"node_limit": nodes, "mip_rel_gap": 1e9, "presolve": False},
    )
    spent = int(solved.mip_node_count or 0)
    if solved.x is None:
        return Solved(None, solved.status == _INFEASIBLE, spent)
    axis = np.arange(len(leaves.shape)).repeat(leaves.shape - 1)
    return Solved(np.bincount(axis[solved.x[:cuts] > 0.5], minlength=len(leaves.shape)), False, spent)


def _constraints(leaves: Leaves) -> tuple[Any, Any]:
    from scipy import sparse

    axes, per_axis = len(leaves.shape), leaves.shape - 1
    first, cuts, count = np.cumsum(per_axis) - per_axis, int(per_axis.sum()), len(leaves.gain)

    def block(rows: Ints, columns: Ints, height: int) -> Any:
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (height, cuts + count))

    def picks(columns: Ints) -> Any:
        return block(np.arange(len(columns)), columns, len(columns))

    later = np.setdiff1d(np.arange(cuts), first)
    tree = np.unique(leaves.tree, return_inverse=True)[1]
    parts = [(picks(later) - picks(later - 1), 0), (block(tree, cuts + np.arange(count), tree[-1] + 1), 1)]
    for above, edge in ((True, leaves.low), (False, leaves.high)):
        axis, leaf = np.nonzero((edge > 0) & (edge < leaves.shape[:, None]))
        cut, group = first[axis] + edge[axis, leaf] - 1, tree[leaf] * axes + axis
        # Within a tree and axis the rows run from the strictest cut on, and a leaf is in its own and all later ones.
        keys, example, row = np.unique(group * cuts + (cuts - 1 - cut if above else cut), True, True)
        spans = np.searchsorted(keys, (group + 1) * cuts) - row
        rows = (row - np.cumsum(spans) + spans).repeat(spans) + np.arange(spans.sum())
        shares = block(rows, cuts + leaf.repeat(spans), len(keys))
        parts.append((shares - picks(cut[example]), 0) if above else (shares + picks(cut[example]), 1))
    return sparse.vstack([part for part, _ in parts]), np.concatenate([np.full(p.shape[0], most) for p, most in parts])
