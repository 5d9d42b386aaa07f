"""Which columns say that two rows are alike, and on what scale."""

import numpy as np

from fourfold.checks.fairness.data.columns import Column
from fourfold.core.subject import Subject
from fourfold.data.values import key

_MAX_LEVELS = 50


def coordinates(column: Column, scaled: bool) -> list[np.ndarray]:
    """Scaled, a different category is as far off as two random values of a number are on average."""
    values, missing = column.values, column.missing
    distinct = np.unique(values[~missing])
    gaps = [missing] if missing.any() else []
    if column.kind == "category" or (scaled and len(distinct) <= 2):
        levels = distinct[:_MAX_LEVELS] if scaled or len(distinct) > 2 else distinct[1:]
        return [*(values == level for level in levels), *gaps]
    finite = distinct[np.isfinite(distinct)]
    if not len(finite):
        return [values > 0, *gaps]
    values = np.clip(values, max(finite[0], -1e100), min(finite[-1], 1e100))
    values = np.where(missing, np.nanmean(values), values)
    return [values / (values.std() or 1.0) if scaled else values, *gaps]


def inputs(subject: Subject, scaled: bool) -> list[str]:
    """The model's inputs, or with no model every column that is no outcome."""
    data, roles = subject.data, subject.data.roles
    hidden = {*roles.outcome_columns, *(c for name in roles.protected for c in roles.columns_of(name) if scaled)}
    taken = {key(name) for name in (subject.bench.model.encoding.columns if subject.bench else data.columns)}
    return [name for name in data.columns if name not in hidden and key(name) in taken]
