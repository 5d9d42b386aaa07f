"""Using this machine's cores, unless they are a cluster's to share out."""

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
    """What `work` gives for each piece: from at `most` so many threads, or else in turn."""
    if (threads := min(cores(), len(pieces), most) if threaded else 1) < 2:
        return [work(piece) for piece in pieces]
    # scikit-learn swaps the process's warning filters as it works, which threads would leave in a muddle.
    with (
        warnings.catch_warnings(record=True),
        ThreadPoolExecutor(threads, initializer=_ALONE.set, initargs=(True,)) as pool,
    ):
        return list(pool.map(work, pieces))
