"""All that the pages and the REST routes can do. Every method may block, and may be called from any thread."""

import os
import shutil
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
from fourfold.record.storage import read_record
from fourfold.web import archives, outputs, vetting
from fourfold.web.drafts import Draft, Drafts
from fourfold.web.isolation import Cell, Stopped, name_of, run_in_subprocess
from fourfold.web.operator import Operator
from fourfold.web.queue import Queue
from fourfold.web.refusal import Refusal, for_client
from fourfold.web.workspace import SAVED, Role, State, Upload, Workspace, new_id, now

__all__ = ["Draft", "Service"]

_LOOKS_AT_ONCE, _LOOK_MINUTES = 4, 5
"""For short work that a client waits for: previews, and measuring archives."""
MAX_LOOKS = 60
"""With those that wait their turn. Each holds one of the server's threads."""


class Service:
    def __init__(self, folder: Path, operator: Operator) -> None:
        variants()  # now, so that no request waits for the checks to be imported, and no two threads race to do it
        self.operator, self._workspace = operator, Workspace(folder)
        self._drafts = Drafts(self._workspace, operator)
        self._queue = Queue(self._workspace, operator, self._audit)
        self._reopened: dict[str, str] = {}
        self._read = lru_cache(8)(read_record)
        self._line, self._looks = BoundedSemaphore(MAX_LOOKS), BoundedSemaphore(_LOOKS_AT_ONCE)
        self._closed = Event()
        Thread(target=self._sweep, name="drafts", daemon=True).start()

    def close(self) -> None:
        """Stops every worker, and erases the drafts."""
        if not self._closed.is_set():
            self._closed.set()
            self._queue.close()
            self._workspace.close()

    def for_client(self, message: str) -> str:
        return for_client(message, self._workspace.root)

    def new_draft(self) -> Draft:
        return self._drafts.new()

    def draft(self, draft_id: str) -> Draft:
        """Asking for a draft puts off its erasure."""
        return self._drafts.get(draft_id)

    def discard(self, draft: Draft) -> None:
        self._drafts.discard(draft)

    def save_upload(self, draft: Draft, role: Role, filename: str, stream: IO[bytes]) -> Upload:
        """In place of any earlier file of this role, which stays if the new one is refused."""
        with self._workspace.scratch() as folder:
            path = self._drafts.receive(draft, role, filename, stream, folder)
            with path.open("rb") as file:
                packed = file.read(2) in archives.PACKED or path.suffix.lower() == ".zip"
            if packed:
                self._look(name_of(archives.check), {"path": str(path), "megabytes": self.operator.max_unpacked}, role)
            return self._drafts.attach(draft, role, path)

    def drop_upload(self, draft: Draft, role: Role) -> None:
        self._drafts.drop(draft, role)

    def vet(self, settings: Any, draft: Draft | None = None) -> dict[str, Any]:
        return vetting.vet(settings, self.operator, draft.uploads if draft else ())

    def inspect(self, draft: Draft, function: Callable[..., Any], settings: Any, /, **arguments: Any) -> Any:
        """`function(Settings, **arguments)`, run on the uploads in a worker. Its arguments and result are JSON."""
        order = self._order(self._ready(draft, settings), draft.folder)
        task = {"order": order, "function": name_of(function), "arguments": arguments}
        named = _names_a_model(order["settings"], draft.uploads)
        return self._look("fourfold.web.tasks:inspect", task, named_model=named)

    def check_room(self) -> None:
        """Refuses if no audit could be submitted now."""
        self._queue.check_room()

    def submit(self, draft: Draft, settings: Any, *, keep: bool = False, reopen: bool = False) -> State:
        """A refusal leaves the draft as it was. With `reopen`, so does an audit that fails or is cancelled."""
        vetted, audit = self._ready(draft, settings), new_id()
        self._drafts.take(draft)

        def hand_back(uploads: Path) -> None:
            _share(uploads, draft.folder)
            self._reopened[audit] = self._drafts.put(draft).id

        title = str(vetted.get("title") or f"Audit of {draft.uploads.get('model', draft.uploads['data']).name}")
        fields: dict[str, Any] = {"settings": vetted, "uploads": draft.uploads, "keep": keep, "kept": True}
        try:
            state = State(id=audit, status="queued", title=title, created=now(), **fields)
            return self._queue.add(state, draft.folder, hand_back if reopen else None)
        except BaseException:
            self._drafts.put(draft)
            raise

    def submit_demo(self, name: str, settings: Mapping[str, Any] | None = None) -> State:
        if name not in demos():
            raise Refusal(f"there is no demo {quote(name)}; {suggest(name, demos())}", 404, "demo")
        vetted = self.vet(dict(settings or {}))
        state = State(id=new_id(), status="queued", title=f"Demo: {name}", created=now(), demo=name, settings=vetted)
        return self._queue.add(state, None)

    def state(self, audit: str) -> State:
        return self._queue.state(audit)

    def states(self) -> list[State]:
        """The newest first."""
        return self._queue.states()

    def cancel(self, audit: str) -> None:
        self._queue.cancel(audit)

    def delete(self, audit: str) -> None:
        """Cancels it, and erases all that there is of it."""
        self._queue.delete(audit)
        self._read.cache_clear()
        self._forget_draft(audit)

    def erase_uploads(self, audit: str) -> None:
        self._queue.erase_uploads(audit)
        self._forget_draft(audit)

    def reopened(self, audit: str) -> Draft | None:
        """The draft that an unfinished audit handed back, unless that has since been sent or abandoned."""
        return self._drafts.find(self._reopened.get(audit, ""))

    def redraft(self, audit: str) -> Draft:
        """A new draft with an audit's kept uploads."""
        if not (state := self.state(audit)).kept:
            raise Refusal("this audit's files were not kept; upload them again", 409)
        draft = self.new_draft()
        _share(self._workspace.uploads(state.id), draft.folder)
        draft.uploads.update(state.uploads)
        return draft

    def record(self, audit: str) -> Record:
        try:
            return self._read(self._finished(audit) / "audit.json")
        except Refusal:
            raise
        except InputError as error:
            raise Refusal(self.for_client(str(error)), 409) from None

    def output(self, audit: str, name: str) -> bytes:
        """One of `outputs.OUTPUTS`."""
        folder = self._finished(audit)
        if name in SAVED:
            with suppress(FileNotFoundError):
                return (folder / name).read_bytes()
        return outputs.render(name, self.record(audit), self.state(audit)).encode(errors="replace")

    def _finished(self, audit: str) -> Path:
        if (state := self.state(audit)).status != "done":
            cause = f" ({state.error})" if state.error else ""
            raise Refusal(f"this audit has no results: its status is {state.status}{cause}", 409)
        return self._workspace.folder(state.id)

    def _forget_draft(self, audit: str) -> None:
        if draft := self._drafts.find(self._reopened.pop(audit, "")):
            self.discard(draft)

    def _ready(self, draft: Draft, settings: Any) -> dict[str, Any]:
        if "data" not in self.draft(draft.id).uploads:
            raise Refusal("there is no data to audit; upload a file", field="data")
        return self.vet(settings, draft)

    def _order(self, settings: dict[str, Any], uploads: Path | None) -> dict[str, Any]:
        places = {"uploads": uploads and str(uploads), "workspace": str(self._workspace.root)}
        return places | {"settings": settings, "megabytes": self.operator.max_unpacked}

    def _audit(self, state: State, scratch: Path, stop: Event, show: Callable[[dict[str, Any]], None]) -> Any:
        operator, named = self.operator, _names_a_model(state.settings, state.uploads)
        order = self._order(state.settings, None if state.demo else self._workspace.uploads(state.id))
        cell = Cell(scratch, operator.max_minutes, operator.max_memory, named, bool(operator.scheduler), stop, show)
        task = {"order": order, "demo": state.demo, "scheduler": operator.scheduler}
        return self._apart("fourfold.web.tasks:audit", task, cell)

    def _look(self, function: str, task: dict[str, Any], field: str | None = None, named_model: bool = False) -> Any:
        minutes = min(self.operator.max_minutes, _LOOK_MINUTES)
        try:
            with _turn(self._line, 0, field), _turn(self._looks, 60, field), self._workspace.scratch() as scratch:
                cell = Cell(scratch, minutes, self.operator.max_memory, named_model, stop=self._closed)
                return self._apart(function, task, cell, field)
        except Stopped:
            raise Refusal("the server is stopping; try again later", 429, field) from None

    def _apart(self, function: str, task: dict[str, Any], cell: Cell, field: str | None = None) -> Any:
        try:
            return run_in_subprocess(function, task, cell)
        except Refusal as refusal:
            raise Refusal(self.for_client(str(refusal)), field=field) from None

    def _sweep(self) -> None:
        while not self._closed.wait(min(self.operator.draft_minutes * 15, 30)):
            self._drafts.erase_abandoned()


@contextmanager
def _turn(places: BoundedSemaphore, seconds: float, field: str | None) -> Iterator[None]:
    if not places.acquire(timeout=seconds):
        raise Refusal("the server is busy reading other files; try again in a minute", 429, field)
    try:
        yield
    finally:
        places.release()


def _names_a_model(settings: Mapping[str, Any], uploads: Mapping[Role, Upload]) -> bool:
    """Never beside an uploaded model, whose settings can have its library fetch whatever they name."""
    return "model" not in uploads and ("model" in settings or settings.get("embedder", "none") != "none")


def _share(uploads: Path, folder: Path) -> None:
    """An upload never changes, so a link is as good as a copy."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)

    shutil.copytree(uploads, folder, copy_function=link, dirs_exist_ok=True)
