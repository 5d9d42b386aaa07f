"""The rows under a header, without the blank rows, repeated headers, subtotals and footers among them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from fourfold.data.files.header import TableLayout
from fourfold.data.files.kinds import MISSING_IN_NUMBERS, is_value
from fourfold.data.files.reading_log import BLANK, MAX_LISTED, ReadingLog, counted
from fourfold.data.files.tokenizer import FIELDS, LINE
from fourfold.data.files.totals import TOTAL, is_sure_total
from fourfold.errors import InputError

AFTER_BLANK = "after_blank"
MAX_FOOTER_ROWS = 30
_LABELLED_COLUMNS = 3
"""A row of subtotals is labelled in one of the first few columns."""
_MAX_SUBTOTALS = 10_000
_MAY_BE_A_NAME = re.compile("(?i)total|sum")
_MIN_FLAGS = 10
"""Fewer numbers than this may all be 0 or 1 by chance."""
REMARK = re.compile(
    r"(?i)(sources?|notes?|quelle|total[\w ]*) ?:|(generated|exported|printed|created) (on|by|at|from)\b"
    r"|end of (report|file|data)|\(?\d+ (rows?|records?)\b|©|```|\x1a"
)


@dataclass(frozen=True)
class _FooterRow:
    cells: list[str]
    fields: int
    after_blank: bool


def clean_rows(
    blocks: Iterable[pl.DataFrame], layout: TableLayout, name: str, log: ReadingLog
) -> Iterator[pl.DataFrame]:
    """Blocks of stripped cells, each row with its LINE and number of FIELDS, become blocks of data rows."""
    width = len(layout.names)
    held: pl.DataFrame | None = None
    was_blank = False
    is_whole = True
    for block in blocks:
        blank = _matches(block, [[""]] * width)
        block = block.with_columns(blank.shift(1, fill_value=was_blank).alias(AFTER_BLANK))
        was_blank = bool(blank[-1])
        block = _without(block, blank, BLANK, log)
        if layout.header:
            block = _without(block, _repeats(block, layout.header, name, log), "repeats the header", log)
        block = _without(block, _subtotals(block, width), "subtotals", log)
        # Whether a row is a footer shows only at the end, so the latest block waits for the next.
        if held is not None and block.height >= MAX_FOOTER_ROWS:
            yield _regular(held, layout, name)
            is_whole = False
        elif held is not None:
            block = pl.concat([held, block])
        held = block
    if held is not None:
        count = _footer_rows(held, width, is_whole)
        log.leave_out("footer or totals below the table", held[LINE].tail(count).to_list())
        yield _regular(held.head(held.height - count), layout, name)


def _matches(block: pl.DataFrame, choices: list[list[str]]) -> pl.Series:
    """Which rows have one of its choices in each column. The first column or two rule out nearly all."""
    same = block[FIELDS] <= len(choices)
    for position, cells in enumerate(choices):
        same &= block.to_series(position).is_in(cells).fill_null("" in cells)
        if not same.any():
            break
    return same


def _repeats(block: pl.DataFrame, header: list[list[str]], name: str, log: ReadingLog) -> pl.Series:
    """The header again, as where files were joined. In another order, it would put cells in the wrong columns."""
    repeats, width = _matches(block, header), len(header)
    if width > 2:
        names, any_name = sorted(own[0].lower() for own in header), list(set().union(*header))
        for row in block.filter(_matches(block, [any_name] * width) & ~repeats).head(MAX_LISTED).iter_rows():
            if sorted((cell or "").lower() for cell in row[:width]) == names:
                raise InputError(
                    f"{log.unit} {row[width]} of {name} repeats the header in another order; "
                    "save the tables as separate files, and name their folder"
                )
    return repeats


def _subtotals(block: pl.DataFrame, width: int) -> pl.Series:
    """Return which rows are labelled as "Subtotal", or as the total of a value above, and go on with numbers only."""
    found = []
    for position in range(min(width - 1, _LABELLED_COLUMNS)):
        labels = block.to_series(position)
        suspects = labels.str.contains_any(["total", "summe"], ascii_case_insensitive=True).arg_true()
        if not 0 < len(suspects) <= _MAX_SUBTOTALS:
            continue
        others = set(labels.drop_nulls().unique().str.to_lowercase())
        for number, row in zip(suspects, block[suspects].iter_rows(), strict=True):
            rest = [cell or "" for cell in row[position + 1 : width]]
            # A category such as "Knee total" beside "Knee" would fill its row.
            if is_sure_total(row[position], others) and _only_numbers(rest) and "" in rest:
                found.append(number)
    return pl.int_range(block.height, eager=True).is_in(found)


def _without(block: pl.DataFrame, rows: pl.Series, reason: str, log: ReadingLog) -> pl.DataFrame:
    if not rows.any():
        return block
    lines = block[LINE].filter(rows)
    log.leave_out(reason, lines.head(MAX_LISTED).to_list(), len(lines))
    return block.filter(~rows)


def _regular(block: pl.DataFrame, layout: TableLayout, name: str) -> pl.DataFrame:
    width = len(layout.names)
    # Rows need not repeat the separators that trail the header.
    least = max((n for n, column in enumerate(layout.names, 1) if column not in layout.unnamed), default=width)
    ragged = (block[FIELDS] < least) | (block[FIELDS] > width)
    if ragged.any():
        line, fields = block.filter(ragged).select(LINE, FIELDS).row(0)
        fix = "quote cells that hold the separator" if fields > width else "complete or delete the line"
        raise InputError(
            f"line {line} of {name} has {counted(fields, 'field')} where the table has {width:,}; "
            f"{fix}, or check --separator"
        )
    cells = block.drop(LINE, FIELDS, AFTER_BLANK)
    cells.columns = layout.names
    return cells


def _footer_rows(block: pl.DataFrame, width: int, is_whole: bool) -> int:
    """Return how many of the last rows are not data. A row that was merely cut short is not one of them.

    With `is_whole`, the block holds every row of the table.
    """
    if width == 1:
        return 0
    rows = [
        _FooterRow([cell or "" for cell in row[:width]], row[width + 1], row[width + 2])
        for row in block.tail(MAX_FOOTER_ROWS).rows()
    ]
    double_spaced = len(rows) > 2 and all(row.after_blank for row in rows[1:])
    count = 0
    for taken, row in enumerate(reversed(rows[1:]), 1):
        position, first = next(((n, cell) for n, cell in enumerate(row.cells) if cell), (0, ""))
        filled = sum(map(bool, row.cells))
        sparse = row.fields != width or 2 * filled <= width
        recurs = (block.to_series(position) == first).sum() > 1
        is_total = bool(TOTAL.fullmatch(first)) and not recurs and _only_numbers(row.cells[position + 1 :])
        if is_total and _MAY_BE_A_NAME.fullmatch(first) and (double_spaced or not row.after_blank):
            is_total = _sums_up(row.cells, position, block.head(block.height - taken), is_whole)
        is_remark = sparse and REMARK.match(" ".join(row.cells).strip())
        is_prose = row.fields == 1 and not is_value(first) and (first.count(" ") > 1 or not first[0].isalnum())
        if is_total or is_remark or is_prose:
            count = taken if count == taken - 1 or row.after_blank else count
        elif not sparse or is_value(first) or recurs:
            break
        elif row.after_blank and not double_spaced:
            count = taken
    return count


def _sums_up(cells: list[str], label: int, above: pl.DataFrame, is_whole: bool) -> bool:
    """Return whether a row labelled Total is unlike the rows above it, as that of a company so named would not be."""
    for position, cell in enumerate(cells):
        column = above.to_series(position).fill_null("")
        if not cell.strip("-"):
            if not column.is_in(sorted({"", *MISSING_IN_NUMBERS})).any():
                return True
        elif position != label and any(_is_sum(cell, column, mark, is_whole) for mark in ".,"):
            return True
    return False


def _is_sum(cell: str, column: pl.Series, mark: str, is_whole: bool) -> bool:
    """Return whether the cell is the column's sum, or its share of 1s, if it has this decimal mark."""
    digits = pl.concat([pl.Series([cell]), column]).str.replace_all(f"[^-0-9{mark}]", "").str.replace(",", ".")
    numbers = digits.cast(pl.Float64, strict=False)
    value, others = numbers[0], numbers.slice(1).drop_nulls()
    if value is None or not (others != 0).any():
        return False
    if len(others) >= _MIN_FLAGS and others.is_in([0.0, 1.0]).all():
        return value not in (0, 1)
    if len(others) > 1 and (others == value).any():
        return False
    total = float(others.sum())
    # Each cell may be rounded as the total is.
    rounding = 0.5 * 10.0 ** -len(digits[0].partition(".")[2]) if "." in digits[0] else 0.0
    if not is_whole:
        return bool(abs(value) >= abs(total) and abs(value) > max(abs(others)))
    return bool(abs(value - total) <= rounding * len(others) ** 0.5 + 1e-9 * abs(total))


def _only_numbers(cells: list[str]) -> bool:
    """A totals row has no categories."""
    return any(cells) and all(is_value(cell) or not cell.strip("-") for cell in cells)
