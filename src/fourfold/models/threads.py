"""Threads: time-outs on a model's calls, and using as many of this machine's cores as the audit may."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from importlib import import_module
from threading import TIMEOUT_MAX, Thread
from typing import Any, TypeVar

from fourfold.errors import ModelError

P = TypeVar("P")
R = TypeVar("R")
_SHARE: ContextVar[Callable[[], int] | None] = ContextVar("share_of_cores", default=None)


def cores() -> int:
    """Return how many threads the caller may use.

    Unless a block has set that, it is the fewest that CPU affinity, a container's quota and OMP_NUM_THREADS allow.
    """
    if share := _SHARE.get():
        return share()
    from joblib import cpu_count

    # OpenMP takes a list, with a number for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    available = int(cpu_count())
    return min(available, int(outermost) or available) if outermost.isdecimal() else available


@contextmanager
def sharing_cores(share: Callable[[], int]) -> Iterator[None]:
    """Make `cores` return what `share` does within the block."""
    token = _SHARE.set(share)
    try:
        yield
    finally:
        _SHARE.reset(token)


def one_core() -> AbstractContextManager[None]:
    """Make `cores` return 1 within the block."""
    return sharing_cores(lambda: 1)


@contextmanager
def limiting_cores(count: int | None) -> Iterator[None]:
    """Keep fourfold's threads, and those of the numeric libraries that are loaded, to `count` within the block."""
    if count is None:
        yield
        return
    from threadpoolctl import threadpool_info, threadpool_limits

    # A library that was given fewer threads is not given more.
    limits = {pool["prefix"]: min(pool["num_threads"], count) for pool in threadpool_info()}
    with sharing_cores(lambda: count), threadpool_limits(limits):
        yield


@cache
def openmp_pools() -> Any:
    """Return threadpoolctl's controller of scikit-learn's OpenMP.

    Making one searches the loaded libraries, which takes milliseconds and can hang while another thread loads one.
    """
    from threadpoolctl import ThreadpoolController

    import_module("sklearn")
    return ThreadpoolController().select(user_api="openmp")


def in_this_context(work: Callable[..., R]) -> Callable[..., R]:
    """Return `work` for other threads, with this one's context variables and its configuration of scikit-learn."""
    context = copy_context()
    sklearn = sys.modules.get("sklearn")
    config = sklearn.get_config() if sklearn else {}

    def run(*arguments: Any) -> R:
        with sklearn.config_context(**config) if sklearn else nullcontext():
            return context.copy().run(work, *arguments)

    return run


def warnings_ignored() -> AbstractContextManager[object]:
    """Return the context for threads that use scikit-learn, which swaps the process's warning filters as it works.

    It restores the filters that they would leave inconsistent, and shows no warning that slips past them meanwhile.
    """
    return warnings.catch_warnings(record=True, action="ignore")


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
    threads = min(cores(), len(pieces), most) if threaded else 1
    if threads < 2:
        return [work(piece) for piece in pieces]
    with one_core():
        work = in_this_context(work)
    with warnings_ignored(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, pieces))
