"""Fetching many columns of a table, of which some may be of a type that cannot be read."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import polars as pl

from fourfold.data.source import Source
from fourfold.errors import InputError, listing

T = TypeVar("T")


def _is_readable(source: Source, name: str) -> bool:
    try:
        source.head(name)
    except (InputError, pl.exceptions.PolarsError):
        return False
    return True


def where_readable(
    take: Callable[[list[str]], T], source: Source, names: Sequence[str], notes: list[str]
) -> tuple[T, list[str]]:
    """Return `take` of the columns that can be read, and their names. The others are left out with a note.

    A column with no role, of a type that cannot be fetched (DuckDB's INTERVAL), should not end the audit.
    """
    try:
        return take(list(names)), list(names)
    except InputError:
        # Every column of a file, or of a Dask or Spark frame, has been fetched once. So there the fault must be named.
        if source.fully_hashed:
            raise
        readable = [name for name in names if _is_readable(source, name)]
        if len(readable) == len(names):
            raise
    unreadable = listing(name for name in names if name not in readable)
    notes.append(f"These columns of {source.reading.name} could not be read, and were left out: {unreadable}.")
    return take(readable), readable
