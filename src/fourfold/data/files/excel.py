"""A workbook's sheet becomes a block of text cells, to be laid out and typed like any other."""

from typing import TYPE_CHECKING

import polars as pl

from fourfold.data.files.body import clean_rows
from fourfold.data.files.header import SAMPLE_ROWS, find_layout
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.table import CellBlocks, ReadOptions
from fourfold.data.files.tokenizer import FIELDS, LINE, RawRow, cell_columns
from fourfold.data.files.workbook import check_size
from fourfold.errors import InputError, listing, quote, suggest

if TYPE_CHECKING:
    from fastexcel import ExcelReader

MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"


def read_excel(part: LocalFile, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    import fastexcel

    data = part.path.read_bytes()  # as bytes, so that the suffix does not matter
    try:
        check_size(data, part.name)
        book = fastexcel.read_excel(data)
        sheet = _choose_sheet(book, part, options.sheet, log)
        grid = _grid(book, sheet)
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # the parser's panics are no Exception, and have no class that can be imported
        raise InputError(
            f"{part.name} is damaged, has a password or is not a workbook; save it again as .xlsx or CSV"
        ) from error
    log.unit = "row"
    log.fact("format", "Excel")
    log.fact("sheet", sheet)
    name = f"sheet {quote(sheet)} of {part.name}"
    above = min(options.header_row or 0, grid.height)
    head = [RawRow(n, [cell or "" for cell in row]) for n, row in enumerate(grid.head(SAMPLE_ROWS + above).rows(), 1)]
    layout = find_layout(head, name, options, log)
    body = grid.with_columns(
        pl.int_range(1, grid.height + 1).alias(LINE), pl.lit(grid.width, pl.Int64).alias(FIELDS)
    ).slice(layout.start - 1)
    blocks = clean_rows([body] if body.height else [], layout, name, log)
    return CellBlocks(map(_without_midnight, blocks), layout.names, layout.unnamed, layout.headerless)


def _choose_sheet(book: "ExcelReader", part: LocalFile, wanted: str | None, log: ReadingLog) -> str:
    names = book.sheet_names
    if wanted is not None:
        known = {str(n): name for n, name in enumerate(names, 1)} | {n.strip().casefold(): n for n in names}
        if sheet := known.get(wanted.strip().casefold()):
            return sheet
        raise InputError(f"--sheet {quote(wanted)} not found in {part.name}; {suggest(wanted, names)}")
    if len(names) == 1:
        return names[0]
    # A cover sheet has a line or a column of text; a table has more of both.
    ranks = {}
    for name in names:
        loaded = book.load_sheet(name, header_row=None, dtypes="string")
        ranks[name] = (loaded.height > 1, loaded.visible == "visible", loaded.height > 1 and loaded.width > 1)
    best = max(ranks.values())
    tables = [name for name in names if ranks[name] == best]
    if len(tables) > 1 and best[0]:
        raise InputError(f"{part.name} has tables in sheets {listing(tables)}; choose one with --sheet")
    others = [name for name in names if name != tables[0]]
    log.note(f"Sheet {quote(tables[0])} was read, and not {listing(others)}; --sheet changes that.")
    return tables[0]


def _grid(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """Every cell as text, from the sheet's first row."""
    texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for name, text, number in zip(cell_columns(texts.width), texts, numbers, strict=True):
        if text.null_count() == len(text):  # one stray cell can make thousands of these
            columns.append(text.cast(pl.String).alias(name))
            continue
        # As text, numbers are rounded to nine decimals.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        # And 1e30 is spelt out. Long codes, which are text, have digits that no float has.
        huge = (number.abs() >= 2.0**63).fill_null(False)
        if all(f"{value:.0f}" == digits for value, digits in zip(number.filter(huge), text.filter(huge), strict=True)):
            rounded |= huge
        columns.append(number.cast(pl.String).zip_with(rounded, text).str.strip_chars().alias(name))
    return pl.DataFrame(columns)


def _without_midnight(block: pl.DataFrame) -> pl.DataFrame:
    """Excel has no dates without a time, so a column of midnights is a column of dates."""

    def dated(column: pl.Series) -> pl.Series:
        cells = column.alias("cell")  # Polars takes a name such as ^a$ for a pattern
        is_dates = cells.null_count() < len(cells) and cells.str.contains(MIDNIGHT).all()
        return cells.str.replace(MIDNIGHT, "$1") if is_dates else cells

    return pl.DataFrame({column.name: dated(column) for column in block})
