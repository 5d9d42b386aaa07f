"""Measuring and unpacking uploaded archives. This runs in workers only."""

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

SIGNATURES = (b"PK", b"\x1f\x8b")
"""The first two bytes of a zip and of a gzip file."""
MAX_MEMBERS = 200_000
_CLUTTER = re.compile(r"\..*|__MACOSX|Thumbs\.db")


def check(progress: object, path: str, megabytes: int) -> None:
    """Raise InputError if an uploaded archive is unsafe or unpacks to too much. A worker runs this on arrival."""
    _check_size(Path(path), _unpacked_size(Path(path), megabytes * MB), megabytes)


def unpack(path: Path, folder: Path, megabytes: int) -> Path:
    """Extract a zip's regular, visible files, and return their folder, below any folder that merely wraps the rest."""
    total = _check_size(path, _unpacked_size(path, megabytes * MB), megabytes)
    folder.mkdir(parents=True)
    with _unpacking_errors(path), open_zip(path) as archive:
        for member in archive.infolist():
            parts = _safe_parts(member, path)
            if member.is_dir() or not parts or any(map(_CLUTTER.fullmatch, parts)):
                continue
            destination = folder.joinpath(*parts)
            destination.parent.mkdir(parents=True, exist_ok=True)
            # zipfile gives no more than the size that a member declares.
            with archive.open(member) as packed, destination.open("xb") as file:
                shutil.copyfileobj(packed, file, MB)
            total = _check_size(path, total + _unpacked_size(destination, megabytes * MB - total), megabytes)
    while len(entries := list(folder.iterdir())) == 1 and entries[0].is_dir() and "=" not in entries[0].name:
        folder = entries[0]
    if not entries:
        raise InputError(f"{quote(path.name)} holds no files; zip them again")
    return folder


def _check_size(path: Path, size: int, megabytes: int) -> int:
    """Return `size`, or raise InputError if it is over the limit."""
    if size > megabytes * MB:
        raise InputError(f"{quote(path.name)} unpacks to more than the limit of {megabytes:,} MB; upload less")
    return size


def _unpacked_size(path: Path, limit: int) -> int:
    """Return the bytes that a zip or gzip unpacks to, counting only until they pass `limit`.

    Workbooks, .npz and .skops files are zips too.
    """
    with path.open("rb") as file:
        signature = file.read(4)
    size = 0
    with _unpacking_errors(path):
        if signature.startswith(b"\x1f\x8b"):
            with gzip.open(path) as stream:
                while size <= limit and (block := stream.read(MB)):
                    size += len(block)
        elif signature in (b"PK\x03\x04", b"PK\x05\x06") or path.suffix.lower() == ".zip":
            with open_zip(path) as archive:
                members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise InputError(f"{quote(path.name)} holds more than {MAX_MEMBERS:,} files; upload fewer")
            for member in members:
                _safe_parts(member, path)
                size += member.file_size
    return size


def _safe_parts(member: zipfile.ZipInfo, path: Path) -> list[str]:
    """Return the parts of a member's path, or raise InputError if the member is unsafe to extract."""
    name = member.filename.replace("\\", "/")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    fault = None
    if name.startswith("/") or any(part.strip() == ".." or re.match("[A-Za-z]:", part) for part in parts):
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
    return parts


@contextmanager
def _unpacking_errors(path: Path) -> Iterator[None]:
    """Turn any error of unpacking into an InputError that names the archive."""
    try:
        yield
    except InputError:
        raise
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{quote(path.name)} holds two files of one name; pack it again") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or no archive"
        raise InputError(f"cannot unpack {quote(path.name)} ({cause}); pack it again") from None
