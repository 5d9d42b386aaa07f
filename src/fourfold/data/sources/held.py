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
    flat = flat.assign(**{name: flat[name].map(dict(enumerate(table.class_names[name]))) for name in table.named})
    return pd.concat([flat, *(values.rename(name) for name, values in table.beside.items())], axis=1)


class _PandasWithBeside(PandasSource):
    """Hands a model the frame's own columns as they were, before others were joined or groups were named."""

    def __init__(self, whole: Any, own: Any, reading: Reading) -> None:
        super().__init__(whole, reading)
        self._own = own

    def take_native(self, rows: Ints, columns: Sequence[str]) -> Any:
        places = [self._places[name] for name in columns]
        if max(places) < self._own.shape[1]:
            return self._own.iloc[rows, places].reset_index(drop=True)
        return super().take_native(rows, columns)
