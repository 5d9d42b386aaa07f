"""The one thing that reading a table asks of a cluster, and two stand-ins for where there is none."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

P = TypeVar("P")
R = TypeVar("R")
_THREADS = 8


class Spread(Protocol):
    """Maps a function over pieces on a cluster's workers, and returns the results in order. All three are pickled."""

    def __call__(self, work: Callable[[P], R], pieces: Sequence[P], /) -> list[R]: ...


def map_serially(work: Callable[[P], R], pieces: Sequence[P], /) -> list[R]:
    return [work(piece) for piece in pieces]


def map_in_threads(work: Callable[[P], R], pieces: Sequence[P], /) -> list[R]:
    """For work that mostly waits for the network."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(pool.map(work, pieces))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
