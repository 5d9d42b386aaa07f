"""The life of an audit: waiting, running in a worker, and ending in a state that outlasts the server."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, RLock
from typing import Any

from fourfold.errors import brief
from fourfold.web.isolation import WorkerStopped
from fourfold.web.operator import Operator
from fourfold.web.refusal import Refusal, for_client
from fourfold.web.workspace import RESULTS, ROWS, SAVED, State, Workspace, now

INTERRUPTED = "it was interrupted when the server stopped; submit it again"
Work = Callable[[State, Path, Event, Callable[[dict[str, Any]], None]], dict[str, Any]]
"""A function that runs an audit, and returns the fields of its finished state.

It takes the state, a scratch folder, a signal to stop and a listener for progress.
"""


@dataclass
class _QueuedAudit:
    hand_back: Callable[[Path], None] | None
    """A function that takes over the uploads of an audit that does not finish."""
    stop: Event = field(default_factory=Event)
    ended: Event = field(default_factory=Event)
    future: Future[None] = field(default_factory=Future)


class Queue:
    """The audits of a workspace, and the threads that run them. A state is on disk before anyone is told of it."""

    def __init__(self, workspace: Workspace, operator: Operator, work: Work) -> None:
        self._workspace = workspace
        self._operator = operator
        self._work = work
        self._states = {state.id: state for state in workspace.states()}
        self._jobs: dict[str, _QueuedAudit] = {}
        self._lock = RLock()
        self._closing = False
        self._pool = ThreadPoolExecutor(operator.at_once, "audit")
        for state in self.states():
            if state.status in ("queued", "running"):
                self._end(state.id, status="failed", error=INTERRUPTED)

    def close(self) -> None:
        with self._lock:
            self._closing = True
            jobs = list(self._jobs)
        for audit in reversed(jobs):
            self.cancel(audit)
        self._pool.shutdown()

    def state(self, audit: str) -> State:
        if (state := self._states.get(audit)) is None:
            raise Refusal("there is no audit with this id; it may have been deleted", 404)
        return state

    def states(self) -> list[State]:
        return sorted(self._states.copy().values(), key=lambda state: (state.created, state.id), reverse=True)

    def check_room(self) -> None:
        """Raise Refusal if no audit could be added now."""
        if self._closing or len(self._jobs) >= self._operator.at_once + self._operator.queue:
            raise Refusal(f"the queue is full, with {len(self._jobs)} audits unfinished; try again later", 429)

    def add(self, state: State, uploads: Path | None, hand_back: Callable[[Path], None] | None = None) -> State:
        with self._lock:
            self.check_room()
            self._workspace.add(state, uploads)
            self._states[state.id] = state
            job = self._jobs[state.id] = _QueuedAudit(hand_back)
            job.future = self._pool.submit(self._run, state.id, job)
        return state

    def cancel(self, audit: str) -> None:
        """Stop the audit, and return once its worker is gone. An audit that has ended stays as it is."""
        with self._lock:
            if (job := self._jobs.get(self.state(audit).id)) is None:
                return
            job.stop.set()
            waiting = not job.future.cancelled() and job.future.cancel()
        if waiting:
            self._end(audit, **self._stopped_fields())
        job.ended.wait()

    def delete(self, audit: str) -> None:
        self.cancel(audit)
        with self._lock:
            self._workspace.erase(self._workspace.folder(self.state(audit).id))
            del self._states[audit]

    def erase_uploads(self, audit: str) -> None:
        """Erase the audit's uploads now, or as soon as it ends."""
        with self._lock:
            if self.state(audit).id in self._jobs:
                self._update(audit, keep=False)
            else:
                self._workspace.erase(self._workspace.uploads(audit))
                self._update(audit, keep=False, kept=False)

    def _update(self, audit: str, store: bool = True, **fields: Any) -> State:
        with self._lock:
            state = State.model_validate(dict(self._states[audit]) | fields)
            if store:
                self._workspace.write(state)
            self._states[audit] = state
            return state

    def _stopped_fields(self) -> dict[str, Any]:
        """Return the fields of an audit that was stopped before it finished."""
        return {"status": "failed", "error": INTERRUPTED} if self._closing else {"status": "cancelled"}

    def _run(self, audit: str, job: _QueuedAudit) -> None:
        def on_progress(progress: dict[str, Any]) -> None:
            with self._lock:
                if audit in self._jobs:
                    self._update(audit, store=False, progress=progress)

        try:
            state = self._update(audit, status="running", started=now(), progress={"stage": "Starting", "stages": 0})
            with self._workspace.scratch() as scratch:
                fields = self._work(state, scratch, job.stop, on_progress) | {"status": "done"}
                optional = [ROWS] if (scratch / ROWS).exists() else []
                for name in [RESULTS] if state.follow_up else [*SAVED, *optional]:
                    (scratch / name).replace(self._workspace.folder(audit) / name)
        except WorkerStopped:
            fields = self._stopped_fields()
        except Refusal as refusal:
            fields = {"status": "failed", "error": str(refusal)}
        except Exception as error:
            logging.getLogger(__name__).exception("audit %s failed in the server", audit)
            cause = for_client(brief(error), self._workspace.root)
            fields = {"status": "failed", "error": f"the server failed ({cause})"}
        self._end(audit, **fields)

    def _end(self, audit: str, **fields: Any) -> None:
        """Record the end of an audit.

        The uploads are erased first, so that no state wrongly says that they are gone.
        """
        with self._lock:
            state = self._states[audit]
            job = self._jobs.pop(audit, None)
            uploads = self._workspace.uploads(audit)
            try:
                if fields["status"] != "done":
                    for name in (*SAVED, ROWS):
                        (self._workspace.folder(audit) / name).unlink(missing_ok=True)
                    if job and job.hand_back and not self._closing:
                        job.hand_back(uploads)
                if not state.keep:
                    self._workspace.erase(uploads)
                self._update(audit, ended=now(), progress=None, kept=uploads.exists(), **fields)
            except (OSError, ValueError):
                logging.getLogger(__name__).exception("cannot store the end of audit %s", audit)
                cause = "the server could not store it; its disk may be full"
                self._update(audit, store=False, status="failed", error=cause, progress=None, kept=uploads.exists())
            finally:
                if job:
                    job.ended.set()
