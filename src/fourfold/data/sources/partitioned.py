"""Files that are read stretch by stretch, on a cluster's workers. Only summaries and picked rows come back."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from fourfold.data.files.partitions import PARTITION_ROWS, Partition
from fourfold.data.files.spread import Spread
from fourfold.data.files.table import FileTable
from fourfold.data.sources import base
from fourfold.data.sources.base import HEAD, Source, check_cell_count, escape_name, split_rows, take_rows
from fourfold.data.sources.summaries import Summary, collect
from fourfold.errors import InputError
from fourfold.stats.arrays import Ints

T = TypeVar("T")
_MIN_BATCHES = 16
"""So that a small table still keeps several workers busy."""
_HEADS_AT_ONCE = 64


class PartitionedSource(Source):
    def __init__(self, table: FileTable, spread: Spread) -> None:
        self._names = {escape_name(name): name for name in table.columns}
        super().__init__(table.reading, list(self._names), "pandas")
        self._spread, self._heads = spread, dict[str, pl.Series]()
        self._partitions = table.partitions
        self._batches = _batched([partition.rows for partition in table.partitions])

    def _height(self) -> int:
        return sum(partition.rows for partition in self._partitions)

    def _stored(self, columns: Sequence[str]) -> dict[str, str]:
        return {name: self._names[name] for name in columns}

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        work = partial(_summarise, self._stored(columns), summary)
        batches = [self._partitions[batch] for batch in self._batches]
        return self._check_row_count(summarise_in_waves(partial(self._spread, work), batches, summary, columns))

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        wanted = list(zip(self._partitions, split_rows(rows, [s.rows for s in self._partitions]), strict=True))
        pieces = [[(partition, own) for partition, own in wanted[batch] if len(own)] for batch in self._batches]
        taken = self._spread(partial(_take, self._stored(columns)), list(filter(None, pieces)) or [wanted[:1]])
        return pl.concat(taken, rechunk=True)

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            # Text is parsed, and an object downloaded, whole, so its other columns come at no cost.
            place = self.columns.index(column) // _HEADS_AT_ONCE * _HEADS_AT_ONCE
            names = [column] if self.reading.how["format"] == "Parquet" else self.columns[place:][:_HEADS_AT_ONCE]
            self._heads |= self.take(np.arange(min(HEAD, self.height)), names).to_dict()
        return self._heads[column]


def summarise_in_waves(
    ask: Callable[[Sequence[T]], Sequence[pl.DataFrame]], pieces: Sequence[T], summary: Summary, columns: Sequence[str]
) -> pl.DataFrame:
    """Merges the pieces' answers. After the first few, as many are asked for at once as will fit in memory."""
    merged: list[pl.DataFrame] = []
    done, wave = 0, 2 * _MIN_BATCHES
    while done < len(pieces):
        answers = ask(pieces[done : done + wave])
        merged = [check_cell_count(summary.merge([*merged, *answers]), columns)]
        done, wave = done + wave, max(base.MAX_CELLS // max(1, *map(len, answers)), 1)
    return merged[0]


def _batched(heights: Sequence[int]) -> list[slice]:
    """Neighbouring small files go to a worker together."""
    most = min(PARTITION_ROWS, sum(heights) // _MIN_BATCHES)
    batches, start, rows = [], 0, 0
    for stop, height in enumerate(heights, 1):
        if (rows := rows + height) >= most or stop == len(heights):
            batches.append(slice(start, stop))
            start, rows = stop, 0
    return batches


def _blocks(partition: Partition, names: Mapping[str, str]) -> Generator[tuple[int, pl.LazyFrame], None, None]:
    for rows, block in partition.blocks(list(names.values())):
        yield rows, block.select(pl.nth(place).alias(name) for place, name in enumerate(names))


def _summarise(names: Mapping[str, str], summary: Summary, batch: Sequence[Partition]) -> pl.DataFrame:
    merged: list[pl.DataFrame] = []
    for partition in batch:
        with partition.naming_errors():
            for _, block in _blocks(partition, names):
                merged = [check_cell_count(summary.merge([*merged, collect(summary.of(block))]), list(names))]
    return merged[0]


def _take(names: Mapping[str, str], wanted: Sequence[tuple[Partition, Ints]]) -> pl.DataFrame:
    taken = []
    for partition, rows in wanted:
        with partition.naming_errors(), closing(_blocks(partition, names)) as blocks:
            for height, block in blocks:
                own, rows = rows[rows < height], rows[rows >= height] - height
                taken.append(_compact(take_rows(block, own)))
                if not len(rows):
                    break
    if sum(map(len, taken)) != sum(len(rows) for _, rows in wanted):
        raise InputError(f"{wanted[0][0].part.name} or a file after it changed while it was being read; audit a copy")
    return pl.concat(taken, rechunk=True)


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """Picked strings still point into their whole block, and would keep it in memory."""
    return pl.read_ipc(rows.write_ipc(None).getvalue())
