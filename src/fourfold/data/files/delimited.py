"""CSV and its relatives become blocks of text cells.

Polars parses each block that is provably regular. Only the others are read line by line.
"""

import io
import re
import sys
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.body import FIELDS, LINE, cell_columns, clean_rows
from fourfold.data.files.formats import open_text
from fourfold.data.files.header import BLANK, SAMPLE_ROWS, empty_header_row, find_layout
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import MAX_LISTED, ReadingLog
from fourfold.data.files.separator import DECLARATION, NAMES, detect_separator
from fourfold.data.files.table import CellBlocks, ReadOptions
from fourfold.data.files.tokenizer import SPACES, RawRow, split_records
from fourfold.errors import InputError, quote

BATCH_CELLS = 500_000
"""Python's strings are large, so fewer are held at once than a block has."""


def read_delimited(part: LocalFile, encoding: str, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    with open_text(part, encoding) as text:
        above = list(islice(text, min(options.header_row or 1, sys.maxsize) - 1))
        head, whole = _head(text)
    if options.header_row and not (head and head[0].strip()):
        raise empty_header_row(options.header_row, part.name, log)
    if not any(line.strip() for line in head):
        raise InputError(f"{part.name} is empty, or starts with thousands of blank lines; export it again")
    separator = detect_separator(above[:1] if above and DECLARATION.fullmatch(above[0]) else head, options)
    log.fact("format", "TSV" if separator == "\t" else "CSV")
    log.fact("separator", NAMES.get(separator) or quote(separator))
    skip = 1 if DECLARATION.fullmatch(head[0]) else 0
    log.leave_out("names the separator", [1][:skip])
    # The lines above a given header are not split, since a title may have a stray quote.
    records = [RawRow(number, [line.strip()]) for number, line in enumerate(above, 1)]
    records += split_records(iter(head[skip:]), separator, len(above) + skip + 1)
    if not whole and len(records) > len(above) + 1:
        records.pop()  # the sample may end inside its quotes
    layout = find_layout([_closed(record, part) for record in records], part.name, options, log)

    def blocks() -> Iterator[pl.DataFrame]:
        with open_text(part, encoding) as text:
            yield from _blocks(text, separator, layout.start, len(layout.names), part, log)

    return CellBlocks(clean_rows(blocks(), layout, part.name, log), layout.names, layout.unnamed, layout.headerless)


def _head(text: io.TextIOWrapper) -> tuple[list[str], bool]:
    """The first lines, and whether they are all there is."""
    head, size, filled = [], 0, 0
    for line in islice(text, 10_000):
        head.append(line)
        size += len(line)
        filled += bool(line.strip())
        if filled >= SAMPLE_ROWS or (size > limits.MB and filled >= 5):
            break
    return head, not text.read(1)


def _closed(record: RawRow, part: LocalFile) -> RawRow:
    if not record.cells:
        raise InputError(
            f"line {record.line} of {part.name} has a quote that is not closed; "
            'close it, and write a quote inside a quoted cell as ""'
        )
    return record


def _blocks(
    text: io.TextIOWrapper, separator: str, line: int, width: int, part: LocalFile, log: ReadingLog
) -> Iterator[pl.DataFrame]:
    for _ in range(line - 1):
        text.readline()
    while block := _next_block(text):
        data = block.encode()
        lines = _count(data, "\n")
        if (frame := _parse_regular(data, separator, width, line, lines)) is not None:
            yield frame
            line += lines
            continue
        end, batch, blanks = line + lines, [], 0
        # A quoted cell may run on past the block, so the rest of the file follows it.
        source = chain(re.findall(r".*\n", block), iter(text.readline, ""))
        for record in split_records(source, separator, line):
            blanks = blanks + 1 if record.cells == [""] else 0
            if blanks > MAX_LISTED:  # the rest of a long run is only counted, since each would take a row's room
                log.counts[BLANK] += 1
            else:
                batch.append(_closed(record, part))
            line += record.span
            if batch and (line >= end or len(batch) * (width + 4) >= BATCH_CELLS):
                yield _frame(batch, width)
                batch = []
            if line >= end:
                break


def _next_block(text: io.TextIOWrapper) -> str:
    """Whole lines that end, if it can be helped, outside quotes."""
    pieces = [text.read(limits.BLOCK), text.readline()]
    if any('"' in piece for piece in pieces):
        quotes, size = sum(piece.count('"') for piece in pieces), 0
        while quotes % 2 and size < limits.BLOCK // 8 and (line := text.readline()):
            pieces.append(line)
            quotes, size = quotes + line.count('"'), size + len(line)
    block = "".join(pieces).replace("\n\ufeff", "\n").removeprefix("\ufeff")  # joined files keep their marks
    return block if not block or block.endswith("\n") else block + "\n"


def _count(data: bytes, character: str) -> int:
    """Several times faster than bytes.count."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _empty_lines(data: bytes) -> int:
    """Those outside quotes, which must be regular."""
    codes = np.frombuffer(b"\n" + data, np.uint8)
    ends = codes == ord("\n")
    quotes_before = np.searchsorted(np.flatnonzero(codes == ord('"')), np.flatnonzero(ends[:-1] & ends[1:]))
    return int(np.count_nonzero(quotes_before % 2 == 0))


def _parse_regular(data: bytes, separator: str, width: int, line: int, lines: int) -> pl.DataFrame | None:
    """The block's rows, or None unless all are empty or of the full width, and are quoted as in RFC 4180."""
    if separator == SPACES or len(separator.encode()) > 1:
        return None
    # Polars pads every short line to the full width, which can take thousands of times the block's size.
    if lines * width > 4 * len(data) + BATCH_CELLS:
        return None
    quoted = b'"' in data
    if quoted:
        mark = f"\\x{ord(separator):02x}"
        regular = rf'\A(?:(?:"(?:[^"]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        if not pl.Series([data]).cast(pl.String).str.contains(regular).item():
            return None
    names = cell_columns(width)
    try:
        # The header also keeps Polars from taking a block that starts with "x^" for zlib.
        header = separator.join(f'"{name}"' for name in names).encode() + b"\n"
        frame = pl.read_csv(header + data, separator=separator, schema=dict.fromkeys(names, pl.String))
    except pl.exceptions.PolarsError:
        return None
    # Polars refuses long rows but pads short ones, which show as too few separators.
    spare = _count(data, separator) - frame.height * (width - 1)
    if quoted:
        spare -= frame.select(_occurrences(separator).sum()).item()
    if spare and spare + _empty_lines(data) * (width - 1):
        return None
    number = pl.int_range(line, line + frame.height, dtype=pl.Int64)
    if frame.height != lines:
        number += _occurrences("\n").cum_sum().shift(1, fill_value=0)
    return frame.select(pl.all().str.strip_chars(), number.alias(LINE), pl.lit(width, pl.Int64).alias(FIELDS))


def _occurrences(character: str) -> pl.Expr:
    return pl.sum_horizontal(pl.all().str.count_matches(character, literal=True))


def _frame(records: list[RawRow], width: int) -> pl.DataFrame:
    rows = [(record.cells + [""] * width)[:width] for record in records]
    columns = dict(zip(cell_columns(width), zip(*rows, strict=True), strict=True))
    # Empty cells past the last column are trailing separators, not fields.
    fields = [len(r.cells) if any(r.cells[width:]) else min(len(r.cells), width) for r in records]
    return pl.DataFrame({**columns, LINE: [record.line for record in records], FIELDS: fields})
