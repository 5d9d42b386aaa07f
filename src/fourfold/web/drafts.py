"""Uploads that have not been submitted as an audit yet. The server copies their bytes, and never parses them."""

import re
import time
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from threading import RLock
from typing import IO, Any

from fourfold.errors import quote
from fourfold.web.operator import MB, Operator, is_pickle
from fourfold.web.refusal import Refusal
from fourfold.web.workspace import Role, Upload, Workspace, new_id

MAX_DRAFTS = 200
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
    answers: dict[str, Any] = field(default_factory=dict)
    """Whatever the pages keep between their steps."""
    touched: float = field(default_factory=time.monotonic)


class Drafts:
    """The open drafts of one service, with their files."""

    def __init__(self, workspace: Workspace, operator: Operator) -> None:
        self._workspace = workspace
        self._operator = operator
        self._open: dict[str, Draft] = {}
        self._lock = RLock()

    def new(self) -> Draft:
        with self._lock:
            if len(self._open) >= MAX_DRAFTS:
                if not (empty := [draft for draft in self._open.values() if not draft.uploads]):
                    raise Refusal(f"{MAX_DRAFTS} audits are being prepared already; try again later", 429)
                self.discard(min(empty, key=lambda draft: draft.touched))
            return self.put(Draft(self._workspace.temporary()))

    def put(self, draft: Draft) -> Draft:
        with self._lock:
            self._open[draft.id] = draft
            draft.touched = time.monotonic()
            return draft

    def find(self, draft_id: str) -> Draft | None:
        """Return the draft, or None, without postponing its expiry."""
        return self._open.get(draft_id)

    def get(self, draft_id: str) -> Draft:
        """Return the draft and postpone its expiry, or raise Refusal if it is gone."""
        with self._lock:
            if draft_id not in self._open:
                raise Refusal("this draft was sent, or left so long that its files were erased; start again", 404)
            return self.put(self._open[draft_id])

    def take(self, draft: Draft) -> Draft:
        """Close the draft without erasing its files, which now belong to the caller."""
        with self._lock:
            return self._open.pop(self.get(draft.id).id)

    def discard(self, draft: Draft) -> None:
        with self._lock:
            if self._open.pop(draft.id, None):
                self._workspace.erase(draft.folder)

    def erase_abandoned(self) -> None:
        with self._lock:
            for draft in list(self._open.values()):
                if time.monotonic() - draft.touched > self._operator.draft_minutes * 60:
                    self.discard(draft)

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
            path.parent.rename(draft.folder / role)
            return draft.uploads[role]

    def drop(self, draft: Draft, role: Role) -> None:
        with self._lock:
            if self.get(draft.id).uploads.pop(role, None):
                self._workspace.erase(draft.folder / role)


def too_large(operator: Operator, role: str | None = None) -> Refusal:
    return Refusal(f"the files come to more than the limit of {operator.max_upload:,} MB; upload less", 413, role)


def safe_name(filename: str, default: str) -> str:
    """Return a name that is no path, glob, address or hidden file, and that keeps its extension."""
    name = re.split(r"[/\\]", unicodedata.normalize("NFC", filename))[-1]
    name = "".join(char if unicodedata.category(char)[0] in "LMN" or char in " ._-+,()" else "_" for char in name)
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").strip(" .-") or default
