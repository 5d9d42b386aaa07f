"""One row against one rival class: its leaves as boxes of cells, each adding to the rival's lead."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Leaves:
    """Over a grid whose cells are numbered from 0 on each axis. A tree's leaves do not overlap, and gains are
    positive: each tree's worst leaves are left out, and counted in the floor."""

    tree: Ints
    """Sorted."""
    gain: Floats
    low: Ints
    """By axis and leaf."""
    high: Ints
    names: list[Ints]
    """For each axis and cell, its number among the feature's cuts."""
    floor: float

    @cached_property
    def shape(self) -> Ints:
        return np.array([len(names) for names in self.names], np.int64)

    @cached_property
    def starts(self) -> Ints:
        """The first leaf of each tree."""
        return np.flatnonzero(np.diff(self.tree, prepend=-1))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts, append=len(self.gain))

    @property
    def strides(self) -> Ints:
        """Of the flattened grid."""
        return np.cumprod([1, *self.shape[::-1]])[-2::-1]

    @property
    def cells(self) -> int:
        return math.prod(map(len, self.names))

    def bound(self) -> float:
        """What a cell would gain if every tree could give its best leaf."""
        return self.floor + float(np.maximum.reduceat(self.gain, self.starts).sum() if len(self.gain) else 0)

    def name(self, cells: Ints) -> Ints:
        """From this grid's cells, by axis and point, to the features' own, by point and axis."""
        named = [names[at] for names, at in zip(self.names, cells, strict=True)]
        return np.array(named, np.int64).reshape(cells.shape).T

    def within(self, start: Ints, stop: Ints, keep: Mask | None = None) -> "Leaves":
        """A part of the grid, in which neighbouring cells that no leaf tells apart are one."""
        low, high = np.maximum(self.low, start[:, None]), np.minimum(self.high, stop[:, None])
        at = np.flatnonzero((low < high).all(axis=0) & (True if keep is None else keep))
        low, high, gain = low.take(at, 1), high.take(at, 1), self.gain.take(at)
        everywhere = ((low == start[:, None]) & (high == stop[:, None])).all(axis=0)
        rest = np.flatnonzero(~everywhere)
        # All axes are laid end to end, so that one pass renumbers them all.
        shift = (np.cumsum(stop - start + 1) - stop - 1)[:, None]
        low, high = low.take(rest, 1) + shift, high.take(rest, 1) + shift
        firsts, lasts = start + shift[:, 0], stop + shift[:, 0]
        edge = np.zeros((stop - start + 1).sum(), bool)
        edge[low] = edge[high] = edge[firsts] = edge[lasts] = True
        rank = np.cumsum(edge)
        names = [own[a:b][edge[c:d]] for own, a, b, c, d in zip(self.names, start, stop, firsts, lasts, strict=True)]
        base, floor = rank[firsts][:, None], self.floor + float(gain[everywhere].sum())
        return Leaves(self.tree[at[rest]], gain[rest], rank.take(low) - base, rank.take(high) - base, names, floor)

    def grid(self) -> Floats:
        """Every cell's gain. Each leaf marks its corners, and a running sum along each axis fills it in."""
        strides = self.strides
        leaf, corner, signed = np.arange(len(self.gain)), strides @ self.low, self.gain
        for low, high, size, stride in zip(self.low, self.high, self.shape, strides, strict=True):
            ends = np.flatnonzero(high.take(leaf) < size)
            beyond = corner.take(ends) + (high - low).take(leaf.take(ends)) * stride
            leaf, corner = np.concatenate([leaf, leaf.take(ends)]), np.concatenate([corner, beyond])
            signed = np.concatenate([signed, -signed.take(ends)])
        gains = np.bincount(corner, signed, self.cells).astype(np.float64, copy=False)
        for size, stride in zip(self.shape, strides, strict=True):
            if size > 1:
                np.cumsum(view := gains.reshape(-1, size, stride), axis=1, out=view)
        return gains + self.floor

    def climb(self, cell: Ints) -> tuple[Ints, float]:
        """From a cell, takes the best move along any one axis until none gains. Returns the cell and its gain."""
        cell, shift = cell.copy(), np.cumsum(self.shape + 1) - self.shape - 1
        outside = (self.low > cell[:, None]) | (self.high <= cell[:, None])
        misses, size = outside.sum(axis=0), int((self.shape + 1).sum())
        while True:
            # Only leaves that hold the cell, or miss it on one axis, change as it moves along an axis.
            near = np.flatnonzero(misses <= 1)
            gains = self.gain[near] * (outside[:, near] == misses[near])
            marks = np.bincount((self.low[:, near] + shift[:, None]).ravel(), gains.ravel(), size)
            along = np.cumsum(marks - np.bincount((self.high[:, near] + shift[:, None]).ravel(), gains.ravel(), size))
            best, now = int(along.argmax()), float(self.gain[misses == 0].sum())
            if along[best] <= now * (1 + 1e-9) + 1e-9:
                return cell, self.floor + now
            axis = np.searchsorted(shift, best, side="right") - 1
            cell[axis] = best - shift[axis]
            misses -= outside[axis]
            outside[axis] = (self.low[axis] > cell[axis]) | (self.high[axis] <= cell[axis])
            misses += outside[axis]


def gather(tree: Ints, lead: Floats, low: Ints, high: Ints, start: Ints, stop: Ints) -> Leaves:
    """From all the leaves that a row reaches, each with what it adds to the rival's lead."""
    worst = np.minimum.reduceat(lead, np.flatnonzero(np.diff(tree, prepend=-1)))
    gain, names = lead - worst[tree], [np.arange(a, b) for a, b in zip(start, stop, strict=True)]
    whole = Leaves(tree, gain, low - start[:, None], high - start[:, None], names, float(worst.sum()))
    return whole.within(np.zeros_like(start), stop - start, gain > 0)
