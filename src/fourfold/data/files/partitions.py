"""A table as runs of rows that any process can read by itself, and what reading a stored part takes."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path, PurePosixPath
from threading import Event
from typing import Protocol

import polars as pl

from fourfold.data.files import limits, s3
from fourfold.data.files.paths import DataFile, LocalFile
from fourfold.errors import InputError

PARTITION_ROWS = 4_000_000
"""About as many as a worker is asked for at a time. It does not depend on the workers, so neither do any sums."""


class Partition(Protocol):
    """Small to pickle: it says where its rows are, and holds none."""

    @property
    def part(self) -> DataFile: ...

    @property
    def rows(self) -> int: ...

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        """In order, each with its number of rows. Each streams in bounded memory, and has the table's types."""

    def validate(self, columns: Sequence[str], rows: int) -> None:
        """Raise an InputError if these columns of its first `rows` have damage that a scan would not survive."""

    def naming_errors(self) -> AbstractContextManager[None]:
        """Names the part in whatever goes wrong, also while its blocks are collected."""


@contextmanager
def local_copy(part: DataFile, most: int | None = None) -> Iterator[LocalFile]:
    """On this machine's disk. The text readers go over a file several times, and an object is downloaded once."""
    if isinstance(part, LocalFile):
        yield require_unchanged(part)
        return
    with tempfile.TemporaryDirectory(prefix="fourfold-") as folder:
        path = Path(folder, "part" + "".join(PurePosixPath(part.key).suffixes[-2:]))
        with s3.open_object(part) as file, path.open("wb") as copy:
            for _ in range(0, min(part.size, most or part.size), limits.BLOCK):
                copy.write(file.read(most or limits.BLOCK))
        yield LocalFile(path, part.name, part.folder_values, path.stat().st_size)


def require_unchanged(part: LocalFile) -> LocalFile:
    """A worker may lack the file, or have another under its name."""
    if not part.path.is_file():
        raise InputError(
            f"{part.name} is gone, or a worker cannot see it; every worker needs the data at the same path, or in S3"
        )
    if part.size not in (None, part.path.stat().st_size):
        raise InputError(f"{part.name} changed while it was being read; audit it when it is complete")
    return part


def sha256_of(part: LocalFile, stop: Event | None = None) -> str:
    sha256 = hashlib.sha256()
    with part.path.open("rb") as file:
        while chunk := file.read(limits.MB):
            if stop and stop.is_set():
                raise CancelledError
            sha256.update(chunk)
    return sha256.hexdigest()


def combined_digest(parts: Sequence[DataFile], digests: Sequence[str]) -> str:
    """A lone file's own; of several, SHA-256 of their digests, one a line, with what their folders say of them."""
    lines = [
        own + (ascii(part.folder_values) if part.folder_values else "")
        for part, own in zip(parts, digests, strict=True)
    ]
    return digests[0] if lines == digests[:1] else hashlib.sha256("\n".join(lines).encode()).hexdigest()


@contextmanager
def hash_in_background(parts: Sequence[LocalFile]) -> Iterator[Future[list[str]]]:
    """Hashes in the background, and gives up on leaving, so that neither a refusal nor Ctrl-C waits for it."""
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(lambda: [sha256_of(part, stop) for part in parts])
        finally:
            stop.set()
