"""Turning a file's bytes into text. charset-normalizer finds the encoding, unless --encoding names it."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

from charset_normalizer import from_bytes

from fourfold.data.files.formats import open_bytes, read_within_limits
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.errors import InputError, quote

_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_PRIORS = {"utf_8": math.inf, "cp1252": 0.1}
"""What is taken off an encoding's chaos, which is the library's measure of how garbled a reading looks.

Other encodings are hardly ever valid UTF-8, and a few Western accents look as tidy in most other code pages.
"""
_NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"}
"""Python's codecs for names and escapes, which can give halves of characters."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_SHIFTED_LINE_END = re.compile("[\u0a00\u0d00]")
"""What the line ends of UTF-16 become in the wrong byte order, or after a lost byte."""
_INSIDE_ASCII_RUN = re.compile(rb"(?<=[\0-\x7f]{16})(?:[\0-\x7f]{4}(?=[\0-\x7f]{16}))++")
_START_BYTES = 4096
_SAMPLE_BYTES = 32_768


def detect_encoding(part: LocalFile, given: str | None, log: ReadingLog) -> str:
    """Return the name of the file's codec. This first pass over the bytes also enforces the limits on size."""
    sample = _sample(part)
    encoding = _given_codec(given) if given else _likeliest_codec(part, sample)
    if not given and encoding in _CODE_PAGES:
        log.note(f"The text is not UTF-8 and was read as {_label(encoding)}; if letters look wrong, give --encoding.")
    log.fact("encoding", _label(encoding))
    return encoding


@contextmanager
def open_text(part: LocalFile, encoding: str) -> Iterator[io.TextIOWrapper]:
    """Open the text after any byte-order mark, with every kind of line end as a line feed.

    Bytes that do not decode raise an InputError that names their line.
    """
    try:
        with _decoded(part, encoding, "strict") as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except UnicodeError as error:
        raise InputError(
            f"line {_first_invalid_line(part, encoding)} of {part.name} is not valid {_label(encoding)}; "
            "name the encoding with --encoding, or save the file as UTF-8"
        ) from error


def _sample(part: LocalFile) -> bytes:
    """Return the file's first accents with a little of their context, since the library looks at a few kilobytes.

    Bytes are dropped four at a time, which keeps UTF-16 and UTF-32 in step.
    """
    sample = b""
    for chunk in read_within_limits(part):
        if len(sample) <= _SAMPLE_BYTES:
            sample += chunk[: 32 + len(chunk) % 4] if chunk.isascii() else _INSIDE_ASCII_RUN.sub(b"", chunk)
    if len(sample) <= _SAMPLE_BYTES:
        return sample
    # A byte below "0", such as a space or a line end, ends a character.
    return sample[: next((end for end in range(_SAMPLE_BYTES, 0, -4) if sample[end - 1] < ord("0")), None)]


def _likeliest_codec(part: LocalFile, sample: bytes) -> str:
    with open_bytes(part) as file:
        start = file.read(_START_BYTES)
    matches = from_bytes(sample, threshold=math.inf, cp_isolation=_UNICODE + _CODE_PAGES, preemptive_behaviour=False)
    scores = {
        name: match.chaos - _PRIORS.get(name, 0)
        for match in matches
        for name in match.could_be_from_charset
        if _is_text(start.decode(name, "replace"))
    }
    if not scores:
        raise InputError(
            f"{part.name} is binary, or damaged text; give a CSV, Parquet, Excel or JSON Lines file, "
            "or name its encoding with --encoding to find the damaged line"
        )
    best = min(scores, key=scores.__getitem__)
    # A code page would garble every accent of damaged UTF-8. As UTF-8, it is refused at the damaged line.
    return "utf-8" if best in _CODE_PAGES and _is_mostly_utf8(sample) else codecs.lookup(best).name


def _is_text(start: str) -> bool:
    """Return whether a reading has some ASCII, as every table does, few control characters, and no shifted bytes."""
    has_ascii = len(start) < 2 or any(map(str.isascii, start))
    has_few_controls = len(_CONTROL.findall(start)) <= max(2, len(start) / 25)
    return has_ascii and has_few_controls and not _SHIFTED_LINE_END.search(start)


def _is_mostly_utf8(sample: bytes) -> bool:
    accents = [run.decode("utf-8", "replace") for run in re.findall(rb"[\x80-\xff]+", sample)]
    return sample.startswith(codecs.BOM_UTF8) or 2 * sum("\ufffd" not in run for run in accents) >= len(accents)


def _given_codec(given: str) -> str:
    with suppress(LookupError, ValueError):
        "a".encode(given)  # This also refuses codecs that are not for text, such as zlib.
        if (name := codecs.lookup(given).name) not in _NOT_FOR_FILES:
            return name
    raise InputError(f"--encoding {quote(given)} is unknown; try utf-8, utf-16 or windows-1252")


def _label(encoding: str) -> str:
    return re.sub(r"^CP(?=125)", "Windows-", encoding.upper()).removesuffix("-LE").removesuffix("-BE")


def _decoded(part: LocalFile, encoding: str, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(cast(BinaryIO, open_bytes(part)), encoding, errors)


def _first_invalid_line(part: LocalFile, encoding: str) -> int:
    """Return the first line that changes when bytes that do not decode are dropped."""
    number = 1
    # UTF-16 with no byte-order mark raises whatever the handler, and is wrong from line 1.
    with _decoded(part, encoding, "replace") as marked, _decoded(part, encoding, "ignore") as dropped:  # noqa: SIM117
        with suppress(UnicodeError):
            while (line := marked.readline()) and line == dropped.readline():
                number += 1
    return number
