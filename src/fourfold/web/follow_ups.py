"""The mitigations and monitors that follow audits. They wait in the audits' queue, and run within the same limits."""

from pathlib import Path
from threading import RLock
from typing import Any

from fourfold.web.drafts import Draft, Drafts
from fourfold.web.queue import Queue
from fourfold.web.refusal import Refusal
from fourfold.web.workspace import FollowUp, State, Workspace, link_uploads, new_id, now

MODEL_FILES = "mitigated.*"
"""A mitigation's new model, which can hold the uploaded one and values of training rows."""


class FollowUps:
    """The follow-ups of one workspace. Each has its own copy of the files, which is erased when it ends."""

    def __init__(self, workspace: Workspace, drafts: Drafts, queue: Queue) -> None:
        self._workspace = workspace
        self._drafts = drafts
        self._queue = queue
        self._lock = RLock()

    def of(self, audit: str) -> list[State]:
        """Return the states of an audit's follow-ups, the newest first."""
        return [state for state in self._queue.states() if state.follow_up and state.follow_up.audit == audit]

    def drafts_of(self, audit: str) -> list[Draft]:
        """Return the drafts of an audit's follow-ups that have not been sent, the last touched first."""
        return [draft for draft in self._drafts.all() if draft.answers.get("follows") == audit]

    def begin(self, audit: str, kind: str, options: dict[str, list[str]]) -> Draft:
        """Return a new draft of a follow-up, which holds the audit's files if they were kept."""
        with self._lock:
            state = self._queue.state(audit)
            draft = self._drafts.new()
            draft.answers = {"follows": audit, "kind": kind, "options": options, "replaced": {}}
            self._lend_files(draft, state)
            return draft

    def _lend_files(self, draft: Draft, audit: State) -> None:
        """Give a draft the audit's kept files. None stands in for a file that the user chose in its place."""
        if audit.kept:
            link_uploads(self._workspace.uploads(audit.id), draft.folder)
            draft.uploads.update(audit.uploads)
            for role in draft.answers["replaced"]:
                self._drafts.drop(draft, role)
        draft.awaited = {}

    def draft(self, audit: str, draft_id: str) -> Draft | None:
        """Return one of the audit's drafts, or None if it was submitted or erased."""
        with self._lock:
            draft = self._drafts.find(draft_id)
            if draft is None or draft.answers.get("follows") != audit:
                return None
            if draft.awaited:  # its files went with a restart, or lay unused
                self._lend_files(draft, self._queue.state(audit))
            return self._drafts.get(draft_id)

    def made_from(self, audit: str, draft_id: str) -> State | None:
        """Return the newest follow-up that the draft was submitted as."""
        with self._lock:
            return next((run for run in self.of(audit) if run.follow_up and run.follow_up.draft == draft_id), None)

    def submit(self, draft: Draft, follow_up: FollowUp, settings: dict[str, Any]) -> State:
        """Queue the follow-up with these vetted settings. One that fails or is cancelled hands its draft back."""

        def hand_back(uploads: Path) -> None:
            link_uploads(uploads, draft.folder)
            self._drafts.save(self._drafts.put(draft))

        with self._lock:
            # The second half of a double click finds the draft gone.
            if not self._drafts.find(draft.id) and (earlier := self.made_from(follow_up.audit, draft.id)):
                return earlier
            audit = self._queue.state(follow_up.audit)
            fields: dict[str, Any] = {"demo": audit.demo, "settings": settings, "uploads": draft.uploads}
            state = State(id=new_id(), status="queued", title=audit.title, created=now(), follow_up=follow_up, **fields)
            self._drafts.unsave(self._drafts.take(draft))
            try:
                return self._queue.add(state, draft.folder, hand_back)
            except BaseException:
                self._drafts.save(self._drafts.put(draft))
                raise

    def files(self, run: str) -> list[str]:
        """Return the names of the files that a follow-up has made."""
        return sorted(path.name for path in self._workspace.results(self._queue.state(run).id).glob("*"))

    def read(self, run: str, name: str) -> bytes:
        if name not in self.files(run):
            raise Refusal("this run has no such file; choose one on its page", 404)
        return (self._workspace.results(run) / name).read_bytes()

    def erase_files(self, audit: str) -> None:
        """Cancel the audit's follow-ups, and erase every copy of its files, and the models that were made of them."""
        with self._lock:
            for run in self.of(audit):
                self._queue.cancel(run.id)
                for path in self._workspace.results(run.id).glob(MODEL_FILES):
                    path.unlink()
            for draft in self.drafts_of(audit):
                self._drafts.discard(draft)

    def delete(self, run: State) -> None:
        """Cancel a follow-up, and erase all that there is of it."""
        self._queue.delete(run.id)
        if run.follow_up and (draft := self._drafts.find(run.follow_up.draft)):
            self._drafts.discard(draft)

    def delete_all(self, audit: str) -> None:
        with self._lock:
            self.erase_files(audit)
            for run in self.of(audit):
                self._queue.delete(run.id)
