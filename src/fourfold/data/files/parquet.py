"""Reading Parquet files, with their own types, as one scan or as partitions for workers."""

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
from fourfold.data.files.contents import require_unchanged, sha256_of
from fourfold.data.files.formats import naming_errors
from fourfold.data.files.partitions import PARTITION_ROWS, ParallelMap
from fourfold.data.files.paths import DataFile, LocalFile
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.schemas import check_schemas, folder_literals, typed_folder_values
from fourfold.data.files.table import ParsedTable
from fourfold.errors import InputError

_BATCH_ROWS = 250_000


@dataclass(frozen=True)
class _ParquetFooter:
    """What a file's metadata says of it, and its digest if one was asked for."""

    schema: pl.Schema
    rows: int
    digest: str


@dataclass(frozen=True)
class _ParquetPartition:
    """A range of one file's rows, as a `Partition`."""

    part: DataFile
    start: int
    rows: int
    folder_values: Mapping[str, Any]
    """The values of the columns that the file itself lacks."""
    schema: pl.Schema
    """The schema of the whole table."""

    def blocks(self, columns: Sequence[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        literals = [
            pl.lit(self.folder_values[name], self.schema[name]).alias(name)
            for name in columns
            if name in self.folder_values
        ]
        casts = [pl.nth(position).cast(self.schema[name]) for position, name in enumerate(columns)]
        for rows, block in self._read([name for name in columns if name not in self.folder_values]):
            yield rows, block.with_columns(literals).select(pl.selectors.by_name(columns)).select(casts)

    def validate(self, columns: Sequence[str], rows: int) -> None:
        if isinstance(self.part, LocalFile) and rows > 0:
            in_file = [name for name in columns if name not in self.folder_values]
            with self.naming_errors():
                _validate_pages(require_unchanged(self.part), in_file, self.start, self.start + min(rows, self.rows))

    def _read(self, columns: list[str]) -> Iterator[tuple[int, pl.LazyFrame]]:
        if not columns:
            yield self.rows, pl.LazyFrame(height=self.rows)
        elif isinstance(self.part, LocalFile):
            self.validate(columns, self.rows)
            yield self.rows, _scan([require_unchanged(self.part)]).slice(self.start, self.rows)
        else:
            with s3.open_object(self.part) as file:
                for batch in _download_rows(file, columns, self.start, self.start + self.rows):
                    yield len(batch), pl.DataFrame(batch).lazy()

    def naming_errors(self) -> AbstractContextManager[None]:
        return _naming_errors(self.part)


def read_parquet(
    parts: Sequence[DataFile], name: str, log: ReadingLog, map_parts: ParallelMap, in_process: bool
) -> ParsedTable:
    """Return the parts as one table.

    With `in_process` the files are on this machine, the table has one scan of them all, and the caller hashes them.
    """
    log.fact("format", "Parquet")
    decode = in_process and sum(part.size or 0 for part in parts) <= limits.CHECKED_PARQUET_BYTES
    footers = map_parts(partial(_read_footer, decode=decode, with_digest=not in_process), parts)
    if not sum(footer.rows for footer in footers):
        raise InputError(f"{name} has no rows; export it again with its data")
    if isinstance(parts[0], s3.S3Object):
        log.fact("hashed", "each object's ETag and Parquet footer")
    check_schemas(parts, [footer.schema for footer in footers])
    folder_columns = typed_folder_values(parts, name, log)

    # Neighbouring files with the same schema and folder values share a scan.
    scans = []
    runs = groupby(range(len(parts)), key=lambda index: (footers[index].schema, parts[index].folder_values))
    for (schema, _), run in runs:
        indices = list(run)
        files = [part for index in indices if isinstance(part := parts[index], LocalFile)]
        scan = _scan(files) if in_process else pl.LazyFrame(schema=schema)
        scans.append(scan.with_columns(folder_literals(folder_columns, indices[0], schema)))
    table = scans[0] if len(scans) == 1 else pl.concat(scans, how="diagonal_relaxed")
    schema = table.collect_schema()

    partitions = []
    for index, (part, footer) in enumerate(zip(parts, footers, strict=True)):
        values = {column.name: column[index] for column in folder_columns if column.name not in footer.schema}
        for start in range(0, footer.rows, PARTITION_ROWS):
            partitions.append(_ParquetPartition(part, start, min(PARTITION_ROWS, footer.rows - start), values, schema))
    return ParsedTable(schema.names(), table if in_process else None, partitions, [footer.digest for footer in footers])


def _scan(parts: Sequence[LocalFile]) -> pl.LazyFrame:
    return pl.scan_parquet([part.path for part in parts], glob=False, hive_partitioning=False)


def _download_rows(file: Any, columns: list[str], start: int, stop: int) -> Iterator[Any]:
    """Yield Arrow batches of these rows. Only their row groups and columns are downloaded, a group at a time."""
    import pyarrow.parquet

    reader = pyarrow.parquet.ParquetFile(file, pre_buffer=True)
    offset = 0
    for group in range(reader.num_row_groups):
        rows = reader.metadata.row_group(group).num_rows
        if offset + rows <= start or offset >= stop:
            offset += rows
            continue
        for batch in reader.iter_batches(_BATCH_ROWS, [group], columns):
            first = max(start - offset, 0)
            last = min(stop - offset, len(batch))
            offset += len(batch)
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


def _read_footer(part: DataFile, decode: bool, with_digest: bool) -> _ParquetFooter:
    """Return the file's footer. With `decode`, also read every page, to find damage that the footer does not show."""
    with _naming_errors(part):
        if isinstance(part, s3.S3Object):
            return _read_object_footer(part)
        scan = _scan([require_unchanged(part)])
        schema = scan.collect_schema()
        limits.check_width(part.name, len(schema))
        rows = scan.select(pl.len()).collect().item()
        if decode:
            _validate_pages(part, schema.names(), 0, rows)
            # Where the decoder panics, the batches just stop.
            if sum(batch.height for batch in scan.collect_batches()) != rows:
                raise ValueError("fewer rows than the footer says")
        return _ParquetFooter(schema, rows, sha256_of(part) if with_digest else "")


def _validate_pages(part: LocalFile, columns: Sequence[str], start: int, stop: int) -> None:
    """Have Arrow decode these columns in the row groups of these rows, once, before Polars does.

    Polars believes a page's sizes, and ends the process if they are absurd. Arrow raises an OSError.
    """
    import pyarrow.parquet

    status = part.path.stat()
    validated = _validated_chunks(part.path, status.st_size, status.st_mtime_ns)
    # Arrow's other errors are for types that only Polars has, such as integers of 128 bits.
    with suppress(pyarrow.ArrowException), pyarrow.OSFile(str(part.path)) as file:
        footer = pyarrow.parquet.read_metadata(file)
        group_ends = list(accumulate(footer.row_group(group).num_rows for group in range(footer.num_row_groups)))
        text_columns = [field.name for field in footer.schema.to_arrow_schema() if "string" in str(field.type)[:12]]
        reader = pyarrow.parquet.ParquetFile(
            file, metadata=footer, read_dictionary=text_columns, page_checksum_verification=True
        )
        for group in range(bisect_right(group_ends, start), min(bisect_left(group_ends, stop) + 1, len(group_ends))):
            if wanted := [name for name in columns if (group, name) not in validated]:
                for _ in reader.iter_batches(_BATCH_ROWS, [group], wanted):
                    pass
                validated.update((group, name) for name in wanted)


@lru_cache(maxsize=limits.MAX_FILES)
def _validated_chunks(path: Path, size: int, modified: int) -> set[tuple[int, str]]:
    """Return the row groups and columns that this process has found sound in this version of a file."""
    return set()


def _read_object_footer(part: s3.S3Object) -> _ParquetFooter:
    """Return the footer of an object in S3. The store has hashed its bytes, so they are not downloaded for that."""
    import pyarrow.parquet

    with s3.open_object(part) as file:
        reader = pyarrow.parquet.ParquetFile(file)
        limits.check_width(part.name, len(reader.schema_arrow))
        size = reader.metadata.serialized_size
        identity = file.metadata().get("ETag", b"") + file.read_at(size, part.size - size - len(b"sizePAR1"))
        schema = pl.DataFrame(reader.schema_arrow.empty_table()).schema
        return _ParquetFooter(schema, reader.metadata.num_rows, hashlib.sha256(identity).hexdigest())
