"""A seeded sample of rows, for the parts that need more than counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.source import Source
from fourfold.errors import InputError, listing
from fourfold.stats.arrays import Ints

_MOST_CELLS = 5_000_000
T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """The sampled rows that carry weight."""

    frame: pl.DataFrame
    names: list[str]
    """The columns that were asked for and could be read."""
    groups: list[Ints]
    truth: Ints
    decided: list[Ints]
    is_whole: bool
    """No row was left undrawn."""

    def __len__(self) -> int:
        return self.frame.height


def cells_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Under a plain name, since Polars takes one such as "*" for a pattern."""
    return frame.get_column(name).alias("cells")


def most_rows(wanted: int, columns: int) -> int:
    """Wide tables get fewer rows, which bounds the memory."""
    return min(wanted, max(_MOST_CELLS, 20 * wanted) // max(columns, 1))


def _is_readable(source: Source, name: str) -> bool:
    try:
        source.head(name)
    except (InputError, pl.exceptions.PolarsError):
        return False
    return name != "*"


def where_readable(
    take: Callable[[list[str]], T], source: Source, names: Sequence[str], notes: list[str]
) -> tuple[T, list[str]]:
    """A column with no role, of a type that cannot be fetched (DuckDB's INTERVAL), should not end the audit."""
    try:
        return take(list(names)), list(names)
    except InputError:
        # Every column of a file, or of a Dask or Spark frame, has been fetched once. So there the fault must be named.
        if source.fully_hashed:
            raise
        readable = [name for name in names if _is_readable(source, name)]
        if len(readable) == len(names):
            raise
    unread = listing(name for name in names if name not in readable)
    notes.append(f"These columns of {source.reading.name} could not be read, and were left out: {unread}.")
    return take(readable), readable


def take_rows(data: Dataset, names: Sequence[str], wanted: int, rng: np.random.Generator, notes: list[str]) -> Rows:
    count = most_rows(wanted, len(names))
    sample, names = where_readable(lambda some: data.sample(count, rng, some), data.source, names, notes)
    coded, kept = sample.coded, sample.coded.rows > 0
    return Rows(
        sample.frame if kept.all() else sample.frame.filter(kept),
        names,
        [codes[kept] for codes in coded.groups],
        coded.truth[kept],
        [codes[kept] for codes in coded.decided],
        len(kept) == data.source.height,
    )
