"""Cleaning the rows under a header of the blank rows, repeated headers, subtotals and footers among them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from fourfold.data.files.header import TableLayout
from fourfold.data.files.kinds import is_value
from fourfold.data.files.reading_log import BLANK, MAX_LISTED, ReadingLog, counted
from fourfold.data.files.tokenizer import FIELDS, LINE
from fourfold.data.files.totals import TOTAL, has_only_numbers, is_sure_total, sums_up_rows
from fourfold.errors import InputError

_AFTER_BLANK = "after_blank"
_MAX_FOOTER_ROWS = 30
_LABELLED_COLUMNS = 3
"""A row of subtotals is labelled in one of the first few columns."""
_MAX_SUBTOTALS = 10_000
_MAY_BE_A_NAME = re.compile("(?i)total|sum")
"""The labels of totals that may also be the name of a company."""
_REMARK = re.compile(
    r"(?i)(sources?|notes?|quelle|total[\w ]*) ?:|(generated|exported|printed|created) (on|by|at|from)\b"
    r"|end of (report|file|data)|\(?\d+ (rows?|records?)\b|©|```|\x1a"
)


@dataclass(frozen=True)
class _FooterRow:
    """One of the table's last rows, which may be part of a footer."""

    cells: list[str]
    fields: int
    after_blank: bool


def clean_rows(
    blocks: Iterable[pl.DataFrame], layout: TableLayout, name: str, log: ReadingLog
) -> Iterator[pl.DataFrame]:
    """Yield the data rows of blocks of stripped cells, each of which ends in the columns LINE and FIELDS."""
    width = len(layout.names)
    pending: pl.DataFrame | None = None
    was_blank = False
    is_whole_table = True
    for block in blocks:
        is_blank = _matching_rows(block, [[""]] * width)
        block = block.with_columns(is_blank.shift(1, fill_value=was_blank).alias(_AFTER_BLANK))
        was_blank = bool(is_blank[-1])
        block = _leave_out(block, is_blank, BLANK, log)
        if layout.header:
            block = _leave_out(block, _repeated_headers(block, layout.header, name, log), "repeats the header", log)
        block = _leave_out(block, _subtotals(block, width), "subtotals", log)
        # Whether a row is a footer shows only at the end, so the latest block waits for the next.
        if pending is not None and block.height >= _MAX_FOOTER_ROWS:
            yield _data_cells(pending, layout, name)
            is_whole_table = False
        elif pending is not None:
            block = pl.concat([pending, block])
        pending = block
    if pending is not None:
        footer_rows = _footer_rows(pending, width, is_whole_table)
        log.leave_out("footer or totals below the table", pending[LINE].tail(footer_rows).to_list())
        yield _data_cells(pending.head(pending.height - footer_rows), layout, name)


def _matching_rows(block: pl.DataFrame, choices: list[list[str]]) -> pl.Series:
    """Return which rows have one of the choices in each column. The first column or two rule out nearly all."""
    matches = block[FIELDS] <= len(choices)
    for position, cells in enumerate(choices):
        matches &= block.to_series(position).is_in(cells).fill_null("" in cells)
        if not matches.any():
            break
    return matches


def _repeated_headers(block: pl.DataFrame, header: list[list[str]], name: str, log: ReadingLog) -> pl.Series:
    """Return which rows repeat the header, as where files were joined.

    Raise an InputError if one does so in another order, which would put the cells under it in the wrong columns.
    """
    repeats = _matching_rows(block, header)
    width = len(header)
    if width > 2:
        names = sorted(spellings[0].lower() for spellings in header)
        any_name = list(set().union(*header))
        suspects = block.filter(_matching_rows(block, [any_name] * width) & ~repeats)
        for row in suspects.head(MAX_LISTED).iter_rows():
            if sorted((cell or "").lower() for cell in row[:width]) == names:
                raise InputError(
                    f"{log.unit} {row[width]} of {name} repeats the header in another order; "
                    "save the tables as separate files, and name their folder"
                )
    return repeats


def _subtotals(block: pl.DataFrame, width: int) -> pl.Series:
    """Return which rows are labelled as "Subtotal", or as the total of a value above, and go on with numbers only."""
    subtotals = []
    for position in range(min(width - 1, _LABELLED_COLUMNS)):
        labels = block.to_series(position)
        suspects = labels.str.contains_any(["total", "summe"], ascii_case_insensitive=True).arg_true()
        if not 0 < len(suspects) <= _MAX_SUBTOTALS:
            continue
        column_values = set(labels.drop_nulls().unique().str.to_lowercase())
        for index, row in zip(suspects, block[suspects].iter_rows(), strict=True):
            rest = [cell or "" for cell in row[position + 1 : width]]
            # A category such as "Knee total" beside "Knee" would fill its row.
            if is_sure_total(row[position], column_values) and has_only_numbers(rest) and "" in rest:
                subtotals.append(index)
    return pl.int_range(block.height, eager=True).is_in(subtotals)


def _leave_out(block: pl.DataFrame, rows: pl.Series, reason: str, log: ReadingLog) -> pl.DataFrame:
    if not rows.any():
        return block
    lines = block[LINE].filter(rows)
    log.leave_out(reason, lines.head(MAX_LISTED).to_list(), len(lines))
    return block.filter(~rows)


def _data_cells(block: pl.DataFrame, layout: TableLayout, name: str) -> pl.DataFrame:
    """Return the block's cells under their names. Raise an InputError if a row has too few fields or too many."""
    width = len(layout.names)
    # Rows need not repeat the separators that trail the header.
    min_fields = max(
        (number for number, column in enumerate(layout.names, 1) if column not in layout.unnamed), default=width
    )
    ragged = (block[FIELDS] < min_fields) | (block[FIELDS] > width)
    if ragged.any():
        line, fields = block.filter(ragged).select(LINE, FIELDS).row(0)
        fix = "quote cells that hold the separator" if fields > width else "complete or delete the line"
        raise InputError(
            f"line {line} of {name} has {counted(fields, 'field')} where the table has {width:,}; "
            f"{fix}, or check --separator"
        )
    cells = block.drop(LINE, FIELDS, _AFTER_BLANK)
    cells.columns = layout.names
    return cells


def _footer_rows(block: pl.DataFrame, width: int, is_whole_table: bool) -> int:
    """Return how many of the last rows are not data. A row that was merely cut short is not one of them."""
    if width == 1:
        return 0
    rows = [
        _FooterRow([cell or "" for cell in row[:width]], row[width + 1], row[width + 2])
        for row in block.tail(_MAX_FOOTER_ROWS).rows()
    ]
    is_double_spaced = len(rows) > 2 and all(row.after_blank for row in rows[1:])
    footer_rows = 0
    for from_end, row in enumerate(reversed(rows[1:]), 1):
        position, label = next(((position, cell) for position, cell in enumerate(row.cells) if cell), (0, ""))
        is_set_apart = row.after_blank and not is_double_spaced
        is_sparse = row.fields != width or 2 * sum(map(bool, row.cells)) <= width
        recurs = (block.to_series(position) == label).sum() > 1
        is_total = bool(TOTAL.fullmatch(label)) and not recurs and has_only_numbers(row.cells[position + 1 :])
        if is_total and _MAY_BE_A_NAME.fullmatch(label) and not is_set_apart:
            is_total = sums_up_rows(row.cells, position, block.head(block.height - from_end), is_whole_table)
        is_remark = is_sparse and _REMARK.match(" ".join(row.cells).strip())
        is_prose = row.fields == 1 and not is_value(label) and (label.count(" ") > 1 or not label[0].isalnum())
        if is_total or is_remark or is_prose:
            if footer_rows == from_end - 1 or row.after_blank:
                footer_rows = from_end
        elif not is_sparse or is_value(label) or recurs:
            break
        elif is_set_apart:
            footer_rows = from_end
    return footer_rows
