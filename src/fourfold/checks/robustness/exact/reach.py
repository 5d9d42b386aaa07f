"""The leaves that a row can reach within its box, and the cells that lead to each, for many rows at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.exact.cuts import Cuts
from fourfold.models.trees.forms import Trees
from fourfold.stats.arrays import Floats, Ints

MAX_BOUNDS = 8_000_000
"""The number of leaves times axes that is held at once."""
LEAVES_PER_PASS = 150_000
"""This is enough to hide NumPy's overhead, and little enough to stay in the cache."""


class ReachableLeaves(NamedTuple):
    """One row's leaves, in the order of their trees."""

    nodes: Ints
    low: Ints
    """By axis and leaf, the first cell that leads to it."""
    high: Ints
    """By axis and leaf, the first cell beyond those."""


def reachable_leaves(
    trees: Trees, cuts: Cuts, inputs: Floats, low: Ints, high: Ints
) -> Iterator[ReachableLeaves | None]:
    """Yield each row's leaves, or None where they are too many to hold.

    `low` and `high` are by row and axis. Where both are 0 the feature stays put, and `inputs` decide.
    """
    wanted_leaves = min(LEAVES_PER_PASS, MAX_BOUNDS // (4 * low.shape[1] + 4))
    done = 0
    batch_size = 1
    while done < len(inputs):
        rows = slice(done, done + batch_size)
        batch = _descend(trees, cuts, inputs[rows], low[rows], high[rows])
        if batch is not None:
            yield from batch
            done += batch_size
            n_leaves = sum(len(row.nodes) for row in batch)
            batch_size = int(np.clip(wanted_leaves * len(batch) // n_leaves, 1, 4 * batch_size))
        elif batch_size > 1:
            batch_size //= 2
        else:
            yield None
            done += 1


def _descend(trees: Trees, cuts: Cuts, inputs: Floats, low: Ints, high: Ints) -> list[ReachableLeaves] | None:
    """Walk all trees for all rows, one depth at a time. Return None if the regions outgrow their buffers.

    A region is a box of cells that stands at one node. Where the node's split cuts it, it forks into two.
    """
    n_rows, n_axes = low.shape
    # One more axis, which is empty, stands for the columns that never move.
    width = n_axes + 1
    axis_of_column = cuts.axis_of_column % width
    has_missing_ranges = trees.gapped.any()

    nodes = np.tile(trees.roots, n_rows)
    n_regions = len(nodes)
    regions = np.arange(n_regions)
    capacity = MAX_BOUNDS // width + n_regions
    lows, highs = (np.empty((capacity, width), np.int32) for _ in range(2))
    row_of_region, node_of_region = (np.empty(capacity, np.int64) for _ in range(2))
    row_of_region[:n_regions] = np.arange(n_rows).repeat(len(trees.roots))
    for buffer, edges in ((lows, low), (highs, high)):
        buffer[:n_regions] = np.pad(edges, [(0, 0), (0, 1)])[row_of_region[:n_regions]]

    while True:
        node_of_region[regions] = nodes
        unfinished = np.flatnonzero(~trees.leaf.take(nodes))
        if not len(unfinished):
            break
        nodes, regions = nodes.take(unfinished), regions.take(unfinished)
        columns = trees.column.take(nodes)
        flat_index = regions * width + axis_of_column.take(columns)
        start, stop = lows.take(flat_index), highs.take(flat_index)
        cut = cuts.first_right_cell.take(nodes)
        clean_goes_left = trees.goes_left(nodes, inputs.take(row_of_region.take(regions) * inputs.shape[1] + columns))
        goes_left = np.where(start < stop, start < cut, clean_goes_left)
        has_missing = np.zeros(len(nodes), bool)
        if has_missing_ranges:
            # First part the values that count as missing from the rest, and stay at the node.
            missing_start, missing_stop = cuts.missing_cells[columns].T
            has_missing = trees.gapped[nodes] & (np.maximum(start, missing_start) < np.minimum(stop, missing_stop))
            cut = np.where(has_missing, np.where(start < missing_start, missing_start, missing_stop), cut)
            goes_left = np.where(has_missing, trees.missing_left[nodes], goes_left)

        forks = np.flatnonzero((start < cut) & (cut < stop))
        if n_regions + len(forks) > capacity:
            return None
        parents = regions.take(forks)
        new = slice(n_regions, n_regions + len(forks))
        new_regions = np.arange(new.start, new.stop)
        n_regions = new.stop
        lows[new], highs[new] = lows.take(parents, 0), highs.take(parents, 0)
        row_of_region[new] = row_of_region.take(parents)
        # The parent keeps the cells below the cut, and the new region takes the rest.
        highs.put(flat_index.take(forks), cut.take(forks))
        lows.put(flat_index.take(forks) + (new_regions - parents) * width, cut.take(forks))

        forked_nodes = nodes.take(forks)
        stays = has_missing.take(forks)
        nodes = np.concatenate([trees.children.take(2 * nodes + goes_left), trees.children.take(2 * forked_nodes)])
        nodes[forks[stays]] = nodes[len(regions) + np.flatnonzero(stays)] = forked_nodes[stays]
        regions = np.concatenate([regions, new_regions])

    order = np.argsort(row_of_region[:n_regions] * len(trees.leaf) + node_of_region[:n_regions], kind="stable")
    regions_by_row = np.split(order, np.cumsum(np.bincount(row_of_region[:n_regions]))[:-1])
    # From here on, a feature that stays put is an axis of one cell.
    bounds = lows[:n_regions, :n_axes], highs[:n_regions, :n_axes].clip(1)
    return [
        ReachableLeaves(node_of_region[ids], *(np.array(bound[ids].T, np.int64, order="C") for bound in bounds))
        for ids in regions_by_row
    ]
