"""Threads: time-outs on a model's calls, and using this machine's cores unless a cluster shares them out."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import TIMEOUT_MAX, Thread
from typing import TypeVar

from joblib import cpu_count

from fourfold.errors import ModelError

P = TypeVar("P")
R = TypeVar("R")
_SINGLE_THREADED = ContextVar("single_threaded", default=False)


def cores() -> int:
    """Return how many threads the caller may use."""
    return 1 if _SINGLE_THREADED.get() else int(cpu_count())


@contextmanager
def one_core() -> Iterator[None]:
    """Make `cores` return 1 within the block."""
    token = _SINGLE_THREADED.set(True)
    try:
        yield
    finally:
        _SINGLE_THREADED.reset(token)


def call_with_timeout(call: Callable[[], R], seconds: float | None) -> R:
    """Return what a model's call returns, or raise `ModelError` once it has taken longer than `seconds`.

    Python cannot stop a call, so it is left behind in a daemon thread. A pool's thread would keep the process alive.
    """
    if seconds is None:
        return call()
    outcome: Future[R] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=copy_context().run, args=[run], name="fourfold model call", daemon=True).start()
    if not wait([outcome], min(seconds, TIMEOUT_MAX)).done:
        raise ModelError(f"the model gave no answer within {seconds:g} seconds; mend it, or raise --model-timeout")
    return outcome.result()


def parallel_map(work: Callable[[P], R], pieces: Sequence[P], threaded: bool = True, most: int = 8) -> list[R]:
    """Return what `work` gives for each piece, from up to `most` threads if `threaded`, and otherwise in turn."""
    threads = min(cores(), len(pieces), most)
    if not threaded or threads < 2:
        return [work(piece) for piece in pieces]
    # scikit-learn swaps the process's warning filters as it works, which threads would leave inconsistent.
    with (
        warnings.catch_warnings(record=True),
        ThreadPoolExecutor(threads, initializer=_SINGLE_THREADED.set, initargs=(True,)) as pool,
    ):
        return list(pool.map(work, pieces))
