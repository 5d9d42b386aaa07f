"""Sending pieces to the workers and waiting for them, through the faults that Dask mends and those that it cannot."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import count
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Any, TypeVar

import dask
from distributed import KilledWorker

from fourfold.core.subject import Subject
from fourfold.errors import ClusterError
from fourfold.runner.cluster.packing import SharedObjects, pack, unpack
from fourfold.runner.cluster.subject import pack_subject
from fourfold.runner.cluster.tasks import Broadcast, CleanupPlugin, run_task
from fourfold.runner.pieces import PieceContext, PieceResult, ProgressMeter
from fourfold.runner.shared_bar import AuditAborted
from fourfold.version import __version__

T = TypeVar("T")
SECONDS_WITHOUT_WORKERS = 120.0
"""How long to wait for a worker. It is long enough for a cluster that starts its workers on demand."""
_MIN_BROADCAST_BYTES = 1_000_000
_TRIES = 5
_POLL_SECONDS = 1.0
_RESUME = "run again with --resume to keep the finished work"


class Cluster:
    """One audit's use of a Dask client."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._name = f"fourfold-{secrets.token_hex(8)}"
        self._numbers = count()
        self._subject: str | None = None
        self._shared = SharedObjects()
        self._modules = list[ModuleType]()
        self.stop = threading.Event()
        with self._connected():
            client.register_plugin(CleanupPlugin(client.id, self._name), name=self._name)

    def share(self, subject: Subject, names: list[object]) -> None:
        """Send the model and its rows to every worker. `names` are the model and trainer as the user gave them."""
        packed, self._modules = pack_subject(subject, names)
        self._subject = self._broadcast(packed)
        self._shared = SharedObjects(subject)

    def map_parts(self, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """Map a function over the parts of a table, which need no model, and return its values in order."""
        results: dict[int, PieceResult] = {}
        self._run(function, pieces, PieceContext(None, ProgressMeter()), results.__setitem__, None)
        return [results[index].value for index in range(len(pieces))]

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Compute Dask frames through this object.

        Dask's own way waits for ever, or blames a frame for a lost scheduler.
        """

        def get(graph: Any, keys: Any, **options: Any) -> Any:
            with self._connected(connection_errors=()):
                return self._call_watched(lambda: self._client.get(graph, keys, **options))

        with dask.config.set(scheduler=get):
            yield

    def run_pieces(
        self,
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        context: PieceContext,
        on_result: Callable[[int, PieceResult], None],
    ) -> None:
        """Run pieces that may use the shared subject, and call `on_result` with each one's index and result."""
        self._run(work, pieces, context, on_result, self._subject)

    def _run(
        self,
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        context: PieceContext,
        on_result: Callable[[int, PieceResult], None],
        subject: str | None,
    ) -> None:
        """Submit the pieces and wait for them. Of several errors, raise the first piece's, as one process would."""
        if not pieces:
            return
        shared = self._shared if subject else None
        packed, *parts = (pack(value, shared, context, self._modules) for value in (work, *pieces))
        broadcast = self._broadcast(packed) if len(packed) > _MIN_BROADCAST_BYTES and len(parts) > 1 else None
        ended = SimpleQueue[int]()
        futures = dict[int, Any]()
        errors = dict[int, BaseException]()
        try:
            with self._connected():
                for index, part in enumerate(parts):
                    # One name makes them one group, which Dask queues and hands out as workers come free.
                    key = self._name, next(self._numbers)
                    futures[index] = self._client.submit(
                        run_task, __version__, subject, broadcast or packed, part, key=key
                    )
                    futures[index].add_done_callback(lambda _, index=index: ended.put(index))
            while futures and not (errors and min(errors) < min(futures)):
                index = self._next(ended)
                outcome = self._result(futures.pop(index))
                if isinstance(outcome, bytes):
                    outcome = unpack(outcome, shared, context)
                if isinstance(outcome, BaseException):
                    errors[index] = outcome
                else:
                    on_result(index, outcome)
        finally:
            # Dask drops the work that no future waits for.
            for future in futures.values():
                future.release()
            if broadcast and not self.stop.is_set():
                with suppress(Exception):
                    self._client.unregister_worker_plugin(broadcast)
        if errors:
            raise errors[min(errors)]

    def _next(self, ended: SimpleQueue[T]) -> T:
        """Return the queue's next item, or raise if the audit is aborted or the scheduler or all workers are gone."""
        last_worker_seen = time.monotonic()
        while not self.stop.is_set():
            with suppress(Empty):
                return ended.get(timeout=_POLL_SECONDS)
            with self._connected():
                if self._client.status != "running":
                    raise OSError
                if self._client.nthreads():
                    last_worker_seen = time.monotonic()
            if time.monotonic() - last_worker_seen > SECONDS_WITHOUT_WORKERS:
                waited = f"{SECONDS_WITHOUT_WORKERS:g} seconds"
                raise ClusterError(
                    f"the cluster has had no worker for {waited}; start one with dask worker, and {_RESUME}"
                )
        raise AuditAborted

    def _call_watched(self, call: Callable[[], T]) -> T:
        """Return the result of a call that would block for ever if the workers were gone."""
        ended = SimpleQueue[tuple[Any, BaseException | None]]()

        def wait() -> None:
            try:
                ended.put((call(), None))
            except BaseException as error:
                ended.put((None, error))

        threading.Thread(target=wait, daemon=True).start()
        value: T
        value, error = self._next(ended)
        if error:
            raise error
        return value

    def _result(self, future: Any) -> Any:
        try:
            # A finished piece is lost with its worker, and must then be done again.
            with self._connected():
                return self._call_watched(future.result)
        except KilledWorker as error:
            return RuntimeError(f"a piece of it took {error.allowed_failures + 1} workers down; they may lack memory")

    def _broadcast(self, packed: bytes) -> str:
        """Send bytes to every worker, and return the name that they have there."""
        name = f"{self._name}-{next(self._numbers)}"
        with self._connected():
            for tries_left in reversed(range(_TRIES)):
                try:
                    self._client.register_plugin(Broadcast(packed), name=name)
                    break
                except OSError:
                    # A worker died as it was being sent this.
                    if not tries_left or self._client.status != "running":
                        raise
        return name

    @contextmanager
    def _connected(self, connection_errors: tuple[type[Exception], ...] = (OSError, CancelledError)) -> Iterator[None]:
        """Turn an error that shows a lost scheduler into ClusterError.

        Errors of the types in `signs` always show that.
        """
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:
            if self.stop.is_set():
                raise AuditAborted from None
            if not isinstance(error, connection_errors) and self._client.status == "running":
                raise
            raise ClusterError(f"lost the Dask scheduler; when it is back, {_RESUME}") from error
