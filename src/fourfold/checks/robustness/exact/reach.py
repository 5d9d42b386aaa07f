"""The leaves that a row can reach within its box, and the cells that lead to each: many rows at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.exact.cuts import Cuts
from fourfold.models.trees.forms import Trees
from fourfold.stats.arrays import Floats, Ints

MAX_BOUNDS = 8_000_000
"""Leaves times axes held at once."""
_AIM = 150_000
"""Leaves in one pass: enough to hide numpy's overhead, and few enough to stay in the cache."""


class Reached(NamedTuple):
    """One row's leaves, in the order of their trees."""

    nodes: Ints
    low: Ints
    """By axis and leaf, the first cell that leads to it."""
    high: Ints
    """The first cell beyond."""


def reach(trees: Trees, cuts: Cuts, inputs: Floats, low: Ints, high: Ints) -> Iterator[Reached | None]:
    """Each row's leaves, or None where they are too many to hold.

    `low` and `high` are by row and axis. Where both are 0 the feature stays put, and `inputs` decide.
    """
    done, size = 0, 1
    while done < len(inputs):
        rows = slice(done, done + size)
        batch = _descend(trees, cuts, inputs[rows], low[rows], high[rows])
        if batch is None and size > 1:
            size //= 2
            continue
        yield from (None,) if batch is None else batch
        done += size
        if batch is not None:
            aim = min(_AIM, MAX_BOUNDS // (4 * low.shape[1] + 4))
            size = int(np.clip(aim * len(batch) // sum(len(row.nodes) for row in batch), 1, 4 * size))


def _descend(trees: Trees, cuts: Cuts, inputs: Floats, low: Ints, high: Ints) -> list[Reached] | None:
    """Walks all trees a level at a time. Each walker has a region, and where a split cuts that, it becomes two."""
    rows, axes = low.shape
    owner, node = np.arange(rows).repeat(len(trees.roots)), np.tile(trees.roots, rows)
    region, count = np.arange(len(node)), len(node)
    # One more axis, which is empty, stands for the columns that never move.
    lows, highs = (np.empty((MAX_BOUNDS // (axes + 1) + count, axes + 1), np.int32) for _ in range(2))
    lows[:count], highs[:count] = (np.pad(edge, [(0, 0), (0, 1)])[owner] for edge in (low, high))
    owners, leaves = np.empty(len(lows), np.int64), np.empty(len(lows), np.int64)
    owners[:count], axis_of, any_gap = owner, cuts.axis % (axes + 1), trees.gapped.any()

    while True:
        leaves[region] = node
        live = np.flatnonzero(~trees.leaf.take(node))
        if not len(live):
            break
        node, region = node.take(live), region.take(live)
        column = trees.column.take(node)
        left = trees.goes_left(node, inputs.take(owners.take(region) * inputs.shape[1] + column))
        spot = region * (axes + 1) + axis_of.take(column)
        start, stop, cut = lows.take(spot), highs.take(spot), cuts.right.take(node)
        moves, at_gap = start < stop, np.zeros(len(node), bool)
        left = np.where(moves, start < cut, left)
        if any_gap:
            # First part the values that count as missing from the rest, and stay at the node.
            begins, ends = cuts.gap[column].T
            at_gap = trees.gapped[node] & (np.maximum(start, begins) < np.minimum(stop, ends))
            cut = np.where(at_gap, np.where(start < begins, begins, ends), cut)
            left = np.where(at_gap, trees.missing_left[node], left)
        forks = np.flatnonzero((start < cut) & (cut < stop))
        if count + len(forks) > len(lows):
            return None
        fresh, parents, cut = np.arange(count, count + len(forks)), region.take(forks), cut.take(forks)
        new, count = slice(count, count + len(forks)), count + len(forks)
        lows[new], highs[new], owners[new] = lows.take(parents, 0), highs.take(parents, 0), owners.take(parents)
        highs.put(spot.take(forks), cut)
        lows.put(spot.take(forks) + (fresh - parents) * (axes + 1), cut)
        forked, stays = node.take(forks), at_gap.take(forks)
        node = np.concatenate([trees.children.take(2 * node + left), trees.children.take(2 * forked)])
        node[forks[stays]] = node[len(region) + np.flatnonzero(stays)] = forked[stays]
        region = np.concatenate([region, fresh])

    order = np.argsort(owners[:count] * len(trees.leaf) + leaves[:count], kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(owners[:count]))[:-1])
    # From here on, a feature that stays put is an axis of one cell.
    edges = lows[:count, :axes], highs[:count, :axes].clip(1)
    return [Reached(leaves[at], *(np.array(edge[at].T, np.int64, order="C") for edge in edges)) for at in parts]
