"""Sending pieces to the workers, and waiting for them through the faults that Dask mends and those that it cannot."""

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
from fourfold.runner.cluster.packing import Landmarks, pack, unpack
from fourfold.runner.cluster.subject import pack_subject
from fourfold.runner.cluster.tasks import Broadcast, CleanupPlugin, perform
from fourfold.runner.pieces import Done, Meter, Tools
from fourfold.version import __version__

T = TypeVar("T")
SECONDS_WITHOUT_WORKERS = 120.0
"""Long enough for a cluster that starts its workers on demand."""
_LARGE, _TRIES, _POLL = 1_000_000, 5, 1.0
_RESUME = "run again with --resume to keep the finished work"


class Stopped(BaseException):
    """The audit has ended in another thread."""


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client, self._name, self._numbers = client, f"fourfold-{secrets.token_hex(8)}", count()
        self._subject: str | None = None
        self._landmarks, self._modules = Landmarks(), list[ModuleType]()
        self.stop = threading.Event()
        with self._connected():
            client.register_plugin(CleanupPlugin(client.id, self._name), name=self._name)

    def share(self, subject: Subject, names: list[object]) -> None:
        """Sends the model and its rows to every worker. `names` are the model and trainer as the user gave them."""
        packed, self._modules = pack_subject(subject, names)
        self._subject, self._landmarks = self._deliver(packed), Landmarks(subject)

    def spread(self, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        """For the parts of a table, which need no model."""
        found: dict[int, Done] = {}
        self._run(function, pieces, Tools(None, Meter()), found.__setitem__, None)
        return [found[at].value for at in range(len(pieces))]

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Has Dask frames computed here. Dask's own way waits for ever, or blames the frame for a lost scheduler."""

        def get(graph: Any, keys: Any, **options: Any) -> Any:
            with self._connected(signs=()):
                return self._watched(lambda: self._client.get(graph, keys, **options))

        with dask.config.set(scheduler=get):
            yield

    def do(
        self, work: Callable[[Any], Any], pieces: Sequence[Any], tools: Tools, finished: Callable[[int, Done], None]
    ) -> None:
        self._run(work, pieces, tools, finished, self._subject)

    def _run(
        self,
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        tools: Tools,
        finished: Callable[[int, Done], None],
        subject: str | None,
    ) -> None:
        """Of several faults it raises the first piece's, as one process would."""
        if not pieces:
            return
        landmarks = self._landmarks if subject else None
        packed, *parts = (pack(value, landmarks, tools, self._modules) for value in (work, *pieces))
        parcel = self._deliver(packed) if len(packed) > _LARGE and len(parts) > 1 else None
        ended, futures, faults = SimpleQueue[int](), dict[int, Any](), dict[int, BaseException]()
        try:
            with self._connected():
                for at, part in enumerate(parts):
                    # One name makes them one group, which Dask queues and hands out as workers come free.
                    key = self._name, next(self._numbers)
                    futures[at] = self._client.submit(perform, __version__, subject, parcel or packed, part, key=key)
                    futures[at].add_done_callback(lambda _, at=at: ended.put(at))
            while futures and not (faults and min(faults) < min(futures)):
                at = self._next(ended)
                outcome = self._result(futures.pop(at))
                outcome = unpack(outcome, landmarks, tools) if isinstance(outcome, bytes) else outcome
                if isinstance(outcome, BaseException):
                    faults[at] = outcome
                else:
                    finished(at, outcome)
        finally:
            # Dask drops the work that no future waits for.
            for future in futures.values():
                future.release()
            if parcel and not self.stop.is_set():
                with suppress(Exception):
                    self._client.unregister_worker_plugin(parcel)
        if faults:
            raise faults[min(faults)]

    def _next(self, ended: SimpleQueue[T]) -> T:
        staffed = time.monotonic()
        while not self.stop.is_set():
            with suppress(Empty):
                return ended.get(timeout=_POLL)
            with self._connected():
                if self._client.status != "running":
                    raise OSError
                staffed = time.monotonic() if self._client.nthreads() else staffed
            if time.monotonic() - staffed > SECONDS_WITHOUT_WORKERS:
                waited = f"{SECONDS_WITHOUT_WORKERS:g} seconds"
                raise ClusterError(
                    f"the cluster has had no worker for {waited}; start one with dask worker, and {_RESUME}"
                )
        raise Stopped

    def _watched(self, call: Callable[[], T]) -> T:
        """For a call that would not return if the workers were gone."""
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
                return self._watched(future.result)
        except KilledWorker as error:
            return RuntimeError(f"a piece of it took {error.allowed_failures + 1} workers down; they may lack memory")

    def _deliver(self, packed: bytes) -> str:
        name = f"{self._name}-{next(self._numbers)}"
        with self._connected():
            for left in reversed(range(_TRIES)):
                try:
                    self._client.register_plugin(Broadcast(packed), name=name)
                    break
                except OSError:
                    # A worker died as it was being sent this.
                    if not left or self._client.status != "running":
                        raise
        return name

    @contextmanager
    def _connected(self, signs: tuple[type[Exception], ...] = (OSError, CancelledError)) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:
            if self.stop.is_set():
                raise Stopped from None
            if not isinstance(error, signs) and self._client.status == "running":
                raise
            raise ClusterError(f"lost the Dask scheduler; when it is back, {_RESUME}") from error
