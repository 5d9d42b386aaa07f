"""A path becomes a typed table."""

from pathlib import Path

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.convert import AMBIGUOUS, Decimals, conversions, decimal_mark
from fourfold.data.files.delimited import read_delimited
from fourfold.data.files.encoding import detect_encoding
from fourfold.data.files.excel import read_excel
from fourfold.data.files.formats import blame, detect_format, is_gzip
from fourfold.data.files.journal import Journal
from fourfold.data.files.jsonlines import is_json, read_json_lines
from fourfold.data.files.kinds import Census
from fourfold.data.files.parquet import scan_parquet
from fourfold.data.files.parts import Part, check_columns, find_parts, hashing
from fourfold.data.files.spool import Spool
from fourfold.data.files.table import Cells, FileTable, ReadOptions
from fourfold.errors import InputError, listing, quote

TEXT_FLAGS = {"columns", "separator", "encoding", "decimal", "missing"}
FLAGS = {
    "CSV": TEXT_FLAGS,
    "TSV": TEXT_FLAGS,
    "Excel": {"columns", "decimal", "missing", "sheet"},
    "JSON Lines": {"encoding", "decimal", "missing"},
    "Parquet": set(),
}
POINT_WRITERS = {"comma": AMBIGUOUS, "semicolon": set()}
"""By separator, what is taken to have a decimal point for want of evidence. With the others, 1.234 is."""


def read_table(path: str | Path, options: ReadOptions = ReadOptions()) -> FileTable:  # noqa: B008
    """Read a file, folder or glob of CSV, Parquet, Excel or JSON Lines. Raises only InputError."""
    journal = Journal()
    with blame(quote(path, 200)):
        parts = find_parts(path, journal)
        title = Path(path).name or Path(path).resolve().name
        title = title.encode(errors="replace").decode()  # a name in another encoding could not be stored
        name = parts[0].name if len(parts) == 1 else quote(title, 120)
        kind = _shared_format(parts)
        if len(parts) > 1:
            journal.fact("files", f"{len(parts):,}")
        with hashing(parts) as sha256:
            if kind == "Parquet":
                frame, headerless = scan_parquet(parts, name, journal), False
            else:
                frame, headerless = _read_cells(parts, kind, name, options, journal)
            _note_unused(options, journal)
            return FileTable(frame, journal.reading(title, sha256.result()), headerless)


def _shared_format(parts: list[Part]) -> str:
    examples: dict[str, Part] = {}
    for part in parts:
        with blame(part.name):
            examples.setdefault(detect_format(part), part)
    if len(examples) > 1:
        found = " and ".join(f"{part.name} is {kind}" for kind, part in examples.items())
        raise InputError(f"{found}; name one file, or a glob of one format")
    return next(iter(examples))


def _open(part: Part, kind: str, options: ReadOptions, journal: Journal) -> Cells:
    if kind == "Excel":
        return read_excel(part, options, journal)
    if is_gzip(part):
        journal.fact("compression", "gzip")
    encoding = detect_encoding(part, options.encoding, journal)
    if options.separator is None and is_json(part, encoding):
        return read_json_lines(part, encoding, journal)
    return read_delimited(part, encoding, options, journal)


def _read_cells(
    parts: list[Part], kind: str, name: str, options: ReadOptions, journal: Journal
) -> tuple[pl.LazyFrame, bool]:
    """All the parts are tallied together, so that a column has one type in all of them."""
    given = decimal_mark(options.decimal)
    census, spool = Census(options.missing), Spool()
    first, expected = parts[0], list[str]()
    unnamed: set[str] = set()
    try:
        for part in parts:
            journal.part = part.name if len(parts) > 1 else None
            with blame(part.name):
                cells = _open(part, kind, options, journal)
                found = _take(cells, part, census, spool)
            if not expected:
                first, expected = part, found
            check_columns(part, found or expected, first, expected)
            unnamed |= cells.unnamed
        if not spool.rows:
            raise InputError(f"{name} has no rows of data; if its only row is data, give --columns")
        names = _without_empty(expected, unnamed, census, journal)
        typed = conversions(names, census, _decimals(given, journal), name, journal)
        return spool.frame(names, typed), cells.headerless
    except BaseException:
        spool.discard()
        raise


def _take(cells: Cells, part: Part, census: Census, spool: Spool) -> list[str]:
    """Tally and keep one part's rows, and return its columns."""
    names = dict.fromkeys(cells.names)
    for block in cells.blocks:
        names |= dict.fromkeys(block.columns)
        limits.check_width(part.name, len(names))
        if block.height:
            folders = {key: value for key, value in part.partition.items() if key not in names}
            block = block.with_columns(pl.lit(value, pl.String).alias(key) for key, value in folders.items())
            census.add(block)
            spool.add(block)
    return list(names | dict.fromkeys(part.partition)) if names else []


def _without_empty(names: list[str], unnamed: set[str], census: Census, journal: Journal) -> list[str]:
    """Trailing separators and margins make columns with neither a name nor a value."""
    empty = {name for name in unnamed if not (census.tallies[name].kinds or census.tallies[name].missing)}
    if empty:
        journal.note(f"Columns with no name and no values were dropped ({len(empty):,}).")
    if kept := [name for name in names if name in unnamed - empty]:
        journal.note(f"Columns with no name in the header are called {listing(kept)}.")
    return [name for name in names if name not in empty]


def _decimals(given: str | None, journal: Journal) -> Decimals:
    separators = journal.facts.get("separator")
    usual = set.intersection(*(POINT_WRITERS.get(name, {"1.234"}) for name in separators or [""]))
    return Decimals(given, frozenset(usual), native=not separators)


def _note_unused(options: ReadOptions, journal: Journal) -> None:
    formats = journal.facts["format"]
    for flag, value in vars(options).items():
        if value is not None and not any(flag in FLAGS[kind] for kind in formats):
            journal.note(f"--{flag} does not apply to {formats[0]} and was not used.")
