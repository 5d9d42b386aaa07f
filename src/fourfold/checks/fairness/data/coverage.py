"""Who is in the data, and which kinds of people have too few rows?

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
from fourfold.data.tally import Mass
from fourfold.record.basis import Estimate, Share
from fourfold.record.evidence import Table
from fourfold.record.finding import Group, group_name
from fourfold.stats.arrays import Floats, Ints

_MAX_CANDIDATES = 1_000_000
_MAX_WORK = 30_000_000
_MAX_LISTED, _MAX_SHOWN = 200, 15


@dataclass(frozen=True)
class Uncovered:
    """The maximal uncovered patterns that fix the same columns, a row of `values` each."""

    columns: tuple[int, ...]
    values: Ints
    rows: Floats


def uncovered(
    codes: Sequence[Ints], sizes: Sequence[int], rows: Floats, threshold: int, depth: int
) -> tuple[list[Uncovered], bool]:
    """Searches from the most general pattern down, and says whether it reached every one.

    A code of `sizes[column]` or more is a missing value, which only a free column matches.
    """
    if rows.sum() < threshold:
        return [Uncovered((), np.zeros((1, 0), np.int64), rows.sum(keepdims=True))], True
    table, complete, work = np.column_stack(codes), True, 0
    found: list[Uncovered] = []

    def keys(values: Ints, columns: Sequence[int]) -> Ints:
        return np.asarray(values @ np.cumprod([1, *(sizes[column] + 1 for column in columns)])[:-1])

    covered: dict[tuple[int, ...], Ints] = {(): np.zeros((1, 0), np.int64)}
    for level in range(1, depth + 1):
        for columns in combinations(range(len(sizes)), level):
            parents = [columns[:free] + columns[free + 1 :] for free in range(level)]
            if any(parent not in covered for parent in parents):
                continue
            stems = covered[columns[:-1]]
            ends = np.arange(sizes[columns[-1]]) if level == 1 else covered[columns[-1:]][:, 0]
            if len(stems) * len(ends) > _MAX_CANDIDATES:
                complete = False
                continue
            work += len(stems) * len(ends) + len(table) + 10_000
            if work > _MAX_WORK and level > 1:
                return found, False
            # Candidates come from the covered patterns, not from the rows, so those with no row are among them.
            values = np.column_stack([np.repeat(stems, len(ends), axis=0), np.tile(ends, len(stems))])
            for free, parent in enumerate(parents[:-1]):
                values = values[np.isin(keys(np.delete(values, free, axis=1), parent), keys(covered[parent], parent))]
            place = np.unique(keys(np.vstack([table[:, columns], values]), columns), return_inverse=True)[1]
            counts = np.bincount(place[: len(table)], rows, place.max() + 1)[place[len(table) :]].astype(np.float64)
            thin = counts < threshold
            found.append(Uncovered(columns, values[thin], counts[thin]))
            if not thin.all():
                covered[columns] = values[~thin]
    return found, complete


def measure_representation(result: Result, grouping: Grouping) -> None:
    masses = grouping.split.masses()
    whole = sum(masses, Mass())
    for group, mass in enumerate(masses):
        result.add("group_share", whole.share(mass, "no row has weight"), int(whole.rows), **grouping.about(group, {}))


def measure_coverage(result: Result, data: Dataset, threshold: int, depth: int) -> None:
    attributes, total = data.attributes, int(data.tally.rows.sum())
    sizes = [sum(group is not None for group in attribute.groups) for attribute in attributes]
    found, complete = uncovered(data.tally.groups, sizes, data.tally.rows, threshold, depth)
    count = sum(len(part.rows) for part in found)
    note = (
        None if complete else "Some crossings of the protected columns were too large to search, so there may be more."
    )
    result.add("uncovered_patterns", Estimate(estimate=count, below=0, above=0), total, note=note)
    patterns: list[tuple[Group, int]] = []
    for part in found:
        for at in np.argsort(part.rows, kind="stable")[:_MAX_LISTED]:
            fixed = zip(part.columns, part.values[at], strict=True)
            patterns.append(({attributes[a].name: attributes[a].groups[code] for a, code in fixed}, int(part.rows[at])))
    patterns = sorted(patterns, key=lambda pattern: (len(pattern[0]), pattern[1]))[:_MAX_LISTED]
    for group, rows in patterns:
        result.add("uncovered_share", Share(hits=rows, total=total), total, group=group, exploratory=True)
    if not count:
        result.notes.append(
            note or f"Every group, and every crossing of groups searched, has {threshold} rows or more."
        )
        return
    caption = f"Each has under {threshold} rows, so little can be learnt or checked about it, or about any part of it."
    if count > _MAX_SHOWN:
        caption += f" These are the {_MAX_SHOWN} broadest of {count:,}; findings.csv has {len(patterns)}."
    table = Table(
        title="Groups with too few rows",
        caption=" ".join(filter(None, [caption, note])),
        columns=["Group", "Rows"],
        rows=[[group_name(group), rows] for group, rows in patterns[:_MAX_SHOWN]],
    )
    result.evidence.append(table)
