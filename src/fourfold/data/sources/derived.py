"""A table with one column recoded as it is read, so that a table too large to load is still never loaded."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import polars as pl

from fourfold.data.sources.base import Source
from fourfold.data.sources.summaries import Summary
from fourfold.stats.arrays import Ints


class DerivedSource(Source):
    """A source in which `value` replaces the column that it is computed from. The notes are added to the reading."""

    def __init__(self, original: Source, column: str, value: nw.Expr, notes: Sequence[str] = ()) -> None:
        reading = original.reading.model_copy(update={"notes": [*original.reading.notes, *notes]})
        super().__init__(reading, original.columns, original.kind)
        self.from_file = original.from_file
        self.fully_hashed = original.fully_hashed
        self.headerless = original.headerless
        self.held = original.held
        self._original = original
        self._column = column
        self._value = value.alias(column)

    def _height(self) -> int:
        return self._original.height

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        if self._column in columns:
            summary = replace(summary, derived=[self._value, *summary.derived])
        return self._original.summarise(columns, summary)

    def head(self, column: str) -> pl.Series:
        return self._recoded(self._original.head(column).to_frame()).to_series()

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        return self._recoded(self._original.take(rows, columns))

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        """Return the rows as they are written, since a model's inputs are never altered."""
        return self._original.take_native(rows, columns)

    def _recoded(self, frame: pl.DataFrame) -> pl.DataFrame:
        return nw.from_native(frame).with_columns(self._value).to_native() if self._column in frame.columns else frame
