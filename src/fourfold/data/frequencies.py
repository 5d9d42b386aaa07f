"""Tables of counts, in which a row stands for as many people as a column such as `Freq` says."""

import numpy as np

from fourfold.data.identifiers import numbers_rows
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import key, plain
from fourfold.data.words import word_list

_MAX_CELLS = 20_000
"""A table of counts has at most so many rows."""
_MAX_DIMENSIONS = 12


def weight_is_frequency(source: Source, roles: Roles) -> bool:
    """Return whether the weights are numbers of people, going by their name and by their being whole."""
    if roles.weight is None or roles.person is not None:
        return False
    return _is_count(source, roles.weight, word_list("values", "counts") | word_list("values", "counts_if_weight"))


def unused_frequency(source: Source, roles: Roles) -> str | None:
    """Return a column of counts that has no role, in a table that has one row for each combination of the others."""
    if roles.weight or source.height > _MAX_CELLS or len(source.columns) > _MAX_DIMENSIONS:
        return None
    free = [name for name in source.columns if name not in (*roles.outcome_columns, *roles.protected)]
    counts = next((name for name in free if _is_count(source, name, word_list("values", "counts"))), None)
    if counts is None:
        return None
    others = source.take(np.arange(source.height), [name for name in source.columns if name != counts])
    dimensions = [column for column in others if not numbers_rows(column)]
    are_categories = all(2 * column.n_unique() <= len(column) for column in dimensions)
    is_crossed = are_categories and not others.select(dimensions).is_duplicated().any()
    return counts if dimensions and is_crossed else None


def _is_count(source: Source, name: str, names: frozenset[str]) -> bool:
    if key(name) not in names:
        return False
    values = plain(source.head(name)).drop_nulls()
    return values.dtype.is_numeric() and bool(((values >= 0) & (values % 1 == 0)).all() and (values > 1).any())
