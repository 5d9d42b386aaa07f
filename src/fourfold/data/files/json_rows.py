"""JSON Lines and JSON arrays become blocks of text cells, to be typed like any other."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.formats import open_text
from fourfold.data.files.header import BLANK
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.table import CellBlocks
from fourfold.errors import InputError, quote

START = re.compile(r'\s*(\{\s*("(?:[^"\\]|\\.)*"\s*:|\})|\[\s*\{\s*")')
SUFFIXES = {".jsonl", ".ndjson", ".json"}
FLAT = (pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Null)
HALF_ESCAPE = re.compile(r"\\u[dD][89abAB]..(?!\\u[dD][c-fC-F])")
HALF = re.compile("[\ud800-\udfff]")
"""JSON writes an emoji as two escapes, and a text that was cut to length may end between them."""
_DOCUMENT_BLOCK = 50_000


def is_json(part: LocalFile, encoding: str) -> bool:
    with open_text(part, encoding) as text:
        return bool(START.match(text.read(4096)) or SUFFIXES & {s.lower() for s in part.path.suffixes[-2:]})


def read_json(part: LocalFile, encoding: str, log: ReadingLog) -> CellBlocks:
    if not _is_one_document(part, encoding):
        log.fact("format", "JSON Lines")
        return CellBlocks(_blocks(part, encoding, log))
    log.fact("format", "JSON")
    log.unit = "item"
    return CellBlocks(_document_blocks(part, encoding, log))


def _is_one_document(part: LocalFile, encoding: str) -> bool:
    """Return whether the file is an array, an object spread over lines, or one line in a file named .json."""
    with open_text(part, encoding) as text:
        first, *rest = [*islice((line.strip() for line in text if line.strip()), 2)] or [""]
    is_lone = not rest and ".json" in (suffix.lower() for suffix in part.path.suffixes[-2:])
    return first.startswith("[") or first.endswith(("{", "[")) or is_lone


def _document_blocks(part: LocalFile, encoding: str, log: ReadingLog) -> Iterator[pl.DataFrame]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"an object in {part.name} has the key {quote(twice)} twice; keep one of them")
        return fields

    with open_text(part, encoding) as text:
        written = text.read(limits.MAX_JSON_DOCUMENT + 1)
    if len(written) > limits.MAX_JSON_DOCUMENT:
        raise InputError(
            f"{part.name} is JSON of over {limits.MAX_JSON_DOCUMENT // limits.MB} MB; "
            "save it as JSON Lines, with one object on each line"
        )
    try:
        rows = _rows_of(json.loads(written, object_pairs_hook=without_repeats))
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno} of {part.name} is not valid JSON ({error.msg}); "
            "save an array of objects, or one object on each line"
        ) from None
    if rows is None:
        raise InputError(f"{part.name} holds no rows; save an array of objects, or one object on each line")
    for start in range(0, len(rows), _DOCUMENT_BLOCK):
        cells = []
        for number, row in enumerate(rows[start : start + _DOCUMENT_BLOCK], start + 1):
            if not isinstance(row, dict):
                raise InputError(f"item {number} of {part.name} is not a JSON object; save each row as one, with names")
            if row:
                cells.append(_mended({key: _text(value) for key, value in row.items()}, log))
            else:
                log.leave_out(BLANK, [number])
        yield _frame(cells, part).select(pl.all().str.strip_chars())


def _rows_of(document: Any) -> list[Any] | None:
    """Return the rows of an array, of an object that wraps one, or of an object of columns as pandas writes it."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    if document.keys() - {"index"} == {"columns", "data"} and _is_matrix(document["data"], document["columns"]):
        return [dict(zip(map(str, document["columns"]), row, strict=True)) for row in document["data"]]
    parts = list(document.values())
    arrays = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
    if arrays:
        return arrays[0] if len(arrays) == 1 else None
    if not parts or not all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return None
    if all(name.isdigit() for name in document):
        return parts
    return [{name: column[row] for name, column in document.items()} for row in parts[0]]


def _is_matrix(rows: Any, names: Any) -> bool:
    """Return whether these are the rows and the distinct names of pandas' orient="split"."""
    if not isinstance(rows, list) or not isinstance(names, list):
        return False
    return all(isinstance(row, list) and len(row) == len(set(map(str, names))) == len(names) for row in rows)


def _blocks(part: LocalFile, encoding: str, log: ReadingLog) -> Iterator[pl.DataFrame]:
    line = 1
    with open_text(part, encoding) as text:
        # Parsed JSON is many times the size of its text, hence the smaller blocks.
        while block := (text.read(limits.BLOCK // 4) + text.readline()):
            lines = block.removesuffix("\n").split("\n")
            frame = _parse_flat(block, lines)
            if frame is None:
                frame = _parse_each(lines, line, part, log)
            limits.check_width(part.name, frame.width)
            yield frame.select(pl.all().cast(pl.String).str.strip_chars())
            line += len(lines)


def _parse_flat(block: str, lines: list[str]) -> pl.DataFrame | None:
    """Polars' reading, or None where it might lose something: nesting, mixed types, huge numbers, a key given twice."""
    if not block.startswith("{") or HALF_ESCAPE.search(block):
        return None
    try:
        most = min(1_000, limits.MAX_JSON_CELLS // len(lines))
        for looked_at in (500, None):  # a few first, since Polars takes time by lines times keys
            schema = pl.scan_ndjson(block.encode(), infer_schema_length=looked_at).collect_schema()
            if not 0 < len(schema) <= most or any(dtype not in FLAT for dtype in schema.values()):
                return None
        # Read as text, a true among numbers stays true, and a huge number keeps its digits.
        wanted = {name: pl.String if dtype != pl.Float64 else dtype for name, dtype in schema.items()}
        frame = pl.read_ndjson(block.encode(), schema=wanted)
    except pl.exceptions.PolarsError:
        return None
    values = block.count('":') - sum(map(block.count, ('\\":', '":null', '": null')))
    return frame if frame.height == len(lines) and values == sum(frame.count().row(0)) else None


def _parse_each(lines: list[str], first: int, part: LocalFile, log: ReadingLog) -> pl.DataFrame:
    rows, pairs = [], list[tuple[str, Any]]()

    def remember(own: list[tuple[str, Any]]) -> dict[str, Any]:
        """A line's own object is the last to be finished."""
        pairs[:] = own
        return dict(own)

    decoder = json.JSONDecoder(object_pairs_hook=remember)
    for number, line in enumerate(lines, first):
        if not line.strip():
            log.leave_out(BLANK, [number])
            continue
        try:
            row = decoder.decode(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise InputError(
                f"line {number} of {part.name} is not a whole JSON object; JSON Lines needs one object on each line"
            )
        if len(row) < len(pairs):
            [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"line {number} of {part.name} has the key {quote(twice)} twice; keep one of them")
        if row:
            cells = {key: _text(value) for key, value in row.items()}
            rows.append(_mended(cells, log) if "\\ud" in line or "\\uD" in line else cells)
        else:
            log.leave_out(BLANK, [number])
    return _frame(rows, part)


def _frame(rows: list[dict[str, str | None]], part: LocalFile) -> pl.DataFrame:
    names = dict.fromkeys(key for row in rows for key in row)
    limits.check_width(part.name, len(names))
    if len(rows) * len(names) > limits.MAX_JSON_CELLS:
        raise InputError(
            f"{part.name} has {len(names):,} keys, and each line only a few of them; keep only those you need"
        )
    return pl.DataFrame({name: pl.Series(name, [row.get(name) for row in rows], pl.String) for name in names})


def _mended(cells: dict[str, str | None], log: ReadingLog) -> dict[str, str | None]:
    mended = {HALF.sub("\ufffd", key): cell and HALF.sub("\ufffd", cell) for key, cell in cells.items()}
    if mended != cells:
        log.note("Halves of characters, as where a text was cut inside an emoji, were read as \ufffd.")
    return mended


def _text(value: object) -> str | None:
    """Lists and objects stay JSON."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
