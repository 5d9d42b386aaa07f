"""Delimited text is split into rows and cells by Polars.

Polars takes only RFC 4180 with a separator of one byte, so other dialects are rewritten to that first. It pads a short
row in silence and reports no line numbers, so each row's line and number of fields are counted beside it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.files import limits
from fourfold.stats.arrays import Ints, Mask

SPACES = " "
"""As a separator, this stands for any run of spaces and tabs."""
LINE = "line"
FIELDS = "fields"
"""The columns that a block has after its cells: each row's first line, and its number of fields."""
_BATCH_CELLS = 500_000
_MAX_TRAILING_SEPARATORS = 100
_UNIT_SEPARATOR = "\x1f"
"""What Polars is given in the place of a separator that is not one byte."""
_BEFORE_SPACES = re.compile(r"(?<=\S)(?=[ \t]++\S)")


@dataclass(frozen=True)
class RawRow:
    """One row as it is written, before the table's header and width are known."""

    line: int
    cells: list[str]
    """The stripped cells. There are none if a quote is not closed."""
    span: int = 1
    """The number of lines that the row takes."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def cell_columns(width: int) -> list[str]:
    """Return the names of a block's cells. They are positions, so that no header can clash with LINE or FIELDS."""
    return [str(position) for position in range(width)]


class DelimitedText:
    """The complete rows at the start of a text that ends in a line feed. They stop at a quote that is not closed."""

    def __init__(self, text: str, separator: str, first_line: int = 1) -> None:
        self._replaced: str | None = None
        """What a unit separator inside a quoted cell was in the original text."""
        if separator == SPACES:
            text = _BEFORE_SPACES.sub(_UNIT_SEPARATOR, text)
            self._replaced = ""
        elif len(separator.encode()) > 1:
            text = text.replace(separator, _UNIT_SEPARATOR)
            self._replaced = separator
        self._separator = separator if self._replaced is None else _UNIT_SEPARATOR
        self._data = _with_standard_quotes(text, self._separator).encode()

        codes = np.frombuffer(self._data, np.uint8)
        line_ends = np.flatnonzero(codes == ord("\n"))
        separators = np.flatnonzero(codes == ord(self._separator))
        last_lines = np.arange(len(line_ends))
        if b'"' in self._data:
            is_quoted = np.logical_xor.accumulate(codes == ord('"'))
            separators = separators[~is_quoted[separators]]
            last_lines = last_lines[~is_quoted[line_ends]]
        # These two have an entry for the start of each row, and one more for the end of the last.
        self._offsets = np.concatenate([[0], line_ends[last_lines] + 1])
        self._lines = first_line + np.concatenate([[0], last_lines + 1])
        self._fields = 1 + np.diff(np.searchsorted(separators, self._offsets))

        self.height = len(last_lines)
        self.next_line = int(self._lines[-1])
        """The number of the line after the last complete row."""
        self.is_complete = bool(self._offsets[-1] == len(self._data))
        """Whether every quote is closed, so that the rows cover the whole text."""

    def is_blank(self) -> Mask:
        """Return which rows are nothing but white space."""
        is_blank = self._fields == 1
        is_blank[is_blank] = [self._bytes_of(row).isspace() for row in np.flatnonzero(is_blank)]
        return np.asarray(is_blank)

    def is_sparse(self, width: int) -> bool:
        """Return whether padding every row to this width would take far more room than the text."""
        return self.height > self._batch_rows(width)

    def raw_rows(self) -> list[RawRow]:
        """Return every row with all its cells. If a quote is not closed, a last row with no cells says where."""
        cells = [[""] for _ in range(self.height)]
        width = min(int(self._fields.max(initial=1)), limits.MAX_COLUMNS + 1)
        for rows, frame in self._read(np.flatnonzero(~self.is_blank()), width):
            for row, values in zip(rows, frame.iter_rows(), strict=True):
                fields = int(self._fields[row])
                cells[row] = [(value or "").strip() for value in values[:fields]] + [""] * (fields - width)
        raw_rows = list(map(RawRow, self._lines.tolist(), cells, np.diff(self._lines).tolist()))
        return raw_rows if self.is_complete else [*raw_rows, RawRow(self.next_line, [])]

    def blocks(self, rows: Ints, width: int) -> Iterator[pl.DataFrame]:
        """Yield these rows as frames of `width` stripped cells, then LINE and FIELDS."""
        read_width = int(np.clip(self._fields.max(initial=0), width, width + _MAX_TRAILING_SEPARATORS))
        for batch, frame in self._read(rows, read_width):
            frame = frame.select(pl.all().str.strip_chars())
            fields = self._fields[batch]
            if read_width > width:
                # Empty cells past the last column are trailing separators, not fields.
                are_empty = frame[:, width:].select(pl.all_horizontal(pl.all().fill_null("") == "")).to_series()
                fields = np.where(are_empty.to_numpy() & (fields <= read_width), np.minimum(fields, width), fields)
                frame = frame[:, :width]
            yield frame.hstack([pl.Series(LINE, self._lines[batch], pl.Int64), pl.Series(FIELDS, fields, pl.Int64)])

    def _read(self, rows: Ints, width: int) -> Iterator[tuple[Ints, pl.DataFrame]]:
        """Yield batches of these sorted rows, each with its cells, which are padded or cut to the width."""
        names = cell_columns(width)
        # A header also keeps Polars from taking a text that starts with "x^" for zlib.
        header = self._separator.join(f'"{name}"' for name in names).encode() + b"\n"
        batch_rows = self._batch_rows(width)
        for start in range(0, len(rows), batch_rows):
            batch = rows[start : start + batch_rows]
            if batch[-1] - batch[0] < len(batch):
                data = self._data[self._offsets[batch[0]] : self._offsets[batch[-1] + 1]]
            else:
                data = b"".join(map(self._bytes_of, batch))
            frame = pl.read_csv(
                header + data,
                separator=self._separator,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=True,
            )
            if self._replaced is not None:
                frame = frame.select(pl.all().str.replace_all(_UNIT_SEPARATOR, self._replaced, literal=True))
            yield batch, frame

    def _batch_rows(self, width: int) -> int:
        """Return how many rows to read at once. Full rows have a byte for each cell, so they are one batch."""
        return (2 * len(self._data) + _BATCH_CELLS) // width

    def _bytes_of(self, row: int | np.integer) -> bytes:
        return self._data[self._offsets[row] : self._offsets[row + 1]]


def _with_standard_quotes(text: str, separator: str) -> str:
    """Return the text quoted as in RFC 4180, up to and including the first quote that is not closed.

    Padding around a quoted cell is dropped. Quotes that do not wrap a cell are part of it, as in 5" disk.
    """
    if '"' not in text:
        return text
    ends = rf"\n\x{ord(separator):02x}"
    standard = rf'\A(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*(?:"(?:[^"]|"")*)?\z'
    if pl.Series([text]).str.contains(standard).item():
        return text
    # Nothing here backtracks, or a long run of spaces would take quadratic time.
    padding = " *+" if separator == "\t" else r"[ \t]*+"
    quoted = rf'{padding}(?P<quoted>"[^"]*+(?:""[^"]*+)*+"){padding}(?=[{ends}])'
    unquoted = rf'[^"{ends}]*+"[^{ends}]*+'
    pieces = []
    position = 0
    for cell in re.finditer(rf"(?<![^{ends}])(?:{quoted}|{unquoted})", text):
        pieces.append(text[position : cell.start()])
        position = cell.end()
        if cell["quoted"]:
            pieces.append(cell["quoted"])
        elif cell[0].lstrip(" \t").startswith('"') and cell[0].count('"') % 2:
            return "".join([*pieces, '"'])
        else:
            pieces.append('"' + cell[0].replace('"', '""') + '"')
    return "".join([*pieces, text[position:]])
