"""Parsing a JSON file, and reading one field from each entry of a list, with errors that name the entry."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.files import limits
from fourfold.data.files.contents import local_copy, sha256_of
from fourfold.data.files.encoding import detect_encoding, open_text
from fourfold.data.files.paths import LocalFile, find_parts
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.values import text
from fourfold.errors import InputError, quote
from fourfold.stats.arrays import Floats

MAX_CHARACTERS = 1024 * limits.MB
_MAX_NUMBER = 1e15


@dataclass(frozen=True)
class Document:
    """Parsed JSON, with where it came from."""

    content: Any
    name: str
    """Its name in messages."""
    log: ReadingLog
    sha256: str | None = None
    """The hash of its file, where it has one."""

    def digest(self, *arrays: Any) -> str:
        """Return the hash of the file or, for a document in memory, of what was read from it."""
        return self.sha256 or hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def open_document(given: Any, role: str, encoding: str | None) -> Document:
    """Return the JSON of a file, which may be compressed or hold a value on each line. Anything else is its own."""
    log = ReadingLog(unit="entry")
    if not isinstance(given, str | os.PathLike):
        return Document(given, role, log)
    if os.path.isdir(given):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
        raise InputError(f"{quote(given, 200)} ({role}) is a folder; name the COCO JSON file in it")
    first, *others = find_parts(os.fspath(given), log)
    if others:
        raise InputError(f"{quote(given, 200)} ({role}) matches several files; name one COCO JSON file")
    with local_copy(first) as file:
        try:
            with open_text(file, detect_encoding(file, encoding, log)) as stream:
                written = stream.read(MAX_CHARACTERS + 1)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{file.name} is damaged ({type(error).__name__}); export or copy it again") from error
        return Document(_parse(written, file), file.name, log, sha256_of(file))


def _parse(written: str, file: LocalFile) -> Any:
    if len(written) > MAX_CHARACTERS:
        raise InputError(f"{file.name} is over the limit of {MAX_CHARACTERS // limits.MB:,} MB; audit part of it")
    try:
        try:
            return json.loads(written)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" or "\n" in written[: error.pos].strip():
                raise
        return json.loads("[" + ",\n".join(line for line in written.split("\n") if line.strip()) + "]")
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file.name} is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}); "
            "export it again as COCO JSON"
        ) from None
    except (ValueError, RecursionError):
        raise InputError(f"{file.name} holds an endless number or nesting; export it again as COCO JSON") from None


class Entries:
    """A list of JSON objects, such as the annotations."""

    def __init__(self, entries: Any, noun: str, source: str) -> None:
        """Take in `noun` what one is called, and in `source` the name of their document."""
        if not isinstance(entries, list | tuple):
            raise InputError(f"the {noun}s of {source} are not a list; export it again as COCO JSON")
        self.entries: Sequence[Mapping[str, Any]] = entries
        self._noun = noun
        self._source = source
        if (index := next((i for i, entry in enumerate(entries) if not isinstance(entry, dict)), None)) is not None:
            raise self.error(index, "is not an object with named fields; export it again as COCO JSON")

    def __len__(self) -> int:
        return len(self.entries)

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self._noun} {index + 1:,} of {self._source} {problem}")

    def has(self, field: str) -> bool:
        return any(entry.get(field) is not None for entry in self.entries)

    def names(self, field: str) -> list[str]:
        """Return a field that each entry must have as text, in which 7, 7.0 and "7" are one value."""
        values = [entry.get(field) for entry in self.entries]
        names = [str(value) if type(value) is int and abs(value) < 1e30 else as_text(value) for value in values]
        if None in names:
            raise self.error(names.index(None), f"has no {field} that is a number or a name; give each one")
        return [name or "" for name in names]

    def numbers(self, field: str, default: float | None = None) -> Floats:
        """Return a field's numbers. With a `default`, the field may be missing."""
        values = [entry.get(field) for entry in self.entries]
        filled = [0 if value is None else value for value in values] if default is not None else values
        numbers = self._floats(filled, (), f"has no {field} that is a number; give each one")
        return numbers if default is None else np.where([value is None for value in values], default, numbers)

    def boxes(self) -> Floats:
        values = [entry.get("bbox") for entry in self.entries]
        return self._floats(values, (4,), "has no bbox of four numbers; give each its box, with no blank")

    def _floats(self, values: list[Any], shape: tuple[int, ...], problem: str) -> Floats:
        floats = _as_floats(values, shape)
        if floats is None:
            raise self.error(next(i for i, value in enumerate(values) if _as_floats([value], shape) is None), problem)
        return floats


def _as_floats(values: list[Any], shape: tuple[int, ...]) -> Floats | None:
    """Return the values as an array, or None unless each has this shape and is finite."""
    if not values:
        return np.empty((0, *shape))
    try:
        floats = np.array(values, np.float64)
    except (ValueError, TypeError, OverflowError):
        return None
    return floats if floats.shape[1:] == shape and (np.abs(floats) <= _MAX_NUMBER).all() else None


def as_text(value: Any) -> str | None:
    """Return a number or a string as text that can be stored, and None for anything else."""
    if not isinstance(value, str | int | float | np.generic) or (isinstance(value, int) and abs(value) > 1e300):
        return None
    written = text(value)
    return written and written.encode(errors="replace").decode()
