"""Repair (Feldman et al. 2015; Adler et al. 2018): change a column as little as makes it alike in every group.

The target is the groups' median, weighted by their sizes. That moves the rows least, where the paper's plain median
lets a few small groups drag everyone else to their own distribution.
"""

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask

_SMALLEST_GROUP, _SMALLEST_SHARE = 20, 0.02


def group(values: Floats, numeric: bool) -> Ints:
    """Groups numbered from 0: categories, or numbers in Freedman-Diaconis bins. Small ones are merged."""
    least = max(min(_SMALLEST_GROUP, len(values) // 4), _SMALLEST_SHARE * len(values))
    known = np.isfinite(values)
    if numeric and known.any():
        bins = _bins(values[known], least)
        values = np.full(len(values), -1.0)
        values[known] = bins
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    small = sizes < least
    merged = np.where(small, -1, np.arange(len(sizes)))
    # The small groups together stand alone if they are enough rows to learn from, however small their share.
    if not small.all() and sizes[small].sum() < min(least, _SMALLEST_GROUP):
        merged[small] = np.where(small, len(values) + 1, sizes).argmin()
    return np.unique(merged[codes], return_inverse=True)[1]


def _bins(values: Floats, least: float) -> Ints:
    low, high = np.percentile(values, [25, 75])
    width = 2 * (high - low) / len(values) ** (1 / 3)
    cells = np.floor((values - low) / width) if width else values
    _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    bins, current, held, left = [], 0, 0, len(values)
    for size in sizes.tolist():
        bins.append(current)
        held, left = held + size, left - size
        if held >= least and left >= (least if current else min(least, _SMALLEST_GROUP)):
            current, held = current + 1, 0
    return np.array(bins)[codes]


def _median(by_group: Floats, sizes: Ints) -> Floats:
    """Along the last axis. A missing value counts as the highest."""
    order = np.argsort(by_group, axis=1)
    passed, lines = 2 * sizes[order].cumsum(axis=1), np.arange(len(by_group))
    low = by_group[lines, order[lines, (passed < sizes.sum()).sum(axis=1)]]
    high = by_group[lines, order[lines, (passed <= sizes.sum()).sum(axis=1)]]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.isfinite(high - low), low + (high - low) / 2, low))


def ranking(column: Floats, rng: np.random.Generator) -> Ints:
    """The rows from lowest to highest. Ties fall at random: kept together, they would still tell the groups apart."""
    order = rng.permutation(len(column))
    return order[np.argsort(column[order], kind="stable")]


def repair_numbers(column: Floats, ranked: Ints, groups: Ints, count: int) -> Floats:
    """Each of the first `count` rows keeps its rank within its group, and takes the median group's value there."""
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    order = ranked[np.argsort(groups[ranked].astype(np.int16), kind="stable")]
    places = np.empty(len(column), np.int64)
    places[order] = np.arange(len(column))
    own = groups[:count]
    quantiles = (places[:count] - starts[own] + 0.5) / sizes[own]
    return _median(column[order][starts + (quantiles[:, None] * sizes).astype(np.int64)], sizes)


def repair_categories(column: Floats, groups: Ints, count: int, rng: np.random.Generator) -> Floats:
    """Rows leave only the categories of which their group has too many, for those of which it has too few."""
    codes, sizes = column.astype(np.int64), np.bincount(groups)
    levels = int(codes.max()) + 1
    shares = np.bincount(groups * levels + codes, minlength=len(sizes) * levels).reshape(-1, levels) / sizes[:, None]
    target = _median(shares.T, sizes)
    # Medians need not add up to 1. What is left over goes to the categories at their frequency among all rows.
    target = target / max(target.sum(), 1) + max(1 - target.sum(), 0) * (sizes @ shares) / len(codes)
    codes, groups, repaired = codes[:count], groups[:count], column[:count].copy()
    leaves = rng.random(count) * shares[groups, codes] > target[codes]
    for own in np.unique(groups[leaves]):
        movers = leaves & (groups == own)
        wanted = np.maximum(target - shares[own], 0).cumsum()
        repaired[movers] = np.searchsorted(wanted, rng.random(movers.sum()) * wanted[-1])
    return repaired


def centre(column: Floats, numeric: bool) -> float:
    """What an audited column collapses to: its median, or its mode."""
    if not numeric:
        return float(np.bincount(column.astype(np.int64)).argmax())
    known = column[np.isfinite(column)]
    return float(np.quantile(known, 0.5, method="lower")) if len(known) else np.nan


def partly(x: Floats, full: Floats, level: float, numeric: Mask, whole: Mask, luck: Floats) -> Floats:
    """Numbers go `level` of the way to their full repair; of categories and missing values, that share goes.

    `luck` is uniform, a number for each cell. It also rounds whole numbers, so that a flag changes by degrees too.
    """
    with np.errstate(invalid="ignore"):
        between = x + level * (full - x)
        between = np.where(whole, np.floor(between) + (luck < between % 1), between)
    return np.where(numeric & np.isfinite(between), between, np.where(luck < level, full, x))
