"""All that the pages and the REST routes can do. Every method may block, and may be called from any thread."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from threading import BoundedSemaphore, Event, Thread
from typing import IO, Any

from fourfold.core.registry import variants
from fourfold.demos import demos
from fourfold.errors import InputError, quote, suggest
from fourfold.record.audit import Record
from fourfold.record.narrative import Narrative, Paragraph
from fourfold.record.storage import read_record, to_json
from fourfold.web import archives, outputs, vetting
from fourfold.web.drafts import Draft, Drafts
from fourfold.web.follow_ups import FollowUps
from fourfold.web.isolation import Sandbox, WorkerStopped, name_of, run_in_subprocess
from fourfold.web.operator import Operator, is_pickle
from fourfold.web.queue import Queue
from fourfold.web.refusal import Refusal, for_client
from fourfold.web.rows.explorer import RowExplorer
from fourfold.web.workspace import SAVED, Role, State, Upload, Workspace, link_uploads, new_id, now

__all__ = ["Draft", "Service"]

_INSPECTIONS_AT_ONCE = 4
"""An inspection is short work that a client waits for: a preview, or measuring an archive."""
_INSPECTION_MINUTES = 5
MAX_INSPECTIONS = 60
"""The most inspections that may run or wait. Each holds one of the server's threads."""


class Service:
    """The drafts, the queue and the results of one workspace."""

    def __init__(self, folder: Path, operator: Operator) -> None:
        # Import the checks now, so that no request waits for that, and no two threads race to do it.
        variants()
        self.operator = operator
        self._workspace = Workspace(folder)
        self.form_secret = self._workspace.form_secret
        self._drafts = Drafts(self._workspace, operator)
        self._queue = Queue(self._workspace, operator, self._audit)
        self.follow_ups = FollowUps(self._workspace, self._drafts, self._queue)
        self._demo_inspections: dict[tuple[str, str], Any] = {}
        self.rows = RowExplorer(self._workspace, self._revisit)
        self._read_record = lru_cache(8)(read_record)
        self._admitted_inspections = BoundedSemaphore(MAX_INSPECTIONS)
        self._running_inspections = BoundedSemaphore(_INSPECTIONS_AT_ONCE)
        self._closed = Event()
        Thread(target=self._expire_drafts, name="drafts", daemon=True).start()

    def close(self) -> None:
        """Stop every worker, and erase the drafts' files."""
        if not self._closed.is_set():
            self._closed.set()
            self._queue.close()
            self._workspace.close()

    def for_client(self, message: str) -> str:
        return for_client(message, self._workspace.root)

    def new_draft(self, draft_id: str = "") -> Draft:
        return self._drafts.new(draft_id)

    def find_draft(self, draft_id: str) -> Draft | None:
        return self._drafts.find(draft_id)

    def save_draft(self, draft: Draft) -> None:
        """Write the draft's answers to disk, where they outlast its files and the server."""
        self._drafts.save(draft)

    def answers_of(self, audit: str) -> dict[str, Any]:
        """Return the answers of the draft that an audit was made from. One that a program sent has none."""
        return self._drafts.answers_of(self.state(audit).id)

    def draft(self, draft_id: str) -> Draft:
        """Return the draft, and postpone its expiry."""
        return self._drafts.get(draft_id)

    def discard(self, draft: Draft) -> None:
        self._drafts.discard(draft)

    def save_upload(self, draft: Draft, role: Role, filename: str, stream: IO[bytes]) -> Upload:
        """Store an upload in place of any earlier file of this role, which stays if the new one is refused."""
        with self._workspace.scratch() as folder:
            path = self._drafts.receive(draft, role, filename, stream, folder)
            with path.open("rb") as file:
                is_archive = file.read(2) in archives.SIGNATURES or path.suffix.lower() == ".zip"
            if is_archive:
                self._run_inspection(
                    name_of(archives.check), {"path": str(path), "megabytes": self.operator.max_unpacked}, role
                )
            return self._drafts.attach(draft, role, path)

    def drop_upload(self, draft: Draft, role: Role) -> None:
        self._drafts.drop(draft, role)

    def vet(self, settings: Any, draft: Draft | None = None) -> dict[str, Any]:
        return vetting.vet(settings, self.operator, draft.uploads if draft else ())

    def inspect(self, draft: Draft, function: Callable[..., Any], settings: Any, /, **arguments: Any) -> Any:
        """Run `function(Settings, **arguments)` on the uploads in a worker. Its arguments and result are JSON."""
        inputs = self._worker_inputs(self._vet_draft(draft, settings), draft.folder)
        task = {"inputs": inputs, "function": name_of(function), "arguments": arguments}
        named_model = _names_a_model(inputs["settings"], draft.uploads)
        return self._run_inspection("fourfold.web.tasks:inspect", task, named_model=named_model)

    def inspect_demo(self, name: str, function: Callable[..., Any]) -> Any:
        """Return `function(Settings)` of a demo, which a worker works out the first time."""
        key = name, name_of(function)
        if key not in self._demo_inspections:
            task = {"demo": name, "function": name_of(function)}
            self._demo_inspections[key] = self._run_inspection("fourfold.web.tasks:inspect_demo", task)
        return self._demo_inspections[key]

    def check_room(self) -> None:
        """Raise Refusal if no audit could be submitted now."""
        self._queue.check_room()

    def submit(self, draft: Draft, settings: Any, *, keep: bool = False, reopen: bool = False) -> State:
        """Queue an audit of the draft, and return its state.

        A refusal leaves the draft as it was. With `reopen`, so does an audit that fails or is cancelled.
        """
        vetted = self._vet_draft(draft, settings)
        audit = new_id()
        before = self._drafts.hand_over(draft, audit)

        def hand_back(uploads: Path) -> None:
            link_uploads(uploads, draft.folder)
            self._drafts.restore(draft, before)

        main_upload = before.uploads.get("model", before.uploads["data"])
        title = str(vetted.get("title") or f"Audit of {main_upload.name}")
        fields: dict[str, Any] = {"settings": vetted, "uploads": before.uploads, "keep": keep, "kept": True}
        try:
            state = State(id=audit, status="queued", title=title, created=now(), **fields)
            self._queue.add(state, draft.folder, hand_back if reopen else None)
        except BaseException:
            self._drafts.restore(draft, before)
            draft.audit = before.audit
            raise
        self._drafts.save_with_audit(draft, audit)
        return state

    def submit_demo(self, name: str, settings: Mapping[str, Any] | None = None, draft: Draft | None = None) -> State:
        if name not in demos():
            raise Refusal(f"there is no demo {quote(name)}; {suggest(name, demos())}", 404, "demo")
        vetted = self.vet(dict(settings or {}))
        state = State(id=new_id(), status="queued", title=f"Demo: {name}", created=now(), demo=name, settings=vetted)
        self._queue.add(state, None)
        if draft:
            self._drafts.hand_over(draft, state.id)
            self._drafts.save_with_audit(draft, state.id)
        return state

    def state(self, audit: str) -> State:
        return self._queue.state(audit)

    def states(self) -> list[State]:
        """Return the state of every audit, the newest first."""
        return [state for state in self._queue.states() if not state.follow_up]

    def cancel(self, audit: str) -> None:
        self._queue.cancel(audit)

    def delete(self, audit: str) -> None:
        """Cancel the audit, and erase all that there is of it."""
        self._queue.delete(audit)
        self.follow_ups.delete_all(audit)
        self.rows.forget()
        self._read_record.cache_clear()
        if draft := self._drafts.submitted_as(audit):
            self.discard(draft)

    def erase_uploads(self, audit: str) -> None:
        self._queue.erase_uploads(audit)
        self.follow_ups.erase_files(audit)
        self.rows.forget()
        if draft := self._drafts.submitted_as(audit):
            self._drafts.erase_files(draft)

    def reopened(self, audit: str) -> Draft | None:
        """Return the draft of an audit that failed or was cancelled, unless that has since been sent or abandoned."""
        draft = self._drafts.submitted_as(audit)
        try:
            state = self.state(audit)
        except Refusal:  # the server died before the audit was stored
            return draft
        if not draft or state.status not in ("failed", "cancelled"):
            return None
        if state.kept and draft.awaited and not draft.uploads:
            self.reuse_files(draft, audit)
        return draft

    def reuse_files(self, draft: Draft, audit: str) -> None:
        """Give a draft an audit's uploads if they were kept, or else have it await files of the same names."""
        state = self.state(audit)
        if state.kept and state.uploads:
            link_uploads(self._workspace.uploads(state.id), draft.folder)
            draft.uploads.update(state.uploads)
            draft.transient.clear()
        draft.awaited = {role: upload.name for role, upload in state.uploads.items() if role not in draft.uploads}

    def redraft(self, audit: str) -> Draft:
        """Return a new draft with an audit's kept uploads."""
        if not self.state(audit).kept:
            raise Refusal("this audit's files were not kept; upload them again", 409)
        draft = self.new_draft()
        self.reuse_files(draft, audit)
        return draft

    def record(self, audit: str) -> Record:
        try:
            return self._read_record(self._results_folder(audit) / "audit.json")
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(self.for_client(str(error)), 409) from None

    def output(self, audit: str, name: str) -> bytes:
        """Return the content of one of `outputs.OUTPUTS`."""
        folder = self._results_folder(audit)
        if name in SAVED:
            with suppress(FileNotFoundError):
                return (folder / name).read_bytes()
        return outputs.render(name, self.record(audit), self.state(audit)).encode(errors="replace")

    def narrate(self, record: Record, narrator: str, name: str | None) -> Narrative:
        """Have a worker ask a model on the operator's list to retell an audit."""
        if narrator not in self.operator.models:
            raise Refusal("this server does not offer that model; choose one from the list", field="narrator")
        task = {"record": to_json(record), "narrator": narrator, "name": name}
        author, paragraphs = self._run_inspection("fourfold.web.tasks:narrate", task, "narrator", named_model=True)
        return Narrative(author, [Paragraph(*paragraph) for paragraph in paragraphs])

    def _results_folder(self, audit: str) -> Path:
        """Return the folder of a finished audit, or raise Refusal if it has no results."""
        if self.state(audit).follow_up:
            raise Refusal("this is a mitigation or a monitor, and no audit", 404)
        if (state := self.state(audit)).status != "done":
            cause = f" ({state.error})" if state.error else ""
            raise Refusal(f"this audit has no results: its status is {state.status}{cause}", 409)
        return self._workspace.folder(state.id)

    def _vet_draft(self, draft: Draft, settings: Any) -> dict[str, Any]:
        """Return the vetted settings, or raise Refusal if the draft has no data."""
        if "data" not in self.draft(draft.id).uploads:
            raise Refusal("there is no data to audit; upload a file", field="data")
        return self.vet(settings, draft)

    def _worker_inputs(self, settings: dict[str, Any], uploads: Path | None) -> dict[str, Any]:
        """Return what a worker needs to resolve an audit's settings."""
        if self.operator.trust_pickle and uploads and any(is_pickle(path.name) for path in uploads.glob("model/*")):
            settings = settings | {"trust_pickle": True}
        folders = {"uploads": uploads and str(uploads), "workspace": str(self._workspace.root)}
        return folders | {"settings": settings, "megabytes": self.operator.max_unpacked}

    def _audit(self, state: State, scratch: Path, stop: Event, on_progress: Callable[[dict[str, Any]], None]) -> Any:
        operator = self.operator
        named_model = _names_a_model(state.settings, state.uploads)
        inputs = self._worker_inputs(state.settings, None if state.demo else self._workspace.uploads(state.id))
        sandbox = Sandbox(
            scratch,
            operator.max_minutes,
            operator.max_memory,
            named_model=named_model,
            cluster=bool(operator.scheduler) and not state.follow_up,
            stop=stop,
            on_progress=on_progress,
        )
        task: dict[str, Any] = {"inputs": inputs, "demo": state.demo}
        if state.follow_up:
            task |= {"kind": state.follow_up.kind, "options": state.follow_up.options}
            return self._run_worker("fourfold.web.follow_up_tasks:run", task, sandbox)
        return self._run_worker("fourfold.web.tasks:audit", task | {"scheduler": operator.scheduler}, sandbox)

    def _revisit(self, state: State, function: str, arguments: dict[str, Any]) -> Any:
        """Run an inspection of a finished audit. Its settings are vetted again, since the operator's may be others."""
        inputs = self._worker_inputs(
            self.vet(state.settings), None if state.demo else self._workspace.uploads(state.id)
        )
        task = {"inputs": inputs, "demo": state.demo, "folder": str(self._results_folder(state.id))} | arguments
        return self._run_inspection(function, task, named_model=_names_a_model(state.settings, state.uploads))

    def _run_inspection(
        self, function: str, task: dict[str, Any], field: str | None = None, named_model: bool = False
    ) -> Any:
        """Run an inspection in a worker once a slot is free, and return its result."""
        minutes = min(self.operator.max_minutes, _INSPECTION_MINUTES)
        try:
            with (
                _acquire(self._admitted_inspections, 0, field),
                _acquire(self._running_inspections, 60, field),
                self._workspace.scratch() as scratch,
            ):
                sandbox = Sandbox(scratch, minutes, self.operator.max_memory, named_model, stop=self._closed)
                return self._run_worker(function, task, sandbox, field)
        except WorkerStopped:
            raise Refusal("the server is stopping; try again later", 429, field) from None

    def _run_worker(self, function: str, task: dict[str, Any], sandbox: Sandbox, field: str | None = None) -> Any:
        try:
            return run_in_subprocess(function, task, sandbox)
        except Refusal as refusal:
            raise Refusal(self.for_client(str(refusal)), field=field) from None

    def _expire_drafts(self) -> None:
        while not self._closed.wait(min(self.operator.draft_minutes * 15, 30)):
            self._drafts.erase_abandoned()


@contextmanager
def _acquire(slots: BoundedSemaphore, seconds: float, field: str | None) -> Iterator[None]:
    if not slots.acquire(timeout=seconds):
        raise Refusal("the server is busy reading other files; try again in a minute", 429, field)
    try:
        yield
    finally:
        slots.release()


def _names_a_model(settings: Mapping[str, Any], uploads: Mapping[Role, Upload]) -> bool:
    """Return whether the audit uses a model on the operator's list, and so may have the network.

    That is never so beside an uploaded model, whose settings can have its library fetch whatever they name.
    """
    return "model" not in uploads and vetting.names_a_model(settings)
