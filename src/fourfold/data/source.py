"""The door for files and frames. Behind it, rows are only ever counted or picked by number.

Counting is a Narwhals expression that runs in the data's own engine, so no table is loaded whole.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import PathLike, fspath
from typing import Any, Literal, Protocol, TypeVar

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.files import read_table
from fourfold.data.files.table import ReadOptions
from fourfold.data.values import key, text
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints

FrameKind = Literal["pandas", "polars", "arrow"]
HEAD = 20_000
"""How many rows `head` looks at: enough to see what a column is like before counting all of it."""
P = TypeVar("P")
R = TypeVar("R")


class Spread(Protocol):
    """Maps a function over pieces on a cluster's workers, and returns the results in order. All three are pickled."""

    def __call__(self, work: Callable[[P], R], pieces: Sequence[P], /) -> list[R]: ...


class Source(ABC):
    """A table, wherever it lives."""

    def __init__(self, reading: Reading, columns: Sequence[str], kind: FrameKind) -> None:
        self.reading = reading
        self.columns = list(columns)
        self.kind = kind
        """The kind of frame that a model is handed."""
        self.from_file = False
        self.headerless = False

    @abstractmethod
    def _lazy(self, columns: Sequence[str]) -> Any: ...

    @abstractmethod
    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        """The rows at these sorted positions."""

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        """The same as the caller would have them: a pandas frame, or for other kinds a Polars one."""
        frame = self.take(rows, columns)
        return _as_read_by_pandas(frame) if self.kind == "pandas" else frame

    @cached_property
    def height(self) -> int:
        return int(self.query(self.columns[:1], rows=nw.len())["rows"][0])

    def find(self, name: str, option: str) -> str:
        """The column that the user means, whatever its case or padding."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if key(column) == key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            fix = f"it could be {listing(matches)}, so match the case exactly"
        elif self.headerless:
            fix = "the file has no header, so name its columns with --columns"
        else:
            fix = suggest(name, self.columns)
        raise InputError(f"column {quote(name)} ({option}) not found in {self.reading.name}; {fix}")

    def head(self, column: str) -> pl.Series:
        return self._collect(nw.from_native(self._lazy([column])).lazy().head(HEAD))[column]

    def query(self, columns: Sequence[str], /, **summaries: nw.Expr) -> pl.DataFrame:
        """One row of aggregates."""
        return self._collect(nw.from_native(self._lazy(columns)).lazy().select(**summaries))

    def count(self, columns: Sequence[str], keys: Mapping[str, nw.Expr], sums: Mapping[str, nw.Expr]) -> pl.DataFrame:
        """For each combination of the keys, the number of `rows` and each of the sums."""
        frame = nw.from_native(self._lazy(columns)).lazy().select(**keys, **sums)
        totals = frame.group_by(*keys).agg(nw.len().alias("rows"), *(nw.col(name).sum() for name in sums))
        # Threads add in no fixed order; dropping the last digits makes a run repeat.
        return self._collect(totals).with_columns(pl.col(*sums).round_sig_figs(12) if sums else []).sort(*keys)

    def _collect(self, frame: nw.LazyFrame[Any]) -> pl.DataFrame:
        with self._reading():
            native = frame.to_native()
            if isinstance(native, pl.LazyFrame):
                return native.collect(engine="streaming")
            return frame.collect(backend="polars").to_polars()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A lazy table can turn out to be damaged long after it was opened."""
        try:
            yield
        except (Exception, pl.exceptions.PanicException) as error:
            raise InputError(f"cannot read {self.reading.name} ({brief(error)}); export it again") from error


class PolarsSource(Source):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, reading: Reading, kind: FrameKind) -> None:
        self.reading = reading
        with self._reading():
            names = frame.collect_schema().names()
        super().__init__(reading, [_literal(name) for name in names], kind)
        self._frame = frame.rename({name: _literal(name) for name in names if name != _literal(name)})

    def _lazy(self, columns: Sequence[str]) -> pl.LazyFrame:
        return self._frame.lazy().select(pl.nth([self.columns.index(name) for name in dict.fromkeys(columns)]))

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        frame = self._lazy(columns)
        if len(rows) < self.height:
            wanted = pl.Series(rows, dtype=pl.get_index_type()).implode()
            frame = frame.with_row_index("\0row").filter(pl.col("\0row").is_in(wanted)).drop("\0row")
        return self._collect(nw.from_native(frame))


class PandasSource(Source):
    """Converts only the columns that are asked for, and keeps the originals for the model."""

    def __init__(self, frame: Any, reading: Reading) -> None:
        super().__init__(reading, [_literal(str(name)) for name in frame.columns], "pandas")
        if repeated := {name for name in self.columns if self.columns.count(name) > 1}:
            raise InputError(f"the frame has several columns named {listing(sorted(repeated))}; rename them")
        self._frame = frame
        self._converted: dict[str, pl.Series] = {}

    def _lazy(self, columns: Sequence[str]) -> pl.LazyFrame:
        for name in set(columns) - set(self._converted):
            self._converted[name] = from_pandas(self._frame.iloc[:, self.columns.index(name)]).alias(name)
        return pl.LazyFrame([self._converted[name] for name in dict.fromkeys(columns)])

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return self._lazy(columns).collect()[rows]

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        return self._frame.iloc[rows, [self.columns.index(name) for name in columns]].reset_index(drop=True)


class DuckDBSource(Source):
    def __init__(self, relation: Any, reading: Reading) -> None:
        super().__init__(reading, relation.columns, "pandas")
        self._relation = relation

    def _lazy(self, columns: Sequence[str]) -> Any:
        return nw.from_native(self._relation).select(*dict.fromkeys(columns)).to_native()

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        import pyarrow

        picked, start = [], 0
        with self._reading():
            for batch in pyarrow.RecordBatchReader.from_stream(self._lazy(columns)):
                first, last = np.searchsorted(rows, [start, start + len(batch)])
                picked.append(pl.DataFrame(batch.take(rows[first:last] - start)))
                start += len(batch)
        return pl.concat(picked)


def _literal(name: str) -> str:
    """Polars would take these names for patterns. Padding stops that, and `find` sees through it."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def from_pandas(column: Any) -> pl.Series:
    import pyarrow

    try:
        return pl.Series(pyarrow.array(column, from_pandas=True))
    except (pyarrow.ArrowException, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        # Mixed objects, or a type such as pandas.Interval that Polars lacks.
        cells = zip(column.astype(object), column.isna(), strict=True)
        return pl.Series([None if missing else text(value) for value, missing in cells], dtype=pl.String)


def _as_read_by_pandas(frame: pl.DataFrame) -> Any:
    """With NaN for a missing cell, never None: scikit-learn tells the two apart."""
    native = frame.with_columns(pl.selectors.decimal().cast(pl.Float64)).to_pandas()
    for name in native.columns[native.dtypes == np.dtype(object)]:
        native[name] = native[name].where(native[name].notna(), np.nan)
    return native


def open_source(data: object, options: ReadOptions, role: str = "the data", spread: Spread | None = None) -> Source:
    source = _open_file(fspath(data), options) if isinstance(data, str | PathLike) else _open_frame(data, role)
    if not source.columns or not source.height:
        raise InputError(f"{source.reading.name} ({role}) has no rows; give a table with at least one")
    return source


def _open_file(path: str, options: ReadOptions) -> Source:
    table = read_table(path, options)
    source = PolarsSource(table.frame, table.reading, "pandas")
    source.from_file, source.headerless = True, table.headerless
    return source


def _open_frame(data: Any, role: str) -> Source:
    if isinstance(data, pl.LazyFrame):
        return PolarsSource(data, Reading(name="a lazy Polars frame"), "polars")
    if nw.dependencies.is_duckdb_relation(data):
        return DuckDBSource(data, Reading(name="a DuckDB relation"))
    source: Source
    if isinstance(data, pl.DataFrame):
        source = PolarsSource(data, Reading(name="a Polars frame"), "polars")
    elif nw.dependencies.is_pyarrow_table(data):
        source = PolarsSource(pl.DataFrame(data), Reading(name="an Arrow table"), "arrow")
    elif nw.dependencies.is_pandas_dataframe(data):
        source = PandasSource(data, Reading(name="a pandas frame"))
    else:
        raise InputError(f"{role} is a {type(data).__name__}; give a path, or a pandas, Polars, Arrow or DuckDB table")
    source.reading = source.reading.model_copy(update={"sha256": _fingerprint(data, source.columns)})
    return source


def _fingerprint(frame: Any, columns: Sequence[str]) -> str:
    step = max(len(frame) // 500, 1)
    spaced = frame.iloc[::step].to_numpy(object).tolist() if hasattr(frame, "iloc") else None
    rows = spaced if spaced is not None else pl.DataFrame(frame).gather_every(step).rows()
    cells = [[text(cell) for cell in row] for row in rows]
    return hashlib.sha256(ascii([len(frame), columns, cells]).encode()).hexdigest()
