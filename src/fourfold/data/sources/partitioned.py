"""Files that are read partition by partition, on a cluster's workers. Only summaries and picked rows come back."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from fourfold.data.files.partitions import PARTITION_ROWS, ParallelMap, Partition
from fourfold.data.files.table import FileTable
from fourfold.data.sources import base
from fourfold.data.sources.base import HEAD, Source, check_cell_count, escape_name, split_rows, take_rows
from fourfold.data.sources.summaries import Summary, collect
from fourfold.errors import InputError
from fourfold.stats.arrays import Ints

Piece = TypeVar("Piece")

_MIN_BATCHES = 16
"""A table is split into at least this many batches if it can be, so that a small one keeps several workers busy."""
_HEADS_AT_ONCE = 64


class PartitionedSource(Source):
    """A table whose rows stay in their files, and are read by `map_parts` whenever they are needed."""

    def __init__(self, table: FileTable, map_parts: ParallelMap) -> None:
        self._file_names = {escape_name(name): name for name in table.columns}
        super().__init__(table.reading, list(self._file_names), "pandas")
        self._map_parts = map_parts
        self._heads: dict[str, pl.Series] = {}
        self._partitions = table.partitions
        self._heights = [partition.rows for partition in table.partitions]
        self._batches = _batched(self._heights)

    def _height(self) -> int:
        return sum(self._heights)

    def _names_in_files(self, columns: Sequence[str]) -> dict[str, str]:
        return {name: self._file_names[name] for name in columns}

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        work = partial(_summarise_batch, self._names_in_files(columns), summary)
        batches = [self._partitions[batch] for batch in self._batches]
        return self._check_row_count(summarise_in_waves(partial(self._map_parts, work), batches, summary, columns))

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        requests = list(zip(self._partitions, split_rows(rows, self._heights), strict=True))
        batches = [
            [(partition, positions) for partition, positions in requests[batch] if len(positions)]
            for batch in self._batches
        ]
        # With no rows to take, one partition is still asked, for the columns' types.
        batches = [batch for batch in batches if batch] or [requests[:1]]
        taken = self._map_parts(partial(_take_from_batch, self._names_in_files(columns)), batches)
        return pl.concat(taken, rechunk=True)

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            names = [column]
            if self.reading.how["format"] != "Parquet":
                # Text is parsed, and an object downloaded, whole, so its other columns come at no cost.
                start = self.columns.index(column) // _HEADS_AT_ONCE * _HEADS_AT_ONCE
                names = self.columns[start : start + _HEADS_AT_ONCE]
            self._heads |= self.take(np.arange(min(HEAD, self.height)), names).to_dict()
        return self._heads[column]


def summarise_in_waves(
    summarise: Callable[[Sequence[Piece]], Sequence[pl.DataFrame]],
    pieces: Sequence[Piece],
    summary: Summary,
    columns: Sequence[str],
) -> pl.DataFrame:
    """Return the pieces' summaries, merged. After the first few, as many are asked for at once as fit in memory."""
    merged: list[pl.DataFrame] = []
    done = 0
    wave_size = 2 * _MIN_BATCHES
    while done < len(pieces):
        results = summarise(pieces[done : done + wave_size])
        merged = [check_cell_count(summary.merge([*merged, *results]), columns)]
        done += wave_size
        largest = max(1, *map(len, results))
        wave_size = max(base.MAX_CELLS // largest, 1)
    return merged[0]


def _batched(heights: Sequence[int]) -> list[slice]:
    """Return runs of partitions, so that neighbouring small files go to a worker together."""
    batch_rows = min(PARTITION_ROWS, sum(heights) // _MIN_BATCHES)
    batches = []
    start = 0
    rows = 0
    for stop, height in enumerate(heights, 1):
        rows += height
        if rows >= batch_rows or stop == len(heights):
            batches.append(slice(start, stop))
            start = stop
            rows = 0
    return batches


def _blocks(partition: Partition, names: Mapping[str, str]) -> Generator[tuple[int, pl.LazyFrame], None, None]:
    """Yield a partition's blocks. `names` maps the source's names of the columns to those in the file."""
    for rows, block in partition.blocks(list(names.values())):
        yield rows, block.select(pl.nth(position).alias(name) for position, name in enumerate(names))


def _summarise_batch(names: Mapping[str, str], summary: Summary, batch: Sequence[Partition]) -> pl.DataFrame:
    merged: list[pl.DataFrame] = []
    for partition in batch:
        with partition.naming_errors():
            for _, block in _blocks(partition, names):
                merged = [check_cell_count(summary.merge([*merged, collect(summary.of(block))]), list(names))]
    return merged[0]


def _take_from_batch(names: Mapping[str, str], requests: Sequence[tuple[Partition, Ints]]) -> pl.DataFrame:
    taken = []
    for partition, rows in requests:
        with partition.naming_errors(), closing(_blocks(partition, names)) as blocks:
            for height, block in blocks:
                taken.append(_compact(take_rows(block, rows[rows < height])))
                rows = rows[rows >= height] - height
                if not len(rows):
                    break
    if sum(map(len, taken)) != sum(len(rows) for _, rows in requests):
        first_partition, _ = requests[0]
        raise InputError(
            f"{first_partition.part.name} or a file after it changed while it was being read; audit a copy"
        )
    return pl.concat(taken, rechunk=True)


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """Return a copy, since picked strings still point into their whole block, and would keep it in memory."""
    return pl.read_ipc(rows.write_ipc(None).getvalue())
