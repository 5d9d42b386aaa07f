"""The transparency report: in which columns do the people of a flipset differ from their counterparts?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.checks.fairness.flips.matching import Matching
from fourfold.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Difference:
    """The flipset less its counterparts. A category stands for the one of its values whose share differs most."""

    column: Column
    label: str
    mean: float
    """In the column's own units, or as a share."""
    scaled: float
    """In the units that the matching uses."""
    sign: float
    """The share of pairs in which the member's value is higher, less the share in which it is lower."""


def differences(columns: Sequence[Column], matching: Matching, flipped: Floats) -> list[Difference]:
    """The largest mean first. `flipped` has each pair's mass in the flipset."""
    pairs = np.flatnonzero(flipped)
    ends = matching.own[matching.plan.source[pairs]], matching.other[matching.plan.target[pairs]]
    weights, everyone = flipped[pairs] / flipped.sum(), np.concatenate([matching.own, matching.other])
    found = [(_of_category if c.kind == "category" else _of_number)(c, ends, weights, everyone) for c in columns]
    return sorted(filter(None, found), key=lambda difference: -abs(difference.scaled))


def levels_of(column: Column, everyone: Ints) -> tuple[Ints, list[str]]:
    """Each row's value as a place among the names. Those that could point to a person count as one."""
    known = column.values[everyone]
    counts = np.bincount(known[~np.isnan(known)].astype(np.int64), minlength=len(column.levels))
    common = np.flatnonzero((counts >= MIN_CELL_ROWS) & (not column.is_personal))
    places = np.full(len(column.levels) + 1, len(common))
    places[common], places[-1] = np.arange(len(common)), len(common) + 1
    codes = places[np.nan_to_num(column.values, nan=-1).astype(np.int64)]
    return codes, [*(column.levels[level] for level in common.tolist()), "(rare values)", "(missing)"]


def _of_category(column: Column, ends: tuple[Ints, Ints], weights: Floats, everyone: Ints) -> Difference | None:
    codes, names = levels_of(column, everyone)
    if np.ptp(codes[everyone]) == 0:
        return None
    ours, theirs = (np.bincount(codes[rows], weights, len(names)) for rows in ends)
    # Of two values that differ equally, name the one that the flipset has.
    level = np.argmax(np.abs(ours - theirs) + 1e-9 * ours)
    gap = float(ours[level] - theirs[level])
    return Difference(column, f"{column.name} = {names[level]}", gap, gap, gap)


def _of_number(column: Column, ends: tuple[Ints, Ints], weights: Floats, everyone: Ints) -> Difference | None:
    values = np.where(np.abs(column.values) < 1e100, column.values, np.nan)
    known = values[everyone][~np.isnan(values[everyone])]
    gaps = values[ends[0]] - values[ends[1]]
    absent = float(weights[np.isnan(values[ends[0]])].sum() - weights[np.isnan(values[ends[1]])].sum())
    found = [Difference(column, f"{column.name} = (missing)", absent, absent, absent)] * (len(known) < len(everyone))
    if (both := ~np.isnan(gaps)).sum() >= MIN_CELL_ROWS and np.ptp(known) > 0:
        mean, sign = (float(np.average(x, weights=weights[both])) for x in (gaps[both], np.sign(gaps[both])))
        spread = np.ptp(known) if len(np.unique(known)) == 2 else known.std()
        label = f"{column.name} (months)" if column.kind == "date" else column.name
        found.insert(0, Difference(column, label, mean, float(mean / (spread or 1.0)), sign))
    return max(found, key=lambda difference: abs(difference.scaled), default=None)
