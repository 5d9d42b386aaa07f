"""One row against one other class: the row's leaves as boxes of cells, each adding to that class's margin."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Leaves:
    """Leaves over a grid whose cells are numbered from 0 on each axis.

    A cell's margin is the floor plus the gains of the leaves that hold it. A tree's leaves do not overlap, and gains
    are positive: each tree's worst leaves are left out, and counted in the floor.
    """

    tree: Ints
    """Each leaf's tree, in ascending order."""
    gain: Floats
    low: Ints
    """By axis and leaf, the first cell that the leaf holds."""
    high: Ints
    """By axis and leaf, the first cell beyond it."""
    cell_ids: list[Ints]
    """For each axis and cell of this grid, its number among the feature's own cells."""
    floor: float

    @cached_property
    def shape(self) -> Ints:
        return np.array([len(ids) for ids in self.cell_ids], np.int64)

    @cached_property
    def tree_starts(self) -> Ints:
        """The first leaf of each tree."""
        return np.flatnonzero(np.diff(self.tree, prepend=-1))

    @property
    def tree_sizes(self) -> Ints:
        return np.diff(self.tree_starts, append=len(self.gain))

    @property
    def strides(self) -> Ints:
        """The strides of the flattened grid."""
        return np.cumprod([1, *self.shape[::-1]])[-2::-1]

    @property
    def n_cells(self) -> int:
        return math.prod(map(len, self.cell_ids))

    @property
    def axis_offsets(self) -> Ints:
        """Where each axis begins when the cells' edges of all the axes are laid end to end."""
        return np.cumsum(self.shape + 1) - self.shape - 1

    @property
    def n_edges(self) -> int:
        return int((self.shape + 1).sum())

    def bound(self) -> float:
        """Return the margin that a cell would have if every tree could give its best leaf."""
        return self.floor + float(np.maximum.reduceat(self.gain, self.tree_starts).sum() if len(self.gain) else 0)

    def feature_cells(self, cells: Ints) -> Ints:
        """Return the features' own cells, by point and axis, for this grid's cells, by axis and point."""
        by_axis = [ids[positions] for ids, positions in zip(self.cell_ids, cells, strict=True)]
        return np.array(by_axis, np.int64).reshape(cells.shape).T

    def within(self, start: Ints, stop: Ints, keep: Mask | None = None) -> "Leaves":
        """Return a part of the grid, in which neighbouring cells that no leaf tells apart are merged."""
        low, high = np.maximum(self.low, start[:, None]), np.minimum(self.high, stop[:, None])
        inside = np.flatnonzero((low < high).all(axis=0) & (True if keep is None else keep))
        low, high = low.take(inside, 1), high.take(inside, 1)
        gain = self.gain.take(inside)
        covers_all = ((low == start[:, None]) & (high == stop[:, None])).all(axis=0)
        rest = np.flatnonzero(~covers_all)
        floor = self.floor + float(gain[covers_all].sum())

        # All axes are laid end to end, so that one pass renumbers them all.
        offsets = np.cumsum(stop - start + 1) - stop - 1
        low, high = low.take(rest, 1) + offsets[:, None], high.take(rest, 1) + offsets[:, None]
        first_edges, last_edges = start + offsets, stop + offsets
        is_edge = np.zeros((stop - start + 1).sum(), bool)
        is_edge[low] = is_edge[high] = is_edge[first_edges] = is_edge[last_edges] = True
        ranks = np.cumsum(is_edge)
        cell_ids = [
            ids[start[axis] : stop[axis]][is_edge[first_edges[axis] : last_edges[axis]]]
            for axis, ids in enumerate(self.cell_ids)
        ]
        base = ranks[first_edges][:, None]
        return Leaves(
            self.tree[inside[rest]], gain[rest], ranks.take(low) - base, ranks.take(high) - base, cell_ids, floor
        )

    def all_margins(self) -> Floats:
        """Return every cell's margin. Each leaf marks its corners, and a running sum along each axis fills it in."""
        strides = self.strides
        leaves = np.arange(len(self.gain))
        corners = strides @ self.low
        signed_gains = self.gain
        for low, high, size, stride in zip(self.low, self.high, self.shape, strides, strict=True):
            ending = np.flatnonzero(high.take(leaves) < size)
            far_corners = corners.take(ending) + (high - low).take(leaves.take(ending)) * stride
            leaves = np.concatenate([leaves, leaves.take(ending)])
            corners = np.concatenate([corners, far_corners])
            signed_gains = np.concatenate([signed_gains, -signed_gains.take(ending)])
        gains = np.bincount(corners, signed_gains, self.n_cells).astype(np.float64, copy=False)
        for size, stride in zip(self.shape, strides, strict=True):
            if size > 1:
                along_axis = gains.reshape(-1, size, stride)
                np.cumsum(along_axis, axis=1, out=along_axis)
        return gains + self.floor

    def coordinate_ascent(self, start: Ints) -> tuple[Ints, float]:
        """From a cell, take the best move along any one axis until none gains. Return the cell and its margin."""
        cell = start.copy()
        offsets = self.axis_offsets
        n_edges = self.n_edges
        is_outside = (self.low > cell[:, None]) | (self.high <= cell[:, None])
        n_missed_axes = is_outside.sum(axis=0)
        while True:
            # Only leaves that hold the cell, or miss it on one axis, change as it moves along an axis.
            near = np.flatnonzero(n_missed_axes <= 1)
            gains = (self.gain[near] * (is_outside[:, near] == n_missed_axes[near])).ravel()
            entered = np.bincount((self.low[:, near] + offsets[:, None]).ravel(), gains, n_edges)
            left = np.bincount((self.high[:, near] + offsets[:, None]).ravel(), gains, n_edges)
            gain_after_move = np.cumsum(entered - left)
            best = int(gain_after_move.argmax())
            current_gain = float(self.gain[n_missed_axes == 0].sum())
            if gain_after_move[best] <= current_gain * (1 + 1e-9) + 1e-9:
                return cell, self.floor + current_gain
            axis = np.searchsorted(offsets, best, side="right") - 1
            cell[axis] = best - offsets[axis]
            n_missed_axes -= is_outside[axis]
            is_outside[axis] = (self.low[axis] > cell[axis]) | (self.high[axis] <= cell[axis])
            n_missed_axes += is_outside[axis]


def gather_leaves(tree: Ints, margins: Floats, low: Ints, high: Ints, start: Ints, stop: Ints) -> Leaves:
    """Return the grid of a box, from all the leaves that it reaches and what each adds to the other class's margin."""
    worst = np.minimum.reduceat(margins, np.flatnonzero(np.diff(tree, prepend=-1)))
    gain = margins - worst[tree]
    cell_ids = [np.arange(first, end) for first, end in zip(start, stop, strict=True)]
    every_leaf = Leaves(tree, gain, low - start[:, None], high - start[:, None], cell_ids, float(worst.sum()))
    return every_leaf.within(np.zeros_like(start), stop - start, gain > 0)
