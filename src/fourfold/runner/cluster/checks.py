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
from fourfold.runner.cluster.client import Cluster
from fourfold.runner.execute import CheckResult, run_check, skip_reason
from fourfold.runner.pieces import PieceContext, PieceResult
from fourfold.runner.plan import PlannedCheck
from fourfold.runner.shared_bar import TICKS_PER_CHECK, BarShare

_SECONDS_TO_STOP = 2
_POLL_SECONDS = 0.2


def run_checks(
    cluster: Cluster,
    steps: Sequence[PlannedCheck],
    subject: Subject,
    settings: Settings,
    progress: Progress,
    checkpoint: Checkpoint | None,
) -> list[CheckResult]:
    """Run the checks on the cluster, and return their results in the order of the steps.

    A thread directs each check. Those that compute in this process share a lock, since they share the model and the
    tables.
    """
    progress("Sending the model to the workers", 0)
    cluster.share(subject, [settings.model, settings.trainer])
    runnable = sum(not skip_reason(step, subject) for step in steps)
    advance = progress("Running the checks on the cluster", TICKS_PER_CHECK * runnable)
    local_lock = threading.Lock()
    ended = SimpleQueue[tuple[int, CheckResult | BaseException]]()

    def run_unlocked(
        work: Callable[[Any], Any],
        pieces: Sequence[Any],
        context: PieceContext,
        on_result: Callable[[int, PieceResult], None],
    ) -> None:
        local_lock.release()
        try:
            cluster.run_pieces(work, pieces, context, on_result)
        finally:
            local_lock.acquire()

    def run_step(index: int, step: PlannedCheck) -> None:
        bar = BarShare(advance, cluster.stop)
        portable = step.check.portable
        try:
            with nullcontext() if portable else local_lock:
                result = run_check(
                    step, subject, settings, bar.start, checkpoint, cluster.run_pieces if portable else run_unlocked
                )
            if not skip_reason(step, subject):
                bar.reach(TICKS_PER_CHECK)
            ended.put((index, result))
        except BaseException as error:
            ended.put((index, error))

    # Whole checks are the longest tasks, so they go first and the small pieces fill the gaps.
    order = sorted(enumerate(steps), key=lambda pair: not pair[1].check.portable)
    threads = [threading.Thread(target=run_step, args=pair, daemon=True) for pair in order]
    results = dict[int, CheckResult]()
    try:
        for thread in threads:
            thread.start()
        while len(results) < len(steps):
            try:
                # Once Polars is imported, Ctrl-C does not break a wait that has no end.
                index, result = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if isinstance(result, BaseException):
                raise result
            results[index] = result
    except BaseException:
        cluster.stop.set()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
        raise
    return [results[index] for index in range(len(steps))]
