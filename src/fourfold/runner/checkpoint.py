"""The finished work of an unfinished audit, kept beside its outputs for --resume."""

import hashlib
import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fourfold.core.settings import UNFINISHED_FOLDER, Settings, replies_folder
from fourfold.errors import ClusterError, EndpointError, InputError
from fourfold.policy.redaction import SmallGroups, redact_run
from fourfold.record.audit import CheckRun
from fourfold.record.finding import Finding
from fourfold.record.premise import Premise
from fourfold.runner.execute import Ran
from fourfold.runner.pieces import Done
from fourfold.runner.serialize import from_plain, to_plain

RESUME_HINT = "Add --resume then, to keep the work that is done."
_ABOUT = "about"


class Checkpoint:
    """A file for each piece and each check. One that is missing or damaged only means that its work is done again."""

    def __init__(self, out: Path, resume: bool, redact: bool) -> None:
        self._out, self._folder, self._resume, self._redact = out, out / UNFINISHED_FOLDER, resume, redact
        self._keeps = self._recalls = self._began = False
        self._stamp = ""
        self.small_groups = SmallGroups()
        self.is_needed = False
        """An endpoint failed a check, so --resume can finish the audit even though its report is written."""
        if not resume:
            shutil.rmtree(replies_folder(out), ignore_errors=True)
        self._had_replies = replies_folder(out).exists()

    def open(self, about: Mapping[str, str], exact: bool) -> list[str]:
        """Takes the audit's fingerprint, and gives any warning. Nothing is kept unless that is `exact`."""
        self._stamp = hashlib.sha256(json.dumps(dict(about)).encode()).hexdigest()
        before = self._read(_ABOUT)
        known = isinstance(before, dict)
        if self._resume and known and (changed := next((k for k in about if before.get(k) != about[k]), None)):
            raise InputError(
                f"cannot resume the audit in {self._out}: {changed} has changed since it began; "
                "put that back, or leave out --resume to start again"
            )
        self._keeps, self._recalls = exact, self._resume and known and exact
        # Work of the same audit stays even without --resume, in case that was forgotten.
        if before != about:
            self._began = True
            try:
                for earlier in [*self._folder.glob("*.json"), *self._folder.glob("*.tmp")]:
                    earlier.unlink()
                self._out.mkdir(parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot write into {self._out} ({error.strerror}); choose another --out") from None
            self._write(_ABOUT, dict(about))
        if self._resume and not self._recalls and not self._had_replies:
            return ["There was no interrupted work that --resume could use, so the audit started from the beginning."]
        return []

    def recall_piece(self, name: str) -> Done | None:
        done = self._read(name) if self._recalls else None
        return done if isinstance(done, Done) else None

    def keep_piece(self, name: str, done: Done) -> None:
        # A piece holds values of single rows.
        if self._keeps and not self._redact:
            self._write(name, done)

    def recall_check(self, check: str) -> Ran | None:
        match self._read(check) if self._recalls else None:
            case (CheckRun() as run, list() as findings, list() as premises):
                return run, findings, premises
        return None

    def keep_check(self, run: CheckRun, findings: list[Finding], premises: list[Premise]) -> None:
        if self._redact:
            # The verdict needs a small group's findings whole, so such a check is done again.
            if any(map(self.small_groups.covers, findings)):
                return
            run = redact_run(run, self.small_groups)
        if self._keeps and self._write(run.id, (run, findings, premises)):
            for piece in self._folder.glob(f"{run.id}-*.json"):
                piece.unlink(missing_ok=True)

    def remove(self) -> None:
        self._keeps = False
        shutil.rmtree(self._folder, ignore_errors=True)

    def abandon(self) -> None:
        """Takes away what this run began."""
        if self._began:
            self.remove()
        elif not self._had_replies:
            shutil.rmtree(replies_folder(self._out), ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _read(self, name: str) -> Any:
        try:
            stamp, plain = json.loads((self._folder / f"{name}.json").read_bytes())
            # Another audit may have been writing into the same folder.
            return from_plain(plain) if stamp == self._stamp or name == _ABOUT else None
        except Exception:
            return None

    def _write(self, name: str, value: Any) -> bool:
        """A full disk, or a plug-in's piece that is no plain data, must not stop the audit."""
        draft = self._folder / f"{secrets.token_hex(8)}.tmp"
        try:
            draft.write_text(json.dumps([self._stamp, to_plain(value)]))
            draft.replace(self._folder / f"{name}.json")
        except (OSError, TypeError, ValueError):
            return False
        return True


@contextmanager
def keeping(settings: Settings) -> Iterator[Checkpoint | None]:
    """A checkpoint that lasts until the audit ends well, or ends in a way that only other settings would mend."""
    if settings.out is None:
        if settings.resume:
            raise InputError("resume needs the folder of the interrupted audit; name it with out")
        yield None
        return
    checkpoint = Checkpoint(settings.out, settings.resume, settings.redact)
    try:
        yield checkpoint
    except InputError as error:
        # A full disk, like a lost cluster or endpoint, is mended with the settings as they are.
        if not isinstance(error, ClusterError | EndpointError) and not isinstance(error.__context__, OSError):
            checkpoint.abandon()
        elif isinstance(error, EndpointError) and replies_folder(settings.out).exists():
            error.args = (f"{error}. {RESUME_HINT}",)
        raise
    if not checkpoint.is_needed:
        checkpoint.remove()
