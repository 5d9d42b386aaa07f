"""Where blocks of cells wait for their types: in memory while they are few, else in a temporary file.

The file has no name, so the system frees it when the last frame over it goes, or however the process ends.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from fourfold.data.files import limits
from fourfold.errors import InputError, brief


@dataclass(frozen=True)
class _SpilledBlock:
    """One block in the file, as Arrow."""

    offset: int
    size: int
    rows: int
    columns: list[str]


class Spool:
    def __init__(self) -> None:
        self.rows = 0
        self._held: list[pl.DataFrame] = []
        self._bytes = self._cells = 0.0
        self._file: IO[bytes] | None = None
        self._stored: list[_SpilledBlock] = []
        self._lock = threading.Lock()

    def add(self, block: pl.DataFrame) -> None:
        if not block.height:
            return
        self.rows += block.height
        self._held.append(block)
        self._bytes += block.estimated_size()
        self._cells += block.height * block.width
        if self._bytes > limits.HELD_BYTES or self._cells > limits.HELD_CELLS:
            self._spill()

    def frame(self, names: list[str], conversions: list[pl.Expr]) -> pl.LazyFrame:
        """All the rows, typed. `conversions` address `names` by position."""
        if not self._stored:
            held = pl.concat([block.lazy() for block in self._held], how="diagonal")
            return held.select(pl.selectors.by_name(names)).select(conversions).collect().lazy()

        # scan_ipc would map a nameless file into memory whole.
        def scan(
            columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            left = self.rows if rows is None else rows
            for stored in self._stored:
                block = self._load(stored, columns or names).head(left)
                yield block if predicate is None else block.filter(predicate)
                if not (left := left - block.height):
                    break

        return register_io_source(scan, schema=dict.fromkeys(names, pl.String)).select(conversions)

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk fails again on closing
                self._file.close()

    def _spill(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            for block in self._held:
                data = block.write_ipc(None, compression="lz4").getvalue()
                self._stored.append(_SpilledBlock(self._file.tell(), len(data), block.height, block.columns))
                self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"a large table needs a temporary file, which cannot be written ({brief(error, 100)}); "
                "free some space, or set TMPDIR to another folder"
            ) from error
        self._held.clear()

    def _load(self, stored: _SpilledBlock, columns: list[str]) -> pl.DataFrame:
        """Unpacks only these columns. JSON Lines may lack some of them in a block."""
        assert self._file
        with self._lock:
            self._file.seek(stored.offset)
            data = self._file.read(stored.size)
        wanted = set(columns)
        places = [place for place, name in enumerate(stored.columns) if name in wanted]
        found = pl.read_ipc(data, columns=places).to_dict() if places else {}
        gap = pl.repeat(None, stored.rows, dtype=pl.String, eager=True)
        return pl.DataFrame({name: found.get(name, gap) for name in columns})
