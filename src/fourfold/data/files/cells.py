"""Files of text cells become a typed table. All the parts are tallied first, so that a column has one type in all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.convert import AMBIGUOUS, DecimalHints, conversions, decimal_mark
from fourfold.data.files.delimited import read_delimited
from fourfold.data.files.encoding import detect_encoding
from fourfold.data.files.excel import read_excel
from fourfold.data.files.formats import compression, naming_errors
from fourfold.data.files.json_rows import is_json, read_json
from fourfold.data.files.kinds import TableProfile
from fourfold.data.files.partitions import local_copy, sha256_of
from fourfold.data.files.paths import DataFile, LocalFile, check_columns
from fourfold.data.files.reading_log import MAX_LISTED, ReadingLog
from fourfold.data.files.spool import Spool
from fourfold.data.files.spread import Spread
from fourfold.data.files.table import CellBlocks, ParsedTable, ReadOptions
from fourfold.errors import InputError, listing

POINT_WRITERS = {"comma": AMBIGUOUS, "semicolon": set()}
"""By separator, what is taken to have a decimal point for want of evidence. With the others, 1.234 is."""


@dataclass(frozen=True)
class _FileScan:
    """What one pass over a part finds."""

    names: list[str]
    rows: int
    profile: TableProfile
    log: ReadingLog
    encoding: str | None
    unnamed: frozenset[str]
    headerless: bool
    digest: str


@dataclass(frozen=True)
class _TextPartition:
    """A whole file as a stretch. Nothing is kept on a worker, so it is parsed again whenever it is read."""

    part: DataFile
    rows: int
    encoding: str | None
    options: ReadOptions
    typed: Mapping[str, pl.Expr]
    """For every column of the table, in order."""

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        with local_copy(self.part) as part:
            for block in _open(part, self.encoding, self.options, ReadingLog()).blocks:
                if block.height:
                    cells = _with_folders(block, part, list(self.typed)).lazy()
                    cells = cells.select(pl.selectors.by_name(self.typed))
                    yield block.height, cells.select(self.typed[name] for name in columns)

    def validate(self, columns: Sequence[str], rows: int) -> None:
        """Do nothing, since text has been parsed once already."""

    def naming_errors(self) -> AbstractContextManager[None]:
        return naming_errors(self.part.name)


def read_cells(
    parts: Sequence[DataFile], kind: str, name: str, options: ReadOptions, log: ReadingLog, spread: Spread | None
) -> ParsedTable:
    """With no `spread` the cells are kept, and so parsed only once; hashing files on this machine is then left out."""
    given = decimal_mark(options.decimal)
    profile, spool = TableProfile(options.missing), Spool()
    hashed = spread is not None or not isinstance(parts[0], LocalFile)
    survey = partial(_scan_file, kind=kind, options=options, several=len(parts) > 1, hashed=hashed)
    first, expected, surveys = parts[0], list[str](), []
    try:
        found = spread(survey, parts) if spread else map(partial(survey, spool=spool), parts)
        for part, own in zip(parts, found, strict=True):
            if not expected:
                first, expected = part, own.names
            check_columns(part, own.names or expected, first, expected)
            _absorb(own, profile, log)
            surveys.append(own)
        if not any(own.rows for own in surveys):
            raise InputError(f"{name} has no rows of data; if its only row is data, give --columns")
        names = _without_empty(expected, {column for own in surveys for column in own.unnamed}, profile, log)
        typed = conversions(names, profile, _decimals(given, log), name, log)
        digests, headerless = [own.digest for own in surveys], surveys[-1].headerless
        if spread is None:
            return ParsedTable(names, spool.frame(names, typed), [], digests, headerless)
    except BaseException:
        spool.discard()
        raise
    by_name = dict(zip(names, typed, strict=True))
    filled = ((part, own) for part, own in zip(parts, surveys, strict=True) if own.rows)
    partitions = [_TextPartition(part, own.rows, own.encoding, options, by_name) for part, own in filled]
    return ParsedTable(names, None, partitions, digests, headerless)


def _open(part: LocalFile, encoding: str | None, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    """A workbook has no encoding."""
    if encoding is None:
        return read_excel(part, options, log)
    if options.separator is None and is_json(part, encoding):
        return read_json(part, encoding, log)
    return read_delimited(part, encoding, options, log)


def _scan_file(
    stored: DataFile, kind: str, options: ReadOptions, several: bool, hashed: bool, spool: Spool | None = None
) -> _FileScan:
    profile, log, rows = TableProfile(options.missing), ReadingLog(part=stored.name if several else None), 0
    with naming_errors(stored.name), local_copy(stored) as part:
        if packed := compression(part):
            log.fact("compression", packed)
        encoding = None if kind == "Excel" else detect_encoding(part, options.encoding, log)
        cells = _open(part, encoding, options, log)
        names = dict.fromkeys(cells.names)
        for block in cells.blocks:
            names |= dict.fromkeys(block.columns)
            limits.check_width(part.name, len(names))
            if block.height:
                block = _with_folders(block, part, [key for key in part.folder_values if key not in names])
                rows += block.height
                profile.add(block)
                if spool:
                    spool.add(block)
        found = list(names | dict.fromkeys(part.folder_values)) if names else []
        sha256 = sha256_of(part) if hashed else ""
    return _FileScan(found, rows, profile, log, encoding, cells.unnamed, cells.headerless, sha256)


def _with_folders(block: pl.DataFrame, part: LocalFile, names: Sequence[str]) -> pl.DataFrame:
    """Those of these columns that the block lacks come from its key=value folders, or are missing."""
    own = set(block.columns)
    return block.with_columns(pl.lit(part.folder_values.get(n), pl.String).alias(n) for n in names if n not in own)


def _absorb(part: _FileScan, profile: TableProfile, log: ReadingLog) -> None:
    """As if the part had been read with these."""
    for name, own in part.profile.tallies.items():
        tally = profile.tallies[name]
        tally.kinds.update(own.kinds)
        tally.missing.update(own.missing)
        tally.examples = own.examples | tally.examples
        tally.needs_cleaning |= own.needs_cleaning
    log.unit = part.log.unit
    log.counts.update(part.log.counts)
    for key, values in part.log.facts.items():
        for value in values:
            log.fact(key, value)
    for sentence in part.log.notes:
        log.note(sentence)
    for reason, places in part.log.places.items():
        log.places[reason] = [*log.places[reason], *places][:MAX_LISTED]


def _without_empty(names: list[str], unnamed: set[str], profile: TableProfile, log: ReadingLog) -> list[str]:
    """Trailing separators and margins make columns with neither a name nor a value."""
    empty = {name for name in unnamed if not (profile.tallies[name].kinds or profile.tallies[name].missing)}
    if empty:
        log.note(f"Columns with no name and no values were dropped ({len(empty):,}).")
    if kept := [name for name in names if name in unnamed - empty]:
        log.note(f"Columns with no name in the header are called {listing(kept)}.")
    return [name for name in names if name not in empty]


def _decimals(given: str | None, log: ReadingLog) -> DecimalHints:
    separators = log.facts.get("separator")
    usual = set.intersection(*(POINT_WRITERS.get(name, {"1.234"}) for name in separators or [""]))
    return DecimalHints(given, frozenset(usual), native=not separators)
