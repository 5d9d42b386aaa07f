"""The options that a file reader takes, and the tables that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fourfold.data.files.partitions import Partition
from fourfold.record.reading import Reading

ValueLabels = Mapping[str, dict[Any, str]]
"""For the columns that hold codes, the label of each code."""


@dataclass(frozen=True)
class ReadOptions:
    """The user's settings for reading a file. Whatever is None is detected."""

    columns: Sequence[str] | None = None
    header_row: int | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    missing: Sequence[str] | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class FileTable:
    """A typed table that can be scanned any number of times, in the file's row order."""

    frame: pl.LazyFrame | None
    """The rows, or None where they stay with a cluster or in S3 and only `partitions` can read them."""
    reading: Reading
    headerless: bool = False
    """No header was found and none was given, so the columns are column_1, column_2 and so on."""
    columns: Sequence[str] = ()
    partitions: Sequence[Partition] = ()
    """The same rows by partition. There are none if the rows were copied as they were read."""
    value_labels: ValueLabels = field(default_factory=dict)


@dataclass(frozen=True)
class ParsedTable:
    """What the reader of one format returns. The fields mean what they do in `FileTable`."""

    columns: Sequence[str]
    frame: pl.LazyFrame | None
    partitions: Sequence[Partition]
    digests: Sequence[str]
    """The hash of each part that is not on this machine or was read by a worker."""
    headerless: bool = False
    value_labels: ValueLabels = field(default_factory=dict)


@dataclass(frozen=True)
class CellBlocks:
    """One file's data rows, as blocks of stripped text that have yet to be typed."""

    blocks: Iterator[pl.DataFrame]
    names: Sequence[str] = ()
    """The columns that are known before the first block. JSON Lines has none."""
    unnamed: frozenset[str] = frozenset()
    """The names made up for gaps in the header."""
    headerless: bool = False
