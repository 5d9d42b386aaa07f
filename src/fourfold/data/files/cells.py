"""Files of text cells become a typed table. All the parts are tallied first, so that a column has one type in all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import polars as pl

from fourfold.data.files import limits
from fourfold.data.files.convert import AMBIGUOUS, Decimals, conversions, decimal_mark
from fourfold.data.files.delimited import read_delimited
from fourfold.data.files.encoding import detect_encoding
from fourfold.data.files.excel import read_excel
from fourfold.data.files.formats import blame, compression
from fourfold.data.files.journal import SHOWN, Journal
from fourfold.data.files.jsonlines import is_json, read_json
from fourfold.data.files.kinds import Census
from fourfold.data.files.partitions import digest, fetched
from fourfold.data.files.parts import Part, Stored, check_columns
from fourfold.data.files.spool import Spool
from fourfold.data.files.spread import Spread
from fourfold.data.files.table import Cells, Found, ReadOptions
from fourfold.errors import InputError, listing

POINT_WRITERS = {"comma": AMBIGUOUS, "semicolon": set()}
"""By separator, what is taken to have a decimal point for want of evidence. With the others, 1.234 is."""


@dataclass(frozen=True)
class _Survey:
    """What one pass over a part finds."""

    names: list[str]
    rows: int
    census: Census
    journal: Journal
    encoding: str | None
    unnamed: frozenset[str]
    headerless: bool
    digest: str


@dataclass(frozen=True)
class _Text:
    """A whole file as a stretch. Nothing is kept on a worker, so it is parsed again whenever it is read."""

    part: Stored
    rows: int
    encoding: str | None
    options: ReadOptions
    typed: Mapping[str, pl.Expr]
    """For every column of the table, in order."""

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        with fetched(self.part) as part:
            for block in _open(part, self.encoding, self.options, Journal()).blocks:
                if block.height:
                    cells = _with_folders(block, part, list(self.typed)).lazy()
                    cells = cells.select(pl.selectors.by_name(self.typed))
                    yield block.height, cells.select(self.typed[name] for name in columns)

    def vet(self, columns: Sequence[str], rows: int) -> None:
        """Do nothing, since text has been parsed once already."""

    def blame(self) -> AbstractContextManager[None]:
        return blame(self.part.name)


def read_cells(
    parts: Sequence[Stored], kind: str, name: str, options: ReadOptions, journal: Journal, spread: Spread | None
) -> Found:
    """With no `spread` the cells are kept, and so parsed only once; hashing files on this machine is then left out."""
    given = decimal_mark(options.decimal)
    census, spool = Census(options.missing), Spool()
    hashed = spread is not None or not isinstance(parts[0], Part)
    survey = partial(_survey, kind=kind, options=options, several=len(parts) > 1, hashed=hashed)
    first, expected, surveys = parts[0], list[str](), []
    try:
        found = spread(survey, parts) if spread else map(partial(survey, spool=spool), parts)
        for part, own in zip(parts, found, strict=True):
            if not expected:
                first, expected = part, own.names
            check_columns(part, own.names or expected, first, expected)
            _absorb(own, census, journal)
            surveys.append(own)
        if not any(own.rows for own in surveys):
            raise InputError(f"{name} has no rows of data; if its only row is data, give --columns")
        names = _without_empty(expected, {column for own in surveys for column in own.unnamed}, census, journal)
        typed = conversions(names, census, _decimals(given, journal), name, journal)
        digests, headerless = [own.digest for own in surveys], surveys[-1].headerless
        if spread is None:
            return Found(names, spool.frame(names, typed), [], digests, headerless)
    except BaseException:
        spool.discard()
        raise
    by_name = dict(zip(names, typed, strict=True))
    filled = ((part, own) for part, own in zip(parts, surveys, strict=True) if own.rows)
    stretches = [_Text(part, own.rows, own.encoding, options, by_name) for part, own in filled]
    return Found(names, None, stretches, digests, headerless)


def _open(part: Part, encoding: str | None, options: ReadOptions, journal: Journal) -> Cells:
    """A workbook has no encoding."""
    if encoding is None:
        return read_excel(part, options, journal)
    if options.separator is None and is_json(part, encoding):
        return read_json(part, encoding, journal)
    return read_delimited(part, encoding, options, journal)


def _survey(
    stored: Stored, kind: str, options: ReadOptions, several: bool, hashed: bool, spool: Spool | None = None
) -> _Survey:
    census, journal, rows = Census(options.missing), Journal(part=stored.name if several else None), 0
    with blame(stored.name), fetched(stored) as part:
        if packed := compression(part):
            journal.fact("compression", packed)
        encoding = None if kind == "Excel" else detect_encoding(part, options.encoding, journal)
        cells = _open(part, encoding, options, journal)
        names = dict.fromkeys(cells.names)
        for block in cells.blocks:
            names |= dict.fromkeys(block.columns)
            limits.check_width(part.name, len(names))
            if block.height:
                block = _with_folders(block, part, [key for key in part.partition if key not in names])
                rows += block.height
                census.add(block)
                if spool:
                    spool.add(block)
        found = list(names | dict.fromkeys(part.partition)) if names else []
        sha256 = digest(part) if hashed else ""
    return _Survey(found, rows, census, journal, encoding, cells.unnamed, cells.headerless, sha256)


def _with_folders(block: pl.DataFrame, part: Part, names: Sequence[str]) -> pl.DataFrame:
    """Those of these columns that the block lacks come from its key=value folders, or are missing."""
    own = set(block.columns)
    return block.with_columns(pl.lit(part.partition.get(n), pl.String).alias(n) for n in names if n not in own)


def _absorb(part: _Survey, census: Census, journal: Journal) -> None:
    """As if the part had been read with these."""
    for name, own in part.census.tallies.items():
        tally = census.tallies[name]
        tally.kinds.update(own.kinds)
        tally.missing.update(own.missing)
        tally.examples = own.examples | tally.examples
        tally.dressed |= own.dressed
    journal.unit = part.journal.unit
    journal.counts.update(part.journal.counts)
    for key, values in part.journal.facts.items():
        for value in values:
            journal.fact(key, value)
    for sentence in part.journal.notes:
        journal.note(sentence)
    for reason, places in part.journal.places.items():
        journal.places[reason] = [*journal.places[reason], *places][:SHOWN]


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
