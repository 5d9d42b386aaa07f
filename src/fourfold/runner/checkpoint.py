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
from fourfold.runner.execute import CheckResult
from fourfold.runner.pieces import PieceResult
from fourfold.runner.serialize import from_plain, to_plain

RESUME_HINT = "Add --resume then, to keep the work that is done."
_FINGERPRINT = "about"
"""The name of the file that holds the audit's fingerprint."""


class Checkpoint:
    """A folder with a file for each finished piece and check. If one is missing or damaged, its work is done again."""

    def __init__(self, out: Path, resume: bool, redact: bool) -> None:
        self._out = out
        self._folder = out / UNFINISHED_FOLDER
        self._resume = resume
        self._redact = redact
        self._saves = self._loads = self._created = False
        self._stamp = ""
        self.small_groups = SmallGroups()
        self.is_needed = False
        """Whether an endpoint failed a check, so that --resume can finish the audit after its report is written."""
        if not resume:
            shutil.rmtree(replies_folder(out), ignore_errors=True)
        self._had_replies = replies_folder(out).exists()

    def open(self, fingerprint: Mapping[str, str], exact: bool) -> list[str]:
        """Set the folder up for the audit with this fingerprint, and return any warnings.

        Nothing is saved unless the fingerprint is `exact`. Raise InputError if --resume would continue another audit.
        """
        self._stamp = hashlib.sha256(json.dumps(dict(fingerprint)).encode()).hexdigest()
        stored = self._read(_FINGERPRINT)
        has_stored = isinstance(stored, dict)
        changed = (
            next((part for part in fingerprint if stored.get(part) != fingerprint[part]), None) if has_stored else None
        )
        if self._resume and changed:
            raise InputError(
                f"cannot resume the audit in {self._out}: {changed} has changed since it began; "
                "put that back, or leave out --resume to start again"
            )
        self._saves = exact
        self._loads = self._resume and has_stored and exact
        # Work of the same audit stays even without --resume, in case that was forgotten.
        if stored != fingerprint:
            self._created = True
            try:
                for earlier in [*self._folder.glob("*.json"), *self._folder.glob("*.tmp")]:
                    earlier.unlink()
                self._out.mkdir(parents=True, exist_ok=True)
                self._folder.mkdir(0o700, exist_ok=True)
            except OSError as error:
                raise InputError(f"cannot write into {self._out} ({error.strerror}); choose another --out") from None
            self._write(_FINGERPRINT, dict(fingerprint))
        if self._resume and not self._loads and not self._had_replies:
            return ["There was no interrupted work that --resume could use, so the audit started from the beginning."]
        return []

    def load_piece(self, name: str) -> PieceResult | None:
        result = self._read(name) if self._loads else None
        return result if isinstance(result, PieceResult) else None

    def save_piece(self, name: str, result: PieceResult) -> None:
        # A piece holds values of single rows.
        if self._saves and not self._redact:
            self._write(name, result)

    def load_check(self, check: str) -> CheckResult | None:
        match self._read(check) if self._loads else None:
            case (CheckRun() as run, list() as findings, list() as premises):
                return run, findings, premises
        return None

    def save_check(self, run: CheckRun, findings: list[Finding], premises: list[Premise]) -> None:
        if self._redact:
            # The verdict needs a small group's findings whole, so such a check is done again.
            if any(map(self.small_groups.covers, findings)):
                return
            run = redact_run(run, self.small_groups)
        if self._saves and self._write(run.id, (run, findings, premises)):
            for piece in self._folder.glob(f"{run.id}-*.json"):
                piece.unlink(missing_ok=True)

    def remove(self) -> None:
        self._saves = False
        shutil.rmtree(self._folder, ignore_errors=True)

    def abandon(self) -> None:
        """Remove what this run created, and keep any earlier run's work."""
        if self._created:
            self.remove()
        elif not self._had_replies:
            shutil.rmtree(replies_folder(self._out), ignore_errors=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _read(self, name: str) -> Any:
        try:
            stamp, plain = json.loads((self._folder / f"{name}.json").read_bytes())
            # Another audit may have been writing into the same folder.
            return from_plain(plain) if stamp == self._stamp or name == _FINGERPRINT else None
        except Exception:
            return None

    def _write(self, name: str, value: Any) -> bool:
        """Write a value, and return whether that worked.

        A full disk, or a plug-in's piece that is not plain data, must not stop the audit.
        """
        temporary = self._folder / f"{secrets.token_hex(8)}.tmp"
        try:
            temporary.write_text(json.dumps([self._stamp, to_plain(value)]))
            temporary.replace(self._folder / f"{name}.json")
        except (OSError, TypeError, ValueError):
            return False
        return True


@contextmanager
def open_checkpoint(settings: Settings) -> Iterator[Checkpoint | None]:
    """Yield the audit's checkpoint, or None if it has no output folder.

    The checkpoint lasts until the audit ends well, or ends in a way that only other settings would mend.
    """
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
