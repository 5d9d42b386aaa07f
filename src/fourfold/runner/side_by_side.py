"""Running independent checks side by side, in threads of this process.

Each check has its own generator and its own count of queries, so its findings do not depend on the thread that runs it.
Nothing is forked or pickled. A model that is not known to be thread-safe is asked only from the thread that called the
audit, by one check after another in their usual order, while other threads run the checks that do not need it.
"""

import sys
import threading
import time
import tomllib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from fourfold.core.reader import Progress
from fourfold.core.subject import Subject
from fourfold.data.sources.frames import PandasSource, PolarsSource
from fourfold.models.thread_safety import is_thread_safe
from fourfold.models.threads import cores, in_this_context, openmp_pools, sharing_cores, warnings_ignored
from fourfold.runner.execute import CheckResult, skip_reason
from fourfold.runner.pieces import Advance
from fourfold.runner.plan import PlannedCheck
from fourfold.runner.shared_bar import TICKS_PER_CHECK, BarShare

RunCheck = Callable[[PlannedCheck, Callable[[int], Advance]], CheckResult]
"""Takes a step, and the function that starts its progress bar."""

MAX_THREADS = 4
"""Beyond this many checks at once, Python's lock is the limit. Further cores go to the work inside each check."""
MAX_ROWS = 2_000_000
"""Counting a larger table keeps every core busy as it is, and two scans at once would take twice the memory."""
_SWITCH_SECONDS = 0.0002
"""A forest gives up Python's lock for each tree, and by default would wait 5 ms each time to get it back."""
_SECONDS_TO_STOP = 2
_POLL_SECONDS = 0.2
_IMPORT_LOCK = threading.Lock()
_LIBRARIES = r"(fourfold|sklearn|scipy|numpy|joblib|shap)\b"


class _Profile(NamedTuple):
    """A check's entry in side_by_side.toml."""

    cost: int
    imports: Sequence[str] = ()
    asks_model: bool = False


@cache
def profiles() -> dict[str, _Profile]:
    entries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: _Profile(**entry) for name, entry in entries.items()}


def run_checks(
    steps: Sequence[PlannedCheck], subject: Subject, modality: str, run: RunCheck, progress: Progress
) -> list[CheckResult]:
    """Return the checks' results in the order of the steps. They run side by side where that is safe."""
    runnable = [step for step in steps if not skip_reason(step, subject)]
    model = subject.bench.model if subject.bench else None
    # A random model's draws would fall to the checks in the order in which they happened to ask.
    is_model_safe = model is None or (not model.random and is_thread_safe(model.adapter))

    def may_move(step: PlannedCheck) -> bool:
        profile = profiles().get(step.check.id)
        return profile is not None and (is_model_safe or not (profile.asks_model or "model" in step.check.needs))

    movable = list(filter(may_move, runnable)) if modality == "table" and _has_plain_tables(subject) else []
    fixed = [step for step in runnable if step not in movable]
    threads = min(cores(), MAX_THREADS, len(movable) + bool(fixed))
    if threads < 2:
        return [run(step, partial(progress, step.check.title)) for step in steps]

    advance = progress("Running the checks", TICKS_PER_CHECK * len(runnable))
    import_module("scipy.special")
    if subject.bench:
        # A model, or an explainer for it, may import any of these as it runs.
        for step in runnable:
            _import_libraries(step)
        if "sklearn" in sys.modules:
            openmp_pools()
    movable.sort(key=lambda step: -profiles()[step.check.id].cost)
    # An unknown model keeps its library's own threads, which may be what makes it fast.
    with (
        warnings_ignored() if is_model_safe else _library_warnings_ignored(),
        _switching_often(),
        threadpool_limits(1, "blas") if is_model_safe else nullcontext(),
    ):
        results = _Lanes(run, advance, movable, threads).run(fixed)
    return [results.get(step.check.id) or run(step, lambda total: lambda done: None) for step in steps]


def _import_libraries(step: PlannedCheck) -> None:
    """Import what the check needs, while no other check is importing what it needs."""
    for library in profiles().get(step.check.id, _Profile(0)).imports:
        with _IMPORT_LOCK:
            import_module(library)


def _has_plain_tables(subject: Subject) -> bool:
    """Return whether several threads may read the tables, as they may not a database's connection or a Spark frame."""
    sources = [split.source for split in subject.splits]
    return all(isinstance(source, PolarsSource | PandasSource) and source.height <= MAX_ROWS for source in sources)


@contextmanager
def _library_warnings_ignored() -> Iterator[None]:
    """Show the warnings of the user's own code, and none of those that a check could not hide from another thread."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=_LIBRARIES)
        yield


@contextmanager
def _switching_often() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(min(before, _SWITCH_SECONDS))
    try:
        yield
    finally:
        if before > _SWITCH_SECONDS:
            sys.setswitchinterval(before)


class _Lanes:
    """Threads that each take the next waiting check. The calling thread is one of them."""

    def __init__(self, run: RunCheck, advance: Advance, waiting: Sequence[PlannedCheck], threads: int) -> None:
        self._run = run
        self._advance = advance
        self._waiting = list(waiting)
        self._cores = cores()
        self._busy = threads
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._results: dict[str, CheckResult] = {}
        self._errors: list[BaseException] = []

    def run(self, fixed: Sequence[PlannedCheck]) -> dict[str, CheckResult]:
        """Run the `fixed` checks in this thread and the waiting ones in any, and return the results by check."""
        work = in_this_context(self._work)
        helpers = [threading.Thread(target=work, name="fourfold checks", daemon=True) for _ in range(self._busy - 1)]
        for helper in helpers:
            helper.start()
        self._work(fixed)
        try:
            # Once Polars is imported, Ctrl-C does not break a wait that has no end.
            while not self._errors and (alive := next(filter(threading.Thread.is_alive, helpers), None)):
                alive.join(_POLL_SECONDS)
            if self._errors:
                raise self._errors[0]
        except BaseException:
            self._stop.set()
            deadline = time.monotonic() + _SECONDS_TO_STOP
            for helper in helpers:
                helper.join(max(deadline - time.monotonic(), 0))
            raise
        return self._results

    def _work(self, fixed: Sequence[PlannedCheck] = ()) -> None:
        try:
            # As threads run out of checks, their cores go to those that are still at work.
            with sharing_cores(lambda: max(self._cores // self._busy, 1)):
                for step in fixed:
                    self._run_step(step)
                for step in iter(self._next, None):
                    self._run_step(step)
        except BaseException as error:
            self._errors.append(error)
            self._stop.set()
        finally:
            with self._lock:
                self._busy = max(self._busy - 1, 1)

    def _next(self) -> PlannedCheck | None:
        with self._lock:
            return self._waiting.pop(0) if self._waiting else None

    def _run_step(self, step: PlannedCheck) -> None:
        _import_libraries(step)
        bar = BarShare(self._advance, self._stop)
        self._results[step.check.id] = self._run(step, bar.start)
        bar.reach(TICKS_PER_CHECK)
