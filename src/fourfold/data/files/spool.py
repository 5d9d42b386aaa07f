"""Where blocks of cells wait for their types: in memory while they are few, else in temporary files."""

import atexit
import shutil
import tempfile
from itertools import groupby
from pathlib import Path

import polars as pl

from fourfold.data.files import limits
from fourfold.errors import InputError, brief


class Spool:
    def __init__(self) -> None:
        self.rows = 0
        self._held: list[pl.DataFrame] = []
        self._bytes = self._cells = 0.0
        self._folder: Path | None = None
        self._files: list[tuple[Path, list[str]]] = []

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
        scans = [block.lazy() for block in self._held] + [
            pl.scan_ipc([path for path, _ in run], glob=False, hive_partitioning=False)
            for _, run in groupby(self._files, key=lambda file: file[1])
        ]
        frame = pl.concat(scans, how="diagonal").select(pl.selectors.by_name(names)).select(conversions)
        return frame if self._files else frame.collect().lazy()

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _spill(self) -> None:
        try:
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp(prefix="fourfold-")).absolute()
                # Frames derived from ours may live on unseen, so only exit is known to be safe.
                atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
            for block in self._held:
                path = self._folder / f"{len(self._files)}.arrow"
                block.write_ipc(path, compression="lz4")
                self._files.append((path, block.columns))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"a large table needs temporary files, which cannot be written ({brief(error, 100)}); "
                "free some space, or set TMPDIR to another folder"
            ) from error
        self._held.clear()
