"""Finding the files that a path, folder, glob or S3 address stands for. Each file is one part of the table.

S3 is listed by Arrow's file system. A disk is listed by the standard library, because Arrow's listing skips a broken
link in silence, goes round a loop of links forty times, and fails on a name that is not UTF-8.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

from fourfold.data.files import limits, s3
from fourfold.data.files.reading_log import ReadingLog
from fourfold.errors import InputError, listing, quote, suggest

AnyPath = TypeVar("AnyPath", bound=PurePath)

_URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)  # One slash will do, since Path drops the second.
_WILDCARD = re.compile(r"[*?\[]")
_HIDDEN = re.compile(r"[._][^=]*|~\$.*")
_TABLE_NAMES = (
    re.compile(
        r".*\.(csv|tsv|psv|tab|jsonl|ndjson|parquet|pq|xls[xmb]?|ods|feather|dta|z?sav|sas7bdat|xpt)(\.gz|\.zip)?",
        re.IGNORECASE,
    ),
    re.compile(r"(?!readme|licen[cs]e)(.*\.(txt|data?|json|arrow)|part-[^.]*|\d+_\d+)(\.gz)?", re.IGNORECASE),
)
"""Names of the second kind are often notes, so they count only in a folder with none of the first."""


@dataclass(frozen=True)
class LocalFile:
    """One file of a table, on this machine's disk."""

    path: Path
    name: str
    """The name for messages: quoted, and relative to the folder that the user named."""
    folder_values: dict[str, str | None] = field(default_factory=dict)
    """The values that its key=value folders give to all its rows."""
    size: int | None = None
    """Its size in bytes when it was found."""


DataFile = LocalFile | s3.S3Object


def find_parts(path: str | Path, log: ReadingLog) -> Sequence[DataFile]:
    """Return the table's files in their natural order. Raise an InputError if there are none."""
    text = os.fspath(path)
    if not text:
        raise InputError("the data's path is empty; name a file, a folder or a glob")
    if s3.ADDRESS.match(text):
        return _s3_objects(text, log)
    given = Path(os.path.expanduser(text))  # noqa: PTH111, as Path's raises on an unknown user
    if given.is_file():
        return [LocalFile(given.absolute(), quote(given.name, 120), size=given.stat().st_size)]
    if given.is_dir():
        return _local_files(given, _tables_in_folder(given, log))
    if given.exists():
        raise InputError(f"{quote(text, 200)} is a pipe or device; save the data to a file and name that")
    if _URL.match(text):
        raise InputError("the data's path is a URL, and only s3:// is read; download the file first")
    if _WILDCARD.search(given.name) or (_WILDCARD.search(text) and not given.parent.is_dir()):
        return _glob(given, log)
    raise InputError(f"{quote(text, 200)} not found; {_hint(given)}")


def check_columns(part: DataFile, names: Sequence[str], first: DataFile, expected: Sequence[str]) -> None:
    """Raise an InputError unless a part has the columns of the first, in any order."""
    differences = {"lacks": set(expected) - set(names), "adds": set(names) - set(expected)}
    if phrases := [f"{verb} {listing(sorted(columns), 4)}" for verb, columns in differences.items() if columns]:
        raise InputError(
            f"{part.name} has other columns than {first.name}: it {' and '.join(phrases)}; "
            "name one file, or a glob of files with the same columns"
        )


def is_hidden(relative: PurePath) -> bool:
    """Return whether a path is, or is inside, a hidden file, a marker such as _SUCCESS or Excel's lock file.

    A folder such as _key=value is not hidden.
    """
    return any(map(_HIDDEN.fullmatch, relative.parts))


def named_like_tables(files: Collection[AnyPath]) -> list[AnyPath]:
    """Return the files whose names are those of tables."""
    for pattern in _TABLE_NAMES:
        if tables := [file for file in files if pattern.fullmatch(file.name)]:
            return tables
    return []


def _tables_in_folder(folder: Path, log: ReadingLog) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise _delta_table_error(folder)
    return _only_tables(_within_file_limit(_walk(folder), folder), folder, log)


def _delta_table_error(folder: object) -> InputError:
    return InputError(f"{quote(folder, 200)} is a Delta table, whose files include deleted rows; export it as Parquet")


def _only_tables(files: list[AnyPath], folder: object, log: ReadingLog) -> list[AnyPath]:
    """Return a folder's tables, and note the other files. Raise an InputError if it has none."""
    tables = named_like_tables(files)
    if not tables:
        raise InputError(
            f"the folder {quote(folder, 200)} holds no CSV, Parquet, Excel or other table; name a data file"
        )
    if others := sorted(file.name for file in set(files) - set(tables)):
        log.note(f"Files that are not named like tables were passed over: {listing(others)}.")
    return tables


def _walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files under a folder. Unlike rglob, fail on one that cannot be listed, whose rows would be lost."""
    resolved = folder.resolve()
    if resolved in ancestors:
        return
    for entry in folder.iterdir():
        if not _HIDDEN.fullmatch(entry.name):
            yield from _walk(entry, ancestors | {resolved}) if entry.is_dir() else [entry]


def _glob(pattern: Path, log: ReadingLog) -> list[LocalFile]:
    """Return the files that match, and the tables in the folders that match."""
    root = next((folder for folder in pattern.parents if folder.is_dir()), Path())
    relative = str(pattern.relative_to(root))
    matches = (root / name for name in glob.iglob(relative, root_dir=root, recursive=True))  # noqa: PTH207
    files: set[Path] = set()
    for match in _within_file_limit(matches, pattern):
        if is_hidden(match.relative_to(root)) and relative[0] not in "._":
            continue
        if not match.is_dir():
            files.add(match)
        elif "**" not in relative:
            files.update(_tables_in_folder(match, log))
    if not files:
        raise InputError(f"no file matches {quote(pattern, 200)}; {_hint(pattern)}")
    return _local_files(root, files)


def _local_files(root: Path, files: Iterable[Path]) -> list[LocalFile]:
    parts = []
    for file in sorted(files, key=_natural_order):
        relative = file.relative_to(root)
        name = quote(relative.as_posix(), 120)
        if not file.is_file():
            raise InputError(f"{name} is a broken link or not a plain file; restore or remove it")
        parts.append(LocalFile(file.absolute(), name, _folder_values(relative), file.stat().st_size))
    return parts


def _s3_objects(address: str, log: ReadingLog) -> list[s3.S3Object]:
    """Return the objects at an address, by the rules for a file, a folder or a glob on disk."""
    key = s3.key_of(address)
    segments = key.split("/")
    first_wildcard = next((index for index, segment in enumerate(segments) if _WILDCARD.search(segment)), len(segments))
    root = "/".join(segments[:first_wildcard])
    pattern = segments[first_wildcard:]
    sizes = s3.sizes_under(root, quote(address, 200))
    if key in sizes:
        return [s3.S3Object(key, sizes[key], quote(segments[-1], 120))]
    keys = {PurePosixPath(listed[len(root) + 1 :]): listed for listed in sizes if listed != root}
    if any("_delta_log" in path.parts for path in keys):
        raise _delta_table_error(address)
    visible = [path for path in keys if not is_hidden(path)]
    matches = [path for path in visible if _matches(path.parts, pattern)]
    if "**" not in pattern and (
        in_folders := [path for path in visible if _matches(path.parts, [*pattern, "**", "*"])]
    ):
        matches += _only_tables(in_folders, address, log)
    if not matches:
        raise InputError(f"no table found at {quote(address, 200)}; check the address")
    matches = sorted(_within_file_limit(matches, address), key=_natural_order)
    return [s3.S3Object(keys[path], sizes[keys[path]], quote(path, 120), _folder_values(path)) for path in matches]


def _matches(segments: Sequence[str], pattern: Sequence[str]) -> bool:
    """Return whether a path matches a glob, both split at their slashes. Arrow has no globs."""
    if not segments or not pattern:
        return not segments and set(pattern) <= {"**"}
    if pattern[0] == "**":
        return _matches(segments, pattern[1:]) or _matches(segments[1:], pattern)
    return fnmatchcase(segments[0], pattern[0]) and _matches(segments[1:], pattern[1:])


def _within_file_limit(paths: Iterable[AnyPath], source: object) -> list[AnyPath]:
    files = list(islice(paths, limits.MAX_FILES + 1))
    if len(files) > limits.MAX_FILES:
        raise InputError(f"{quote(source, 200)} has over {limits.MAX_FILES:,} files; name fewer")
    return files


def _folder_values(relative: PurePath) -> dict[str, str | None]:
    """Return the values that a file's key=value folders give to its rows, by Arrow's Hive partitioning."""
    folders = [folder for folder in relative.parent.parts if "=" in folder[1:]]
    if not folders:
        return {}
    # This imports pandas, which takes a second.
    import pyarrow.dataset

    keys = list(dict.fromkeys(unquote(folder.partition("=")[0]) for folder in folders))
    partitioning = pyarrow.dataset.HivePartitioning(pyarrow.schema([(key, pyarrow.string()) for key in keys]))
    values = pyarrow.dataset.get_partition_keys(partitioning.parse("/".join([*folders, "file"])))
    return {key: values.get(key) for key in keys}


def _natural_order(file: PurePath) -> tuple[str, PurePath]:
    """Return a sort key by which part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()), file


def _hint(missing: Path) -> str:
    """Return advice for a path that does not exist, with a similar name if its folder has one."""
    try:
        names = [entry.name for entry in islice(missing.parent.iterdir(), 5_000)]
    except OSError:
        return "check the folder's name"
    hint = suggest(missing.name, names)
    return hint if hint.startswith("did you mean") else "check the path"
