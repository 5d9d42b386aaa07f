"""A path becomes a typed table."""

from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path

from fourfold.data.files import limits
from fourfold.data.files.cells import read_cells
from fourfold.data.files.formats import detect_format, naming_errors, starts_as_zip
from fourfold.data.files.parquet import read_parquet
from fourfold.data.files.partitions import combined_digest, hash_in_background, local_copy
from fourfold.data.files.paths import DataFile, LocalFile, find_parts
from fourfold.data.files.reading_log import ReadingLog
from fourfold.data.files.spread import Spread, map_in_threads, map_serially
from fourfold.data.files.table import FileTable, ReadOptions
from fourfold.data.files.typed import ENCODED, READERS, read_typed
from fourfold.errors import InputError, quote

TEXT_FLAGS = {"columns", "header_row", "separator", "encoding", "decimal", "missing"}
FLAGS = {
    "CSV": TEXT_FLAGS,
    "TSV": TEXT_FLAGS,
    "Excel": {"columns", "header_row", "decimal", "missing", "sheet"},
    "JSON Lines": {"encoding", "decimal", "missing"},
    "JSON": {"encoding", "decimal", "missing"},
    "Parquet": set(),
    **{kind: {"encoding"} if kind in ENCODED else set() for kind in READERS},
}
_PEEK = 128 * 1024
"""Enough to tell an object's format, even if it is gzipped."""


def read_table(path: str | Path, options: ReadOptions = ReadOptions(), spread: Spread | None = None) -> FileTable:  # noqa: B008
    """Read a file, folder, glob or S3 address, in any of the formats. Raises only InputError."""
    log = ReadingLog()
    with naming_errors(quote(path, 200)):
        parts = find_parts(path, log)
        files = [part for part in parts if isinstance(part, LocalFile)]
        title = Path(path).name or Path(path).resolve().name
        title = title.encode(errors="replace").decode()  # a name in another encoding could not be stored
        name = parts[0].name if len(parts) == 1 else quote(title, 120)
        kind = _shared_format(parts, map_serially if files else spread or map_in_threads)
        if len(parts) > 1:
            log.fact("files", f"{len(parts):,}")
        if kind == "Excel" or kind in READERS or _gains_nothing(files, kind):
            spread = None
        here = bool(files) and spread is None
        with hash_in_background(files if here else []) as digests:
            if kind == "Parquet":
                found = read_parquet(parts, name, log, spread or (map_serially if here else map_in_threads), here)
            elif kind in READERS:
                found = read_typed(parts, kind, name, options, log)
            else:
                found = read_cells(parts, kind, name, options, log, spread)
            _note_unused(options, log)
            # Once Polars is imported, Ctrl-C does not break a wait that has no end.
            while not digests.done():
                wait([digests], timeout=0.2)
            reading = log.reading(title, combined_digest(parts, digests.result() or found.digests))
    return FileTable(found.frame, reading, found.headerless, found.columns, found.partitions, found.value_labels)


def _gains_nothing(files: Sequence[LocalFile], kind: str) -> bool:
    """From a cluster, whose workers then need not see the file. Text cannot be split, since cells may span lines."""
    return len(files) == 1 and (kind != "Parquet" or files[0].path.stat().st_size <= limits.HELD_BYTES)


def _format(stored: DataFile) -> str:
    with naming_errors(stored.name):
        with local_copy(stored, _PEEK) as part:
            if not starts_as_zip(part):
                return detect_format(part)
        # A zip lists what it holds at its end.
        with local_copy(stored) as part:
            return detect_format(part)


def _shared_format(parts: Sequence[DataFile], each: Spread) -> str:
    examples: dict[str, DataFile] = {}
    for part, kind in zip(parts, each(_format, parts), strict=True):
        examples.setdefault(kind, part)
    if len(examples) > 1:
        found = " and ".join(f"{part.name} is {kind}" for kind, part in examples.items())
        raise InputError(f"{found}; name one file, or a glob of one format")
    return next(iter(examples))


def _note_unused(options: ReadOptions, log: ReadingLog) -> None:
    formats = log.facts["format"]
    for flag, value in vars(options).items():
        if value is not None and not any(flag in FLAGS[kind] for kind in formats):
            log.note(f"--{flag.replace('_', '-')} does not apply to {formats[0]} and was not used.")
