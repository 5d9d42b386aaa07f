"""What stands behind `Job.each`: a check's pieces are recalled from a checkpoint, or done here or on a cluster."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from fourfold.models.engine import Engine
from fourfold.models.threads import parallel_map

Advance = Callable[[int], object]


class Done(NamedTuple):
    """A finished piece, with what it cost."""

    value: Any
    queries: int
    advanced: int
    seconds: float


class Meter:
    """A check's progress. It counts, so that a piece done elsewhere or earlier can move the bar as it would have."""

    def __init__(self, bar: Callable[[int], Advance] = lambda total: lambda done: None) -> None:
        self._bar, self.advanced = bar, 0
        self._advance: Advance = lambda done: None

    def start(self, total: int) -> Advance:
        self._advance = self._bar(total)
        return self.advance

    def advance(self, done: int) -> None:
        self.advanced += done
        self._advance(done)


class Tools(NamedTuple):
    """What a piece uses of its check's own. Each process has its own of both."""

    engine: Engine | None
    meter: Meter

    def do(self, work: Callable[[Any], Any], piece: Any) -> Done:
        queries, advanced, start = self.queries, self.meter.advanced, time.perf_counter()
        value = work(piece)
        return Done(value, self.queries - queries, self.meter.advanced - advanced, time.perf_counter() - start)

    def charge(self, done: Done) -> None:
        """Adds the cost of a piece that others did."""
        self.meter.advance(done.advanced)
        if self.engine:
            self.engine.queries += done.queries

    @property
    def queries(self) -> int:
        return self.engine.queries if self.engine else 0


class Elsewhere(Protocol):
    def __call__(
        self, work: Callable[[Any], Any], pieces: Sequence[Any], tools: Tools, finished: Callable[[int, Done], None]
    ) -> None:
        """Has other processes do the pieces, and calls `finished` with each one's place as it ends."""


class Memory(Protocol):
    def recall_piece(self, name: str) -> Done | None: ...

    def keep_piece(self, name: str, done: Done) -> None: ...


class Executor:
    """Hands out one check's pieces. The same audit makes the same calls in the same order, which names them."""

    def __init__(self, check: str, tools: Tools, memory: Memory | None, elsewhere: Elsewhere | None) -> None:
        self._check, self._tools, self._memory, self._elsewhere = check, tools, memory, elsewhere
        self._calls, self._busy = 0, False
        self.seconds = 0.0
        """What to add to the time that passed here: the work done elsewhere or earlier, less the wait for it."""

    def __call__(self, work: Callable[[Any], Any], pieces: Sequence[Any], threaded: bool) -> list[Any]:
        if self._busy:
            return parallel_map(work, pieces, threaded)
        self._calls += 1
        names, memory = [f"{self._check}-{self._calls}-{at}" for at in range(len(pieces))], self._memory
        found = {at: done for at, name in enumerate(names) if memory and (done := memory.recall_piece(name))}
        left = [at for at in range(len(pieces)) if at not in found]
        for done in found.values():
            self._count(done)

        def finished(place: int, done: Done) -> None:
            found[left[place]] = done
            if memory:
                memory.keep_piece(names[left[place]], done)

        self._busy = True
        try:
            self._do(work, [pieces[at] for at in left], threaded, finished)
        finally:
            self._busy = False
        return [found[at].value for at in range(len(pieces))]

    def whole(self, work: Callable[[], Any]) -> Any:
        """The check itself as one piece, where there is somewhere to send it."""
        if self._elsewhere is None:
            return work()
        found: list[Done] = []
        self._do(lambda _: work(), [None], False, lambda _, done: found.append(done))
        return found[0].value

    def _do(
        self, work: Callable[[Any], Any], pieces: Sequence[Any], threaded: bool, finished: Callable[[int, Done], None]
    ) -> None:
        if self._elsewhere is None:
            parallel_map(lambda at: finished(at, self._tools.do(work, pieces[at])), range(len(pieces)), threaded)
            return

        def arrived(place: int, done: Done) -> None:
            self._count(done)
            finished(place, done)

        start = time.perf_counter()
        try:
            self._elsewhere(work, pieces, self._tools, arrived)
        finally:
            self.seconds -= time.perf_counter() - start

    def _count(self, done: Done) -> None:
        self._tools.charge(done)
        self.seconds += done.seconds

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, a piece's own pieces are done on the spot."""
        return Executor, (self._check, self._tools, None, None)
