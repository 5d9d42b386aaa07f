"""Pairing the labels, decisions or groups that were given as arrays and series with the rows of the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from fourfold.data.in_memory import as_numpy
from fourfold.errors import InputError


class RowAligner:
    """The rows that values are paired with: by their labels in an index where both have one, or else by position.

    With no `index`, the first series stands in for it. `count` is None where there is no data but the values.
    """

    def __init__(self, count: int | None, index: Any, role: str) -> None:
        self.count = count
        self.index = index
        self._role = role
        self._index_of = role
        self._may_reorder = index is not None or count is None
        """False for an array: its rows are in an order of their own, and nothing shows which of two series follows it.
        """

    def pair(self, values: Any, setting: str) -> Any:
        """Return one column of values as a pandas series in the order of the rows, with no index."""
        series = _as_series(values, setting)
        if self.count is None:
            self.count = len(series)
            self._role = setting
        if isinstance(values, pd.Series | pd.DataFrame):
            if self.index is None and len(series) == self.count and not _is_default(series.index):
                self.index = series.index
                self._index_of = setting
            elif self.index is not None and not series.index.equals(self.index):
                series = self._aligned(series, setting)
        if len(series) != self.count:
            raise InputError(
                f"{setting} has {len(series):,} values, and {self._role} has {self.count:,} rows; give one for each row"
            )
        return series.reset_index(drop=True)

    def _aligned(self, series: Any, setting: str) -> Any:
        """Return the series in the order of the rows, or raise InputError if its index leaves that in doubt."""
        series_index = series.index
        index = self.index
        has_all = series_index.nlevels == index.nlevels and bool(index.isin(series_index).all())
        # An index of 0, 1, 2 and so on may label the rows, or may be what pandas gave to values that had none.
        either_default = _is_default(series_index) or _is_default(index)
        if len(series_index) == len(index) and either_default and not has_all:
            return series
        is_subset = len(series_index) > len(index) and not _is_default(index)
        if has_all and series_index.is_unique and self._may_reorder and (is_subset or not either_default):
            return series.reindex(index)
        if len(series_index) != len(index) and not has_all:
            return series
        fix = "give it as .to_numpy() if its values are in the order of the rows"
        if len(series_index) != len(index):
            fix = "pick the values of these rows, in their order"
        elif has_all and series_index.is_unique:
            fix += (
                f", or as .loc[rows.index].to_numpy(), with {self._index_of} as rows, if the indexes say which is which"
            )
        raise InputError(
            f"the index of {setting} differs from that of {self._index_of}, so they cannot be paired; {fix}"
        )


def columns_in(values: Any) -> list[tuple[Any, Any]]:
    """Return the name, or None, and the values of each column in a frame, a dict, an index or an array."""
    values = as_numpy(values)
    if isinstance(values, pd.MultiIndex):
        return [(name, values.get_level_values(level)) for level, name in enumerate(values.names)]
    if isinstance(values, pd.DataFrame | Mapping):
        return list(values.items())
    if isinstance(values, pl.DataFrame):
        return list(values.to_dict().items())
    if hasattr(values, "toarray") or (isinstance(values, np.ndarray) and values.ndim == 2):
        dense = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
        return [(None, column) for column in dense.T]
    name = getattr(values, "name", None)
    return [(None if name == "" else name, values)]


def _is_default(index: Any) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _as_series(values: Any, setting: str) -> Any:
    values = as_numpy(values)
    if isinstance(values, pd.Series):
        return values
    if hasattr(values, "to_pandas"):
        return values.to_pandas()
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    if not isinstance(values, np.ndarray | pd.Index | pd.api.extensions.ExtensionArray):
        values = [cell.item() if getattr(cell, "shape", None) in ((), (1,)) else cell for cell in values]
    if len(values) and np.ndim(values[0]) > 0:
        raise InputError(f"{setting} holds several values for each row; give one (for one-hot labels, argmax)")
    return pd.Series(values)
