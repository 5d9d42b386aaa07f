"""Using this machine's cores, unless they are a cluster's to share out."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from joblib import cpu_count

P = TypeVar("P")
R = TypeVar("R")
_ALONE = ContextVar("alone", default=False)


def cores() -> int:
    return 1 if _ALONE.get() else int(cpu_count())


@contextmanager
def one_core() -> Iterator[None]:
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def side_by_side(work: Callable[[P], R], pieces: Sequence[P], threaded: bool = True, most: int = 8) -> list[R]:
    """What `work` gives for each piece: from at `most` so many threads, or else in turn."""
    if (threads := min(cores(), len(pieces), most) if threaded else 1) < 2:
        return [work(piece) for piece in pieces]
    # scikit-learn swaps the process's warning filters as it works, which threads would leave in a muddle.
    with (
        warnings.catch_warnings(record=True),
        ThreadPoolExecutor(threads, initializer=_ALONE.set, initargs=(True,)) as pool,
    ):
        return list(pool.map(work, pieces))
