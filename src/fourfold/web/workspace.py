"""The service's folder on disk. docs/rest.md describes it, and every later version must open it."""

import json
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, JsonValue

from fourfold.errors import InputError, brief
from fourfold.record.audit import Scores
from fourfold.record.finding import Verdict
from fourfold.report.files import write_all

FORMAT = 1
ID = "[0-9a-f]{24}"
SAVED = ("audit.json", "findings.csv", "report.html")
ROWS = "rows.json"
"""What the explorer of rows needs beyond the record. A redacted audit has none, and nor has one of 0.1.0."""
RESULTS = "results"
"""The folder that a follow-up saves in place of all those files."""
Status = Literal["queued", "running", "done", "failed", "cancelled"]
Role = str
"""What an upload is for: one of `vetting.upload_roles`."""


class _ResponseModel(BaseModel):
    """The base of the models that the REST service returns."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Upload(_ResponseModel):
    name: str
    size: int
    """The size in bytes."""


class Progress(_ResponseModel):
    stage: str
    """What is being done now."""
    stages: int = 1
    """How many stages have begun."""
    done: int = 0
    total: int = 0
    """The steps in this stage; 0 where that is not known."""


class FollowUp(_ResponseModel):
    """What makes a run a mitigation or a monitor of an earlier audit, and no audit itself."""

    kind: str
    audit: str
    draft: str
    query: str = ""
    """The query under which the audit was being judged, so that the run's page shows the same policy."""
    options: dict[str, JsonValue] = {}


class State(_ResponseModel):
    """Where an audit stands. Times are ISO 8601, in UTC."""

    id: str
    status: Status
    title: str
    created: str
    started: str | None = None
    ended: str | None = None
    progress: Progress | None = None
    """How far it has come, while it runs."""
    error: str | None = None
    """Why it failed."""
    verdict: Verdict | None = None
    summary: str | None = None
    scores: Scores | None = None
    demo: str | None = None
    settings: dict[str, JsonValue] = {}
    uploads: dict[Role, Upload] = {}
    keep: bool = False
    """Whether the uploads are to stay after the audit ends."""
    kept: bool = False
    """Whether they are on the server now."""
    follow_up: FollowUp | None = None
    """Null for an audit."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def new_id() -> str:
    return secrets.token_hex(12)


class Workspace:
    """The audits on disk.

    An audit's folder appears and disappears by a rename, and its state.json is replaced whole.
    """

    def __init__(self, folder: Path) -> None:
        self.root = folder.expanduser().resolve()
        self._audits = self.root / "audits"
        self._temporary = self.root / "tmp"
        self._lock = FileLock(self.root / "lock", thread_local=False)
        try:
            self._claim(folder)
            shutil.rmtree(self._temporary, ignore_errors=True)
            for subfolder in (self._audits, self._temporary):
                subfolder.mkdir(0o700, exist_ok=True)
            self.form_secret = self._load_form_secret()
        except Timeout:
            raise InputError(f"another server is using {folder}; stop it, or choose another --workspace") from None
        except OSError as error:
            raise InputError(f"cannot use {folder} ({error.strerror}); choose another --workspace") from None

    def _claim(self, given_path: Path) -> None:
        """Mark the folder as a workspace, check its format and lock it. `given_path` is its name in messages."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        marker = self.root / "workspace.json"
        if not marker.exists():
            # Its tmp would be emptied, so it must be nobody else's folder.
            if any(not re.fullmatch(r"lock|lost\+found|\..*", entry.name) for entry in self.root.iterdir()):
                raise InputError(f"{given_path} holds other files; give --workspace a new or empty folder")
            write_all({marker: json.dumps({"format": FORMAT}) + "\n"})
        try:
            stored = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, TypeError, KeyError):
            raise InputError(
                f"{given_path / marker.name} is damaged; restore it, or choose another --workspace"
            ) from None
        if stored > FORMAT:
            raise InputError(f"{given_path} has format {stored}, and this fourfold opens up to {FORMAT}; upgrade it")
        self._lock.acquire(timeout=0)

    def _load_form_secret(self) -> str:
        """Return the forms' CSRF token. It is stored, so that a page that was open during a restart can be sent."""
        path = self.root / "form-secret"
        path.touch(0o600)
        if not re.fullmatch(ID, path.read_text("ascii", errors="replace")):
            path.write_text(new_id(), "ascii")
        return path.read_text("ascii")

    def close(self) -> None:
        shutil.rmtree(self._temporary, ignore_errors=True)
        self._lock.release()

    def folder(self, audit: str) -> Path:
        return self._audits / audit

    def uploads(self, audit: str) -> Path:
        return self._audits / audit / "uploads"

    def results(self, follow_up: str) -> Path:
        return self._audits / follow_up / RESULTS

    def states(self) -> Iterator[State]:
        """Yield the stored state of each audit. A damaged one is skipped, and left as it is."""
        for folder in self._audits.iterdir():
            if re.fullmatch(ID, folder.name):
                try:
                    state = State.model_validate_json((folder / "state.json").read_bytes())
                except (OSError, ValueError) as error:
                    logging.getLogger(__name__).warning("passing over %s (%s)", folder, brief(error))
                else:
                    yield state.model_copy(update={"id": folder.name})

    def add(self, state: State, uploads: Path | None) -> None:
        folder = self.temporary()
        _write(folder, state)
        if uploads:
            uploads.rename(folder / "uploads")
        folder.rename(self.folder(state.id))
        _sync(self._audits)

    def write(self, state: State) -> None:
        _write(self.folder(state.id), state)

    def temporary(self) -> Path:
        """Return a new folder, which lasts until the server ends at the latest."""
        folder = self._temporary / new_id()
        folder.mkdir()
        return folder

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.temporary()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def erase(self, folder: Path) -> None:
        """Erase a folder by way of tmp, so that if the server dies halfway, its next start erases the rest."""
        try:
            shutil.rmtree(folder.rename(self._temporary / new_id()), ignore_errors=True)
        except FileNotFoundError:
            return


def link_uploads(uploads: Path, folder: Path) -> None:
    """Copy uploads into a folder. An upload never changes, so a hard link is as good as a copy."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)

    shutil.copytree(uploads, folder, copy_function=link, dirs_exist_ok=True)


def _write(folder: Path, state: State) -> None:
    write_all({folder / "state.json": state.model_dump_json(indent=1, exclude={"progress"}) + "\n"})
    _sync(folder)


def _sync(folder: Path) -> None:
    """Flush a folder to disk, since a rename outlasts a power cut only after that."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
