"""Detecting the separator of a text file from its first lines."""

import re
from collections import Counter
from typing import NamedTuple

from fourfold.data.files.kinds import is_number
from fourfold.data.files.table import ReadOptions
from fourfold.data.files.tokenizer import SPACES, DelimitedText, RawRow
from fourfold.errors import InputError, quote

ONE_COLUMN = "\x1f"
"""The separator of a file that has none."""
NAMES = {"\t": "tab", ";": "semicolon", "|": "pipe", ",": "comma", SPACES: "spaces", ONE_COLUMN: "none"}
SPELLINGS = {name: separator for separator, name in NAMES.items()} | {"\\t": "\t", "space": SPACES, "\\s+": SPACES}
DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\n?', re.IGNORECASE)
_CANDIDATES = "\t;|,"
"""The usual separators. Those that are rarest in text come first, which settles ties."""


class _SeparatorFit(NamedTuple):
    """How well a separator splits the first lines. Greater is better."""

    even_lines: float
    """The share of lines that agree on a width over one."""
    clean_cells: float
    """The share of their cells that are numbers or hold no other usual separator."""


def detect_separator(lines: list[str], options: ReadOptions) -> str:
    """Return the separator that is given or declared, or else the one that fits these first lines best."""
    if options.separator is not None:
        return _given_separator(options.separator)
    if declared := DECLARATION.fullmatch(lines[0]):
        return declared[1]
    if options.columns is not None and len(options.columns) == 1 and not _has_candidate(lines[0]):
        return ONE_COLUMN
    text = "".join(lines)
    splits = {separator: _split(text, separator) for separator in _CANDIDATES if separator in text}
    fits = {separator: _fit(rows) for separator, rows in splits.items()}
    best = max(fits, key=fits.__getitem__, default=None)
    if best == "," and _is_one_column_of_numbers(lines, splits[best]):
        return ONE_COLUMN
    if best and fits[best].even_lines > 0.5:
        return best
    if _is_space_separated(lines, options):
        return SPACES
    # Rows that disagree with the first line are ragged, and that error says more than one odd column would.
    if best and fits[best].even_lines > 0.25 and _has_numbers(splits[best]):
        return best
    return next((separator for separator, rows in splits.items() if not _starts_with_one_cell(rows)), ONE_COLUMN)


def _given_separator(spelling: str) -> str:
    separator = SPELLINGS.get(spelling.lower(), spelling.strip(" ") or spelling[:1])
    # A byte that is not UTF-8 comes from the command line as half of a surrogate pair.
    if not separator or re.search('["\r\n\ud800-\udfff]', separator):
        raise InputError(f'--separator {quote(spelling)} cannot be used; give one such as ";", tab or spaces')
    return separator


def _has_candidate(text: str) -> bool:
    return any(separator in text for separator in _CANDIDATES)


def _split(text: str, separator: str) -> list[RawRow]:
    return [row for row in DelimitedText(text, separator).raw_rows() if row.cells != [""]]


def _starts_with_one_cell(rows: list[RawRow]) -> bool:
    return not rows or len(rows[0].cells) == 1


def _fit(rows: list[RawRow]) -> _SeparatorFit:
    lines_by_width = Counter[int]()
    for row in rows:
        lines_by_width[len(row.cells)] += row.span
    width = max((width for width in lines_by_width if width > 1), key=lines_by_width.__getitem__, default=0)
    if not width:
        return _SeparatorFit(0, 0)
    cells = [cell for row in rows[-20:] if len(row.cells) == width for cell in row.cells[:50]]
    clean = sum(is_number(cell) or not _has_candidate(cell) for cell in cells)
    return _SeparatorFit(lines_by_width[width] / lines_by_width.total(), clean / max(len(cells), 1))


def _has_numbers(rows: list[RawRow]) -> bool:
    return any(is_number(cell) for row in rows if len(row.cells) > 1 for cell in row.cells)


def _is_one_column_of_numbers(lines: list[str], rows: list[RawRow]) -> bool:
    """Return whether this is one name above numbers such as 0,5 and 0,25, and not a title above two columns."""
    below = [line.strip() for line in lines[1:] if line.strip()]
    return (
        _starts_with_one_cell(rows)
        and sum(map(is_number, below)) >= 0.9 * len(below)
        and (" " not in lines[0].strip() or any("," not in line for line in below))
        and bool(below and is_number(below[0]))
    )


def _is_space_separated(lines: list[str], options: ReadOptions) -> bool:
    """Return whether spaces separate the cells. Names and sentences have spaces too, so an even width is not enough."""
    rows = _split("".join(lines), SPACES)
    if _fit(rows).even_lines < 0.7:
        return False
    [(width, _)] = Counter(len(row.cells) for row in rows).most_common(1)
    if options.columns is not None:
        return len(options.columns) == width
    if _starts_with_one_cell(rows):  # It names a single column, such as one of timestamps or addresses.
        return False
    return _has_numbers(rows) or any("  " in line.strip() or '" "' in line for line in lines)
