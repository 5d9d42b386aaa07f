"""Which encoding a text file is in, judged from all of it."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from fourfold.data.files import limits
from fourfold.data.files.formats import open_bytes
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.errors import InputError, quote

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
NOT_FOR_FILES = {"idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7"}
"""Python's codecs for names and escapes, which can give halves of characters."""
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1e]")
_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}|[a-zA-Z][\xa1-\xac\xaf-\xb3\xb6\xb8-\xbf×÷][a-z]|\ufffd")
"""Other code pages, read as Windows-1252, give runs of accents, or symbols inside words."""


def detect_encoding(part: LocalFile, given: str | None, log: ReadingLog) -> str:
    """A codec that decodes the whole file, so that parsing never has to start again."""
    with open_bytes(part) as file:
        start = file.read(4096)
    declared = _codec(given) if given else _marked(start)
    encoding = declared or "utf-8"
    sample = start.decode(encoding, "replace") if not given else ""
    if len(CONTROL.findall(sample)) > max(2, len(sample) / 25):
        raise InputError(f"{part.name} is binary, not a table; give a CSV, Parquet, Excel or JSON Lines file")
    offset = _first_fault(part, encoding)
    if offset is not None and not declared and (page := _code_page(part)):
        encoding, offset = page, _first_fault(part, page)
        log.note(f"The text is not UTF-8 and was read as {_label(page)}; if letters look wrong, give --encoding.")
    if offset is not None:
        raise InputError(
            f"line {_line_at(part, encoding, offset)} of {part.name} is not valid {_label(encoding)}; "
            "name the encoding with --encoding, or save the file as UTF-8"
        )
    log.fact("encoding", _label(encoding))
    return encoding


def _codec(given: str) -> str:
    with suppress(LookupError, ValueError):
        "a".encode(given)  # also refuses codecs that are not for text, such as zlib
        if (name := codecs.lookup(given).name) not in NOT_FOR_FILES:
            return name
    raise InputError(f"--encoding {quote(given)} is unknown; try utf-8, utf-16 or windows-1252")


def _label(encoding: str) -> str:
    return re.sub(r"^CP(?=125)", "Windows-", encoding.upper()).removesuffix("-LE").removesuffix("-BE")


def _marked(start: bytes) -> str | None:
    for mark, encoding in MARKS.items():
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each digit, separator and line end.
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 8, 10 * min(even, odd), 2):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _chunks(part: LocalFile) -> Iterator[bytes]:
    """The file's bytes. This is the first pass over them, so it enforces the limits."""
    most = max(limits.GZIP_ALLOWANCE, limits.MAX_GZIP_RATIO * part.path.stat().st_size)
    total = unbroken = 0
    longest = limits.MAX_LINE
    with open_bytes(part) as file:
        while chunk := file.read(limits.MB):
            if not total and _JSON.match(chunk):
                longest = limits.MAX_JSON_DOCUMENT
            total += len(chunk)
            unbroken = 0 if b"\n" in chunk or b"\r" in chunk else unbroken + len(chunk)
            if unbroken >= longest:
                raise InputError(
                    f"{part.name} has a line of over {longest // limits.MB} MB; save it with one row on each line"
                )
            if total > most:
                raise InputError(
                    f"{part.name} unpacks to over {limits.MAX_GZIP_RATIO} times its size; "
                    "if it is a real table, unpack it first"
                )
            yield chunk


def _first_fault(part: LocalFile, encoding: str) -> int | None:
    """The offset of the first byte that does not decode."""
    decoder, read = codecs.getincrementaldecoder(encoding)(), 0
    try:
        for chunk in _chunks(part):
            read += len(chunk)
            decoder.decode(chunk)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return read - len(error.object) + error.start
    except UnicodeError:  # UTF-16 was asked for, and there is no byte-order mark
        return 0
    return None


def _line_at(part: LocalFile, encoding: str, offset: int) -> int:
    line = 1
    for chunk in _chunks(part):
        line += chunk[:offset].decode(encoding, "replace").count("\n")
        if (offset := offset - len(chunk)) <= 0:
            break
    return line


def _code_page(part: LocalFile) -> str | None:
    """The likeliest code page, or None for UTF-8 with some damage, which a code page would garble."""
    foreign = (chunk for chunk in _chunks(part) if not chunk.isascii())
    lines = list(islice((line for c in foreign for line in c.splitlines() if not line.isascii()), 2_000))
    if 2 * sum("\ufffd" not in line.decode("utf-8", "replace") for line in lines) >= len(lines):
        return None
    # Detectors often mistake a few Western accents for another script, so the commonest page goes first.
    odd = sum(bool(NOT_WESTERN.search(line.decode("cp1252", "replace"))) for line in lines)
    if odd <= len(lines) / 10:
        return "cp1252"
    from charset_normalizer import from_bytes

    words = b" ".join(re.findall(rb"[\x40-\xff]+", b" ".join(lines)[: limits.MB]))
    best = from_bytes(b" ".join(w for w in words.split() if not w.isascii()), cp_isolation=CODE_PAGES).best()
    return best.encoding if best else None
