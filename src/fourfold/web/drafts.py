"""Audits that are being prepared. The server copies the bytes of their uploads, and never parses them.

A draft's files never outlast the server, since a stopped server could not erase them in time. Its answers do.
"""

import json
import logging
import re
import time
import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import RLock
from typing import IO, Any

from pydantic import BaseModel

from fourfold.errors import brief, quote
from fourfold.report.files import write_all
from fourfold.web.operator import MB, Operator, is_pickle
from fourfold.web.refusal import Refusal
from fourfold.web.workspace import ID, Role, Upload, Workspace, new_id

MAX_DRAFTS = 200
ANSWER_DAYS = 7
"""How long the answers of an unused draft are kept."""
_ANSWERS = "answers.json"
_RUNS_CODE = re.compile(r".*\.(joblib|pkl|pickle|sav|pt|pth|pt2|ckpt|keras|h5|py)", re.IGNORECASE)
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_MAX_NAME_BYTES = 150


@dataclass
class Draft:
    """An audit that is being prepared."""

    folder: Path
    """The folder that holds ROLE/NAME for each upload."""
    id: str = field(default_factory=new_id)
    uploads: dict[Role, Upload] = field(default_factory=dict)
    awaited: dict[Role, str] = field(default_factory=dict)
    """The names of the files that it once had, and that must be uploaded again."""
    answers: dict[str, Any] = field(default_factory=dict)
    """What the user has entered. It may be written to disk, so it holds no row."""
    transient: dict[str, Any] = field(default_factory=dict)
    """What the pages have learnt from the files. It stays in memory, and goes when they do."""
    audit: str | None = None
    """The audit that it was last submitted as."""
    touched: float = field(default_factory=time.time)
    lock: RLock = field(default_factory=RLock)
    """It makes the second request of a double click wait for the first."""

    @property
    def filenames(self) -> dict[Role, str]:
        return self.awaited | {role: upload.name for role, upload in self.uploads.items()}

    def forget_files(self) -> None:
        self.awaited = self.filenames
        self.uploads = {}
        self.transient = {}


class _SavedDraft(BaseModel):
    answers: dict[str, Any]
    filenames: dict[Role, str]
    audit: str | None


class Drafts:
    """The drafts of one service, with their files."""

    def __init__(self, workspace: Workspace, operator: Operator) -> None:
        self._workspace = workspace
        self._operator = operator
        self._folder = workspace.root / "drafts"
        self._open: dict[str, Draft] = {}
        self._lock = RLock()
        for path in self._folder.glob("*.json"):
            if re.fullmatch(ID, path.stem) and (saved := _read(path)):
                draft = Draft(workspace.temporary(), path.stem, {}, saved.filenames, saved.answers, audit=saved.audit)
                draft.touched = path.stat().st_mtime
                self._open[draft.id] = draft
        self.erase_abandoned()

    def new(self, draft_id: str = "") -> Draft:
        """Return a new draft. Given an id, return the same draft however often it is asked for."""
        with self._lock:
            if draft_id in self._open:
                return self.get(draft_id)
            if len(self._open) >= MAX_DRAFTS:
                if not (empty := [draft for draft in self._open.values() if not draft.uploads]):
                    raise Refusal(f"{MAX_DRAFTS} audits are being prepared already; try again later", 429)
                self.discard(min(empty, key=lambda draft: (bool(draft.awaited) and not draft.audit, draft.touched)))
            return self.put(Draft(self._workspace.temporary(), draft_id if re.fullmatch(ID, draft_id) else new_id()))

    def put(self, draft: Draft) -> Draft:
        with self._lock:
            self._open[draft.id] = draft
            draft.touched = time.time()
            return draft

    def find(self, draft_id: str) -> Draft | None:
        """Return the draft, or None, without postponing its expiry."""
        return self._open.get(draft_id)

    def all(self) -> list[Draft]:
        """Return the open drafts, the last touched first."""
        with self._lock:
            return sorted(self._open.values(), key=lambda draft: -draft.touched)

    def submitted_as(self, audit: str) -> Draft | None:
        with self._lock:
            return next((draft for draft in self._open.values() if draft.audit == audit), None)

    def get(self, draft_id: str) -> Draft:
        """Return the draft and postpone its expiry, or raise Refusal if it is gone."""
        with self._lock:
            if draft_id not in self._open:
                raise Refusal("this draft was deleted, or lay unused so long that it was erased; start again", 404)
            return self.put(self._open[draft_id])

    def save(self, draft: Draft) -> None:
        """Write the draft's answers to disk, if it has any."""
        with self._lock:
            if draft.answers and draft.id in self._open:
                _write(self._path(draft), draft)

    def unsave(self, draft: Draft) -> None:
        self._path(draft).unlink(missing_ok=True)

    def _path(self, draft: Draft) -> Path:
        return self._folder / f"{draft.id}.json"

    def save_with_audit(self, draft: Draft, audit: str) -> None:
        """Keep a copy of the draft's answers for as long as the audit that was made of them."""
        if draft.answers:
            _write(self._workspace.folder(audit) / _ANSWERS, draft)

    def answers_of(self, audit: str) -> dict[str, Any]:
        path = self._workspace.folder(audit) / _ANSWERS
        saved = _read(path) if path.exists() else None
        return saved.answers if saved else {}

    def take(self, draft: Draft) -> Draft:
        """Close the draft without erasing its files, which now belong to the caller."""
        with self._lock:
            return self._open.pop(self.get(draft.id).id)

    def hand_over(self, draft: Draft, audit: str) -> Draft:
        """Give the draft's files to an audit, and return a copy of the draft as it was, for `restore`.

        A draft with answers stays open, so that its pages can lead to the audit.
        """
        with self._lock:
            before = replace(self.take(draft))
            draft.forget_files()
            draft.audit = audit
            if draft.answers:
                self.save(self.put(draft))
            return before

    def restore(self, draft: Draft, before: Draft) -> None:
        """Let a draft have the files that it had before `hand_over`. They must be back in its folder."""
        with self._lock:
            draft.uploads = before.uploads
            draft.awaited = before.awaited
            draft.transient = before.transient
            self.put(draft)

    def discard(self, draft: Draft) -> None:
        with self._lock:
            if self._open.pop(draft.id, None):
                self._workspace.erase(draft.folder)
                self.unsave(draft)

    def erase_files(self, draft: Draft) -> None:
        """Erase the draft's files and all that was read from them, and keep its answers."""
        with self._lock:
            self._workspace.erase(draft.folder)
            draft.forget_files()

    def erase_abandoned(self) -> None:
        with self._lock:
            for draft in list(self._open.values()):
                minutes = (time.time() - draft.touched) / 60
                if minutes <= self._operator.draft_minutes:
                    continue
                if minutes > ANSWER_DAYS * 24 * 60 or not self._path(draft).exists():
                    self.discard(draft)
                elif draft.uploads:
                    self.erase_files(draft)

    def receive(self, draft: Draft, role: Role, filename: str, stream: IO[bytes], folder: Path) -> Path:
        """Copy an upload into `folder` and return its path, for `attach`. Raise Refusal if it is not acceptable."""
        path = folder / safe_name(filename, role)
        block = stream.read(MB)
        if not block:
            raise Refusal(f"{quote(path.name)} is empty; choose the file again", field=role)
        is_trusted = self._operator.trust_pickle and is_pickle(path.name)
        if role == "model" and not is_trusted and (_RUNS_CODE.fullmatch(path.name) or _PICKLE.match(block)):
            raise Refusal(
                f"{quote(path.name)} is a kind of file, like a pickle, that runs code when it is loaded; upload a "
                "skops, ONNX, XGBoost or LightGBM file, or a zip of a Hugging Face folder",
                field=role,
            )
        if role == "images" and not block.startswith(b"PK"):
            raise Refusal(f"{quote(path.name)} is not a zip; put the images in one", field=role)
        used = sum(upload.size for other_role, upload in draft.uploads.items() if other_role != role)
        bytes_left = self._operator.max_upload * MB - used
        with path.open("xb") as file:
            while block:
                if file.tell() + len(block) > bytes_left:
                    raise too_large(self._operator, role)
                file.write(block)
                block = stream.read(MB)
        return path

    def attach(self, draft: Draft, role: Role, path: Path) -> Upload:
        """Move a received file into the draft, in place of any earlier one of its role."""
        with self._lock:
            self.drop(draft, role)
            draft.uploads[role] = Upload(name=path.name, size=path.stat().st_size)
            draft.folder.mkdir(exist_ok=True)
            path.parent.rename(draft.folder / role)
            return draft.uploads[role]

    def drop(self, draft: Draft, role: Role) -> None:
        with self._lock:
            self.get(draft.id).awaited.pop(role, None)
            if draft.uploads.pop(role, None):
                self._workspace.erase(draft.folder / role)


def _write(path: Path, draft: Draft) -> None:
    write_all({path: json.dumps({"answers": draft.answers, "filenames": draft.filenames, "audit": draft.audit})})


def _read(path: Path) -> _SavedDraft | None:
    """Return a saved draft. A damaged one is passed over, and left as it is."""
    try:
        return _SavedDraft.model_validate(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        logging.getLogger(__name__).warning("passing over %s (%s)", path, brief(error))
        return None


def too_large(operator: Operator, role: str | None = None) -> Refusal:
    return Refusal(f"the files come to more than the limit of {operator.max_upload:,} MB; upload less", 413, role)


def safe_name(filename: str, default: str) -> str:
    """Return a name that is no path, glob, address or hidden file, and that keeps its extension."""
    name = re.split(r"[/\\]", unicodedata.normalize("NFC", filename))[-1]
    name = "".join(char if unicodedata.category(char)[0] in "LMN" or char in " ._-+,()" else "_" for char in name)
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(" .-") or default
