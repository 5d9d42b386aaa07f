"""A table in memory together with the columns that were given beside it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from fourfold.data.sources.base import Source
from fourfold.data.sources.frames import PandasSource, PolarsSource, from_pandas
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints

if TYPE_CHECKING:
    from fourfold.data.held import HeldTable


def open_held(table: "HeldTable") -> tuple[Source, Any]:
    """Return the table's source, and the frame of all its columns."""
    reading = Reading(name=table.name)
    source: Source
    if hasattr(table.frame, "iloc"):
        whole = _joined(table)
        source = _PandasWithBeside(whole, table.frame, reading)
    else:
        beside = [from_pandas(values).alias(name) for name, values in table.beside.items()]
        whole = pl.DataFrame(table.frame).hstack(beside)
        source = PolarsSource(whole, reading, "polars" if isinstance(table.frame, pl.DataFrame) else "arrow")
    source.held = table
    return source, whole


def _joined(table: "HeldTable") -> Any:
    import pandas as pd

    own = table.frame.reset_index(drop=True)
    flat = own.set_axis(own.columns.to_flat_index(), axis=1)
    return pd.concat([flat, *(values.rename(name) for name, values in table.beside.items())], axis=1)


class _PandasWithBeside(PandasSource):
    """Hands a model the frame's own columns under their own labels, which joining others to them can change."""

    def __init__(self, whole: Any, own: Any, reading: Reading) -> None:
        super().__init__(whole, reading)
        self._labels = own.columns

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        frame = super().take_native(rows, columns)
        places = [self._places[name] for name in columns]
        return frame.set_axis(self._labels[places], axis=1) if max(places) < len(self._labels) else frame
