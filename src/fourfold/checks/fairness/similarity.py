"""The columns and the scale on which two rows count as similar."""

import numpy as np

from fourfold.checks.fairness.data.columns import Column
from fourfold.core.subject import Subject
from fourfold.data.values import key

_MAX_LEVELS = 50


def coordinates(column: Column, scaled: bool) -> list[np.ndarray]:
    """Return a column as coordinates for Euclidean distances, with an indicator of its missing values.

    With `scaled`, a different category is as far off as two random values of a number are on average.
    """
    values = column.values
    missing = column.missing
    distinct = np.unique(values[~missing])
    missing_indicator = [missing] if missing.any() else []
    if column.kind == "category" or (scaled and len(distinct) <= 2):
        levels = distinct[:_MAX_LEVELS] if scaled or len(distinct) > 2 else distinct[1:]
        return [*(values == level for level in levels), *missing_indicator]
    finite = distinct[np.isfinite(distinct)]
    if not len(finite):
        return [values > 0, *missing_indicator]
    values = np.clip(values, max(finite[0], -1e100), min(finite[-1], 1e100))
    values = np.where(missing, np.nanmean(values), values)
    return [values / (values.std() or 1.0) if scaled else values, *missing_indicator]


def input_columns(subject: Subject, without_protected: bool) -> list[str]:
    """Return the model's inputs, or with no model every column that is no outcome."""
    data = subject.data
    excluded = set(data.roles.outcome_columns)
    if without_protected:
        excluded |= {column for name in data.roles.protected for column in data.roles.columns_of(name)}
    inputs = {key(name) for name in (subject.bench.model.encoding.columns if subject.bench else data.columns)}
    return [name for name in data.columns if name not in excluded and key(name) in inputs]
