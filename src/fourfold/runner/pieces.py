"""The executor behind `Job.each`: a check's pieces are loaded from a checkpoint, or run here or on a cluster."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from fourfold.models.engine import Engine
from fourfold.models.threads import parallel_map

Advance = Callable[[int], object]


class PieceResult(NamedTuple):
    """The value of a finished piece, with the queries, progress steps and time that it took."""

    value: Any
    queries: int
    advanced: int
    seconds: float


class ProgressMeter:
    """A check's progress bar. It counts the steps, so that a piece run elsewhere or earlier can move it just as far."""

    def __init__(self, bar: Callable[[int], Advance] = lambda total: lambda steps: None) -> None:
        self._bar = bar
        self.advanced = 0
        self._advance: Advance = lambda steps: None

    def start(self, total: int) -> Advance:
        self._advance = self._bar(total)
        return self.advance

    def advance(self, steps: int) -> None:
        self.advanced += steps
        self._advance(steps)


class PieceContext(NamedTuple):
    """The engine and the progress meter that a check's pieces use. Each process has its own."""

    engine: Engine | None
    meter: ProgressMeter

    def run(self, work: Callable[[Any], Any], piece: Any) -> PieceResult:
        """Run one piece, and return its value with its cost."""
        queries = self.queries
        advanced = self.meter.advanced
        start = time.perf_counter()
        value = work(piece)
        return PieceResult(value, self.queries - queries, self.meter.advanced - advanced, time.perf_counter() - start)

    def charge(self, result: PieceResult) -> None:
        """Add the cost of a piece that was run elsewhere or earlier."""
        self.meter.advance(result.advanced)
        if self.engine:
            self.engine.queries += result.queries

    @property
    def queries(self) -> int:
        return self.engine.queries if self.engine else 0


class RemoteRunner(Protocol):
    def __call__(
        self,
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        context: PieceContext,
        on_result: Callable[[int, PieceResult], None],
    ) -> None:
        """Run the pieces in other processes, and call `on_result` with each one's index and result as it ends."""


class PieceStore(Protocol):
    """Where finished pieces are saved."""

    def load_piece(self, name: str) -> PieceResult | None: ...

    def save_piece(self, name: str, result: PieceResult) -> None: ...


class Executor:
    """The runner of one check's pieces. The same audit makes the same calls in the same order, which names them."""

    def __init__(
        self, check: str, context: PieceContext, store: PieceStore | None, remote: RemoteRunner | None
    ) -> None:
        self._check = check
        self._context = context
        self._store = store
        self._remote = remote
        self._calls = 0
        self._busy = False
        self.seconds = 0.0
        """The time to add to what passed here: the work done elsewhere or earlier, less the wait for it."""

    def __call__(self, work: Callable[[Any], Any], pieces: Sequence[Any], threaded: bool) -> list[Any]:
        if self._busy:
            return parallel_map(work, pieces, threaded)
        self._calls += 1
        names = [f"{self._check}-{self._calls}-{index}" for index in range(len(pieces))]
        store = self._store
        results: dict[int, PieceResult] = {}
        for index, name in enumerate(names):
            if store and (result := store.load_piece(name)):
                results[index] = result
        pending = [index for index in range(len(pieces)) if index not in results]
        for result in results.values():
            self._charge(result)

        def on_result(position: int, result: PieceResult) -> None:
            results[pending[position]] = result
            if store:
                store.save_piece(names[pending[position]], result)

        self._busy = True
        try:
            self._run(work, [pieces[index] for index in pending], threaded, on_result)
        finally:
            self._busy = False
        return [results[index].value for index in range(len(pieces))]

    def run_whole(self, work: Callable[[], Any]) -> Any:
        """Run a whole check, as one piece on the cluster if there is one."""
        if self._remote is None:
            return work()
        results: list[PieceResult] = []
        self._run(lambda _: work(), [None], False, lambda _, result: results.append(result))
        return results[0].value

    def _run(
        self,
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        threaded: bool,
        on_result: Callable[[int, PieceResult], None],
    ) -> None:
        if self._remote is None:
            parallel_map(
                lambda index: on_result(index, self._context.run(work, pieces[index])), range(len(pieces)), threaded
            )
            return

        def arrived(position: int, result: PieceResult) -> None:
            self._charge(result)
            on_result(position, result)

        start = time.perf_counter()
        try:
            self._remote(work, pieces, self._context, arrived)
        finally:
            self.seconds -= time.perf_counter() - start

    def _charge(self, result: PieceResult) -> None:
        self._context.charge(result)
        self.seconds += result.seconds

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a local executor, so that in another process a piece's own pieces are run on the spot."""
        return Executor, (self._check, self._context, None, None)
