"""Where a table starts and what its columns are called, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.data.files import limits
from fourfold.data.files.header_evidence import RowKind, classify_row, is_second_header, spellings
from fourfold.data.files.kinds import MISSING_IN_NUMBERS, is_value
from fourfold.data.files.reading_log import BLANK, ReadingLog, counted
from fourfold.data.files.table import ReadOptions
from fourfold.data.files.tokenizer import RawRow
from fourfold.errors import InputError, listing, quote

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 50
MAX_DETAIL_ROWS = 10
DETAIL = re.compile(r".*:|#.*")  # how a line of export details starts
CAPTION = re.compile(r"[^\W\d][^:]{0,30}:( |$)")  # "Run by:", with or without the rest
RULE = re.compile(r"[-–—=:+ ]+")  # under the header in Markdown and in the output of database shells


@dataclass(frozen=True)
class TableLayout:
    names: list[str]
    start: int
    """The first line after the header and titles."""
    header: list[list[str]] | None
    """The ways in which each name may be written, to know the header again further down."""
    unnamed: frozenset[str]
    headerless: bool
    """There is neither a header nor --columns."""


def find_layout(records: list[RawRow], name: str, options: ReadOptions, log: ReadingLog) -> TableLayout:
    rows = [record for record in records if record.filled and record.line >= (options.header_row or 1)]
    if options.header_row and not (rows and rows[0].line == options.header_row):
        raise empty_header_row(options.header_row, name, log)
    if not rows:
        raise InputError(f"{name} has only empty cells; export it again")
    missing_words = MISSING_IN_NUMBERS | {"", *(options.missing or ())}
    width = _usual_width(rows)
    limits.check_width(name, width)
    top = 0 if options.header_row else _top(rows, width, missing_words)
    first, below = rows[top], rows[top + 1 :]
    rule = below.pop(0) if below and width > 1 and _is_rule(below[0], first) else None
    looks = RowKind.HEADER if options.header_row else classify_row(first, below, missing_words)
    if rule and looks is RowKind.DATA:
        below.insert(0, rule)
    if any(first.cells[width:]) or (len(first.cells) < width and not _fits(first, below)):
        width = len(first.cells)  # so the rows that differ from it are reported as ragged
    cells = (first.cells + [""] * width)[:width]
    has_header = looks is not RowKind.DATA
    if options.columns is not None:
        same = [cell.casefold() for cell in first.filled] == [c.strip().casefold() for c in options.columns]
        has_header = same or looks is RowKind.HEADER
    if has_header and is_second_header(first, below, missing_words):
        raise InputError(
            f"{log.unit} {below[0].line} of {name} looks like units or a second header; "
            f"if it is the header give --header-row {below[0].line}, or else delete it, "
            "or give --missing if it holds words for missing values"
        )

    above = [record for record in records if record.line < first.line]
    log.leave_out("title or comment above the table", [r.line for r in above if r.filled])
    log.leave_out(BLANK, [r.line for r in above if not r.filled])
    written = cells if has_header else [""] * width
    if options.columns is not None:
        written = _given_names(options.columns, width, [first, *below], name)
        log.fact("header", "from --columns")
        if has_header:
            log.leave_out("header, replaced by --columns", [first.line])
            log.note("The file has a header, whose names were replaced by those of --columns.")
        elif looks is RowKind.EITHER:
            log.note("The first row was read as data, as --columns was given; drop that if it is a header.")
    elif has_header:
        log.fact("header", f"{log.unit} {first.line}")
    else:
        log.fact("header", "none")
        log.note(f"No header was found, so the columns are column_1 to column_{width}; name them with --columns.")
    names = _distinct(written, log)
    headerless = not has_header and options.columns is None
    unnamed = frozenset(new for new, old in zip(names, written, strict=True) if not old and not headerless)
    start = first.line + first.span * has_header
    if rule and has_header:
        log.leave_out("only dashes, under the header", [rule.line])
        start += rule.span
    return TableLayout(
        names, start, spellings(cells, below, missing_words) if has_header else None, unnamed, headerless
    )


def empty_header_row(row: int, name: str, log: ReadingLog) -> InputError:
    return InputError(
        f"{log.unit} {row} of {name} is empty; give --header-row the number of the {log.unit} that names "
        "the columns, counted from 1"
    )


def _is_rule(row: RawRow, above: RawRow) -> bool:
    return row.line == above.line + above.span and all(map(RULE.fullmatch, row.filled))


def _usual_width(rows: list[RawRow]) -> int:
    """The commonest width. Of equals it is the wider, since titles and footers are narrow."""
    widths = Counter(len(row.cells) for row in rows)
    if len(widths) > 1:
        del widths[1]
    return max(widths, key=lambda width: (widths[width], width))


def _fits(short: RawRow, below: list[RawRow]) -> bool:
    """Whether the rows below are longer only by trailing separators."""
    return not any(any(row.cells[len(short.cells) :]) for row in below)


def _top(rows: list[RawRow], width: int, missing_words: frozenset[str]) -> int:
    """The index of the header or, without one, of the first data row."""
    full = [row for row in rows if len(row.cells) == width]
    used = sum(any(column) for column in zip(*(row.cells for row in full), strict=True))

    def is_narrow(row: RawRow) -> bool:
        return len(row.filled) < used and (len(row.cells) < width or 2 * len(row.filled) <= used)

    def is_title(row: RawRow) -> bool:
        return is_narrow(row) or len(row.cells) > width or bool(DETAIL.fullmatch(row.cells[0]))

    def is_set_apart(index: int) -> bool:
        return rows[index].line > rows[index - 1].line + rows[index - 1].span

    def follows_details(index: int) -> bool:
        """Return whether this row is a header under lines such as "Run by:, Ann, Run on:, 2024-01-31"."""
        row = rows[index]
        wide = [above for above in rows[:index] if not is_narrow(above)]
        if not wide or is_title(row) or not all(_is_details(above, row, is_set_apart(index)) for above in wide):
            return False
        looks = classify_row(row, rows[index + 1 :], missing_words)
        is_sure = is_set_apart(index) and all(any(cell.endswith(":") for cell in above.cells) for above in wide)
        return not _has_captions(row) and (looks is RowKind.HEADER or (looks is RowKind.EITHER and is_sure))

    if header := next(filter(follows_details, range(1, min(len(rows) - 1, MAX_DETAIL_ROWS))), None):
        return header
    # Any amount of title may go, provided that a header follows it.
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if is_narrow(row) or any(row.cells[width:]):
            continue
        looks = classify_row(row, rows[index + 1 :], missing_words)
        titles = rows[:index]
        if titles and looks is RowKind.HEADER and all(is_title(r) or len(r.filled) <= 2 for r in titles):
            # More rows above than below are the table itself, and this is a summary under it.
            if all(map(is_title, titles)) or (is_set_apart(index) and 2 * index < len(rows)):
                return index
        elif titles and looks is RowKind.EITHER and all(is_narrow(r) and len(r.filled) == 1 for r in titles):
            return index
        if not is_title(row) and (len(row.filled) > 2 or index >= 10):
            break
    # Otherwise only lines that cannot be rows may go: a wider one may be a header that the rows do not fit.
    top = 0
    for index, row in enumerate(rows[1:MAX_TITLE_ROWS], 1):
        previous = rows[index - 1]
        if len(previous.cells) == width and not (is_narrow(previous) and is_set_apart(index)):
            break
        is_prose = len(previous.filled) == 1 and not is_value(previous.filled[0])
        if is_prose or is_set_apart(index) or previous.cells[0].startswith("#"):
            top = index
        elif len(row.cells) == width:
            break
    return top


def _has_captions(row: RawRow) -> bool:
    return any(map(CAPTION.match, row.filled))


def _is_details(row: RawRow, header: RawRow, is_set_apart: bool) -> bool:
    """Return whether a row that is too wide for a title says who made the table below it, or when."""
    if _has_captions(row):
        return True
    # With no colons, a date or a number beside words shows that these are not the columns' names.
    values = sum(map(is_value, row.filled))
    return is_set_apart and 0 < 2 * values <= len(row.filled) <= len(header.filled) and not is_value(row.filled[0])


def _given_names(columns: Sequence[str], width: int, rows: list[RawRow], name: str) -> list[str]:
    names = [column.strip() for column in columns]
    if not all(names):
        raise InputError("--columns has an empty name; give a name for each column")
    if twice := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(f"--columns has {listing(twice)} more than once; give each column its own name")
    if len(names) > width or any(any(row.cells[len(names) : width]) for row in rows):
        raise InputError(
            f"--columns gives {counted(len(names), 'name')}, but {name} has {counted(width, 'column')}; "
            "give one name for each, or check --separator"
        )
    return names + [""] * (width - len(names))


def _distinct(written: list[str], log: ReadingLog) -> list[str]:
    names: dict[str, None] = {}
    taken, copies = set(written), Counter[str]()
    for position, cell in enumerate(written, 1):
        name = base = cell or f"column_{position}"
        while name in names or (name != cell and name in taken):
            copies[base] += 1
            name = f"{base}_{copies[base] + 1}"
        if cell and name != cell:
            log.note(f"The header repeats {quote(cell)}; column {position} was renamed {quote(name)}.")
        names[name] = None
    return list(names)
