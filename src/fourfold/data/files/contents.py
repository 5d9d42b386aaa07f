"""Getting at the bytes of a table's files, on disk or in S3, and hashing them."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from threading import Event

from fourfold.data.files import limits, s3
from fourfold.data.files.paths import DataFile, LocalFile
from fourfold.errors import InputError


@contextmanager
def local_copy(part: DataFile, max_bytes: int | None = None) -> Iterator[LocalFile]:
    """Yield the file on this machine's disk. The text readers make several passes, and an object is downloaded once."""
    if isinstance(part, LocalFile):
        yield require_unchanged(part)
        return
    with tempfile.TemporaryDirectory(prefix="fourfold-") as folder:
        path = Path(folder, "part" + "".join(PurePosixPath(part.key).suffixes[-2:]))
        with s3.open_object(part) as file, path.open("wb") as copy:
            for _ in range(0, min(part.size, max_bytes or part.size), limits.BLOCK):
                copy.write(file.read(max_bytes or limits.BLOCK))
        yield LocalFile(path, part.name, part.folder_values, path.stat().st_size)


def require_unchanged(part: LocalFile) -> LocalFile:
    """Return the file. Raise an InputError if it is gone or has another size, as it may on a worker."""
    if not part.path.is_file():
        raise InputError(
            f"{part.name} is gone, or a worker cannot see it; every worker needs the data at the same path, or in S3"
        )
    if part.size not in (None, part.path.stat().st_size):
        raise InputError(f"{part.name} changed while it was being read; audit it when it is complete")
    return part


def sha256_of(part: LocalFile, stop: Event | None = None) -> str:
    """Return the SHA-256 of the file's bytes. Raise CancelledError once `stop` is set."""
    sha256 = hashlib.sha256()
    with part.path.open("rb") as file:
        while chunk := file.read(limits.MB):
            if stop and stop.is_set():
                raise CancelledError
            sha256.update(chunk)
    return sha256.hexdigest()


def combined_digest(parts: Sequence[DataFile], digests: Sequence[str]) -> str:
    """Return a lone file's own digest, or else the SHA-256 of a line for each file: its digest and folder values."""
    lines = [
        digest + ascii(part.folder_values) if part.folder_values else digest
        for part, digest in zip(parts, digests, strict=True)
    ]
    return digests[0] if lines == digests[:1] else hashlib.sha256("\n".join(lines).encode()).hexdigest()


@contextmanager
def hash_in_background(parts: Sequence[LocalFile]) -> Iterator[Future[list[str]]]:
    """Hash the files in a thread that gives up on leaving, so that neither a refusal nor Ctrl-C waits for it."""
    stop = Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(lambda: [sha256_of(part, stop) for part in parts])
        finally:
            stop.set()
