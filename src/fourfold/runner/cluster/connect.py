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
    """Yield a client of the cluster, which is Dask's default client meanwhile."""
    distributed = need("distributed", "--scheduler" if scheduler else "--workers")
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        cluster: Any = scheduler or stack.enter_context(_local_cluster(distributed, workers or 1))
        try:
            with (
                _gc_paused(),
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
    """Raise ClusterError unless the scheduler and every worker run this fourfold and this Python."""

    # An inner function travels as code, so it runs even where fourfold is missing.
    def versions() -> tuple[str | None, str]:
        import sys

        try:
            from fourfold.version import __version__ as installed
        except ImportError:
            return None, ""
        return installed, "{}.{}".format(*sys.version_info)

    try:
        reported = {"the scheduler": client.run_on_scheduler(versions)}
        reported |= {
            f"the worker at {address}": worker_versions
            for address, worker_versions in client.run(versions, on_error="ignore").items()
        }
    except Exception as error:
        raise ClusterError(
            f"the cluster cannot run this machine's code ({brief(error, 120)}); give it the same Python and Dask"
        ) from error
    python = versions()[1]
    for machine, (version, their_python) in reported.items():
        if version != __version__:
            raise wrong_version(machine, version, __version__)
        if their_python != python:
            raise ClusterError(
                f"{machine} has Python {their_python}, and this is {python}; use the same on every machine"
            )


def wrong_version(machine: str, theirs: str | None, ours: str) -> ClusterError:
    has = f"fourfold {theirs}" if theirs else "no fourfold"
    return ClusterError(
        f"{machine} has {has}, and this audit needs {ours}; install that on every machine, and restart them"
    )


@contextmanager
def _local_cluster(distributed: Any, workers: int) -> Iterator[Any]:
    import dask

    # A model may start processes, and may hold the interpreter for longer than a heartbeat.
    config = {"distributed.worker.daemon": False, "distributed.scheduler.worker-ttl": None}
    with dask.config.set(config), _main_is_not_run_again(), _environment_kept(), ExitStack() as stack:
        try:
            with _gc_paused(), _environment_kept(), _sigint_blocked():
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
    """Close a client or a cluster, and ignore any error: the findings are in hand, or another error is on its way."""
    with _gc_paused(), suppress(Exception):
        part.close()


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Block Ctrl-C, so that workers started here inherit that and print no traceback. The client stops them."""
    if sys.platform == "win32":
        yield
        return
    # Starting this later would undo the mask.
    resource_tracker.ensure_running()
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector.

    Dask starts and stops its loops under one lock, and a dead client that is collected just then waits for it.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _main_is_not_run_again() -> Iterator[None]:
    """Make the user's script seem to be a package's __main__, or each spawned process would run it again."""
    main = sys.modules["__main__"]
    previous = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("fourfold.__main__", None)
    try:
        yield
    finally:
        main.__spec__ = previous


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Restore the environment afterwards, since Dask limits its workers' threads by setting variables here."""
    previous = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - previous.keys():
            del os.environ[name]
        os.environ.update(previous)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask, which logs tracebacks for faults that it mends by itself, or that end here as a short error."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client", "tornado")]
    levels = [logger.level for logger in loggers]
    if not os.environ.get("FOURFOLD_DEBUG"):
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
