"""Reading a workbook's sheet as a block of text cells, which is then laid out and typed like any other."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.body import clean_rows
from fourfold.data.files.header import SAMPLE_ROWS, find_layout
from fourfold.data.files.paths import LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.table import CellBlocks, ReadOptions
from fourfold.data.files.tokenizer import FIELDS, LINE, RawRow, cell_columns
from fourfold.errors import InputError, listing, quote, suggest

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)??r=["']([A-Za-z]+)(\d+)["'][^<>/]*+>""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["']\+?(\d+)""")


def read_excel(part: LocalFile, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    """Return the data rows of the sheet that is named, or else of the one that holds a table."""
    import fastexcel

    data = part.path.read_bytes()  # The parser is handed bytes, so that the suffix does not matter.
    try:
        _check_size(data, part.name)
        book = fastexcel.read_excel(data)
        sheet = _choose_sheet(book, part, options.sheet, log)
        grid = _sheet_cells(book, sheet)
    except (InputError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # The parser's panics are no Exception, and their class cannot be imported.
        raise InputError(
            f"{part.name} is damaged, has a password or is not a workbook; save it again as .xlsx or CSV"
        ) from error
    log.unit = "row"
    log.fact("format", "Excel")
    log.fact("sheet", sheet)
    name = f"sheet {quote(sheet)} of {part.name}"
    above = min(options.header_row or 0, grid.height)
    first_rows = grid.head(SAMPLE_ROWS + above).rows()
    sample = [RawRow(number, [cell or "" for cell in row]) for number, row in enumerate(first_rows, 1)]
    layout = find_layout(sample, name, options, log)
    body = grid.with_columns(
        pl.int_range(1, grid.height + 1).alias(LINE), pl.lit(grid.width, pl.Int64).alias(FIELDS)
    ).slice(layout.start - 1)
    blocks = clean_rows([body] if body.height else [], layout, name, log)
    return CellBlocks(map(_without_midnight, blocks), layout.names, layout.unnamed, layout.headerless)


def _choose_sheet(book: "ExcelReader", part: LocalFile, wanted: str | None, log: ReadingLog) -> str:
    """Return the name of the sheet to read. Raise an InputError if it is not found, or several hold tables."""
    names = book.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {name.strip().casefold(): name for name in names}
        if sheet := known.get(wanted.strip().casefold()):
            return sheet
        raise InputError(f"--sheet {quote(wanted)} not found in {part.name}; {suggest(wanted, names)}")
    if len(names) == 1:
        return names[0]
    # A cover sheet has a line or a column of text; a table has more of both.
    ranks = {}
    for name in names:
        loaded = book.load_sheet(name, header_row=None, dtypes="string")
        has_rows = loaded.height > 1
        ranks[name] = (has_rows, loaded.visible == "visible", has_rows and loaded.width > 1)
    best = max(ranks.values())
    tables = [name for name in names if ranks[name] == best]
    if len(tables) > 1 and best[0]:
        raise InputError(f"{part.name} has tables in sheets {listing(tables)}; choose one with --sheet")
    others = [name for name in names if name != tables[0]]
    log.note(f"Sheet {quote(tables[0])} was read, and not {listing(others)}; --sheet changes that.")
    return tables[0]


def _sheet_cells(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """Return every cell as text, from the sheet's first row."""
    texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for name, text, number in zip(cell_columns(texts.width), texts, numbers, strict=True):
        if text.null_count() == len(text):  # One stray cell can make thousands of these.
            columns.append(text.cast(pl.String).alias(name))
            continue
        # As text, numbers are rounded to nine decimals.
        use_number = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        # And 1e30 is spelt out. Long codes, which are text, have digits that no float has.
        is_huge = (number.abs() >= 2.0**63).fill_null(False)
        if all(
            f"{value:.0f}" == digits for value, digits in zip(number.filter(is_huge), text.filter(is_huge), strict=True)
        ):
            use_number |= is_huge
        columns.append(number.cast(pl.String).zip_with(use_number, text).str.strip_chars().alias(name))
    return pl.DataFrame(columns)


def _without_midnight(block: pl.DataFrame) -> pl.DataFrame:
    """Return the block with columns of midnights as dates, since Excel has no dates without a time."""

    def as_dates(column: pl.Series) -> pl.Series:
        cells = column.alias("cell")  # Polars takes a name such as ^a$ for a pattern.
        is_dates = cells.null_count() < len(cells) and cells.str.contains(_MIDNIGHT).all()
        return cells.str.replace(_MIDNIGHT, "$1") if is_dates else cells

    return pl.DataFrame({column.name: as_dates(column) for column in block})


def _check_size(data: bytes, name: str) -> None:
    """Raise an InputError if the workbook would take too much memory, or BadZipFile if it misstates its size.

    The parser allocates what a file asks for, and ends the process if it cannot.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over {limits.MAX_WORKBOOK_BYTES // limits.MB:,} MB; save it as CSV")
        for member in members:
            with archive.open(member) as xml:
                if member.filename.lower().endswith("sharedstrings.xml"):
                    if any(int(count) > limits.MAX_SHEET_CELLS for count in _STRING_COUNT.findall(xml.read(limits.MB))):
                        raise zipfile.BadZipFile("it claims more strings than it can hold")
                else:
                    _check_sheet(xml, name)


def _check_sheet(xml: IO[bytes], name: str) -> None:
    """Check a sheet's extent by its cells, as the stated size counts formatted empty cells and may be wrong."""
    rows = 0
    columns = 0
    filled = 0
    for chunk in _whole_tags(xml):
        if references := _FILLED_CELL.findall(chunk):
            letters, numbers = zip(*references, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *map(_column_number, set(letters)))
            filled += len(references)
    max_cells = min(limits.MAX_SHEET_CELLS, max(limits.SPARSE_SHEET_CELLS, 100 * filled))
    if rows * columns > max_cells:
        raise InputError(
            f"a sheet of {name} spans over {max_cells:,} cells; "
            "delete stray cells far from the table, or save it as CSV"
        )


def _whole_tags(xml: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML in chunks that never end inside a tag."""
    rest = b""
    while chunk := xml.read(limits.MB):
        tags, end, after = (rest + chunk).rpartition(b">")
        rest = after[-limits.MB :]
        yield tags + end


def _column_number(letters: bytes) -> int:
    """Return the number of a column such as AB. Eight letters are already far beyond any limit."""
    digits = enumerate(reversed(letters[:8].upper()))
    return sum((letter - ord("A") + 1) * int(26**power) for power, letter in digits)
