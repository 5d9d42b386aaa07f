"""Telling a file's format from its first bytes, not its name, and unpacking gzip and zip."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import cast

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.paths import LocalFile, is_hidden, named_like_tables
from fourfold.data.zips import open_zip
from fourfold.errors import InputError, brief, listing

GZIP = b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
SIGNATURES = {
    "Parquet": rb"PAR1[\x00-\x1f]",
    "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Feather": rb"ARROW1\0|FEA1\0",
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]@",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_SUFFIXES = {
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "Excel"),
    **dict.fromkeys([".sav", ".zsav"], "SPSS"),
    ".feather": "Feather",
    ".sas7bdat": "SAS",
    ".xpt": "SAS transport",
}
_REFUSED = {
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|(?s:.{257})ustar[\0 ]": (
        "an archive of a kind that is not read; unpack it first"
    ),
    rb"%PDF-": "a PDF; export the table as CSV",
    rb"\x80[\x02-\x05]|\x93NUMPY|SQLite format 3": "in a format that is not read; save as Parquet",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "a web page or XML; download or export the table as CSV",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')


def starts_as_zip(part: LocalFile) -> bool:
    return _magic_bytes(part) == _ZIP


def compression(part: LocalFile) -> str | None:
    """Return "gzip" or "zip" for a packed file. A workbook is a zip too, and does not count as one."""
    if _magic_bytes(part).startswith(GZIP):
        return "gzip"
    if not (starts_as_zip(part) and zipfile.is_zipfile(part.path)):
        return None
    with open_zip(part.path) as archive:
        return None if any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist()) else "zip"


def open_bytes(part: LocalFile) -> io.BufferedIOBase:
    """Return the file's bytes, or those of the one table that it holds packed."""
    packed = compression(part)
    if packed == "zip":
        # The member keeps the file open after the archive is closed.
        with open_zip(part.path) as archive:
            return cast(io.BufferedIOBase, archive.open(_only_table(archive, part)))
    return gzip.GzipFile(part.path) if packed else part.path.open("rb")


def _magic_bytes(part: LocalFile) -> bytes:
    with part.path.open("rb") as file:
        return file.read(len(_ZIP))


def _only_table(archive: zipfile.ZipFile, part: LocalFile) -> zipfile.ZipInfo:
    files = {
        PurePosixPath(member.filename): member
        for member in archive.infolist()
        if not (member.is_dir() or is_hidden(PurePosixPath(member.filename)))
    }
    tables = named_like_tables(files) or list(files)
    if len(tables) != 1:
        raise InputError(f"{part.name} holds {listing(tables, 3) or 'no files'}, and not one table; unpack it first")
    member = files[tables[0]]
    is_encrypted = member.flag_bits & 1
    # zipfile unpacks the other kinds without a bound, whatever size they declare.
    if is_encrypted or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{part.name} has a password or is packed in an unusual way; unpack it first")
    return member


def read_within_limits(part: LocalFile) -> Iterator[bytes]:
    """Yield the file's unpacked bytes. Raise an InputError if a line is too long, or the file unpacks to too much."""
    max_bytes = max(limits.GZIP_ALLOWANCE, limits.MAX_GZIP_RATIO * part.path.stat().st_size)
    max_line = limits.MAX_LINE
    total_bytes = 0
    line_bytes = 0
    with open_bytes(part) as file:
        while chunk := file.read(limits.MB):
            if not total_bytes and _JSON_START.match(chunk):
                max_line = limits.MAX_JSON_DOCUMENT
            total_bytes += len(chunk)
            line_bytes = 0 if b"\n" in chunk or b"\r" in chunk else line_bytes + len(chunk)
            if line_bytes >= max_line:
                raise InputError(
                    f"{part.name} has a line of over {max_line // limits.MB} MB; save it with one row on each line"
                )
            if total_bytes > max_bytes:
                raise InputError(
                    f"{part.name} unpacks to over {limits.MAX_GZIP_RATIO} times its size; "
                    "if it is a real table, unpack it first"
                )
            yield chunk


def detect_format(part: LocalFile) -> str:
    """Return a key of SIGNATURES, or "text". Raise an InputError for a file that is known not to be readable."""
    with open_bytes(part) as file:
        start = file.read(512)
    if not start:
        raise InputError(f"{part.name} is empty; export it again")
    for file_format, signature in SIGNATURES.items():
        if re.match(signature, start):
            if packed := compression(part):
                raise InputError(f"{part.name} is a {packed}ped {file_format} file; unpack it first")
            return file_format
    for signature, problem in _REFUSED.items():
        if re.match(signature, start):
            raise InputError(f"{part.name} is {problem}")
    if claimed_format := _SUFFIXES.get(part.path.suffix.lower()):
        raise InputError(f"{part.name} is damaged or is not {claimed_format}; export it again, or correct its name")
    return "text"


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while reading into an InputError of one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip or zip file; copy or download it again") from error
    except PermissionError as error:
        raise InputError(f"no permission to read {name}; grant it (chmod +r), or use a copy") from error
    except (Exception, pl.exceptions.PanicException) as error:
        raise InputError(f"{name} cannot be read ({brief(error, 120)}); if it is damaged, export it again") from error
