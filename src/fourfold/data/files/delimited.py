"""Reading CSV and other delimited text as blocks of text cells."""

import io
import sys
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.body import clean_rows
from fourfold.data.files.encoding import open_text
from fourfold.data.files.header import SAMPLE_ROWS, empty_header_row, find_layout
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import BLANK, MAX_LISTED, ReadingLog
from fourfold.data.files.separator import DECLARATION, NAMES, detect_separator
from fourfold.data.files.table import CellBlocks, ReadOptions
from fourfold.data.files.tokenizer import DelimitedText, RawRow
from fourfold.errors import InputError, quote
from fourfold.stats.arrays import Ints

_MAX_SAMPLE_LINES = 10_000
_MIN_SAMPLE_ROWS = 5


def read_delimited(part: LocalFile, encoding: str, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    """Find the separator and the header from the first lines, and return the data rows, which are read lazily."""
    with open_text(part, encoding) as text:
        above_header = list(islice(text, min(options.header_row or 1, sys.maxsize) - 1))
        sample = _sample_lines(text)
        is_whole_file = not text.read(1)
    if options.header_row and not (sample and sample[0].strip()):
        raise empty_header_row(options.header_row, part.name, log)
    if not any(line.strip() for line in sample):
        raise InputError(f"{part.name} is empty, or starts with thousands of blank lines; export it again")

    is_declared_above = bool(above_header and DECLARATION.fullmatch(above_header[0]))
    separator = detect_separator(above_header[:1] if is_declared_above else sample, options)
    log.fact("format", "TSV" if separator == "\t" else "CSV")
    log.fact("separator", NAMES.get(separator) or quote(separator))
    first_line = len(above_header) + 1
    if DECLARATION.fullmatch(sample[0]):
        log.leave_out("names the separator", [1])
        sample = sample[1:]
        first_line += 1

    rows = DelimitedText("".join(sample), separator, first_line).raw_rows()
    if not is_whole_file and len(rows) > 1:
        rows.pop()  # The sample may end inside this row's quotes.
    if rows and not rows[-1].cells:
        raise _unclosed_quote(part, rows[-1].line)
    # The lines above a given header are not split, since a title may have a stray quote.
    titles = [RawRow(number, [line.strip()]) for number, line in enumerate(above_header, 1)]
    layout = find_layout(titles + rows, part.name, options, log)
    blocks = _read_blocks(part, encoding, separator, layout.start, len(layout.names), log)
    return CellBlocks(clean_rows(blocks, layout, part.name, log), layout.names, layout.unnamed, layout.headerless)


def _sample_lines(text: io.TextIOWrapper) -> list[str]:
    """Return enough lines to judge the layout from, each with its line feed."""
    lines = []
    size = 0
    filled = 0
    for line in islice(text, _MAX_SAMPLE_LINES):
        lines.append(line.removesuffix("\n") + "\n")
        size += len(line)
        if line.strip():
            filled += 1
        if filled >= SAMPLE_ROWS or (size > limits.MB and filled >= _MIN_SAMPLE_ROWS):
            break
    return lines


def _read_blocks(
    part: LocalFile, encoding: str, separator: str, line: int, width: int, log: ReadingLog
) -> Iterator[pl.DataFrame]:
    """Yield the rows from this line on. A row that a block ends inside is carried over to the next block."""
    unfinished = ""
    with open_text(part, encoding) as text:
        for _ in range(line - 1):
            text.readline()
        while len(unfinished) <= limits.MAX_LINE and (block := _next_block(text)):
            block = unfinished + block
            parsed = DelimitedText(block, separator, line)
            yield from parsed.blocks(_rows_to_read(parsed, width, log), width)
            unfinished = "" if parsed.is_complete else block.split("\n", parsed.next_line - line)[-1]
            line = parsed.next_line
    if unfinished:
        raise _unclosed_quote(part, line)


def _next_block(text: io.TextIOWrapper) -> str:
    """Return the next whole lines, without the byte-order marks that joined files keep."""
    block = text.read(limits.BLOCK) + text.readline()
    block = block.replace("\n\ufeff", "\n").removeprefix("\ufeff")
    return block if not block or block.endswith("\n") else block + "\n"


def _rows_to_read(parsed: DelimitedText, width: int, log: ReadingLog) -> Ints:
    """Return the rows to read. Most of a long run of blank lines is only counted, as each would take a row's room."""
    rows = np.arange(parsed.height)
    if not parsed.is_sparse(width):
        return rows
    last_filled = np.maximum.accumulate(np.where(parsed.is_blank(), -1, rows))
    kept = np.flatnonzero(rows - last_filled <= MAX_LISTED)
    if len(kept) < len(rows):
        log.counts[BLANK] += len(rows) - len(kept)
    return kept


def _unclosed_quote(part: LocalFile, line: int) -> InputError:
    return InputError(
        f"line {line} of {part.name} has a quote that is not closed; "
        'close it, and write a quote inside a quoted cell as ""'
    )
