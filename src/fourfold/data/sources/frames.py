"""Tables that one engine in this process counts: Polars, pandas and DuckDB frames, and arrays held in memory."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.files.partitions import Partition, map_in_threads, map_serially
from fourfold.data.sources.base import HEAD, FrameKind, Source, column_names, escape_name, take_rows
from fourfold.data.sources.summaries import Summary, collect
from fourfold.data.values import text
from fourfold.errors import InputError
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints

if TYPE_CHECKING:
    from fourfold.data.in_memory import InMemoryTable


class _InProcessSource(Source):
    """A source whose summaries are one query over a lazy frame."""

    @abstractmethod
    def _lazy(self, columns: Sequence[str]) -> Any: ...

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        return summary.merge([self._collect(summary.of(self._lazy(columns)), columns)])

    def head(self, column: str) -> pl.Series:
        return self._collect(nw.from_native(self._lazy([column])).lazy().head(HEAD), [column])[column]

    def _height(self) -> int:
        first = self.columns[:1]
        return int(self._collect(nw.from_native(self._lazy(first)).lazy().select(rows=nw.len()), first).item())

    def _collect(self, frame: nw.LazyFrame[Any], columns: Sequence[str]) -> pl.DataFrame:
        with self._explaining_errors():
            return collect(frame)


class PolarsSource(_InProcessSource):
    """A Polars frame. Where it scans files, `partitions` are the same rows file by file."""

    def __init__(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        reading: Reading,
        kind: FrameKind,
        partitions: Sequence[Partition] = (),
    ) -> None:
        self.reading = reading
        with self._explaining_errors():
            self._names = frame.collect_schema().names()
        super().__init__(reading, [escape_name(name) for name in self._names], kind)
        self._frame = frame.rename({name: escape_name(name) for name in self._names if name != escape_name(name)})
        self._positions = {name: position for position, name in enumerate(self.columns)}
        self._partitions = partitions

    def _lazy(self, columns: Sequence[str]) -> pl.LazyFrame:
        return self._frame.lazy().select(pl.nth([self._positions[name] for name in dict.fromkeys(columns)]))

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        self._validate(columns, self.height)
        return self._check_row_count(super().summarise(columns, summary))

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        frame = self._lazy(columns)
        self._validate(columns, int(rows.max(initial=-1)) + 1)
        with self._naming_damaged_file(columns), self._explaining_errors():
            return take_rows(frame, rows)

    def head(self, column: str) -> pl.Series:
        self._validate([column], HEAD)
        return super().head(column)

    def _validate(self, columns: Sequence[str], rows: int) -> None:
        """Raise an InputError if these columns of the first `rows` have damage that a scan would not survive."""
        names = self._stored_names(columns)
        starts = accumulate((partition.rows for partition in self._partitions), initial=0)
        reached = [
            (partition, rows - start)
            for partition, start in zip(self._partitions, starts, strict=False)
            if start < rows
        ]

        def validate(piece: tuple[Partition, int]) -> None:
            partition, rows_reached = piece
            partition.validate(names, rows_reached)

        map_partitions = map_in_threads if len(reached) > 1 else map_serially
        map_partitions(validate, reached)

    def _stored_names(self, columns: Sequence[str]) -> list[str]:
        return [self._names[self._positions[name]] for name in dict.fromkeys(columns)]

    def _collect(self, frame: nw.LazyFrame[Any], columns: Sequence[str]) -> pl.DataFrame:
        with self._naming_damaged_file(columns):
            return super()._collect(frame, columns)

    @contextmanager
    def _naming_damaged_file(self, columns: Sequence[str]) -> Iterator[None]:
        """On an error, read the files one by one, since a scan of many does not say which one failed."""
        try:
            yield
        except InputError:
            names = self._stored_names(columns)
            for partition in self._partitions:
                with partition.naming_errors():
                    for _, block in partition.blocks(names):
                        block.select(pl.all().hash().max()).collect(engine="streaming")
            raise


class PandasSource(_InProcessSource):
    """A pandas frame. Only the columns that are asked for are converted, and the model is handed the originals."""

    def __init__(self, frame: Any, reading: Reading) -> None:
        super().__init__(reading, column_names(frame.columns), "pandas")
        self._frame = frame
        self._positions = {name: position for position, name in enumerate(self.columns)}
        self._converted: dict[str, pl.Series] = {}

    def _lazy(self, columns: Sequence[str]) -> pl.LazyFrame:
        for name in set(columns) - set(self._converted):
            self._converted[name] = from_pandas(self._frame.iloc[:, self._positions[name]]).alias(name)
        return pl.LazyFrame([self._converted[name] for name in dict.fromkeys(columns)])

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return self._lazy(columns).collect()[rows]

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        return self._frame.iloc[rows, [self._positions[name] for name in columns]].reset_index(drop=True)


class DuckDBSource(_InProcessSource):
    """A DuckDB relation, which DuckDB itself counts."""

    def __init__(self, relation: Any, reading: Reading) -> None:
        super().__init__(reading, column_names(relation.columns), "pandas")
        self._relation = relation
        self._stored = dict(zip(self.columns, relation.columns, strict=True))

    def _lazy(self, columns: Sequence[str]) -> Any:
        # Unquoted, a column named * would stand for all of them.
        def quoted(name: str) -> str:
            return '"' + name.replace('"', '""') + '"'

        aliased = (f"{quoted(self._stored[name])} AS {quoted(name)}" for name in dict.fromkeys(columns))
        return self._relation.project(", ".join(aliased))

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        import pyarrow

        parts = []
        start = 0
        with self._explaining_errors():
            for batch in pyarrow.RecordBatchReader.from_stream(self._lazy(columns)):
                first, last = np.searchsorted(rows, [start, start + len(batch)])
                parts.append(pl.DataFrame(batch.take(rows[first:last] - start)))
                start += len(batch)
        return pl.concat(parts)


def from_pandas(column: Any) -> pl.Series:
    """Return a pandas column as a Polars one. Values of a type that Polars lacks become the text that pandas shows."""
    import pandas as pd
    import pyarrow

    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == np.longdouble:
        column = column.astype(np.float64)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.inferred_type != "string":
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return from_pandas(column.dtype.categories.to_series()).gather(codes)
    # Arrow would store intervals and periods in a form of its own, and refuses mixed objects.
    with suppress(pyarrow.ArrowException, OverflowError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        array = pyarrow.array(column, from_pandas=True)
        if not isinstance(array.type, pyarrow.BaseExtensionType):
            return pl.Series(array)
    cells = zip(column.astype(object), column.isna(), strict=True)
    return pl.Series([None if missing else text(value) for value, missing in cells], dtype=pl.String)


def open_held(table: "InMemoryTable") -> tuple[Source, Any]:
    """Return the table's source, and the frame of all its columns."""
    reading = Reading(name=table.name)
    source: Source
    if hasattr(table.frame, "iloc"):
        joined = _join_columns(table)
        source = _JoinedPandasSource(joined, table.frame, reading)
    else:
        beside = [from_pandas(values).alias(name) for name, values in table.beside.items()]
        joined = pl.DataFrame(table.frame).hstack(beside)
        source = PolarsSource(joined, reading, "polars" if isinstance(table.frame, pl.DataFrame) else "arrow")
    source.held = table
    return source, joined


def _join_columns(table: "InMemoryTable") -> Any:
    """Return the pandas frame with its classes named, and with the columns that were given beside it."""
    import pandas as pd

    original = table.frame.reset_index(drop=True)
    flat = original.set_axis(original.columns.to_flat_index(), axis=1)
    flat = flat.assign(**{name: flat[name].map(dict(enumerate(table.class_names[name]))) for name in table.named})
    return pd.concat([flat, *(values.rename(name) for name, values in table.beside.items())], axis=1)


class _JoinedPandasSource(PandasSource):
    """A frame that hands a model its own columns as they were before others were joined or groups were named."""

    def __init__(self, joined: Any, original: Any, reading: Reading) -> None:
        super().__init__(joined, reading)
        self._original = original

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        positions = [self._positions[name] for name in columns]
        if max(positions) < self._original.shape[1]:
            return self._original.iloc[rows, positions].reset_index(drop=True)
        return super().take_native(rows, columns)
