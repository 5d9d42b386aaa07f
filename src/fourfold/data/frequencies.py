"""Tables of counts, in which a row stands for as many people as one of its columns says.

Such a table is known by its shape, whatever that column is called: it lists each combination of its categories once
for each outcome. A table of people with so few categories would repeat some of those rows.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.data.identifiers import numbers_rows
from fourfold.data.readable import where_readable
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import key, plain
from fourfold.data.words import word_list

_MAX_ROWS = 20_000
_MAX_COLUMNS = 12
_MIN_EXPECTED_REPEATS = 6
"""Where a table of people would have so many pairs of equal rows, it has none by chance once in 400 times."""
_NAMES_SAMPLING_WEIGHT = re.compile(r".*(weight|wgt|wt).*|p?w")


def weight_is_frequency(source: Source, roles: Roles) -> bool:
    """Return whether the weights are numbers of people, going by their name or by the table's shape."""
    if roles.weight is None or roles.person is not None or not _holds_counts(source.head(roles.weight)):
        return False
    name = key(roles.weight) or ""
    if name in word_list("values", "counts") | word_list("values", "counts_if_weight"):
        return True
    return not _NAMES_SAMPLING_WEIGHT.fullmatch(name) and _count_column(source, roles, [roles.weight]) is not None


def unused_frequency(source: Source, roles: Roles) -> str | None:
    """Return the column of counts, if this is a table of counts and that column was given no role."""
    if roles.weight:
        return None
    free = [name for name in source.columns if name not in (*roles.outcome_columns, *roles.protected)]
    return _count_column(source, roles, free)


def _count_column(source: Source, roles: Roles, candidates: Sequence[str]) -> str | None:
    if not candidates or source.height > _MAX_ROWS or len(source.columns) > _MAX_COLUMNS:
        return None
    rows = np.arange(source.height)
    table, _ = where_readable(lambda names: source.take(rows, names), source, source.columns, [])
    columns = [plain(column) for column in table if not column.dtype.is_nested() and column.dtype != pl.Object]
    table = pl.DataFrame([column for column in columns if not numbers_rows(column)])
    whole = [name for name in candidates if name in table.columns and _holds_counts(table[name])]
    for name in whole:
        if key(name) in word_list("values", "counts") and _lists_each_combination_once(table.drop(name)):
            return name

    outcome = roles.decision or roles.score or roles.label
    if outcome is None or outcome not in table.columns:
        return None
    categories = [column.name for column in table if _is_category(column) and column.name != outcome]
    with_roles = (*roles.protected, roles.label, roles.score)
    worded = [name for name in categories if name in with_roles or not table[name].dtype.is_numeric()]
    for name in whole:
        # Other numbers may be categories, such as a year, or further measures, such as a total.
        for dimensions in (worded, [other for other in categories if other != name]):
            if _is_cross_tabulation(table, dimensions, outcome, name):
                return name
    return None


def _holds_counts(column: pl.Series) -> bool:
    values = plain(column).drop_nulls()
    return values.dtype.is_numeric() and bool(((values >= 0) & (values % 1 == 0)).all() and (values > 1).any())


def _is_category(column: pl.Series) -> bool:
    return 2 * column.n_unique() <= len(column)


def _lists_each_combination_once(table: pl.DataFrame) -> bool:
    return table.width > 0 and all(map(_is_category, table)) and not table.is_duplicated().any()


def _is_cross_tabulation(table: pl.DataFrame, dimensions: list[str], outcome: str, counts: str) -> bool:
    """Return whether rows that differ only in their outcome are common, and equal rows are absent beyond chance.

    A table that is too small to show that must hold every combination.
    """
    if not dimensions:
        return False
    crossed = pl.DataFrame([table[name] for name in (*dimensions, outcome)])
    if not _lists_each_combination_once(crossed):
        return False
    pairs = math.comb(table.height, 2)
    expected_repeats = pairs * math.prod(_equal_pairs(column) / pairs for column in crossed)
    is_complete = table.height == math.prod(column.n_unique() for column in crossed)
    if expected_repeats < _MIN_EXPECTED_REPEATS and not is_complete:
        return False
    # A panel has one outcome for each person and year, and a total is the same for all the outcomes of its group.
    by_place = pl.DataFrame([table[name].alias(str(place)) for place, name in enumerate([counts, *dimensions])])
    varies = by_place.select(pl.col("0").n_unique().over(by_place.columns[1:])).to_series() > 1
    return 4 * int(varies.sum()) >= table.height


def _equal_pairs(column: pl.Series) -> int:
    return sum(math.comb(count, 2) for count in column.unique_counts())
