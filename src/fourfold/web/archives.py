"""Measuring and unpacking what was uploaded packed. It runs in workers only."""

import gzip
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fourfold.data.zips import open_zip
from fourfold.errors import InputError, quote
from fourfold.web.operator import MB

PACKED = (b"PK", b"\x1f\x8b")
MAX_MEMBERS = 200_000
_CLUTTER = re.compile(r"\..*|__MACOSX|Thumbs\.db")


def check(progress: object, path: str, megabytes: int) -> None:
    """The task that looks at an upload as it arrives."""
    _within(Path(path), _expanded(Path(path), megabytes * MB), megabytes)


def unpack(path: Path, folder: Path, megabytes: int) -> Path:
    """Plain files only, and nothing hidden. Returns the folder that holds them, past any that merely wraps the rest."""
    total = _within(path, _expanded(path, megabytes * MB), megabytes)
    folder.mkdir(parents=True)
    with _blamed(path), open_zip(path) as archive:
        for member in archive.infolist():
            steps = _steps(member, path)
            if member.is_dir() or not steps or any(map(_CLUTTER.fullmatch, steps)):
                continue
            (place := folder.joinpath(*steps)).parent.mkdir(parents=True, exist_ok=True)
            # zipfile gives no more than the size that a member declares.
            with archive.open(member) as packed, place.open("xb") as file:
                shutil.copyfileobj(packed, file, MB)
            total = _within(path, total + _expanded(place, megabytes * MB - total), megabytes)
    while len(inside := list(folder.iterdir())) == 1 and inside[0].is_dir() and "=" not in inside[0].name:
        folder = inside[0]
    if not inside:
        raise InputError(f"{quote(path.name)} holds no files; zip them again")
    return folder


def _within(path: Path, size: int, megabytes: int) -> int:
    if size > megabytes * MB:
        raise InputError(f"{quote(path.name)} unpacks to more than the limit of {megabytes:,} MB; upload less")
    return size


def _expanded(path: Path, room: int) -> int:
    """What a zip or a gzip unpacks to, counted until it passes `room`. Workbooks, .npz and .skops files are zips."""
    with path.open("rb") as file:
        start = file.read(4)
    size = 0
    with _blamed(path):
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(path) as stream:
                while size <= room and (block := stream.read(MB)):
                    size += len(block)
        elif start in (b"PK\x03\x04", b"PK\x05\x06") or path.suffix.lower() == ".zip":
            with open_zip(path) as archive:
                members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise InputError(f"{quote(path.name)} holds more than {MAX_MEMBERS:,} files; upload fewer")
            for member in members:
                _steps(member, path)
                size += member.file_size
    return size


def _steps(member: zipfile.ZipInfo, path: Path) -> list[str]:
    name = member.filename.replace("\\", "/")
    steps = [step for step in name.split("/") if step not in ("", ".")]
    fault = None
    if name.startswith("/") or any(step.strip() == ".." or re.match("[A-Za-z]:", step) for step in steps):
        fault = "which leads outside it; zip the folder itself, with relative names"
    elif stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
        fault = "which is a link or a device; zip the files themselves"
    elif member.flag_bits & 1:
        fault = "which needs a password; zip it without one"
    elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks the other kinds without a bound, whatever size they declare.
        fault = "which is packed in an unusual way; make an ordinary zip"
    if fault:
        raise InputError(f"{quote(path.name)} holds {quote(member.filename)}, {fault}")
    return steps


@contextmanager
def _blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{quote(path.name)} holds two files of one name; pack it again") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or no archive"
        raise InputError(f"cannot unpack {quote(path.name)} ({cause}); pack it again") from None
