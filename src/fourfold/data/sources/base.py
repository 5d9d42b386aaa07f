"""The base class of tables, whose rows are only ever counted or picked by number, so that none is loaded whole."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.sources.summaries import CountSummary, RangeSummary, Summary
from fourfold.data.values import key
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints

if TYPE_CHECKING:
    from fourfold.data.in_memory import InMemoryTable

FrameKind = Literal["pandas", "polars", "arrow"]
HEAD = 20_000
"""How many rows `head` looks at: enough to see what a column is like before counting all of it."""
MAX_CELLS = 5_000_000
"""The limit for a count table that comes from elsewhere. Counting by an ID would bring every row here."""


class Source(ABC):
    """A table, wherever it lives."""

    def __init__(self, reading: Reading, columns: Sequence[str], kind: FrameKind) -> None:
        self.reading = reading
        self.columns = list(columns)
        self.kind = kind
        """The kind of frame that a model is handed."""
        self.from_file = False
        self.headerless = False
        self.fully_hashed = False
        """Whether a change to any cell would change `reading.sha256`."""
        self.held: InMemoryTable | None = None
        """What the table was made from, if that was an array or came with columns beside it."""

    @abstractmethod
    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        """Return the summary, computed where the rows are. It needs only these columns."""

    @abstractmethod
    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        """Return the rows at these sorted positions."""

    @abstractmethod
    def _height(self) -> int: ...

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        """Return those rows as a model is handed them: a pandas frame, or for other kinds a Polars one."""
        frame = self.take(rows, columns)
        return _as_read_by_pandas(frame) if self.kind == "pandas" else frame

    @cached_property
    def height(self) -> int:
        return self._height()

    @cached_property
    def _by_key(self) -> dict[str | None, list[str]]:
        columns: dict[str | None, list[str]] = {}
        for column in self.columns:
            columns.setdefault(key(column), []).append(column)
        return columns

    def find(self, name: str, option: str) -> str:
        """Return the column that the user means, whatever its case or padding. Raise an InputError if there is none."""
        matches = self._by_key.get(key(name), [])
        if name in matches:
            return name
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
        """Return the first HEAD values of a column."""
        return self.take(np.arange(min(HEAD, self.height)), [column]).to_series()

    def span(self, columns: Sequence[str], value: nw.Expr) -> tuple[Any, Any]:
        """Return the lowest and the highest value, which are None where all are missing."""
        low, high, _ = self.summarise(columns, RangeSummary(value)).row(0)
        return low, high

    def count(self, columns: Sequence[str], keys: Mapping[str, nw.Expr], sums: Mapping[str, nw.Expr]) -> pl.DataFrame:
        """Return, for each combination of the keys, the number of `rows` and each of the sums."""
        totals = self.summarise(columns, CountSummary(keys, sums))
        # Threads add in no fixed order; dropping the last digits makes a run repeat.
        return totals.with_columns(pl.col(*sums).round_sig_figs(12) if sums else []).sort(*keys)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn any error into an InputError, since a lazy table can prove damaged long after it was opened."""
        try:
            yield
        except InputError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:
            raise InputError(f"cannot read {self.reading.name} ({brief(error)}); export it again") from error

    def _check_row_count(self, result: pl.DataFrame) -> pl.DataFrame:
        """Return a summary's result. Raise an InputError if it did not see as many rows as the table had."""
        if (rows := result["rows"].sum()) != self.height:
            raise InputError(
                f"{self.reading.name} had {self.height:,} rows, and now has {rows:,}; audit a copy that does not change"
            )
        return result


def check_cell_count(counts: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Return the count table. Raise an InputError if it is too large."""
    if counts.height > MAX_CELLS:
        raise InputError(
            f"{listing(dict.fromkeys(columns))} take over {MAX_CELLS:,} values between them, too many to count; "
            "name fewer protected columns, and none that is an ID"
        )
    return counts


def escape_name(name: str) -> str:
    """Return a column's name, padded if Polars would take it for a pattern. `Source.find` ignores the padding."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def column_names(names: Sequence[object]) -> list[str]:
    """Return the names of a frame that lets them be of any type, as text. Raise an InputError if some repeat."""
    columns = [escape_name(str(name)) for name in names]
    if len(set(columns)) < len(columns):
        repeated = {name for name in columns if columns.count(name) > 1}
        raise InputError(f"the frame has several columns named {listing(sorted(repeated))}; rename them")
    return columns


def split_rows(rows: Ints, heights: Sequence[int]) -> list[Ints]:
    """Return sorted positions in a table as positions in each of its parts, which have these heights."""
    starts = np.cumsum([0, *heights])
    edges = np.searchsorted(rows, starts)
    return [rows[edges[part] : edges[part + 1]] - starts[part] for part in range(len(heights))]


def take_rows(frame: pl.LazyFrame, rows: Ints) -> pl.DataFrame:
    """Return the rows at these sorted positions. The scan streams, and stops at the last of them."""
    first = int(rows.min()) if len(rows) else 0
    last = int(rows.max(initial=-1))
    frame = frame.slice(first, last + 1 - first)
    if len(rows) <= last - first:
        wanted = pl.Series(rows - first, dtype=pl.get_index_type()).implode()
        frame = frame.with_row_index("\0row").filter(pl.col("\0row").is_in(wanted)).drop("\0row")
    return frame.collect(engine="streaming")


def _as_read_by_pandas(frame: pl.DataFrame) -> Any:
    """Return a pandas frame with NaN for a missing cell, never None, since scikit-learn tells the two apart."""
    native = frame.with_columns(pl.selectors.decimal().cast(pl.Float64)).to_pandas()
    for name in native.columns[native.dtypes == np.dtype(object)]:
        native[name] = native[name].where(native[name].notna(), np.nan)
    return native
