"""Which columns have gaps, and do the gaps fall on some groups more than on others?"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.core.job import Result
from fourfold.data.attributes import Attribute
from fourfold.errors import listing
from fourfold.record.base import Scalar
from fourfold.record.basis import Share
from fourfold.record.evidence import Table
from fourfold.record.finding import Group, group_name
from fourfold.stats.arrays import Ints
from fourfold.stats.intervals import ALPHA

_MAX_COLUMNS, _MAX_GROUPS = 20, 12


def _uneven(column: Column, attributes: Sequence[Attribute], groups: Sequence[Ints], alpha: float) -> tuple[Group, str]:
    """The group that most clearly lacks the column more often than everyone else, with the two rates in words."""
    missing, best, found = column.missing, alpha, (Group(), "")
    for attribute, codes in zip(attributes, groups, strict=True):
        from scipy.stats import hypergeom

        sizes, hits = np.bincount(codes), np.bincount(codes, missing)
        # Fisher's exact test, since gaps are often too rare for an approximation.
        chances = hypergeom.sf(hits - 1, len(codes), missing.sum(), sizes)
        code = int(np.where(sizes >= MIN_CELL_ROWS, chances, 1.0).argmin())
        if attribute.name != column.name and sizes[code] >= MIN_CELL_ROWS and chances[code] < best:
            own, rest = hits[code] / sizes[code], (missing.sum() - hits[code]) / (len(codes) - sizes[code])
            best, found = chances[code], ({attribute.name: attribute.groups[code]}, f"{own:.1%}, against {rest:.1%}")
    return found


def measure_missing(
    result: Result, columns: Sequence[Column], attributes: Sequence[Attribute], groups: Sequence[Ints], fold: str
) -> None:
    total = len(columns[0].values)
    incomplete = int(np.logical_or.reduce([column.missing for column in columns]).sum())
    result.add("incomplete_rows", Share(hits=incomplete, total=total), total)
    gappy = [column for column in columns if column.missing.any()]
    if not gappy:
        return
    alpha = ALPHA / max(len(gappy) * sum(len(attribute.groups) for attribute in attributes), 1)
    uneven = {column.name: _uneven(column, attributes, groups, alpha) for column in gappy}
    lines: list[list[Scalar]] = []
    for column in sorted(gappy, key=lambda c: (not uneven[c.name][0], -c.missing.sum()))[:_MAX_COLUMNS]:
        params, (worst, rates) = {"feature": column.name}, uneven[column.name]
        result.add("missing_rate", Share(hits=column.missing.sum(), total=total), total, params=params)
        for attribute, codes in zip(attributes, groups, strict=True):
            sizes, hits = np.bincount(codes), np.bincount(codes, column.missing)
            for rank, code in enumerate(np.argsort(-sizes, kind="stable")):
                group = {attribute.name: attribute.groups[code]}
                if sizes[code] and attribute.name != column.name and (rank < _MAX_GROUPS or group == worst):
                    rate = Share(hits=hits[code], total=sizes[code])
                    result.add("missing_rate", rate, int(sizes[code]), group=group, params=params)
        most_in = f"{group_name(worst)}: {rates}" if worst else "no group"
        lines.append([column.name, f"{column.missing.sum():,} ({column.missing.mean():.1%})", most_in])
    width = 3 if attributes else 2
    caption = "A group is named where it lacks the value more often than everyone else, beyond what chance explains."
    shown = f" These are {_MAX_COLUMNS} of the {len(gappy):,} columns with gaps." * (len(gappy) > _MAX_COLUMNS)
    table = Table(
        title="Missing values",
        caption=(caption * bool(attributes) + shown).strip(),
        columns=["Column", "Rows", "Missing more often in"][:width],
        rows=[line[:width] for line in lines],
        fold=fold,
    )
    result.evidence.append(table)
    if names := [name for name, (group, _) in uneven.items() if group]:
        result.notes.append(f"Some groups lack a value more often than others in {listing(names, 3)}.")
