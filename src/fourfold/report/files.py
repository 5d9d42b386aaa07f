"""Writing outputs so that an interruption never leaves a damaged or mixed set."""

import os
import secrets
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fourfold.errors import InputError


def check_folder(folder: Path) -> None:
    """Refuses early what would fail only after the whole audit."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        cause = "is not writable" if nearest.is_dir() else "is not a folder"
        raise InputError(f"cannot write into {folder}: {nearest} {cause}; choose another with --out")


def write_all(contents: Mapping[Path, str | bytes]) -> None:
    """Every file is written in full beside its place before any takes it."""
    drafts = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp") for path in contents}
    if taken := next((path for path in contents if path.is_dir()), None):
        raise InputError(f"cannot write {taken}: it is a folder; choose another place with --out")
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            content = contents[path]
            with draft.open("wb") as file:
                file.write(content.encode("utf-8", "replace") if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        with _interrupts_deferred():
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}); choose another place with --out") from None
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda number, frame: caught.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for received in caught[:1]:
            signal.raise_signal(received)
