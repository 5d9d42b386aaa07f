"""Which files a path, folder, glob or S3 address stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

from fourfold.data.files import limits, s3
from fourfold.data.files.reading_log import ReadingLog
from fourfold.errors import InputError, listing, quote, suggest

URL = re.compile(r"[a-z][a-z0-9+.-]+:/", re.IGNORECASE)  # one slash, since Path drops the second
WILDCARD = re.compile(r"[*?\[]")
MARKER = re.compile(r"[._][^=]*|~\$.*")  # _SUCCESS, hidden files, Excel's lock files; not _key=value
TABLE_NAMES = (
    re.compile(
        r".*\.(csv|tsv|psv|tab|jsonl|ndjson|parquet|pq|xls[xmb]?|ods|feather|dta|z?sav|sas7bdat|xpt)(\.gz|\.zip)?",
        re.IGNORECASE,
    ),
    re.compile(r"(?!readme|licen[cs]e)(.*\.(txt|data?|json|arrow)|part-[^.]*|\d+_\d+)(\.gz)?", re.IGNORECASE),
)
"""Names of the second kind are often notes, so they count only in a folder with none of the first."""
Named = TypeVar("Named", bound=PurePath)


@dataclass(frozen=True)
class LocalFile:
    """One file of a table."""

    path: Path
    name: str
    """For messages: quoted, and relative to the folder that the user named."""
    folder_values: dict[str, str | None] = field(default_factory=dict)
    """The values that its key=value folders give to all its rows."""
    size: int | None = None
    """In bytes, when it was found."""


DataFile = LocalFile | s3.S3Object


def find_parts(path: str | Path, log: ReadingLog) -> Sequence[DataFile]:
    text = os.fspath(path)
    if not text:
        raise InputError("the data's path is empty; name a file, a folder or a glob")
    if s3.ADDRESS.match(text):
        return _objects(text, log)
    given = Path(os.path.expanduser(text))  # noqa: PTH111, as Path's raises on an unknown user
    if given.is_file():
        return [LocalFile(given.absolute(), quote(given.name, 120), size=given.stat().st_size)]
    if given.is_dir():
        return _parts(given, _in_folder(given, log))
    if given.exists():
        raise InputError(f"{quote(text, 200)} is a pipe or device; save the data to a file and name that")
    if URL.match(text):
        raise InputError("the data's path is a URL, and only s3:// is read; download the file first")
    if WILDCARD.search(given.name) or (WILDCARD.search(text) and not given.parent.is_dir()):
        return _parts(*_matching(given, log))
    raise InputError(f"{quote(text, 200)} not found; {_hint(given)}")


def check_columns(part: DataFile, names: Sequence[str], first: DataFile, expected: Sequence[str]) -> None:
    """Parts may order their columns differently, but must have the same ones."""
    differences = {"lacks": set(expected) - set(names), "adds": set(names) - set(expected)}
    if found := [f"{verb} {listing(sorted(columns), 4)}" for verb, columns in differences.items() if columns]:
        raise InputError(
            f"{part.name} has other columns than {first.name}: it {' and '.join(found)}; "
            "name one file, or a glob of files with the same columns"
        )


def _in_folder(folder: Path, log: ReadingLog) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise _delta(folder)
    return _tables(_bounded(_walk(folder), folder), folder, log)


def _delta(folder: object) -> InputError:
    return InputError(f"{quote(folder, 200)} is a Delta table, whose files include deleted rows; export it as Parquet")


def _tables(files: list[Named], folder: object, log: ReadingLog) -> list[Named]:
    for names in TABLE_NAMES:
        if tables := [file for file in files if names.fullmatch(file.name)]:
            if others := sorted(file.name for file in set(files) - set(tables)):
                log.note(f"Files that are not named like tables were passed over: {listing(others)}.")
            return tables
    raise InputError(f"the folder {quote(folder, 200)} holds no CSV, Parquet, Excel or other table; name a data file")


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Unlike rglob, this fails on a folder that cannot be listed, whose rows would go missing unseen."""
    if (real := folder.resolve()) in above:
        return
    for entry in folder.iterdir():
        if not MARKER.fullmatch(entry.name):
            yield from _walk(entry, above | {real}) if entry.is_dir() else [entry]


def _matching(pattern: Path, log: ReadingLog) -> tuple[Path, list[Path]]:
    root = next((folder for folder in pattern.parents if folder.is_dir()), Path())
    rest = str(pattern.relative_to(root))
    found = (root / name for name in glob.iglob(rest, root_dir=root, recursive=True))  # noqa: PTH207
    files: set[Path] = set()
    for match in _bounded(found, pattern):
        if any(MARKER.fullmatch(step) for step in match.relative_to(root).parts) and rest[0] not in "._":
            continue
        if not match.is_dir():
            files.add(match)
        elif "**" not in rest:
            files.update(_in_folder(match, log))
    if not files:
        raise InputError(f"no file matches {quote(pattern, 200)}; {_hint(pattern)}")
    return root, list(files)


def _objects(address: str, log: ReadingLog) -> list[s3.S3Object]:
    """By the rules for a folder or a glob on disk."""
    key, shown = s3.key_of(address), quote(address, 200)
    steps = key.split("/")
    fixed = next((n for n, step in enumerate(steps) if WILDCARD.search(step)), len(steps))
    root = "/".join(steps[:fixed])
    sizes = s3.sizes_under(root, shown)
    if key in sizes:
        return [s3.S3Object(key, sizes[key], quote(steps[-1], 120))]
    keys = {PurePosixPath(own[len(root) + 1 :]): own for own in sizes if own != root}
    if any("_delta_log" in path.parts for path in keys):
        raise _delta(address)
    seen = [path for path in keys if not any(map(MARKER.fullmatch, path.parts))]
    pattern = steps[fixed:]
    found = [path for path in seen if _matches(path.parts, pattern)]
    if "**" not in pattern and (below := [path for path in seen if _matches(path.parts, [*pattern, "**", "*"])]):
        found += _tables(below, address, log)
    if not found:
        raise InputError(f"no table found at {shown}; check the address")
    found = sorted(_bounded(iter(found), address), key=_natural_order)
    return [s3.S3Object(keys[path], sizes[keys[path]], quote(path, 120), _folder_values(path)) for path in found]


def _matches(steps: Sequence[str], pattern: Sequence[str]) -> bool:
    if not steps or not pattern:
        return not steps and set(pattern) <= {"**"}
    if pattern[0] == "**":
        return _matches(steps, pattern[1:]) or _matches(steps[1:], pattern)
    return fnmatchcase(steps[0], pattern[0]) and _matches(steps[1:], pattern[1:])


def _bounded(paths: Iterator[Named], source: object) -> list[Named]:
    found = list(islice(paths, limits.MAX_FILES + 1))
    if len(found) > limits.MAX_FILES:
        raise InputError(f"{quote(source, 200)} has over {limits.MAX_FILES:,} files; name fewer")
    return found


def _parts(root: Path, files: list[Path]) -> list[LocalFile]:
    parts = []
    for file in sorted(files, key=_natural_order):
        relative = file.relative_to(root)
        name = quote(relative.as_posix(), 120)
        if not file.is_file():
            raise InputError(f"{name} is a broken link or not a plain file; restore or remove it")
        parts.append(LocalFile(file.absolute(), name, _folder_values(relative), file.stat().st_size))
    return parts


def _folder_values(relative: PurePath) -> dict[str, str | None]:
    """Return the values that a file's key=value folders give to its rows, as Arrow decodes them."""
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
    """part-2 comes before part-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix()), file


def _hint(missing: Path) -> str:
    try:
        names = [entry.name for entry in islice(missing.parent.iterdir(), 5_000)]
    except OSError:
        return "check the folder's name"
    hint = suggest(missing.name, names)
    return hint if hint.startswith("did you mean") else "check the path"
