"""The best cell as a mixed-integer linear program (Kantchelian, Tygar and Joseph 2016), solved by HiGHS.

Each cut has a binary variable that says the cell lies above it, and each leaf a variable between 0 and 1. The paper
ties the leaves under one node to that node's cut. Here all of a tree's leaves on one side of a cut are tied to it,
which admits the same cells and has a tighter relaxation.
"""

from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.robustness.exact.leaves import Leaves
from fourfold.stats.arrays import Ints

TOLERANCE = 1e-5
"""The program asks for this much less, of the largest gain, so that HiGHS's own tolerance cannot lose a cell."""
_STATUS_INFEASIBLE = 2


class MilpSolution(NamedTuple):
    cell: Ints | None
    infeasible: bool
    nodes: int


def solve_milp(leaves: Leaves, min_margin: float, max_nodes: int) -> MilpSolution:
    """Return a cell with at least this margin, or a proof that there is none, or at the limit of nodes neither.

    With no nodes it solves only the linear relaxation, whose cell is a guess.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    n_cuts = int((leaves.shape - 1).sum())
    scale = leaves.gain.max()
    gains = np.append(np.zeros(n_cuts), leaves.gain / scale)
    matrix, upper_bounds = _constraints(leaves)
    result = milp(
        -gains,
        integrality=np.arange(len(gains)) < (n_cuts if max_nodes else 0),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(matrix, ub=upper_bounds),
            LinearConstraint(gains, lb=(min_margin - leaves.floor) / scale - TOLERANCE),
        ],
        options={"node_limit": max_nodes, "mip_rel_gap": 1e9, "presolve": False},
    )
    nodes = int(result.mip_node_count or 0)
    if result.x is None:
        return MilpSolution(None, result.status == _STATUS_INFEASIBLE, nodes)
    axis_of_cut = np.arange(len(leaves.shape)).repeat(leaves.shape - 1)
    cell = np.bincount(axis_of_cut[result.x[:n_cuts] > 0.5], minlength=len(leaves.shape))
    return MilpSolution(cell, False, nodes)


def _constraints(leaves: Leaves) -> tuple[Any, Any]:
    """Return a sparse matrix over the cuts' variables and then the leaves', and the upper bound of each of its rows."""
    from scipy import sparse

    n_axes = len(leaves.shape)
    n_leaves = len(leaves.gain)
    cuts_per_axis = leaves.shape - 1
    n_cuts = int(cuts_per_axis.sum())
    first_cuts = np.cumsum(cuts_per_axis) - cuts_per_axis

    def ones_at(rows: Ints, columns: Ints, height: int) -> Any:
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), (height, n_cuts + n_leaves))

    def select(columns: Ints) -> Any:
        return ones_at(np.arange(len(columns)), columns, len(columns))

    later_cuts = np.setdiff1d(np.arange(n_cuts), first_cuts)
    tree = np.unique(leaves.tree, return_inverse=True)[1]
    cuts_are_ordered = select(later_cuts) - select(later_cuts - 1)
    one_leaf_per_tree = ones_at(tree, n_cuts + np.arange(n_leaves), tree[-1] + 1)
    blocks = [(cuts_are_ordered, 0), (one_leaf_per_tree, 1)]
    for is_above, edge in ((True, leaves.low), (False, leaves.high)):
        axis, leaf = np.nonzero((edge > 0) & (edge < leaves.shape[:, None]))
        cut = first_cuts[axis] + edge[axis, leaf] - 1
        group = tree[leaf] * n_axes + axis
        # Within a tree and axis the rows run from the strictest cut on, and a leaf is in its own and all later ones.
        strictness = n_cuts - 1 - cut if is_above else cut
        keys, first_with_key, first_row = np.unique(group * n_cuts + strictness, return_index=True, return_inverse=True)
        n_rows = np.searchsorted(keys, (group + 1) * n_cuts) - first_row
        rows = (first_row - np.cumsum(n_rows) + n_rows).repeat(n_rows) + np.arange(n_rows.sum())
        leaf_sums = ones_at(rows, n_cuts + leaf.repeat(n_rows), len(keys))
        cut_variables = select(cut[first_with_key])
        blocks.append((leaf_sums - cut_variables, 0) if is_above else (leaf_sums + cut_variables, 1))
    upper_bounds = np.concatenate([np.full(block.shape[0], bound) for block, bound in blocks])
    return sparse.vstack([block for block, _ in blocks]), upper_bounds
