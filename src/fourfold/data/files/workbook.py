"""Whether a workbook is safe to parse. The parser allocates what a file asks for, and ends the process if it cannot."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

from fourfold.data.files import limits
from fourfold.errors import InputError

FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r=["']([A-Za-z]+)(\d+)["'][^<>/]*+>""")
STRINGS = re.compile(rb"""uniqueCount\s*=\s*["']\+?(\d+)""")


def check_size(data: bytes, name: str) -> None:
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over {limits.MAX_WORKBOOK_BYTES // limits.MB:,} MB; save it as CSV")
        for member in members:
            with archive.open(member) as xml:
                if member.filename.lower().endswith("sharedstrings.xml"):
                    if any(int(count) > limits.MAX_SHEET_CELLS for count in STRINGS.findall(xml.read(limits.MB))):
                        raise zipfile.BadZipFile("it claims more strings than it can hold")
                else:
                    _check_sheet(xml, name)


def _check_sheet(xml: IO[bytes], name: str) -> None:
    """By the cells themselves: the stated size counts formatted empty cells, and may be wrong."""
    rows = columns = filled = 0
    for chunk in _whole_tags(xml):
        if found := FILLED_CELL.findall(chunk):
            letters, numbers = zip(*found, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *map(_column_number, set(letters)))
            filled += len(found)
    most = min(limits.MAX_SHEET_CELLS, max(limits.SPARSE_SHEET_CELLS, 100 * filled))
    if rows * columns > most:
        raise InputError(
            f"a sheet of {name} spans over {most:,} cells; delete stray cells far from the table, or save it as CSV"
        )


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := xml.read(limits.MB):
        whole, end, after = (rest + chunk).rpartition(b">")
        rest = after[-limits.MB :]
        yield whole + end


def _column_number(letters: bytes) -> int:
    """Eight letters are already far beyond any limit."""
    places = enumerate(reversed(letters[:8].upper()))
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in places)
