"""Reaching a cluster, or starting one on this machine, and making sure that it runs this fourfold."""

import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import Any

from fourfold.errors import ClusterError, brief, quote
from fourfold.models.extras import need
from fourfold.version import __version__

_SECONDS_TO_CONNECT = 5


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    """A client of the cluster, which is Dask's default one while this lasts."""
    distributed = need("distributed", "--scheduler" if scheduler else "--workers")
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        cluster: Any = scheduler or stack.enter_context(_local(distributed, workers or 1))
        try:
            with (
                _no_collection(),
                warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning),
            ):
                client = distributed.Client(cluster, timeout=_SECONDS_TO_CONNECT if scheduler else 60, name="fourfold")
        except Exception as error:
            cause = "" if isinstance(error, OSError) else f" ({brief(error, 120)})"
            raise ClusterError(
                f"cannot reach a Dask scheduler at {quote(scheduler or cluster.scheduler_address)}{cause}; "
                "check that it runs, and write its address as tcp://HOST:PORT"
            ) from error
        stack.callback(_close, client)
        if scheduler:
            _check_versions(client)
        yield client


def _check_versions(client: Any) -> None:
    # An inner function travels as code, so it runs even where fourfold is missing.
    def versions() -> tuple[str | None, str]:
        import sys

        try:
            from fourfold.version import __version__ as found
        except ImportError:
            return None, ""
        return found, "{}.{}".format(*sys.version_info)

    try:
        found = {"the scheduler": client.run_on_scheduler(versions)}
        found |= {f"the worker at {at}": own for at, own in client.run(versions, on_error="ignore").items()}
    except Exception as error:
        raise ClusterError(
            f"the cluster cannot run this machine's code ({brief(error, 120)}); give it the same Python and Dask"
        ) from error
    python = versions()[1]
    for who, (version, theirs) in found.items():
        if version != __version__:
            raise wrong_version(who, version, __version__)
        if theirs != python:
            raise ClusterError(f"{who} has Python {theirs}, and this is {python}; use the same on every machine")


def wrong_version(who: str, theirs: str | None, ours: str) -> ClusterError:
    has = f"fourfold {theirs}" if theirs else "no fourfold"
    return ClusterError(
        f"{who} has {has}, and this audit needs {ours}; install that on every machine, and restart them"
    )


@contextmanager
def _local(distributed: Any, workers: int) -> Iterator[Any]:
    import dask

    # A model may start processes, and may hold the interpreter for longer than a heartbeat.
    patient = {"distributed.worker.daemon": False, "distributed.scheduler.worker-ttl": None}
    with dask.config.set(patient), _main_is_not_run_again(), _environment_kept(), ExitStack() as stack:
        try:
            with _no_collection(), _environment_kept(), _deaf_to_ctrl_c():
                cluster = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    # Keys made for this audit alone keep the machine's other users from running code on its workers.
                    security=True,
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                    env={"POLARS_MAX_THREADS": "1"},
                )
                stack.callback(_close, cluster)
        except Exception as error:
            raise ClusterError(f"cannot start {workers} workers ({brief(error)}); leave out --workers") from error
        yield cluster


def _close(part: Any) -> None:
    """The findings are in hand, or another error is on its way."""
    with _no_collection(), suppress(Exception):
        part.close()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Threads started here pass that on to the workers, which would each print a traceback. The client stops them."""
    if sys.platform == "win32":
        yield
        return
    # Starting this later would undo the mask.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _no_collection() -> Iterator[None]:
    """Dask starts and stops its loops under one lock, and a dead client that is collected just then waits for it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _main_is_not_run_again() -> Iterator[None]:
    """A spawned process runs the user's script again, unless that seems to be a package's __main__."""
    main = sys.modules["__main__"]
    before, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("fourfold.__main__", None)
    try:
        yield
    finally:
        main.__spec__ = before


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask limits its workers' threads by setting variables in this process."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for faults that it mends by itself, or that end here as a short error."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    for logger in loggers if not os.environ.get("FOURFOLD_DEBUG") else ():
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
