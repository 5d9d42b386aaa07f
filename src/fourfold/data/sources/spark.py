"""A PySpark frame, which Spark itself counts. Its executors need neither fourfold nor Python."""

import hashlib
import re
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.sources import base
from fourfold.data.sources.base import Source, check_cell_count, column_names, split_rows
from fourfold.data.sources.summaries import Summary
from fourfold.errors import InputError, brief, quote
from fourfold.record.reading import Reading
from fourfold.stats.arrays import Ints

_ID = "id"
_ROW_BITS = 33
"""Spark's row ids have the partition's number above these bits, and the row's within it below."""
_FILE = re.compile(r"(?:reading|footer for|malformed records are detected in) file:? (\w+:/\S+?)[.,]?(?:\s|$)", re.I)


class SparkSource(Source):
    """A Spark frame, cached with an id for each row."""

    def __init__(self, frame: Any) -> None:
        from pyspark.sql import functions

        super().__init__(Reading(name="a Spark frame"), column_names(frame.columns), "pandas")
        self._aliases = {name: f"c{position}" for position, name in enumerate(self.columns)}
        self._heads: dict[str, pl.Series] = {}
        with self._explaining_errors():
            # It is cached, since a shuffle orders its rows anew each time, and a row must keep its number.
            numbered = frame.toDF(*self._aliases.values()).withColumn(_ID, functions.monotonically_increasing_id())
            self._frame = numbered.persist()
            weakref.finalize(self, _release, self._frame).atexit = False
            # Maps cannot be hashed. The others' text tells a null from its neighbour's value.
            cells = (f"coalesce(cast({alias} as string), chr(0))" for alias in self._aliases.values())
            digest = functions.expr(f"bit_xor(xxhash64({', '.join([_ID, *cells])}))")
            partitions = self._frame.groupBy(functions.shiftright(_ID, _ROW_BITS)).agg(functions.count(_ID), digest)
            self._partitions = sorted(tuple(row) for row in partitions.collect())
            """The number, height and hash of each partition."""
        sha256 = hashlib.sha256(ascii([self.columns, self._partitions]).encode()).hexdigest()
        self.reading = Reading(name="a Spark frame", sha256=sha256, how={"partitions": f"{len(self._partitions):,}"})
        self.fully_hashed = True

    def _height(self) -> int:
        return sum(rows for _, rows, _ in self._partitions)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        names = list(dict.fromkeys(columns))
        if dotted := next((name for name in names if re.search("[.`]", name)), None):
            raise InputError(
                f"Spark takes the column name {quote(dotted)} for a path; rename it with withColumnRenamed"
            )
        with self._explaining_errors():
            frame = self._frame.select(*(self._aliases[name] for name in names)).toDF(*names)
            result = _fetch(summary.of(frame).to_native().limit(base.MAX_CELLS + 1))
        return self._check_row_count(summary.merge([check_cell_count(result, names)]))

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            self._heads[column] = super().head(column)
        return self._heads[column]

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        names = list(dict.fromkeys(columns))
        by_partition = split_rows(rows, [height for _, height, _ in self._partitions])
        first_ids = [number << _ROW_BITS for number, _, _ in self._partitions]
        ids = np.concatenate(
            [first_id + positions for first_id, positions in zip(first_ids, by_partition, strict=True)]
        )
        first, last = (int(ids[0]), int(ids[-1])) if len(ids) else (0, -1)
        with self._explaining_errors():
            frame = self._frame.select(_ID, *(self._aliases[name] for name in names))
            frame = frame.where(frame[_ID].between(first, last))
            if len(rows) and len(rows) <= rows[-1] - rows[0]:
                frame = frame.join(_id_frame(frame.sparkSession, ids).hint("broadcast"), _ID, "left_semi")
            taken = _fetch(frame).sort(_ID).drop(_ID)
        if taken.height != len(rows):
            raise InputError("the Spark frame changed while it was being read; audit a copy that does not change")
        taken.columns = names
        return taken

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn Spark's errors into one line. They run to hundreds, one of which may name a file."""
        try:
            yield
        except Exception as error:
            if file := _FILE.search(str(error)):
                name = "/".join(file[1].split("/")[-3:])
                raise InputError(f"Spark cannot read {quote(name, 200)}; if it is damaged, export it again") from error
            raise InputError(f"Spark cannot compute the frame ({brief(error)}); see its log") from error


def _id_frame(session: Any, ids: Ints) -> Any:
    import pyarrow

    return session.createDataFrame(pyarrow.table({_ID: ids}))


def _fetch(frame: Any) -> pl.DataFrame:
    return pl.DataFrame(frame.toArrow())


def _release(frame: Any) -> None:
    with suppress(Exception):  # The session may have ended.
        frame.unpersist()
