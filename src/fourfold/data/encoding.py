"""The encoding of a model's inputs as a matrix of floats, and its inverse.

Attacks and explainers work on the matrix. A number is stored as itself, with NaN where it is missing, and a category as
the index of its level. Decoding copies each level from a real row, so the model always gets its own columns and dtypes.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.dtypes import describe
from fourfold.data.one_hot import OneHot
from fourfold.data.source import FrameKind, from_pandas
from fourfold.data.values import plain, text
from fourfold.errors import InputError, listing, quote
from fourfold.record.base import Scalar
from fourfold.record.rows import FrameColumn
from fourfold.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Feature:
    """One column of the matrix: a number, a category, or a set of one-hot columns."""

    name: str
    columns: tuple[str, ...]
    """The model's input columns. A one-hot set has several."""
    levels: Sequence[str | None] | None = None
    """The names of a category's levels, or None for a number."""
    whole: bool = False
    """Whether all its values are integers."""
    single: bool = False
    """Whether it is stored as 32-bit floats."""

    @property
    def numeric(self) -> bool:
        return self.levels is None

    def show(self, value: float, digits: int = 6) -> str:
        """Return an encoded value as text for a reader."""
        if self.levels is not None:
            return self.levels[int(value)] or "(missing)"
        if np.isnan(value):
            return "(missing)"
        if self.whole:
            return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
        return f"{value:.{digits}g}"


class Encoding:
    """Converts between a model's frames and float matrices.

    `frames` hold the same columns in the model's order: the audited rows, then any training rows.
    """

    def __init__(
        self, frames: Sequence[Any], kind: FrameKind, sets: Sequence[OneHot], categorical: Collection[str]
    ) -> None:
        self._kind = kind
        self._pool = _stack(frames)
        if isinstance(self._pool, pl.DataFrame):
            table = self._pool
        else:
            table = pl.DataFrame({str(name): _from_pandas(column) for name, column in self._pool.items()})
            coded = [str(name) for name, dtype in self._pool.dtypes.items() if dtype.name == "category"]
            categorical = {*categorical, *coded}
        self.columns = table.columns
        self._index_of = {name: index for index, name in enumerate(self.columns)}
        self.features: list[Feature] = []
        self._plain = {column.name: plain(column) for column in table}
        self._level_rows: dict[int, Ints] = {}
        """For each categorical feature, a row of the pool that holds each level."""
        self._feature_of: dict[str, int] = {}
        encoded = []
        for name in self.columns:
            if name in self._feature_of:
                continue
            group = next((group for group in sets if name in group.columns), None)
            if group is None and name not in categorical and _is_number(table[name]):
                encoded.append(self._add_number(table[name]))
            else:
                encoded.append(self._add_category(name, group))
        self.matrices = np.split(np.column_stack(encoded), np.cumsum([len(frame) for frame in frames])[:-1])
        """The matrix of each of the frames."""

    def _add(self, feature: Feature) -> None:
        self._feature_of |= dict.fromkeys(feature.columns, len(self.features))
        self.features.append(feature)

    def _add_number(self, column: pl.Series) -> Floats:
        values = column.cast(pl.Float64).to_numpy()
        finite = values[np.isfinite(values)]
        whole = bool((finite == np.floor(finite)).all())
        self._add(Feature(column.name, (column.name,), whole=whole, single=column.dtype == pl.Float32))
        return values

    def _add_category(self, name: str, group: OneHot | None) -> Floats:
        columns = [name] if group is None else [column for column in group.columns if column in self._plain]
        table = pl.DataFrame({str(index): self._plain[column] for index, column in enumerate(columns)})
        first_rows = table.with_row_index("row").select(pl.col("row").min().over(table.columns)).to_series()
        level_rows, codes = np.unique(first_rows.to_numpy().astype(np.int64), return_inverse=True)
        if group is None:
            levels = [text(value) for value in self._plain[name][level_rows].to_list()]
        else:
            values = [group.values[group.columns.index(column)] for column in columns]
            without_column = [value for value in group.values if value not in values]
            all_zeros = " or ".join(filter(None, [*without_column, group.omitted])) or None
            levels = [values[row.index(1)] if 1 in row else all_zeros for row in table[level_rows].rows()]
        self._level_rows[len(self.features)] = level_rows
        self._add(Feature(group.name if group else name, tuple(columns), levels))
        return np.asarray(codes, np.float64)

    def decode(self, x: Floats) -> Any:
        """Return the matrix as a new frame, of the same library as the user's data."""
        if isinstance(self._pool, pl.DataFrame):
            columns = [self._column(index, x[:, self._feature_of[name]]) for index, name in enumerate(self.columns)]
            return pl.DataFrame(columns).to_arrow() if self._kind == "arrow" else pl.DataFrame(columns)
        import pandas as pd

        # A Series costs as much to make as 50,000 cells, so plain numbers of one dtype are made as one block.
        parts = []
        for dtype, indices, features in self._blocks:
            block = np.ascontiguousarray(x.T[features])
            if dtype.kind != "f" and not np.isfinite(block).all():
                raise ValueError("a column of integers cannot hold a gap")
            parts.append(pd.DataFrame(block.astype(dtype, copy=False).T, columns=indices, copy=False))
        if self._other_columns:
            values = {index: x[:, self._feature_of[self.columns[index]]] for index in self._other_columns}
            parts.append(pd.DataFrame({index: self._column(index, column) for index, column in values.items()}))
        frame = parts[0] if len(parts) == 1 else pd.concat(parts, axis=1).sort_index(axis=1)
        frame.columns = self._pool.columns
        return frame

    @cached_property
    def _blocks(self) -> list[tuple[np.dtype[Any], Ints, Ints]]:
        """For each NumPy dtype of a pandas frame's numeric features, its columns' indices and their features."""
        by_dtype: dict[np.dtype[Any], list[tuple[int, int]]] = {}
        for index, (name, dtype) in enumerate(zip(self.columns, self._pool.dtypes, strict=True)):
            feature = self._feature_of[name]
            if self.features[feature].numeric and isinstance(dtype, np.dtype) and dtype.kind in "if":
                by_dtype.setdefault(dtype, []).append((index, feature))
        return [(dtype, np.array(pairs)[:, 0], np.array(pairs)[:, 1]) for dtype, pairs in by_dtype.items()]

    @cached_property
    def _other_columns(self) -> list[int]:
        in_blocks = {index for _, indices, _ in self._blocks for index in indices.tolist()}
        return [index for index in range(self.width) if index not in in_blocks]

    def can_be_missing(self, feature: int) -> bool:
        """Return whether the model's frame can hold a missing value of this feature."""
        indices = [self._index_of[name] for name in self.features[feature].columns]
        try:
            with np.errstate(invalid="raise"):
                for index in indices:
                    self._column(index, np.full(1, np.nan))
        except (ValueError, TypeError, FloatingPointError):
            return False
        return True

    @property
    def width(self) -> int:
        return len(self.columns)

    def describe(self, batch: Any) -> str:
        return (
            f"it was given a {type(batch).__module__.partition('.')[0]} frame with the columns "
            f"{listing(self.columns, 6)}, so mend it or choose them with --features"
        )

    def _column(self, index: int, values: Floats) -> Any:
        feature = self._feature_of[self.columns[index]]
        level_rows = self._level_rows.get(feature)
        is_missing = np.isnan(values)
        rows = None if level_rows is None else level_rows[np.where(is_missing, 0, values).astype(np.int64)]
        if is_missing.any() and len(self.features[feature].columns) > 1:
            raise ValueError("a one-hot set cannot hold a gap")
        if isinstance(self._pool, pl.DataFrame):
            column = self._pool.to_series(index)
            if rows is not None:
                return column.gather(pl.Series(rows).scatter(np.flatnonzero(is_missing), None))
            uses_nan = column.dtype.is_float() and not column.has_nulls()
            return pl.Series(column.name, values, nan_to_null=not uses_nan).cast(column.dtype)
        import pandas as pd

        series = self._pool.iloc[:, index]
        if rows is None and series.dtype == object:
            return pd.Series(_as_objects(values, series), dtype=object)
        if rows is None:
            return pd.Series(values).astype(series.dtype)
        taken = series.take(rows).reset_index(drop=True)
        if is_missing.any():
            taken = taken.mask(is_missing)
            if taken.dtype != series.dtype:
                raise ValueError("the column's type cannot hold a gap")
        return taken

    def layout(self) -> list[FrameColumn]:
        return describe(self._pool)

    def cells(self, row: Floats) -> dict[str, Scalar]:
        """Return one encoded row as a dictionary of JSON values, by column."""
        cells: dict[str, Scalar] = {}
        for name in self.columns:
            feature = self._feature_of[name]
            value = row[feature].item()
            if feature in self._level_rows:
                value = self._plain[name][int(self._level_rows[feature][int(value)])]
            if isinstance(value, float) and not np.isfinite(value):
                value = text(value)
            cells[name] = int(value) if self.features[feature].whole and isinstance(value, float) else value
        return cells


def _from_pandas(column: Any) -> pl.Series:
    """Return the column for the matrix. The Decimal objects in which databases hand over amounts are numbers."""
    converted = from_pandas(column)
    return converted.cast(pl.Float64) if column.dtype == object and converted.dtype.is_decimal() else converted


def _as_objects(values: Floats, column: Any) -> list[Any]:
    """Return numbers as the same kind of Python object as a pandas column holds, with its own missing value."""
    is_missing = column.isna().to_numpy()
    example = column.iloc[int(is_missing.argmin())]
    missing_value = column.iloc[int(is_missing.argmax())] if is_missing.any() else np.nan

    def as_object(value: float) -> Any:
        if isinstance(example, Decimal):
            return Decimal(repr(value))
        return int(value) if isinstance(example, int | np.integer) and value.is_integer() else value

    return [missing_value if math.isnan(value) else as_object(value) for value in values.tolist()]


def _is_number(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        # A float cannot hold a larger integer exactly; such a column is an identifier anyway.
        return not (column.cast(pl.Float64).abs() >= 2.0**53).any()
    return column.dtype.is_float()


def _stack(frames: Sequence[Any]) -> Any:
    """Return the frames concatenated. Raise InputError if a column is numeric in one and text in another."""
    audited, *others = frames
    if not others:
        return audited
    is_polars = isinstance(audited, pl.DataFrame)
    for frame in others:
        for index, name in enumerate(audited.columns):
            pair = [
                part.to_series(index) if is_polars else from_pandas(part.iloc[:, index]) for part in (audited, frame)
            ]
            if len({column.dtype.is_numeric() for column in pair if column.count()}) > 1:
                raise InputError(
                    f"column {quote(name)} holds numbers in one of the data and --train, and text in the other; "
                    "write both the same way"
                )
    if is_polars:
        return pl.concat(frames, how="vertical_relaxed")
    import pandas as pd

    pool = pd.concat([frame.set_axis(audited.columns, axis=1) for frame in frames], ignore_index=True)
    for name, dtype in audited.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and pool[name].dtype != dtype:
            # pandas gives up on the dtype where the two frames list different categories.
            new_categories = [value for value in pool[name].dropna().unique() if value not in dtype.categories]
            pool[name] = pool[name].astype(pd.CategoricalDtype([*dtype.categories, *new_categories], dtype.ordered))
    return pool
