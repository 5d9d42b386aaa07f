"""What a file is, by its first bytes rather than its name."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from fourfold.data.files.parts import Part
from fourfold.errors import InputError, brief

GZIP = b"\x1f\x8b"
SIGNATURES = {"Parquet": rb"PAR1[\x00-\x1f]", "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0"}
SUFFIXES = {".parquet": "Parquet", ".pq": "Parquet", ".xlsx": "Excel", ".xlsm": "Excel"}
REFUSED = {
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b|(?s:.{257})ustar[\0 ]": (
        "an archive of a kind that is not read; unpack it first"
    ),
    rb"%PDF-": "a PDF; export the table as CSV",
    rb"\x80[\x02-\x05]|\x93NUMPY|ARROW1\0|SQLite format 3": "in a format that is not read; save as Parquet",
    rb"(?i)\s*<(!doctype|html|\?xml|table)": "a web page or XML; download or export the table as CSV",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with git lfs pull",
}


def is_gzip(part: Part) -> bool:
    with part.path.open("rb") as file:
        return file.read(2) == GZIP


def open_bytes(part: Part) -> gzip.GzipFile | io.BufferedReader:
    return gzip.GzipFile(part.path) if is_gzip(part) else part.path.open("rb")


def open_text(part: Part, encoding: str) -> io.TextIOWrapper:
    """The text after any byte-order mark, with every kind of line end as a line feed."""
    text = io.TextIOWrapper(open_bytes(part), encoding)
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text


def detect_format(part: Part) -> str:
    """One of Parquet, Excel and text."""
    with open_bytes(part) as file:
        start = file.read(512)
    if not start:
        raise InputError(f"{part.name} is empty; export it again")
    for kind, signature in SIGNATURES.items():
        if re.match(signature, start):
            if is_gzip(part):
                raise InputError(f"{part.name} is a gzipped {kind} file; unpack it first")
            return kind
    for signature, problem in REFUSED.items():
        if re.match(signature, start):
            raise InputError(f"{part.name} is {problem}")
    if named := SUFFIXES.get(part.path.suffix.lower()):
        raise InputError(f"{part.name} is damaged or is not {named}; export it again, or correct its name")
    return "text"


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Whatever goes wrong while reading becomes one line that names the file."""
    try:
        yield
    except InputError:
        raise
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} is a damaged or incomplete gzip file; copy or download it again") from error
    except PermissionError as error:
        raise InputError(f"no permission to read {name}; grant it (chmod +r), or use a copy") from error
    except (Exception, pl.exceptions.PanicException) as error:
        raise InputError(f"{name} cannot be read ({brief(error, 120)}); if it is damaged, export it again") from error
