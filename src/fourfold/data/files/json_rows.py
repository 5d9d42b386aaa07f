"""Reading JSON and JSON Lines as blocks of text cells, which are then typed like those of any other format.

The standard library parses it. Polars keeps the first of a repeated key in silence, reads half an emoji as a NUL, and
refuses NaN, very long integers and keys whose lists or objects differ in shape.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.encoding import open_text
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import BLANK, ReadingLog
from fourfold.data.files.table import CellBlocks
from fourfold.errors import InputError, quote

_START = re.compile(r'\s*(\{\s*("(?:[^"\\]|\\.)*"\s*:|\})|\[\s*\{\s*")')
_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
"""Half a character. JSON writes an emoji as two escapes, and a text that was cut to length may end between them."""
_DOCUMENT_BLOCK_ROWS = 50_000


class _RepeatedKeyError(Exception):
    """An object has a key twice. The only argument is that key."""


def is_json(part: LocalFile, encoding: str) -> bool:
    """Return whether the file starts like JSON or is named like it."""
    with open_text(part, encoding) as text:
        return bool(_START.match(text.read(4096)) or _SUFFIXES & _suffixes(part))


def read_json(part: LocalFile, encoding: str, log: ReadingLog) -> CellBlocks:
    """Return the rows of a JSON document or of JSON Lines, which are read lazily."""
    if _is_one_document(part, encoding):
        log.fact("format", "JSON")
        log.unit = "item"
        return CellBlocks(_document_blocks(part, encoding, log))
    log.fact("format", "JSON Lines")
    return CellBlocks(_line_blocks(part, encoding, log))


def _suffixes(part: LocalFile) -> set[str]:
    return {suffix.lower() for suffix in part.path.suffixes[-2:]}


def _is_one_document(part: LocalFile, encoding: str) -> bool:
    """Return whether the file is an array, an object spread over lines, or one line in a file named .json."""
    with open_text(part, encoding) as text:
        lines = list(islice((line.strip() for line in text if line.strip()), 2))
    if len(lines) < 2 and ".json" in _suffixes(part):
        return True
    return bool(lines) and (lines[0].startswith("[") or lines[0].endswith(("{", "[")))


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _RepeatedKeyError(repeated)
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object_with_unique_keys)


def _line_blocks(part: LocalFile, encoding: str, log: ReadingLog) -> Iterator[pl.DataFrame]:
    first_line = 1
    with open_text(part, encoding) as text:
        # Parsed JSON is many times the size of its text, hence the smaller blocks.
        while block := text.read(limits.BLOCK // 4) + text.readline():
            lines = block.removesuffix("\n").split("\n")
            rows = [_parse_line(line, number, part) for number, line in enumerate(lines, first_line)]
            yield _to_frame(rows, first_line, bool(_SURROGATE_ESCAPE.search(block)), part, log)
            first_line += len(lines)


def _parse_line(line: str, number: int, part: LocalFile) -> dict[str, Any]:
    """Return the line's object, which is empty for a blank line."""
    try:
        row = _DECODER.decode(line) if line.strip() else {}
    except _RepeatedKeyError as key:
        raise InputError(f"line {number} of {part.name} has the key {quote(key)} twice; keep one of them") from None
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(
            f"line {number} of {part.name} is not a whole JSON object; JSON Lines needs one object on each line"
        )
    return row


def _document_blocks(part: LocalFile, encoding: str, log: ReadingLog) -> Iterator[pl.DataFrame]:
    with open_text(part, encoding) as text:
        document = text.read(limits.MAX_JSON_DOCUMENT + 1)
    if len(document) > limits.MAX_JSON_DOCUMENT:
        raise InputError(
            f"{part.name} is JSON of over {limits.MAX_JSON_DOCUMENT // limits.MB} MB; "
            "save it as JSON Lines, with one object on each line"
        )
    try:
        rows = _rows_of(_DECODER.decode(document))
    except _RepeatedKeyError as key:
        raise InputError(f"an object in {part.name} has the key {quote(key)} twice; keep one of them") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno} of {part.name} is not valid JSON ({error.msg}); "
            "save an array of objects, or one object on each line"
        ) from None
    if rows is None:
        raise InputError(f"{part.name} holds no rows; save an array of objects, or one object on each line")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InputError(f"item {number} of {part.name} is not a JSON object; save each row as one, with names")
    has_surrogates = bool(_SURROGATE_ESCAPE.search(document))
    for start in range(0, len(rows), _DOCUMENT_BLOCK_ROWS):
        yield _to_frame(rows[start : start + _DOCUMENT_BLOCK_ROWS], start + 1, has_surrogates, part, log)


def _rows_of(document: Any) -> list[Any] | None:
    """Return the rows of an array, of an object that wraps one, or of an object of columns as pandas writes it."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    if document.keys() - {"index"} == {"columns", "data"} and _is_matrix(document["data"], document["columns"]):
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    values = list(document.values())
    arrays = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if arrays:
        return arrays[0] if len(arrays) == 1 else None
    if not values or not all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return None
    if all(name.isdigit() for name in document):
        return values
    return [{name: column[row] for name, column in document.items()} for row in values[0]]


def _is_matrix(rows: Any, names: Any) -> bool:
    """Return whether these are the rows and the distinct names of pandas' orient="split"."""
    if not isinstance(rows, list) or not isinstance(names, list):
        return False
    return all(isinstance(row, list) and len(row) == len(set(map(str, names))) == len(names) for row in rows)


def _to_frame(
    rows: list[dict[str, Any]], first_number: int, has_surrogates: bool, part: LocalFile, log: ReadingLog
) -> pl.DataFrame:
    """Return the objects as stripped text cells. Empty objects are left out, and logged by their numbers."""
    log.leave_out(BLANK, [number for number, row in enumerate(rows, first_number) if not row])
    rows = [_without_surrogates(row, log) if has_surrogates else row for row in rows if row]
    # The fullest row sets the order, so that a key which the first row lacks does not move to the end.
    fullest = max(rows, key=len) if rows else {}
    names = dict.fromkeys(chain(fullest, *rows))
    limits.check_width(part.name, len(names))
    if len(rows) * len(names) > limits.MAX_JSON_CELLS:
        raise InputError(
            f"{part.name} has {len(names):,} keys, and each line only a few of them; keep only those you need"
        )
    columns = {name: pl.Series(name, [_as_text(row.get(name)) for row in rows], pl.String) for name in names}
    return pl.DataFrame(columns).select(pl.all().str.strip_chars())


def _without_surrogates(row: dict[str, Any], log: ReadingLog) -> dict[str, str | None]:
    cells = {key: _as_text(value) for key, value in row.items()}
    mended = {_SURROGATE.sub("\ufffd", key): cell and _SURROGATE.sub("\ufffd", cell) for key, cell in cells.items()}
    if mended != cells:
        log.note("Halves of characters, as where a text was cut inside an emoji, were read as \ufffd.")
    return mended


def _as_text(value: object) -> str | None:
    """Return a value as a text cell. Lists and objects stay JSON."""
    if value is None or isinstance(value, str):
        return value
    # json.dumps gives the same for these, many times more slowly.
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)
