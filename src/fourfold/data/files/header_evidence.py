"""Judging whether a row is a header or data, from the rows under it."""

import re
from enum import Enum, auto
from itertools import pairwise

from fourfold.data.files.kinds import is_value
from fourfold.data.files.tokenizer import RawRow


class RowKind(Enum):
    """What a row looks like."""

    HEADER = auto()
    DATA = auto()
    EITHER = auto()


def classify_row(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> RowKind:
    """Return what a row looks like. A name stands out above numbers or repeating categories; a data cell does not."""
    columns = _columns(row, below, missing_words)
    if not any(values for _, values in columns):
        return RowKind.DATA if 2 * sum(map(is_value, row.filled)) > len(row.filled) else RowKind.EITHER
    cells_over_values = [cell for cell, values in columns if _are_values(values)]
    values_on_top = [cell for cell in cells_over_values if is_value(cell)]
    words_on_top = len(cells_over_values) - len(values_on_top)
    if words_on_top and words_on_top >= len(values_on_top):
        return RowKind.HEADER
    if values_on_top:
        over_fractions = any("." in value for cell, values in columns if cell.isdigit() for value in values)
        is_numbered = _are_numbered_names(values_on_top, has_other_evidence=bool(words_on_top) or over_fractions)
        return RowKind.EITHER if is_numbered else RowKind.DATA
    if _has_gaps_over_values(row, below, missing_words):
        return RowKind.DATA
    repeats = sum(cell in values for cell, values in columns)
    if 2 * repeats >= len(columns) and (len(columns) != 2 or repeats == 2 or _recurs(columns)):
        return RowKind.DATA
    categorical = sum(len(values) >= 2 * len(set(values)) > 0 for _, values in columns)
    return RowKind.HEADER if not repeats and 2 * categorical >= len(columns) > 1 else RowKind.EITHER


def _columns(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> list[tuple[str, list[str]]]:
    """Return each filled cell among the row's first few hundred, with the filled cells under it."""
    rows = [other.cells for other in below if other.cells != row.cells and len(other.cells) >= len(row.cells)]
    return [
        (cell, [cells[index] for cells in rows if cells[index] not in missing_words])
        for index, cell in enumerate(row.cells[:300])
        if cell not in missing_words
    ]


def _has_gaps_over_values(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> bool:
    """Return whether a column of numbers has no name. A header names them all, except for an index in front."""
    marked = RawRow(
        row.line, ["gap" if index and cell in missing_words else "" for index, cell in enumerate(row.cells)]
    )
    return any(_are_values(values) for _, values in _columns(marked, below, missing_words))


def _recurs(columns: list[tuple[str, list[str]]]) -> bool:
    """Return whether a cell is twice in its column. Once may be chance, as with "answer" in a column of answers."""
    return any(values.count(cell) > 1 for cell, values in columns)


def _are_values(cells: list[str]) -> bool:
    return bool(cells) and sum(map(is_value, cells)) >= 0.6 * len(cells)


def _are_numbered_names(cells: list[str], has_other_evidence: bool) -> bool:
    """Return whether these are consecutive years, or the 0, 1, 2 that pandas writes for columns without names."""
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,5}", cell) for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    are_consecutive = all(after == before + 1 for before, after in pairwise(numbers))
    return are_consecutive and (
        1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and (has_other_evidence or len(cells) > 5))
    )


def is_second_header(header: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> bool:
    """Return whether the next row holds units or further names, which would turn every column of numbers into text."""
    if len(below) < 3 or below[0].cells == header.cells or len(below[0].cells) != len(header.cells):
        return False
    columns = _columns(below[0], below[1:], missing_words)
    value_columns = [(cell, values) for cell, values in columns if _are_values(values)]
    if not value_columns or any(is_value(cell) or cell in values for cell, values in value_columns):
        return False
    return len({cell for cell, _ in value_columns}) > 1 or len(value_columns) == len(columns) < len(header.cells) - 1


def header_spellings(header: list[str], below: list[RawRow], missing_words: frozenset[str]) -> list[list[str]] | None:
    """Return the ways in which each name may be written where the header is repeated, or None if all are numbers.

    Another case counts only for names above numbers, since "male,hired" under "Male,Hired" may be a row of data.
    """
    if all(is_value(cell) for cell in header if cell):
        return None
    if not any(_are_values(values) for _, values in _columns(RawRow(0, header), below, missing_words)):
        return [[cell] for cell in header]
    return [[cell, cell.lower(), cell.upper(), cell.capitalize(), cell.title()] for cell in header]
