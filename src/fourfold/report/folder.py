"""Manages an output folder: one run at a time, nothing left of an earlier result, and no harm to users' files."""

import glob
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from fourfold.errors import InputError
from fourfold.record.audit import Record
from fourfold.record.storage import read_record
from fourfold.report.files import check_folder, check_replaceable, is_output
from fourfold.report.formats import FORMATS, PAGES, Format
from fourfold.report.sheet import EXPORT_FILES

AUDIT_FILES = ("audit.json", "findings.csv", "report.html")
_LOCK = ".fourfold.lock"
_BACKUP = ".fourfold-earlier"
_NEVER_EDITED = ("junit.xml", "replay.json", *(f"{page.stem}.html" for page in PAGES.values()), *EXPORT_FILES.values())
"""The outputs that are only read. People fill in and sign the other documents."""
_locked_folders: ContextVar[tuple[Path, ...]] = ContextVar("locked_folders", default=())


@contextmanager
def replacing(
    folder: Path,
    names: Sequence[str],
    inputs: Iterable[object] = (),
    derived: Callable[[], Iterable[Path]] = tuple,
) -> Iterator[None]:
    """Lock a folder for a run that writes the files `names`, and take away those of the run before.

    `derived` gives further files that go with that run. They are all gone from the start, so that a run which fails
    or is killed leaves no result that could be taken for its own. Only Ctrl-C brings them back.
    """
    if folder.resolve() in _locked_folders.get():
        yield
        return
    check_folder(folder)
    paths = [folder / name for name in names]
    _check_inputs(inputs, paths)
    check_replaceable(paths)
    with _locked(folder):
        backup_folder = folder / _BACKUP
        shutil.rmtree(backup_folder, ignore_errors=True)
        backups: dict[Path, Path] = {}
        has_begun = False
        try:
            with _as_input_error(folder):
                for index, path in enumerate([*derived(), *filter(Path.is_file, paths)]):
                    backup_folder.mkdir(0o700, exist_ok=True)
                    backups[path] = backup_folder / str(index)
                    path.rename(backups[path])
            has_begun = True
            yield
        except KeyboardInterrupt:
            is_replaced = has_begun and any(path.exists() for path in paths)
            for path, backup in backups.items():
                if backup.exists() and not is_replaced:
                    backup.rename(path)
            raise
        finally:
            shutil.rmtree(backup_folder, ignore_errors=True)


def stale_documents(folder: Path, saved: Record | None = None) -> Iterator[Path]:
    """Yield what was drawn from the folder's earlier audit. A document that may have been edited is renamed instead.

    `saved` is a finished audit that is about to be written, whose own documents may be there already.
    """
    formats = {
        folder / f"{output_format.stem}{suffix}": output_format
        for output_format in (*FORMATS.values(), *PAGES.values())
        for suffix in (".html", ".md", ".xml")
        if suffix in output_format.suffixes
    }
    documents = [
        path
        for path in (*formats, folder / "replay.json", *(folder / name for name in EXPORT_FILES.values()))
        if path.name not in AUDIT_FILES and is_output(path)
    ]
    earlier = None
    with suppress(InputError):
        earlier = read_record(folder) if documents else None
    if saved is not None and (earlier is None or earlier == saved):
        return
    for path in documents:
        if _is_drawn_from(saved, formats.get(path), path):
            continue
        if path.name in _NEVER_EDITED or _is_drawn_from(earlier, formats[path], path):
            yield path
        else:
            names = (path.with_name(f"{path.name}.stale{number or ''}") for number in count())
            path.rename(next(name for name in names if not os.path.lexists(name)))


def _is_drawn_from(record: Record | None, output_format: Format | None, path: Path) -> bool:
    if record is None or output_format is None:
        return False
    try:
        return path.read_bytes() == output_format.render(record, path).encode(errors="replace")
    except InputError:
        return False


def _check_inputs(inputs: Iterable[object], outputs: Sequence[Path]) -> None:
    """Raise InputError if an output would overwrite an input.

    Each input may be a path or a glob. Anything else, such as a frame or a model, is passed over.
    """
    existing = [path for path in outputs if path.exists()]
    if not existing:
        return
    for given in inputs:
        if not isinstance(given, str | os.PathLike) or "://" in (name := os.fspath(given)) or "\0" in name:
            continue
        name = os.path.expanduser(name)  # noqa: PTH111 (Path's raises on ~$book.xlsx)
        for match in (name, *glob.iglob(name, recursive=True)):  # noqa: PTH207 (Path's takes no absolute pattern)
            if os.path.exists(match) and any(path.samefile(match) for path in existing):  # noqa: PTH110
                raise InputError(f"{match} is an input, and an output would overwrite it; choose another --out")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which the system releases however the process ends.

    A folder that was created here and is still empty at the end is removed.
    """
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    with ExitStack() as stack:
        for path in reversed(created):
            stack.callback(_quietly, path.rmdir)
        lock = FileLock(folder / _LOCK, timeout=0)
        with _as_input_error(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        # Windows removes the file on release, and elsewhere it must go while the lock is still held.
        stack.callback(lock.release)
        stack.callback(_quietly, (folder / _LOCK).unlink)
        stack.callback(_locked_folders.reset, _locked_folders.set((*_locked_folders.get(), folder.resolve())))
        yield


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def _as_input_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise InputError(f"another run is writing into {folder}; wait for it to end, or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write into {folder} ({error.strerror}); choose another --out") from None
