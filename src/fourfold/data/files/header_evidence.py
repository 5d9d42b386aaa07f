"""Whether a row looks like names or like data, judged from the rows under it."""

import re
from enum import Enum, auto
from itertools import pairwise

from fourfold.data.files.kinds import is_value
from fourfold.data.files.tokenizer import RawRow


class RowKind(Enum):
    HEADER = auto()
    DATA = auto()
    EITHER = auto()


def classify_row(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> RowKind:
    """A name stands out above numbers, and above categories that repeat; a data cell does not."""
    columns = _columns(row, below, missing_words)
    if not any(values for _, values in columns):
        return RowKind.DATA if 2 * sum(map(is_value, row.filled)) > len(row.filled) else RowKind.EITHER
    over_values = [cell for cell, values in columns if _are_values(values)]
    values_on_top = [cell for cell in over_values if is_value(cell)]
    words = len(over_values) - len(values_on_top)
    if words and words >= len(values_on_top):
        return RowKind.HEADER
    if values_on_top:
        fractions = any("." in value for cell, values in columns if cell.isdigit() for value in values)
        numbered = _are_numbered_names(values_on_top, supported=bool(words) or fractions)
        return RowKind.EITHER if numbered else RowKind.DATA
    if _has_gaps_over_values(row, below, missing_words):
        return RowKind.DATA
    repeats = sum(cell in values for cell, values in columns)
    if 2 * repeats >= len(columns) and (len(columns) != 2 or repeats == 2 or _recurs(columns)):
        return RowKind.DATA
    categories = sum(len(values) >= 2 * len(set(values)) > 0 for _, values in columns)
    return RowKind.HEADER if not repeats and 2 * categories >= len(columns) > 1 else RowKind.EITHER


def _columns(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> list[tuple[str, list[str]]]:
    """Each filled cell of the row (of its first few hundred), with the filled cells under it."""
    rows = [other.cells for other in below if other.cells != row.cells and len(other.cells) >= len(row.cells)]
    return [
        (cell, [cells[index] for cells in rows if cells[index] not in missing_words])
        for index, cell in enumerate(row.cells[:300])
        if cell not in missing_words
    ]


def _has_gaps_over_values(row: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> bool:
    """A header names its columns of numbers, except for an index in front."""
    marked = RawRow(
        row.line, ["gap" if index and cell in missing_words else "" for index, cell in enumerate(row.cells)]
    )
    return any(_are_values(values) for _, values in _columns(marked, below, missing_words))


def _recurs(columns: list[tuple[str, list[str]]]) -> bool:
    """Once may be chance, as with the word "answer" in a column of answers."""
    return any(values.count(cell) > 1 for cell, values in columns)


def _are_values(cells: list[str]) -> bool:
    return bool(cells) and sum(map(is_value, cells)) >= 0.6 * len(cells)


def _are_numbered_names(cells: list[str], supported: bool) -> bool:
    """Years in a row, or the 0, 1, 2 that pandas writes for columns without names."""
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,5}", cell) for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    in_a_row = all(after == before + 1 for before, after in pairwise(numbers))
    return in_a_row and (1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and (supported or len(cells) > 5)))


def is_second_header(header: RawRow, below: list[RawRow], missing_words: frozenset[str]) -> bool:
    """A row of units or of further names would turn every column of numbers into text."""
    if len(below) < 3 or below[0].cells == header.cells or len(below[0].cells) != len(header.cells):
        return False
    columns = _columns(below[0], below[1:], missing_words)
    tops = [(cell, values) for cell, values in columns if _are_values(values)]
    if not tops or any(is_value(cell) or cell in values for cell, values in tops):
        return False
    return len({cell for cell, _ in tops}) > 1 or len(tops) == len(columns) < len(header.cells) - 1


def spellings(header: list[str], below: list[RawRow], missing_words: frozenset[str]) -> list[list[str]] | None:
    """Only names above numbers rule out that "male,hired" under "Male,Hired" is a row of data."""
    if all(is_value(cell) for cell in header if cell):
        return None
    if not any(_are_values(values) for _, values in _columns(RawRow(0, header), below, missing_words)):
        return [[cell] for cell in header]
    return [[cell, cell.lower(), cell.upper(), cell.capitalize(), cell.title()] for cell in header]
