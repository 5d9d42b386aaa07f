"""A table as partitions that any process can read by itself, and the ways to map a function over them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

import polars as pl

from fourfold.data.files.paths import DataFile

Piece = TypeVar("Piece")
Output = TypeVar("Output")

PARTITION_ROWS = 4_000_000
"""About how many rows a worker is asked for at a time. It does not depend on the workers, so neither do any sums."""
_THREADS = 8


class Partition(Protocol):
    """Consecutive rows of one file. It is small to pickle, since it says where its rows are and holds none."""

    @property
    def part(self) -> DataFile: ...

    @property
    def rows(self) -> int: ...

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        """Yield each block's height and rows, in order and with the table's types. Each streams in bounded memory."""

    def validate(self, columns: Sequence[str], rows: int) -> None:
        """Raise an InputError if these columns of its first `rows` have damage that a scan would not survive."""

    def naming_errors(self) -> AbstractContextManager[None]:
        """Return a context that names the file in any error. It should also cover the collecting of the blocks."""


class ParallelMap(Protocol):
    """A map over pieces on a cluster's workers, with results in order. Function, pieces and results are pickled."""

    def __call__(self, work: Callable[[Piece], Output], pieces: Sequence[Piece], /) -> list[Output]: ...


def map_serially(work: Callable[[Piece], Output], pieces: Sequence[Piece], /) -> list[Output]:
    """Map in this thread, where there is no cluster."""
    return [work(piece) for piece in pieces]


def map_in_threads(work: Callable[[Piece], Output], pieces: Sequence[Piece], /) -> list[Output]:
    """Map in a few threads, which suits work that mostly waits for the network."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(pool.map(work, pieces))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
