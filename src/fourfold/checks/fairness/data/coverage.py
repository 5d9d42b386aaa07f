"""Who is in the data: the share of each group and class, and the kinds of people that have too few rows.

Coverage follows Asudeh, Jin and Jagadish (2019). A pattern fixes some protected columns, and is uncovered when
too few rows match it. It is maximal when freeing any one of its columns gives a covered pattern.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.core.job import Result
from fourfold.data.dataset import Dataset
from fourfold.data.tally import UNKNOWN, Mass
from fourfold.record.basis import Estimate, Share, Undefined
from fourfold.record.evidence import Bars, ChartBar, Table
from fourfold.record.finding import Group, group_name
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA

_MAX_CANDIDATES = 1_000_000
_MAX_WORK = 30_000_000
_MAX_LISTED = 200
_MAX_SHOWN = 15
_MAX_BARS = 12


@dataclass(frozen=True)
class UncoveredPatterns:
    """The maximal uncovered patterns that fix the same columns, a row of `values` each."""

    columns: tuple[int, ...]
    values: Ints
    rows: Floats


def uncovered(
    codes: Sequence[Ints], sizes: Sequence[int], rows: Floats, threshold: int, depth: int
) -> tuple[list[UncoveredPatterns], bool]:
    """Return the maximal uncovered patterns, and whether the search, from the most general down, reached them all.

    A code of `sizes[column]` or more is a missing value, which only a free column matches.
    """
    if rows.sum() < threshold:
        return [UncoveredPatterns((), np.zeros((1, 0), np.int64), rows.sum(keepdims=True))], True
    table = np.column_stack(codes)
    complete = True
    work = 0
    patterns: list[UncoveredPatterns] = []

    def keys(values: Ints, columns: Sequence[int]) -> Ints:
        return np.asarray(values @ np.cumprod([1, *(sizes[column] + 1 for column in columns)])[:-1])

    covered: dict[tuple[int, ...], Ints] = {(): np.zeros((1, 0), np.int64)}
    for level in range(1, depth + 1):
        for columns in combinations(range(len(sizes)), level):
            parents = [columns[:free] + columns[free + 1 :] for free in range(level)]
            if any(parent not in covered for parent in parents):
                continue
            prefixes = covered[columns[:-1]]
            last_values = np.arange(sizes[columns[-1]]) if level == 1 else covered[columns[-1:]][:, 0]
            if len(prefixes) * len(last_values) > _MAX_CANDIDATES:
                complete = False
                continue
            work += len(prefixes) * len(last_values) + len(table) + 10_000
            if work > _MAX_WORK and level > 1:
                return patterns, False
            # Candidates come from the covered patterns, not from the rows, so those with no row are among them.
            values = np.column_stack(
                [np.repeat(prefixes, len(last_values), axis=0), np.tile(last_values, len(prefixes))]
            )
            for free, parent in enumerate(parents[:-1]):
                values = values[np.isin(keys(np.delete(values, free, axis=1), parent), keys(covered[parent], parent))]
            pattern_ids = np.unique(keys(np.vstack([table[:, columns], values]), columns), return_inverse=True)[1]
            of_rows, of_candidates = np.split(pattern_ids, [len(table)])
            counts = np.bincount(of_rows, rows, pattern_ids.max() + 1)[of_candidates].astype(np.float64)
            is_uncovered = counts < threshold
            patterns.append(UncoveredPatterns(columns, values[is_uncovered], counts[is_uncovered]))
            if not is_uncovered.all():
                covered[columns] = values[~is_uncovered]
    return patterns, complete


def measure_representation(result: Result, grouping: Grouping) -> None:
    masses = grouping.split.masses()
    whole = sum(masses, Mass())
    for group, mass in enumerate(masses):
        result.add("group_share", whole.share(mass, "no row has weight"), int(whole.rows), **grouping.about(group, {}))


def measure_coverage(result: Result, data: Dataset, threshold: int, depth: int) -> None:
    total = int(data.tally.rows.sum())
    sizes = [sum(group is not None for group in attribute.groups) for attribute in data.attributes]
    by_columns, complete = uncovered(data.tally.groups, sizes, data.tally.rows, threshold, depth)
    count = sum(len(patterns.rows) for patterns in by_columns)
    note = None
    if not complete:
        note = "Some crossings of the protected columns were too large to search, so there may be more."
    result.add("uncovered_patterns", Estimate(estimate=count, below=0, above=0), total, note=note)
    broadest = _broadest(data, by_columns)
    for group, rows in broadest:
        result.add("uncovered_share", Share(hits=rows, total=total), total, group=group, exploratory=True)
    if count:
        result.evidence.append(_coverage_table(broadest, count, threshold, note))
    else:
        result.notes.append(
            note or f"Every group, and every crossing of groups searched, has {threshold} rows or more."
        )


def _broadest(data: Dataset, by_columns: Sequence[UncoveredPatterns]) -> list[tuple[Group, int]]:
    """Return the patterns to list, each with its number of rows: those that fix fewest columns, then the smallest."""
    listed: list[tuple[Group, int]] = []
    for patterns in by_columns:
        attributes = [data.attributes[column] for column in patterns.columns]
        for index in np.argsort(patterns.rows, kind="stable")[:_MAX_LISTED]:
            fixed = zip(attributes, patterns.values[index], strict=True)
            group = {attribute.name: attribute.groups[code] for attribute, code in fixed}
            listed.append((group, int(patterns.rows[index])))
    return sorted(listed, key=lambda pattern: (len(pattern[0]), pattern[1]))[:_MAX_LISTED]


def _coverage_table(broadest: list[tuple[Group, int]], count: int, threshold: int, note: str | None) -> Table:
    caption = f"Each has under {threshold} rows, so little can be learnt or checked about it, or about any part of it."
    if count > _MAX_SHOWN:
        caption += f" These are the {_MAX_SHOWN} broadest of {count:,}; findings.csv has {len(broadest)}."
    if note:
        caption += f" {note}"
    return Table(
        title="Groups with too few rows",
        caption=caption,
        columns=["Group", "Rows"],
        rows=[[group_name(group), rows] for group, rows in broadest[:_MAX_SHOWN]],
    )


def measure_balance(result: Result, data: Dataset, fold: str) -> None:
    """Record and draw the share of each true class."""
    everyone = data.tally.split()
    truth = data.tally.truth
    bars = []
    for index in data.classes_seen():
        [(share, rows)] = everyone.shares(truth == index, truth != UNKNOWN, "no true outcome is known")
        result.add("class_share", share, rows, params={"class": data.target.classes[index]})
        if not isinstance(share, Undefined):
            value, low, high = share.interval(ALPHA)
            bars.append(ChartBar(label=data.target.name(index), value=value, low=low, high=high))
    caption = f"The share of each class of {data.roles.label}."
    if len(bars) > _MAX_BARS:
        caption += f" These are the {_MAX_BARS} commonest of {len(bars):,}."
    bars = sorted(bars, key=lambda bar: -bar.value)[:_MAX_BARS]
    result.evidence.append(Bars(title="Class balance", caption=caption, unit="percent", bars=bars, fold=fold))
