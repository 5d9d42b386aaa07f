"""Lines of delimited text become lists of cells.

The csv module is not used because it lets an unclosed quote swallow later rows, or else refuses padding
after a quote, and because its limit on a cell's size is global.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from fourfold.data.files import limits

SPACES = " "
"""As a separator: any run of spaces and tabs."""
QUOTED = re.compile(r'[^"]*+(?:""[^"]*+)*+')


@dataclass(frozen=True)
class RawRow:
    """One row as written."""

    line: int
    cells: list[str]
    """Stripped. There are none if a quote is not closed."""
    span: int = 1
    """The number of lines that it takes."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def split_records(lines: Iterator[str], separator: str, number: int = 1) -> Iterator[RawRow]:
    """Takes from `lines` only what the records asked for so far need. `number` is that of the first."""
    for line in lines:
        if '"' in line:
            cells, span = _split_quoted(line, lines, separator)
        else:
            cells, span = line.split(None if separator == SPACES else separator) or [""], 1
        yield RawRow(number, [cell.strip() for cell in cells], span)
        number += span


@cache
def _grammar(separator: str) -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    """An opening quote, a closing quote and a bare cell. The last two capture the separator after them."""
    # Nothing here goes back over a run of spaces, or a long one would take time by its square.
    between = r"(?<![ \t])[ \t]++(?=\S)" if separator == SPACES else re.escape(separator)
    padding = r" *+" if "\t" in separator else r"[ \t]*+"
    end = rf"(?:(?P<more>{between})|\s*+\Z)"
    closing = f'"{end}' if separator == SPACES else rf'"{padding}{end}'
    bare = rf"{padding}(?P<cell>.*?)(?:(?P<more>{between})|\n?\Z)"
    return re.compile(f'{padding}"'), re.compile(closing), re.compile(bare)


def _split_quoted(line: str, lines: Iterator[str], separator: str) -> tuple[list[str], int]:
    opening, closing, bare = _grammar(separator)
    cells, span, at = [], 1, 0
    while True:
        end = None
        if opened := opening.match(line, at):
            pieces, size, start = [], 0, opened.end()
            while (inside := QUOTED.match(line, start)) and inside.end() == len(line):
                pieces.append(inside[0])
                size += len(line)
                line, start = next(lines, ""), 0
                if not line or size > limits.MAX_LINE:
                    return [], span
                span += 1
            if inside and (end := closing.match(line, inside.end())):
                cells.append("".join([*pieces, inside[0]]).replace('""', '"'))
            elif pieces:
                return [], span
        if not end:
            # Quotes that do not wrap the cell are part of its text: 5" disk, or "No" she said.
            end = bare.match(line, at)
            if not end or (opened and end["cell"].count('"') % 2):
                return [], span
            cells.append(end["cell"])
        if not end["more"]:
            return cells, span
        at = end.end()
