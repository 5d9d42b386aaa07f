"""Rows of totals among the rows of people, which would count as classes, groups or people of their own."""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from fourfold.data.files.totals import is_sure_total, total_of
from fourfold.data.roles import Roles
from fourfold.data.source import HEAD, Source
from fourfold.data.values import key, plain, text
from fourfold.errors import InputError, quote

_MAX_COLUMNS = 12
"""Totals are labelled in the leading columns."""
_MAX_VALUES = 2000
_MAX_SHARE = 0.1


def refuse_totals(
    source: Source, roles: Roles, cells: Mapping[str, pl.Series], rows: pl.Series, past_decisions: bool
) -> None:
    """Raise an InputError that names a row of totals, if the table holds one.

    `cells` are the count table's classes and groups, by the names of their columns. The table itself is looked at,
    and then only its first rows, where those show something that a row of totals would explain.
    """
    real = {key(value) for value in roles.merge}
    if not past_decisions:
        cells = {column: values for column, values in cells.items() if column != roles.decision}
    for column, values in cells.items():
        if values.dtype == pl.String or isinstance(values.dtype, pl.Categorical | pl.Enum):
            _refuse_named(source, roles, column, plain(values), rows, real)
    outcomes = [values for column, values in cells.items() if column not in roles.protected]
    has_gaps = any(values.has_nulls() or "" in plain(values).cast(pl.String) for values in cells.values())
    if has_gaps or roles.weight or any(values.n_unique() > 2 for values in outcomes):
        _refuse_in_head(source, roles, [name for name in cells if name in source.columns], real)


def _refuse_named(
    source: Source, roles: Roles, column: str, values: pl.Series, rows: pl.Series, real: Collection[str | None]
) -> None:
    """Refuse a class or a group that is named like a total."""
    distinct = values.drop_nulls().unique().sort().head(_MAX_VALUES).to_list()
    keys = set(map(key, distinct))
    for value in distinct:
        is_total = total_of(value) == "" and "partial" not in keys
        if roles.weight:
            # In a table of counts, the margins can be as many as the other rows.
            is_total = is_total or key(value) in ("all", "(all)")
        elif is_total:
            is_total = rows.filter(values == value).sum() <= _MAX_SHARE * rows.sum()
        if key(value) not in real and (is_total or is_sure_total(value, keys)):
            raise _refusal(source, column, value, "")


def _refuse_in_head(source: Source, roles: Roles, coded: list[str], real: Collection[str | None]) -> None:
    """Refuse a row that is labelled as a total in a column with no role."""
    leading = [name for name in source.columns[:_MAX_COLUMNS] if name not in (roles.text, roles.image, roles.mask)]
    head = source.take(np.arange(min(HEAD, source.height)), [*leading, *coded])
    for column in leading:
        if column in coded or head[column].dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        values = plain(head[column])
        suspects = values.str.contains("(?i)total|summe|gesamt|^sum:?$").arg_true()
        if suspects.is_empty():
            continue
        keys = set(map(key, values.unique()))
        for row in suspects.head(_MAX_VALUES):
            value = values[row]
            if key(value) in real or total_of(value) is None:
                continue
            is_bare = total_of(value) == "" and "partial" not in keys
            # A row of totals has no group and no outcome, or else repeats the counts of rows that do.
            no_person = all(text(head[name][row]) is None or _is_sum(head[name], row) for name in coded)
            has_sum = any(_is_sum(head[name], row) for name in coded if name not in roles.protected)
            has_blank = any(text(head[name][row]) is None for name in coded)
            repeats = (roles.weight or has_sum) and (is_bare or is_sure_total(value, keys))
            if (coded and no_person) or repeats or (has_blank and is_sure_total(value, keys)):
                raise _refusal(source, column, value, f"row {row + 1:,} of ")


def _is_sum(values: pl.Series, row: int) -> bool:
    """Return whether the row holds a number that is beyond most of the column's, as the sum of 0s and 1s is."""
    numbers = plain(values).cast(pl.Float64, strict=False)
    return numbers[row] is not None and (numbers >= numbers[row]).sum() <= _MAX_SHARE * len(numbers)


def _refusal(source: Source, column: str, value: str, where: str) -> InputError:
    return InputError(
        f"{where}{source.reading.name} holds {quote(value)} in column {quote(column)}, which looks like a row of "
        f"totals; delete such rows, or if it is a real value add --merge {quote(f'{value}={value}')}"
    )
