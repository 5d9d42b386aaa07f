"""Reading a path as a typed table: finding its files, telling their format, and calling that format's reader."""

from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path

from fourfold.data.files import limits
from fourfold.data.files.cells import read_cells
from fourfold.data.files.contents import combined_digest, hash_in_background, local_copy
from fourfold.data.files.formats import detect_format, naming_errors, starts_as_zip
from fourfold.data.files.parquet import read_parquet
from fourfold.data.files.partitions import ParallelMap, map_in_threads, map_serially
from fourfold.data.files.paths import DataFile, LocalFile, find_parts
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.table import FileTable, ReadOptions
from fourfold.data.files.typed import ENCODED, READERS, read_typed
from fourfold.errors import InputError, quote

_TEXT_OPTIONS = {"columns", "header_row", "separator", "encoding", "decimal", "missing"}
_OPTIONS_BY_FORMAT = {
    "CSV": _TEXT_OPTIONS,
    "TSV": _TEXT_OPTIONS,
    "Excel": {"columns", "header_row", "decimal", "missing", "sheet"},
    "JSON Lines": {"encoding", "decimal", "missing"},
    "JSON": {"encoding", "decimal", "missing"},
    "Parquet": set(),
    **{file_format: {"encoding"} if file_format in ENCODED else set() for file_format in READERS},
}
_PEEK_BYTES = 128 * 1024
"""This much is enough to tell an object's format, even if it is gzipped."""


def read_table(
    path: str | Path,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    map_parts: ParallelMap | None = None,
) -> FileTable:
    """Read a file, folder, glob or S3 address, in any of the formats. Raise only InputError.

    With `map_parts`, its workers read the parts where that helps, and the rows stay with them.
    """
    log = ReadingLog()
    with naming_errors(quote(path, 200)):
        parts = find_parts(path, log)
        local_files = [part for part in parts if isinstance(part, LocalFile)]
        title = Path(path).name or Path(path).resolve().name
        title = title.encode(errors="replace").decode()  # A name in another encoding could not be stored.
        name = parts[0].name if len(parts) == 1 else quote(title, 120)
        file_format = _shared_format(parts, map_serially if local_files else map_parts or map_in_threads)
        if len(parts) > 1:
            log.fact("files", f"{len(parts):,}")
        if not _gains_from_workers(local_files, file_format):
            map_parts = None
        in_process = bool(local_files) and map_parts is None
        with hash_in_background(local_files if in_process else []) as digests:
            if file_format == "Parquet":
                map_files = map_serially if in_process else map_parts or map_in_threads
                table = read_parquet(parts, name, log, map_files, in_process)
            elif file_format in READERS:
                table = read_typed(parts, file_format, name, options, log)
            else:
                table = read_cells(parts, file_format, name, options, log, map_parts)
            _note_unused_options(options, log)
            # Once Polars is imported, Ctrl-C does not break a wait that has no timeout.
            while not digests.done():
                wait([digests], timeout=0.2)
            reading = log.reading(title, combined_digest(parts, digests.result() or table.digests))
    return FileTable(table.frame, reading, table.headerless, table.columns, table.partitions, table.value_labels)


def _gains_from_workers(local_files: Sequence[LocalFile], file_format: str) -> bool:
    """Return whether workers should read the table. If not, they need not be able to see its files."""
    if file_format == "Excel" or file_format in READERS:
        return False
    if len(local_files) != 1:
        return True
    # One text file cannot be split, since its cells may span lines.
    return file_format == "Parquet" and local_files[0].path.stat().st_size > limits.HELD_BYTES


def _format_of(file: DataFile) -> str:
    with naming_errors(file.name):
        with local_copy(file, _PEEK_BYTES) as part:
            if not starts_as_zip(part):
                return detect_format(part)
        # A zip lists what it holds at its end.
        with local_copy(file) as part:
            return detect_format(part)


def _shared_format(parts: Sequence[DataFile], map_files: ParallelMap) -> str:
    """Return the format of the parts. Raise an InputError if they differ in it."""
    examples: dict[str, DataFile] = {}
    for part, file_format in zip(parts, map_files(_format_of, parts), strict=True):
        examples.setdefault(file_format, part)
    if len(examples) > 1:
        differences = " and ".join(f"{part.name} is {file_format}" for file_format, part in examples.items())
        raise InputError(f"{differences}; name one file, or a glob of one format")
    return next(iter(examples))


def _note_unused_options(options: ReadOptions, log: ReadingLog) -> None:
    formats = log.facts["format"]
    for option, value in vars(options).items():
        if value is not None and not any(option in _OPTIONS_BY_FORMAT[file_format] for file_format in formats):
            log.note(f"--{option.replace('_', '-')} does not apply to {formats[0]} and was not used.")
