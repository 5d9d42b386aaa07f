"""The two summaries that are ever computed over a whole table. Those of its parts merge into that of the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import polars as pl


@dataclass(frozen=True)
class CountSummary:
    """A table with, for each combination of the keys, the number of `rows` and each of the sums."""

    keys: Mapping[str, nw.Expr]
    sums: Mapping[str, nw.Expr]
    derived: Sequence[nw.Expr] = ()
    """The columns to replace before summarising."""

    def of(self, frame: Any) -> nw.LazyFrame[Any]:
        """Return the query that summarises a native frame."""
        cells = _derive(frame, self.derived).select(**self.keys, **self.sums)
        return cells.group_by(*self.keys).agg(nw.len().alias("rows"), *(nw.col(name).sum() for name in self.sums))

    def merge(self, results: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Return the summary of a table from those of its parts."""
        # Polars counts in 32 bits, which a part stays within and a log may not.
        together = pl.concat(results, how="vertical_relaxed").cast({"rows": pl.Int64})
        return together.group_by(*self.keys).sum() if len(results) > 1 else together


@dataclass(frozen=True)
class RangeSummary:
    """A table of one row: the `low` and `high` of a value, and the number of `rows` looked at."""

    value: nw.Expr
    derived: Sequence[nw.Expr] = ()

    def of(self, frame: Any) -> nw.LazyFrame[Any]:
        """Return the query that summarises a native frame."""
        values = _derive(frame, self.derived).select(value=self.value)
        return values.select(low=nw.col("value").min(), high=nw.col("value").max(), rows=nw.len())

    def merge(self, results: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Return the summary of a table from those of its parts."""
        together = pl.concat(results, how="vertical_relaxed")
        return together.select(pl.min("low"), pl.max("high"), pl.col("rows").cast(pl.Int64).sum())


Summary = CountSummary | RangeSummary


def _derive(native: Any, derived: Sequence[nw.Expr]) -> nw.LazyFrame[Any]:
    frame: nw.LazyFrame[Any] = nw.from_native(native).lazy()
    # One at a time, since each may be computed from those before it.
    for column in derived:
        frame = frame.with_columns(column)
    return frame


def collect(frame: nw.LazyFrame[Any]) -> pl.DataFrame:
    """Run a query and return its result as a Polars frame. Polars' own queries stream."""
    native = frame.to_native()
    if isinstance(native, pl.LazyFrame):
        return native.collect(engine="streaming")
    return frame.collect(backend="polars").to_polars()
