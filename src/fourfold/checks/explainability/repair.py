"""Repair (Feldman et al. 2015; Adler et al. 2018): change a column as little as makes it alike in every group.

The target is the groups' median distribution, weighted by their sizes. That moves the rows least, whereas the paper's
plain median lets a few small groups drag everyone else to their own distribution.
"""

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask

_MIN_GROUP_ROWS = 20
_MIN_GROUP_SHARE = 0.02


def group(values: Floats, numeric: bool) -> Ints:
    """Return each row's group, numbered from 0: its category or Freedman-Diaconis bin, with small groups merged."""
    min_size = max(min(_MIN_GROUP_ROWS, len(values) // 4), _MIN_GROUP_SHARE * len(values))
    is_finite = np.isfinite(values)
    if numeric and is_finite.any():
        bins = _freedman_diaconis_bins(values[is_finite], min_size)
        values = np.full(len(values), -1.0)
        values[is_finite] = bins
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_small = sizes < min_size
    merged = np.where(is_small, -1, np.arange(len(sizes)))
    # The small groups together stand alone if they are enough rows to learn from, however small their share.
    # Otherwise they join the smallest of the others.
    if not is_small.all() and sizes[is_small].sum() < min(min_size, _MIN_GROUP_ROWS):
        merged[is_small] = np.where(is_small, len(values) + 1, sizes).argmin()
    return np.unique(merged[codes], return_inverse=True)[1]


def _freedman_diaconis_bins(values: Floats, min_size: float) -> Ints:
    """Return each value's bin, with neighbouring bins joined until they hold `min_size` values."""
    first_quartile, third_quartile = np.percentile(values, [25, 75])
    width = 2 * (third_quartile - first_quartile) / len(values) ** (1 / 3)
    cells = np.floor((values - first_quartile) / width) if width else values
    _, codes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    bin_of_cell = []
    current_bin = 0
    in_bin = 0
    remaining = len(values)
    for size in sizes.tolist():
        bin_of_cell.append(current_bin)
        in_bin += size
        remaining -= size
        min_remaining = min_size if current_bin else min(min_size, _MIN_GROUP_ROWS)
        if in_bin >= min_size and remaining >= min_remaining:
            current_bin += 1
            in_bin = 0
    return np.array(bin_of_cell)[codes]


def _weighted_median(by_group: Floats, sizes: Ints) -> Floats:
    """Return each row's median over the groups, weighted by their sizes. A missing value counts as the highest."""
    order = np.argsort(by_group, axis=1)
    doubled_cumulative = 2 * sizes[order].cumsum(axis=1)
    rows = np.arange(len(by_group))
    low = by_group[rows, order[rows, (doubled_cumulative < sizes.sum()).sum(axis=1)]]
    high = by_group[rows, order[rows, (doubled_cumulative <= sizes.sum()).sum(axis=1)]]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(np.isfinite(high - low), low + (high - low) / 2, low))


def ranking(column: Floats, rng: np.random.Generator) -> Ints:
    """Return the rows' indices from the lowest value to the highest.

    Ties are broken at random, since tied rows that stayed together would still tell the groups apart.
    """
    order = rng.permutation(len(column))
    return order[np.argsort(column[order], kind="stable")]


def repair_numbers(column: Floats, ranked: Ints, groups: Ints, count: int) -> Floats:
    """Return the first `count` rows' repaired values: the groups' median at each row's quantile within its group."""
    sizes = np.bincount(groups)
    starts = sizes.cumsum() - sizes
    order = ranked[np.argsort(groups[ranked].astype(np.int16), kind="stable")]
    positions = np.empty(len(column), np.int64)
    positions[order] = np.arange(len(column))
    row_groups = groups[:count]
    quantiles = (positions[:count] - starts[row_groups] + 0.5) / sizes[row_groups]
    values_by_group = column[order][starts + (quantiles[:, None] * sizes).astype(np.int64)]
    return _weighted_median(values_by_group, sizes)


def repair_categories(column: Floats, groups: Ints, count: int, rng: np.random.Generator) -> Floats:
    """Return the first `count` rows' repaired categories.

    Rows leave only the categories of which their group has too many, for those of which it has too few.
    """
    codes = column.astype(np.int64)
    sizes = np.bincount(groups)
    levels = int(codes.max()) + 1
    shares = np.bincount(groups * levels + codes, minlength=len(sizes) * levels).reshape(-1, levels) / sizes[:, None]
    medians = _weighted_median(shares.T, sizes)
    # Medians need not add up to 1. What is left over goes to the categories at their frequency among all rows.
    target = medians / max(medians.sum(), 1) + max(1 - medians.sum(), 0) * (sizes @ shares) / len(codes)

    codes = codes[:count]
    groups = groups[:count]
    repaired = column[:count].copy()
    is_leaving = rng.random(count) * shares[groups, codes] > target[codes]
    for code in np.unique(groups[is_leaving]):
        movers = is_leaving & (groups == code)
        cumulative_deficit = np.maximum(target - shares[code], 0).cumsum()
        repaired[movers] = np.searchsorted(cumulative_deficit, rng.random(movers.sum()) * cumulative_deficit[-1])
    return repaired


def centre(column: Floats, numeric: bool) -> float:
    """Return the median of a numeric column, or the mode of a categorical one."""
    if not numeric:
        return float(np.bincount(column.astype(np.int64)).argmax())
    finite = column[np.isfinite(column)]
    return float(np.quantile(finite, 0.5, method="lower")) if len(finite) else np.nan


def partial_repair(x: Floats, repaired: Floats, level: float, numeric: Mask, whole: Mask, uniform: Floats) -> Floats:
    """Return the rows with their numbers moved `level` of the way to their full repair.

    Of categories and missing values, that share is repaired. `uniform` holds a random number from 0 to 1 for each cell.
    It also rounds whole numbers stochastically, so that a flag changes by degrees too.
    """
    with np.errstate(invalid="ignore"):
        between = x + level * (repaired - x)
        between = np.where(whole, np.floor(between) + (uniform < between % 1), between)
    return np.where(numeric & np.isfinite(between), between, np.where(uniform < level, repaired, x))
