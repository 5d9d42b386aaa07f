"""Parquet files become one scan, or stretches of rows, with their own types."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import polars as pl

from fourfold.data.files import limits, s3
from fourfold.data.files.convert import AMBIGUOUS, DecimalHints, conversions
from fourfold.data.files.formats import naming_errors
from fourfold.data.files.kinds import TableProfile
from fourfold.data.files.partitions import PARTITION_ROWS, require_unchanged, sha256_of
from fourfold.data.files.paths import DataFile, LocalFile, check_columns
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.spread import Spread
from fourfold.data.files.table import ParsedTable
from fourfold.errors import InputError, quote

_FETCHED_ROWS = 250_000


@dataclass(frozen=True)
class _Footer:
    schema: pl.Schema
    rows: int
    digest: str


@dataclass(frozen=True)
class _ParquetPartition:
    """A stretch of one file."""

    part: DataFile
    start: int
    rows: int
    folders: Mapping[str, Any]
    """The values of the columns that the file itself lacks."""
    schema: pl.Schema
    """The table's."""

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        own = [name for name in columns if name not in self.folders]
        given = [pl.lit(self.folders[n], self.schema[n]).alias(n) for n in columns if n in self.folders]
        typed = [pl.nth(place).cast(self.schema[name]) for place, name in enumerate(columns)]
        for rows, block in self._stored(own):
            yield rows, block.with_columns(given).select(pl.selectors.by_name(columns)).select(typed)

    def validate(self, columns: Sequence[str], rows: int) -> None:
        if isinstance(self.part, LocalFile) and rows > 0:
            own = [name for name in columns if name not in self.folders]
            with self.naming_errors():
                _vet_pages(require_unchanged(self.part), own, self.start, self.start + min(rows, self.rows))

    def _stored(self, columns: list[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        if not columns:
            yield self.rows, pl.LazyFrame(height=self.rows)
        elif isinstance(self.part, LocalFile):
            self.validate(columns, self.rows)
            yield self.rows, _scan([require_unchanged(self.part)]).slice(self.start, self.rows)
        else:
            with s3.open_object(self.part) as file:
                for batch in _fetch(file, columns, self.start, self.start + self.rows):
                    yield len(batch), pl.DataFrame(batch).lazy()

    def naming_errors(self) -> AbstractContextManager[None]:
        return _naming_errors(self.part)


def read_parquet(parts: Sequence[DataFile], name: str, log: ReadingLog, each: Spread, here: bool) -> ParsedTable:
    """`here` asks for one scan of all the files, which are then on this machine, and leaves their hashing out."""
    log.fact("format", "Parquet")
    decode = here and sum(part.size or 0 for part in parts) <= limits.CHECKED_PARQUET_BYTES
    footers = each(partial(_describe, decode=decode, hashed=not here), parts)
    if not sum(footer.rows for footer in footers):
        raise InputError(f"{name} has no rows; export it again with its data")
    if isinstance(parts[0], s3.S3Object):
        log.fact("hashed", "each object's ETag and Parquet footer")
    check_schemas(parts, [footer.schema for footer in footers])
    folder_columns = typed_folder_values(parts, name, log)
    scans = []
    for (schema, _), run in groupby(range(len(parts)), key=lambda n: (footers[n].schema, parts[n].folder_values)):
        members = list(run)
        values = [pl.lit(c[members[0]], c.dtype).alias(c.name) for c in folder_columns if c.name not in schema]
        files = [part for n in members if isinstance(part := parts[n], LocalFile)]
        scans.append((_scan(files) if here else pl.LazyFrame(schema=schema)).with_columns(values))
    whole = scans[0] if len(scans) == 1 else pl.concat(scans, how="diagonal_relaxed")
    schema, partitions = whole.collect_schema(), []
    for n, (part, footer) in enumerate(zip(parts, footers, strict=True)):
        folders = {column.name: column[n] for column in folder_columns if column.name not in footer.schema}
        for start in range(0, footer.rows, PARTITION_ROWS):
            partitions.append(_ParquetPartition(part, start, min(PARTITION_ROWS, footer.rows - start), folders, schema))
    return ParsedTable(schema.names(), whole if here else None, partitions, [footer.digest for footer in footers])


def _scan(parts: Sequence[LocalFile]) -> pl.LazyFrame:
    return pl.scan_parquet([part.path for part in parts], glob=False, hive_partitioning=False)


def _fetch(file: Any, columns: list[str], start: int, stop: int) -> Iterator[Any]:
    """Arrow batches of these rows. Only their row groups and columns are downloaded, a group at a time."""
    import pyarrow.parquet

    stored, at = pyarrow.parquet.ParquetFile(file, pre_buffer=True), 0
    for group in range(stored.num_row_groups):
        rows = stored.metadata.row_group(group).num_rows
        if at + rows <= start or at >= stop:
            at += rows
            continue
        for batch in stored.iter_batches(_FETCHED_ROWS, [group], columns):
            first, last = max(start - at, 0), min(stop - at, len(batch))
            at += len(batch)
            if first < last:
                yield batch.slice(first, last - first)


@contextmanager
def _naming_errors(part: DataFile) -> Iterator[None]:
    with naming_errors(part.name):
        try:
            yield
        except (InputError, PermissionError):
            raise
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
            raise InputError(f"{part.name} is damaged or incomplete Parquet; copy or export it again") from error


def _describe(part: DataFile, decode: bool, hashed: bool) -> _Footer:
    with _naming_errors(part):
        if isinstance(part, s3.S3Object):
            return _describe_object(part)
        scan = _scan([require_unchanged(part)])
        schema = scan.collect_schema()
        limits.check_width(part.name, len(schema))
        rows = scan.select(pl.len()).collect().item()
        if decode:
            _vet_pages(part, schema.names(), 0, rows)
            # Where the decoder panics, the batches just stop.
            if sum(batch.height for batch in scan.collect_batches()) != rows:
                raise ValueError("fewer rows than the footer says")
        return _Footer(schema, rows, sha256_of(part) if hashed else "")


def _vet_pages(part: LocalFile, columns: Sequence[str], start: int, stop: int) -> None:
    """Have Arrow decode these columns in the row groups of these rows, once, before Polars does.

    Polars believes a page's sizes, and ends the process if they are absurd. Arrow raises an OSError.
    """
    import pyarrow.parquet

    status = part.path.stat()
    vetted = _vetted(part.path, status.st_size, status.st_mtime_ns)
    # Arrow's other errors are for types that only Polars has, such as integers of 128 bits.
    with suppress(pyarrow.ArrowException), pyarrow.OSFile(str(part.path)) as file:
        footer = pyarrow.parquet.read_metadata(file)
        ends = list(accumulate(footer.row_group(group).num_rows for group in range(footer.num_row_groups)))
        texts = [field.name for field in footer.schema.to_arrow_schema() if "string" in str(field.type)[:12]]
        stored = pyarrow.parquet.ParquetFile(
            file, metadata=footer, read_dictionary=texts, page_checksum_verification=True
        )
        for group in range(bisect_right(ends, start), min(bisect_left(ends, stop) + 1, len(ends))):
            if wanted := [name for name in columns if (group, name) not in vetted]:
                for _ in stored.iter_batches(_FETCHED_ROWS, [group], wanted):
                    pass
                vetted.update((group, name) for name in wanted)


@lru_cache(maxsize=limits.MAX_FILES)
def _vetted(path: Path, size: int, modified: int) -> set[tuple[int, str]]:
    """Return the row groups and columns that this process has found sound in this version of a file."""
    return set()


def _describe_object(part: s3.S3Object) -> _Footer:
    """The store has hashed the bytes already, so they are not all downloaded for that."""
    import pyarrow.parquet

    with s3.open_object(part) as file:
        stored = pyarrow.parquet.ParquetFile(file)
        limits.check_width(part.name, len(stored.schema_arrow))
        size = stored.metadata.serialized_size
        marks = file.metadata().get("ETag", b"") + file.read_at(size, part.size - size - len(b"sizePAR1"))
        schema = pl.DataFrame(stored.schema_arrow.empty_table()).schema
        return _Footer(schema, stored.metadata.num_rows, hashlib.sha256(marks).hexdigest())


def check_schemas(parts: Sequence[DataFile], schemas: list[pl.Schema]) -> None:
    """A column that is all null in one part has no type there, and takes that of the others."""
    seen: dict[str, tuple[DataFile, pl.DataType]] = {}
    for part, schema in zip(parts, schemas, strict=True):
        check_columns(part, [*schema, *part.folder_values], parts[0], [*schemas[0], *parts[0].folder_values])
        for column, dtype in schema.items():
            if dtype == pl.Null:
                continue
            first, expected = seen.setdefault(column, (part, dtype))
            if dtype == expected or all(kind.is_numeric() for kind in (dtype, expected)):
                continue
            raise InputError(
                f"column {quote(column)} is {dtype} in {part.name} but {expected} in {first.name}; "
                "write the parts with the same types"
            )


def typed_folder_values(parts: Sequence[DataFile], name: str, log: ReadingLog) -> pl.DataFrame:
    """A row of typed key=value folder values for each part."""
    keys = list(dict.fromkeys(key for part in parts for key in part.folder_values))
    cells = pl.DataFrame([pl.Series(key, [p.folder_values.get(key) for p in parts], pl.String) for key in keys])
    profile = TableProfile(missing=())
    profile.add(cells)
    return cells.select(conversions(keys, profile, DecimalHints(".", frozenset(AMBIGUOUS)), name, log))
