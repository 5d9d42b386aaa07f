"""Running all the checks at once, so that the workers never wait for one check's slowest piece."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from queue import Empty, SimpleQueue
from typing import Any

from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.runner.checkpoint import Checkpoint
from fourfold.runner.cluster.client import Cluster, Stopped
from fourfold.runner.execute import Ran, obstacle, run_check
from fourfold.runner.pieces import Advance, Done, Tools
from fourfold.runner.plan import Step

_TICKS, _SECONDS_TO_STOP, _POLL = 1000, 2, 0.2


def run_checks(
    cluster: Cluster,
    steps: Sequence[Step],
    subject: Subject,
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None,
) -> list[Ran]:
    """A thread directs each check. Those that work here take turns, since they share the model and the tables."""
    progress("Sending the model to the workers", 0)
    cluster.share(subject, [settings.model, settings.trainer])
    advance = progress("Running the checks on the cluster", _TICKS * sum(not obstacle(s, subject) for s in steps))
    turn, ended = threading.Lock(), SimpleQueue[tuple[int, Ran | BaseException]]()

    def out_of_turn(
        work: Callable[[Any], Any], pieces: Sequence[Any], tools: Tools, finished: Callable[[int, Done], None]
    ) -> None:
        turn.release()
        try:
            cluster.do(work, pieces, tools, finished)
        finally:
            turn.acquire()

    def direct(at: int, step: Step) -> None:
        bar, portable = _Share(advance, cluster.stop), step.check.portable
        try:
            with nullcontext() if portable else turn:
                ran = run_check(step, subject, settings, bar.start, checkpoint, cluster.do if portable else out_of_turn)
            if not obstacle(step, subject):
                bar.reach(_TICKS)
            ended.put((at, ran))
        except BaseException as error:
            ended.put((at, error))

    # Whole checks are the longest tasks, so they go first and the small pieces fill the gaps.
    order = sorted(enumerate(steps), key=lambda pair: not pair[1].check.portable)
    threads, found = [threading.Thread(target=direct, args=pair, daemon=True) for pair in order], dict[int, Ran]()
    try:
        for thread in threads:
            thread.start()
        while len(found) < len(steps):
            try:
                # Once Polars is imported, Ctrl-C does not break a wait that has no end.
                at, ran = ended.get(timeout=_POLL)
            except Empty:
                continue
            if isinstance(ran, BaseException):
                raise ran
            found[at] = ran
    except BaseException:
        cluster.stop.set()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
        raise
    return [found[at] for at in range(len(steps))]


class _Share:
    """One check's part of the one bar."""

    def __init__(self, advance: Advance, stop: threading.Event) -> None:
        self._advance, self._stop, self._shown, self._done = advance, stop, 0, 0

    def start(self, total: int) -> Advance:
        self._done = 0

        def advance(done: int) -> None:
            self._done += done
            self.reach(_TICKS * min(self._done, total) // total if total else 0)

        advance(0)
        return advance

    def reach(self, ticks: int) -> None:
        if self._stop.is_set():
            raise Stopped
        if ticks > self._shown:
            self._advance(ticks - self._shown)
            self._shown = ticks
