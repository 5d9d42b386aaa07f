"""Storage for blocks of cells until their types are known: memory while they are few, or else a temporary file.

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
    """The location of one block in the file, where it is stored as Arrow."""

    offset: int
    size: int
    rows: int
    columns: list[str]


class Spool:
    """A table of text cells that grows block by block, and can then be scanned any number of times."""

    def __init__(self) -> None:
        self.rows = 0
        self._in_memory: list[pl.DataFrame] = []
        self._bytes = 0.0
        self._cells = 0
        self._file: IO[bytes] | None = None
        self._spilled: list[_SpilledBlock] = []
        self._lock = threading.Lock()

    def add(self, block: pl.DataFrame) -> None:
        if not block.height:
            return
        self.rows += block.height
        self._in_memory.append(block)
        self._bytes += block.estimated_size()
        self._cells += block.height * block.width
        if self._bytes > limits.HELD_BYTES or self._cells > limits.HELD_CELLS:
            self._spill()

    def frame(self, names: list[str], expressions: list[pl.Expr]) -> pl.LazyFrame:
        """Return all the rows, typed. The expressions address `names` by position."""
        if not self._spilled:
            cells = pl.concat([block.lazy() for block in self._in_memory], how="diagonal")
            return cells.select(pl.selectors.by_name(names)).select(expressions).collect().lazy()

        # scan_ipc would map a nameless file into memory whole.
        def scan(
            columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
        ) -> Iterator[pl.DataFrame]:
            remaining = self.rows if rows is None else rows
            for spilled in self._spilled:
                block = self._load(spilled, columns or names).head(remaining)
                yield block if predicate is None else block.filter(predicate)
                remaining -= block.height
                if not remaining:
                    break

        return register_io_source(scan, schema=dict.fromkeys(names, pl.String)).select(expressions)

    def discard(self) -> None:
        """Free the temporary file now."""
        if self._file:
            with suppress(OSError):  # A full disk fails again on closing.
                self._file.close()

    def _spill(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            for block in self._in_memory:
                data = block.write_ipc(None, compression="lz4").getvalue()
                self._spilled.append(_SpilledBlock(self._file.tell(), len(data), block.height, block.columns))
                self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"a large table needs a temporary file, which cannot be written ({brief(error, 100)}); "
                "free some space, or set TMPDIR to another folder"
            ) from error
        self._in_memory.clear()

    def _load(self, spilled: _SpilledBlock, columns: list[str]) -> pl.DataFrame:
        """Return these columns of a block, and unpack no others. In JSON Lines, a block may lack some of them."""
        assert self._file
        with self._lock:
            self._file.seek(spilled.offset)
            data = self._file.read(spilled.size)
        wanted = set(columns)
        positions = [position for position, name in enumerate(spilled.columns) if name in wanted]
        loaded = pl.read_ipc(data, columns=positions).to_dict() if positions else {}
        nulls = pl.repeat(None, spilled.rows, dtype=pl.String, eager=True)
        return pl.DataFrame({name: loaded.get(name, nulls) for name in columns})
