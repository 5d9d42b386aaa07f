"""Which separator a text file uses, judged from its first lines."""

import re
from collections import Counter

from fourfold.data.files.kinds import is_number
from fourfold.data.files.table import ReadOptions
from fourfold.data.files.tokenizer import SPACES, DelimitedText, RawRow
from fourfold.errors import InputError, quote

ONE_COLUMN = "\x1f"
"""Stands in where there is no separator."""
NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", SPACES: "spaces", ONE_COLUMN: "none"}
USUAL = "\t;|,"  # rarest in text first, which settles ties
SPELLINGS = {name: mark for mark, name in NAMES.items()} | {"\\t": "\t", "space": SPACES, "\\s+": SPACES}
DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)


def detect_separator(head: list[str], options: ReadOptions) -> str:
    if options.separator is not None:
        return _given(options.separator)
    if declared := DECLARATION.fullmatch(head[0]):
        return declared[1]
    if options.columns is not None and len(options.columns) == 1 and not any(m in head[0] for m in USUAL):
        return ONE_COLUMN
    text = "".join(head)
    splits = {mark: _split(head, mark) for mark in USUAL if mark in text}
    fits = {mark: _fit(records) for mark, records in splits.items()}
    best = max(fits, key=lambda mark: fits[mark], default=None)
    if best == "," and _is_one_column_of_numbers(head, splits[best]):
        return ONE_COLUMN
    if best and fits[best][0] > 0.5:
        return best
    if _is_spaced(head, options):
        return SPACES
    # Rows that disagree with the first line are ragged, and that error says more than one odd column would.
    if best and (fits[best][0] > 0.25 and _has_numbers(splits[best])):
        return best
    return next((mark for mark, records in splits.items() if _first_width(records) != 1), ONE_COLUMN)


def _given(spelling: str) -> str:
    mark = SPELLINGS.get(spelling.lower(), spelling.strip(" ") or spelling[:1])
    # A byte that is not UTF-8 comes from the command line as half of a surrogate pair.
    if not mark or re.search('["\r\n\ud800-\udfff]', mark):
        raise InputError(f'--separator {quote(spelling)} cannot be used; give one such as ";", tab or spaces')
    return mark


def _split(head: list[str], separator: str) -> list[RawRow]:
    return [row for row in DelimitedText("".join(head), separator).raw_rows() if row.cells != [""]]


def _first_width(records: list[RawRow]) -> int:
    return len(records[0].cells) if records else 1


def _fit(records: list[RawRow]) -> tuple[float, float]:
    """The share of lines that agree on a width over one, then the share of their cells that look whole."""
    lines = Counter[int]()
    for record in records:
        lines[len(record.cells)] += record.span
    width = max((width for width in lines if width > 1), key=lambda width: lines[width], default=0)
    if not width:
        return 0, 0
    cells = [cell for record in records[-20:] if len(record.cells) == width for cell in record.cells[:50]]
    whole = sum(is_number(cell) or not any(mark in cell for mark in USUAL) for cell in cells)
    return lines[width] / lines.total(), whole / max(len(cells), 1)


def _has_numbers(records: list[RawRow]) -> bool:
    return any(is_number(cell) for record in records if len(record.cells) > 1 for cell in record.cells)


def _is_one_column_of_numbers(head: list[str], records: list[RawRow]) -> bool:
    """A single name above 0,5 and 0,25 is a header, not a title above two columns."""
    rest = [line.strip() for line in head[1:] if line.strip()]
    return (
        _first_width(records) == 1
        and sum(map(is_number, rest)) >= 0.9 * len(rest)
        and (" " not in head[0].strip() or any("," not in line for line in rest))
        and bool(rest and is_number(rest[0]))
    )


def _is_spaced(head: list[str], options: ReadOptions) -> bool:
    """Names and sentences have spaces too, so an even width is not enough."""
    records = _split(head, SPACES)
    if _fit(records)[0] < 0.7:
        return False
    width = Counter(len(record.cells) for record in records).most_common(1)[0][0]
    if options.columns is not None:
        return len(options.columns) == width
    if _first_width(records) == 1:  # the name of a single column, such as of timestamps or addresses
        return False
    return _has_numbers(records) or any("  " in line.strip() or '" "' in line for line in head)
