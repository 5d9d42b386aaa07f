"""Objects in S3, or in a store that speaks its protocol.

Credentials are those of the process that reads, found by the AWS SDK inside PyArrow. They are never passed on.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from fourfold.errors import ClusterError, InputError, brief, quote

ADDRESS = re.compile(r"s3:/+", re.IGNORECASE)  # one slash will do, since Path drops the second
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
_CONNECT_SECONDS, _SILENT_SECONDS, _ATTEMPTS = 5, 30, 3
_FIXES = {
    "NO_SUCH_BUCKET|Bucket .* not found": (
        "is in a bucket that does not exist; check its name, and AWS_ENDPOINT_URL if it is set"
    ),
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES|ExpiredToken|InvalidToken|status 40[13]": (
        "may not be read with these credentials; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
    ),
    "NETWORK_CONNECTION|REQUEST_TIMEOUT": "cannot be reached; check the network, and AWS_ENDPOINT_URL if it is set",
    "PermanentRedirect|status 301|AuthorizationHeaderMalformed": "is in another region; set AWS_REGION to its bucket's",
}


@dataclass(frozen=True)
class S3Object:
    """One file of a table. See `Part`."""

    key: str
    """With its bucket."""
    size: int
    name: str
    folder_values: dict[str, str | None] = field(default_factory=dict)


def key_of(address: str) -> str:
    key = ADDRESS.sub("", address, count=1).rstrip("/")
    if not _BUCKET.fullmatch(key.partition("/")[0]):
        # Not quoted, as it may hold a secret.
        raise InputError("an S3 address is s3://BUCKET/PATH; put credentials in the environment, not in the address")
    return key


def sizes_under(key: str, shown: str) -> dict[str, int]:
    """By key: that of the object itself, or else those of all the objects below it."""
    from pyarrow import fs

    with explaining_errors(shown):
        store = _store(key)
        try:
            found = store.get_file_info(fs.FileSelector(key, recursive=True))
        except FileNotFoundError:
            found = []
        except OSError as error:
            # One object may be readable where its bucket may not be listed.
            if "ACCESS_DENIED" not in str(error):
                raise
            if "/" not in key or not (found := [store.get_file_info(key)])[0].is_file:
                raise
        if not found and "/" in key:
            found = [store.get_file_info(key)]
        return {entry.path: entry.size for entry in found if entry.is_file}


@contextmanager
def open_object(stored: S3Object) -> Iterator[Any]:
    """A file whose every read is a request for that range."""
    with explaining_errors(stored.name), _store(stored.key).open_input_file(stored.key) as file:
        if file.size() != stored.size:
            raise InputError(f"{stored.name} changed while it was being read; audit it when it is complete")
        yield file


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """Errors of the store get their fix. Those about what an object holds pass through."""
    try:
        yield
    except OSError as error:
        if fix := next((fix for signs, fix in _FIXES.items() if re.search(signs, str(error))), None):
            raise ClusterError(f"{name} {fix}") from error
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{name} not found; check the address") from error
        if "AWS Error" in str(error):
            raise ClusterError(f"{name} cannot be read from S3 ({brief(error)}); try again") from error
        raise


def _store(key: str) -> Any:
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(key.partition("/")[0], settings)


@lru_cache(maxsize=8)
def _connect(bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    """Anew when the settings change, as in a notebook after a refusal."""
    from pyarrow import fs

    given = dict(settings)
    endpoint = given.get("AWS_ENDPOINT_URL_S3") or given.get("AWS_ENDPOINT_URL") or None
    region = given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION")
    if endpoint and not re.match("https?://", endpoint):
        raise InputError(f"AWS_ENDPOINT_URL is {quote(endpoint)}; start it with https:// or http://")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
    )
