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
"""Totals are labelled in the leading columns, so only this many are searched."""
_MAX_VALUES = 2000
_MAX_SUSPECTS = 100
_MAX_SHARE = 0.1
_MARGINS = ("all", "overall", "average", "mean")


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
    has_blanks = any(_has_blanks(values) for values in cells.values())
    if has_blanks or roles.weight or any(values.n_unique() > 2 for values in outcomes):
        _refuse_in_head(source, roles, [name for name in cells if name in source.columns], real)


def _has_blanks(values: pl.Series) -> bool:
    return values.has_nulls() or None in map(text, plain(values).unique().head(_MAX_VALUES))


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
            is_total = int(rows.filter(values == value).sum()) <= _MAX_SHARE * int(rows.sum())
        if key(value) not in real and (is_total or is_sure_total(value, keys)):
            raise _refusal(source, column, value, "")


def _refuse_in_head(source: Source, roles: Roles, coded: list[str], real: Collection[str | None]) -> None:
    """Refuse a row that is labelled as a total in a column with no role."""
    leading = [name for name in source.columns[:_MAX_COLUMNS] if name not in (roles.text, roles.image, roles.mask)]
    head = source.take(np.arange(min(HEAD, source.height)), [*leading, *coded, *filter(None, [roles.weight])])
    coded_cells = pl.DataFrame([head[name] for name in coded])
    for column in leading:
        if column in coded or head[column].dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        values = plain(head[column])
        suspects = values.str.contains(f"(?i)total|summe|gesamt|^(sum|{'|'.join(_MARGINS)}):?$").arg_true()
        keys = set(map(key, values.unique())) if len(suspects) else set()
        for row in suspects.head(_MAX_SUSPECTS):
            is_heavy = roles.weight is not None and _may_sum_weights(head[roles.weight], values, row)
            if key(values[row]) not in real and _is_total(values[row], keys, coded_cells, row, roles, is_heavy):
                raise _refusal(source, column, values[row], f"row {row + 1:,} of ")


def _is_total(
    label: str, others: Collection[str | None], coded: pl.DataFrame, row: int, roles: Roles, is_heavy: bool
) -> bool:
    """Return whether a row with this label has no group and no outcome, or repeats the counts of rows that do."""
    part = total_of(label)
    if part is None and label.casefold().rstrip(":") not in _MARGINS:
        return False
    blank = {column.name for column in coded if text(column[row]) is None}
    summed = {column.name for column in coded if column.name not in roles.protected and _is_sum(column, row)}
    if coded.width and blank | summed == set(coded.columns):
        return True
    if is_sure_total(label, others):
        return bool(blank or summed or roles.weight)
    return part == "" and "partial" not in others and bool(summed or is_heavy)


def _may_sum_weights(weights: pl.Series, labels: pl.Series, row: int) -> bool:
    """Return whether the row's label recurs, as that of subtotals does, or its weight is the greatest."""
    return (labels == labels[row]).sum() > 1 or (weights[row] is not None and (weights >= weights[row]).sum() == 1)


def _is_sum(values: pl.Series, row: int) -> bool:
    """Return whether the row holds a number that few others do, as the sum or the mean of 0s and 1s is."""
    numbers = plain(values).cast(pl.Float64, strict=False)
    return numbers[row] not in (None, 0, 1) and (numbers == numbers[row]).sum() <= _MAX_SHARE * len(numbers)


def _refusal(source: Source, column: str, value: str, where: str) -> InputError:
    return InputError(
        f"{where}{source.reading.name} holds {quote(value)} in column {quote(column)}, which looks like a row of "
        f"totals; delete such rows, or if it is a real value add --merge {quote(f'{value}={value}')}"
    )
