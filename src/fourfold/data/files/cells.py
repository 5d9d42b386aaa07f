"""Typing the formats whose cells arrive as text: delimited text, JSON and Excel.

All the parts are profiled first, so that a column has one type in all of them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.contents import local_copy, sha256_of
from fourfold.data.files.convert import AMBIGUOUS, DecimalHints, decimal_mark, type_expressions
from fourfold.data.files.delimited import read_delimited
from fourfold.data.files.encoding import detect_encoding
from fourfold.data.files.excel import read_excel
from fourfold.data.files.formats import compression, naming_errors
from fourfold.data.files.json_rows import is_json, read_json
from fourfold.data.files.kinds import TableProfile
from fourfold.data.files.partitions import ParallelMap
from fourfold.data.files.paths import DataFile, LocalFile, check_columns
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.spool import Spool
from fourfold.data.files.table import CellBlocks, ParsedTable, ReadOptions
from fourfold.errors import InputError, listing

_POINT_KINDS = {"comma": AMBIGUOUS, "semicolon": set()}
"""By separator, the kinds of number taken to have a decimal point for want of evidence. With the others, 1.234 is."""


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
    """A whole file as one `Partition`. Nothing is kept on a worker, so it is parsed again whenever it is read."""

    part: DataFile
    rows: int
    encoding: str | None
    options: ReadOptions
    expressions: Mapping[str, pl.Expr]
    """The expression that types each column of the table, in order."""

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        with local_copy(self.part) as part:
            for block in _open_cells(part, self.encoding, self.options, ReadingLog()).blocks:
                if block.height:
                    cells = _with_folder_values(block, part, list(self.expressions)).lazy()
                    cells = cells.select(pl.selectors.by_name(self.expressions))
                    yield block.height, cells.select(self.expressions[name] for name in columns)

    def validate(self, columns: Sequence[str], rows: int) -> None:
        """Do nothing, since text has been parsed once already."""

    def naming_errors(self) -> AbstractContextManager[None]:
        return naming_errors(self.part.name)


def read_cells(
    parts: Sequence[DataFile],
    file_format: str,
    name: str,
    options: ReadOptions,
    log: ReadingLog,
    map_parts: ParallelMap | None,
) -> ParsedTable:
    """Return the parts as one typed table.

    With no `map_parts` the cells are kept, and so parsed only once, and files on this machine are left to the caller to
    hash. With one, the table is only its partitions.
    """
    given_mark = decimal_mark(options.decimal)
    profile = TableProfile(options.missing)
    spool = Spool()
    scan_file = partial(
        _scan_file,
        file_format=file_format,
        options=options,
        is_one_of_several=len(parts) > 1,
        with_digest=map_parts is not None or not isinstance(parts[0], LocalFile),
    )
    first_part = parts[0]
    names: list[str] = []
    scans = []
    try:
        results = map_parts(scan_file, parts) if map_parts else map(partial(scan_file, spool=spool), parts)
        for part, scan in zip(parts, results, strict=True):
            if not names:
                first_part = part
                names = scan.names
            check_columns(part, scan.names or names, first_part, names)
            profile.merge(scan.profile)
            log.merge(scan.log)
            scans.append(scan)
        if not any(scan.rows for scan in scans):
            raise InputError(f"{name} has no rows of data; if its only row is data, give --columns")
        names = _without_empty_columns(names, {column for scan in scans for column in scan.unnamed}, profile, log)
        expressions = type_expressions(names, profile, _decimal_hints(given_mark, log), name, log)
        digests = [scan.digest for scan in scans]
        if map_parts is None:
            return ParsedTable(names, spool.frame(names, expressions), [], digests, scans[-1].headerless)
    except BaseException:
        spool.discard()
        raise
    by_name = dict(zip(names, expressions, strict=True))
    partitions = [
        _TextPartition(part, scan.rows, scan.encoding, options, by_name)
        for part, scan in zip(parts, scans, strict=True)
        if scan.rows
    ]
    return ParsedTable(names, None, partitions, digests, scans[-1].headerless)


def _open_cells(part: LocalFile, encoding: str | None, options: ReadOptions, log: ReadingLog) -> CellBlocks:
    """Return the cells of a file. One with no encoding is a workbook."""
    if encoding is None:
        return read_excel(part, options, log)
    if options.separator is None and is_json(part, encoding):
        return read_json(part, encoding, log)
    return read_delimited(part, encoding, options, log)


def _scan_file(
    file: DataFile,
    file_format: str,
    options: ReadOptions,
    is_one_of_several: bool,
    with_digest: bool,
    spool: Spool | None = None,
) -> _FileScan:
    """Parse and profile one part, and keep its cells in the spool if there is one."""
    profile = TableProfile(options.missing)
    log = ReadingLog(part=file.name if is_one_of_several else None)
    rows = 0
    with naming_errors(file.name), local_copy(file) as part:
        if packed := compression(part):
            log.fact("compression", packed)
        encoding = None if file_format == "Excel" else detect_encoding(part, options.encoding, log)
        cells = _open_cells(part, encoding, options, log)
        names = dict.fromkeys(cells.names)
        for block in cells.blocks:
            names |= dict.fromkeys(block.columns)
            limits.check_width(part.name, len(names))
            if block.height:
                block = _with_folder_values(block, part, [key for key in part.folder_values if key not in names])
                rows += block.height
                profile.add(block)
                if spool:
                    spool.add(block)
        all_names = list(names | dict.fromkeys(part.folder_values)) if names else []
        digest = sha256_of(part) if with_digest else ""
    return _FileScan(all_names, rows, profile, log, encoding, cells.unnamed, cells.headerless, digest)


def _with_folder_values(block: pl.DataFrame, part: LocalFile, names: Sequence[str]) -> pl.DataFrame:
    """Return the block with those of these columns that it lacks, from its key=value folders or else as missing."""
    present = set(block.columns)
    return block.with_columns(
        pl.lit(part.folder_values.get(name), pl.String).alias(name) for name in names if name not in present
    )


def _without_empty_columns(names: list[str], unnamed: set[str], profile: TableProfile, log: ReadingLog) -> list[str]:
    """Return the names without the columns that have neither name nor value, as trailing separators make them."""
    empty = {name for name in unnamed if not (profile.columns[name].kinds or profile.columns[name].missing)}
    if empty:
        log.note(f"Columns with no name and no values were dropped ({len(empty):,}).")
    if kept := [name for name in names if name in unnamed - empty]:
        log.note(f"Columns with no name in the header are called {listing(kept)}.")
    return [name for name in names if name not in empty]


def _decimal_hints(given_mark: str | None, log: ReadingLog) -> DecimalHints:
    separators = log.facts.get("separator")
    point_kinds = set.intersection(*(_POINT_KINDS.get(name, {"1.234"}) for name in separators or [""]))
    return DecimalHints(given_mark, frozenset(point_kinds), has_native_numbers=not separators)
