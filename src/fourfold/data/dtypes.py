"""Recording a frame's dtypes, and building such a frame again from cells that were stored as JSON."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from fourfold.data.values import key
from fourfold.errors import InputError, brief, quote
from fourfold.record.base import Scalar
from fourfold.record.rows import Frame, FrameColumn

_PANDAS_DTYPE = re.compile(
    r"(u?int(8|16|32|64)|(half)?float(16|32|64)?|double|bool(ean)?|object|str|(large_)?string|date32\[day\]"
    r"|period\[[\w-]+\]|timedelta64\[[mun]?s\]"
    r"|(datetime64|timestamp)\[[mun]?s(, (tz=)?\w[\w/+:-]*)?\])(\[pyarrow\])?",
    re.IGNORECASE,
)
_INTERVALS = re.compile(r"interval\[(int64|float64), (left|right|both|neither)\]")
_SPARSE = re.compile(r"Sparse\[\w+, [\w.]+\]")
_WRITTEN_AS_TEXT = re.compile("interval|period|datetime|timedelta")
_POLARS_DTYPE = re.compile(r"U?Int(8|16|32|64)|Float(32|64)|Boolean|String|Categorical|Date|Null")
_DATETIME = re.compile(r"Datetime\(time_unit='([mun]s)', time_zone=(?:None|'(\w[\w/+:-]*)')\)")
_DECIMAL = re.compile(r"Decimal\(precision=(\d+), scale=(\d+)\)")


def describe(frame: Any) -> list[FrameColumn]:
    """Return the name and dtype of each column of a pandas or Polars frame."""
    if isinstance(frame, pl.DataFrame):
        return [_describe_polars(column) for column in frame]
    return [_describe_pandas(name, column) for name, column in frame.items()]


def _describe_polars(column: pl.Series) -> FrameColumn:
    if isinstance(column.dtype, pl.Enum):
        return FrameColumn(name=column.name, dtype="Enum", categories=column.dtype.categories.to_list())
    return FrameColumn(
        name=column.name, dtype=str(column.dtype), nan=column.dtype.is_float() and not column.has_nulls()
    )


def _describe_pandas(name: Any, column: Any) -> FrameColumn:
    fields: dict[str, Any] = {"name": name if type(name) is int else str(name), "dtype": str(column.dtype)}
    if column.dtype.name == "category":
        fields |= {"categories": list(map(_scalar, column.cat.categories)), "ordered": bool(column.cat.ordered)}
        if _WRITTEN_AS_TEXT.match(category_dtype := str(column.cat.categories.dtype)):
            fields["dtype"] = f"category[{category_dtype}]"
    elif column.dtype.name == "object" and len(missing := column[column.isna()]):
        fields["nan"] = missing.iloc[0] is not None
    return FrameColumn(**fields)


def _scalar(value: Any) -> Scalar:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int) or (isinstance(value, float) and np.isfinite(value)) else str(value)


def rebuild(frame: Frame, rows: Sequence[Mapping[str, Scalar]]) -> Any:
    """Return the rows, which go by column name, in the recorded kind of frame and with the recorded dtypes."""
    build_series = _pandas_series if frame.kind == "pandas" else _polars_series
    columns = {}
    for column in frame.columns:
        try:
            cells = [row[str(column.name)] for row in rows]
            columns[column.name] = build_series(column, cells)
        except (KeyError, ValueError, TypeError, OverflowError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"cannot restore column {quote(column.name)} as {quote(column.dtype)} from the record "
                f"({brief(error, 80)}); audit again, with the column as numbers, text, categories or dates"
            ) from None
    if frame.kind == "pandas":
        import pandas as pd

        return pd.DataFrame(columns)
    table = pl.DataFrame(list(columns.values()))
    return table.to_arrow() if frame.kind == "arrow" else table


def _pandas_series(column: FrameColumn, cells: list[Scalar]) -> Any:
    import pandas as pd

    if column.categories is not None:
        codes = _category_codes(column.categories, cells)
        categories = pd.Index(column.categories)
        if column.dtype != "category":
            category_column = FrameColumn(
                name=column.name, dtype=column.dtype.removeprefix("category[").removesuffix("]")
            )
            categories = pd.Index(_pandas_series(category_column, list(column.categories)))
        return pd.Series(pd.Categorical.from_codes(codes, categories, column.ordered))
    if interval := _INTERVALS.fullmatch(column.dtype):
        closed: Any = interval[2]
        ends: Any = [None if cell is None else tuple(map(float, str(cell)[1:-1].split(","))) for cell in cells]
        return pd.Series(pd.arrays.IntervalArray.from_tuples(ends, closed)).astype(cast(Any, column.dtype))
    if _SPARSE.fullmatch(column.dtype):
        return pd.Series([np.nan if cell is None else cell for cell in cells]).astype(cast(Any, column.dtype))
    if not _PANDAS_DTYPE.fullmatch(column.dtype):
        raise ValueError("unknown dtype")
    dtype: Any = column.dtype
    if dtype.startswith(("date", "timestamp")):
        return pd.to_datetime(pd.Series(cells), format="ISO8601", utc="," in column.dtype).astype(dtype)
    if re.match("(half)?float|double", column.dtype, re.IGNORECASE):
        return pd.Series([np.nan if cell is None else float(cell) for cell in cells]).astype(dtype)
    return pd.Series([np.nan if cell is None and column.nan else cell for cell in cells], dtype=column.dtype)


def _category_codes(categories: Sequence[Scalar], cells: list[Scalar]) -> list[int]:
    """Return each cell's position among the categories, by its value or else its key, and -1 for a missing one."""
    by_value = {value: code for code, value in enumerate(categories)}
    by_key = {key(value): code for value, code in by_value.items()}
    by_value[None] = -1
    return [by_value[cell] if cell in by_value else by_key[key(cell)] for cell in cells]


def _polars_series(column: FrameColumn, cells: list[Any]) -> pl.Series:
    name = str(column.name)
    if column.categories is not None:
        return pl.Series(name, cells, pl.Enum(list(map(str, column.categories))))
    if datetime := _DATETIME.fullmatch(column.dtype):
        unit: Any = datetime[1]
        return pl.Series(name, cells, pl.String).str.to_datetime(time_unit=unit, time_zone=datetime[2])
    if decimal := _DECIMAL.fullmatch(column.dtype):
        return pl.Series(name, cells, pl.Float64).cast(pl.Decimal(int(decimal[1]), int(decimal[2])))
    if not _POLARS_DTYPE.fullmatch(column.dtype):
        raise ValueError("unknown dtype")
    if column.dtype.startswith("Float"):
        missing = np.nan if column.nan else None
        cells = [missing if cell is None else float(cell) for cell in cells]
    if column.dtype == "Date":
        return pl.Series(name, cells, pl.String).str.to_date()
    return pl.Series(name, cells, getattr(pl, column.dtype))
