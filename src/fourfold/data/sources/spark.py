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
    def __init__(self, frame: Any) -> None:
        from pyspark.sql import functions

        super().__init__(Reading(name="a Spark frame"), column_names(frame.columns), "pandas")
        self._places = {name: f"c{place}" for place, name in enumerate(self.columns)}
        self._heads: dict[str, pl.Series] = {}
        with self._explaining_errors():
            # Cached, since a shuffle orders its rows anew each time, and a row must keep its number.
            numbered = frame.toDF(*self._places.values()).withColumn(_ID, functions.monotonically_increasing_id())
            self._frame = numbered.persist()
            weakref.finalize(self, _release, self._frame).atexit = False
            # Maps cannot be hashed. The others' text tells a null from its neighbour's value.
            cells = (f"coalesce(cast({place} as string), chr(0))" for place in self._places.values())
            digest = functions.expr(f"bit_xor(xxhash64({', '.join([_ID, *cells])}))")
            parts = self._frame.groupBy(functions.shiftright(_ID, _ROW_BITS)).agg(functions.count(_ID), digest)
            self._parts = sorted(tuple(row) for row in parts.collect())
        sha256 = hashlib.sha256(ascii([self.columns, self._parts]).encode()).hexdigest()
        self.reading = Reading(name="a Spark frame", sha256=sha256, how={"partitions": f"{len(self._parts):,}"})
        self.fully_hashed = True

    def _height(self) -> int:
        return sum(rows for _, rows, _ in self._parts)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        names = list(dict.fromkeys(columns))
        if odd := next((name for name in names if re.search("[.`]", name)), None):
            raise InputError(f"Spark takes the column name {quote(odd)} for a path; rename it with withColumnRenamed")
        with self._explaining_errors():
            frame = self._frame.select(*(self._places[name] for name in names)).toDF(*names)
            answer = _fetch(summary.of(frame).to_native().limit(base.MAX_CELLS + 1))
        return self._check_row_count(summary.merge([check_cell_count(answer, names)]))

    def head(self, column: str) -> pl.Series:
        if column not in self._heads:
            self._heads[column] = super().head(column)
        return self._heads[column]

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        names = list(dict.fromkeys(columns))
        within = split_rows(rows, [height for _, height, _ in self._parts])
        ids = np.concatenate([own + (part[0] << _ROW_BITS) for part, own in zip(self._parts, within, strict=True)])
        with self._explaining_errors():
            frame = self._frame.select(_ID, *(self._places[name] for name in names))
            frame = frame.where(frame[_ID].between(*((int(ids[0]), int(ids[-1])) if len(ids) else (0, -1))))
            if len(rows) and len(rows) <= rows[-1] - rows[0]:
                frame = frame.join(_listed(frame.sparkSession, ids).hint("broadcast"), _ID, "left_semi")
            taken = _fetch(frame).sort(_ID).drop(_ID)
        if taken.height != len(rows):
            raise InputError("the Spark frame changed while it was being read; audit a copy that does not change")
        taken.columns = names
        return taken

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Spark's errors run to hundreds of lines, one of which may name a file."""
        try:
            yield
        except Exception as error:
            if file := _FILE.search(str(error)):
                name = "/".join(file[1].split("/")[-3:])
                raise InputError(f"Spark cannot read {quote(name, 200)}; if it is damaged, export it again") from error
            raise InputError(f"Spark cannot compute the frame ({brief(error)}); see its log") from error


def _listed(session: Any, ids: Ints) -> Any:
    import pyarrow

    return session.createDataFrame(pyarrow.table({_ID: ids}))


def _fetch(frame: Any) -> pl.DataFrame:
    return pl.DataFrame(frame.toArrow())


def _release(frame: Any) -> None:
    with suppress(Exception):  # the session may have ended
        frame.unpersist()
