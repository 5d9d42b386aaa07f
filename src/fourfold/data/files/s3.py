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

ADDRESS = re.compile(r"s3:/+", re.IGNORECASE)  # One slash will do, since Path drops the second.
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)
_CONNECT_SECONDS = 5
_REQUEST_SECONDS = 30
_ATTEMPTS = 3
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
    """One file of a table, in S3. The fields that it shares with `LocalFile` mean the same."""

    key: str
    """The bucket and the path within it."""
    size: int
    name: str
    folder_values: dict[str, str | None] = field(default_factory=dict)


def key_of(address: str) -> str:
    """Return the bucket and path of an s3:// address."""
    key = ADDRESS.sub("", address, count=1).rstrip("/")
    if not _BUCKET.fullmatch(key.partition("/")[0]):
        # The address is not quoted, as it may hold a secret.
        raise InputError("an S3 address is s3://BUCKET/PATH; put credentials in the environment, not in the address")
    return key


def sizes_under(key: str, name: str) -> dict[str, int]:
    """Return the size of the object with this key, or else those of all the objects below it, by key."""
    from pyarrow import fs

    with explaining_errors(name):
        file_system = _file_system(key)
        try:
            entries = file_system.get_file_info(fs.FileSelector(key, recursive=True))
        except FileNotFoundError:
            entries = []
        except OSError as error:
            # One object may be readable where its bucket may not be listed.
            if "ACCESS_DENIED" not in str(error):
                raise
            entries = [file_system.get_file_info(key)] if "/" in key else []
            if not any(entry.is_file for entry in entries):
                raise
        if not entries and "/" in key:
            entries = [file_system.get_file_info(key)]
        return {entry.path: entry.size for entry in entries if entry.is_file}


@contextmanager
def open_object(part: S3Object) -> Iterator[Any]:
    """Yield the object as a file whose every read is a request for that range."""
    with explaining_errors(part.name), _file_system(part.key).open_input_file(part.key) as file:
        if file.size() != part.size:
            raise InputError(f"{part.name} changed while it was being read; audit it when it is complete")
        yield file


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """Turn the store's errors into ones that name the fix. Those about what an object holds pass through."""
    try:
        yield
    except OSError as error:
        if fix := next((fix for pattern, fix in _FIXES.items() if re.search(pattern, str(error))), None):
            raise ClusterError(f"{name} {fix}") from error
        if isinstance(error, FileNotFoundError):
            raise InputError(f"{name} not found; check the address") from error
        if "AWS Error" in str(error):
            raise ClusterError(f"{name} cannot be read from S3 ({brief(error)}); try again") from error
        raise


def _file_system(key: str) -> Any:
    settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    return _connect(key.partition("/")[0], settings)


@lru_cache(maxsize=8)
def _connect(bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    """Return the bucket's file system. It is made anew when the settings change, as in a notebook after a refusal."""
    from pyarrow import fs

    environment = dict(settings)
    endpoint = environment.get("AWS_ENDPOINT_URL_S3") or environment.get("AWS_ENDPOINT_URL") or None
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    if endpoint and not re.match("https?://", endpoint):
        raise InputError(f"AWS_ENDPOINT_URL is {quote(endpoint)}; start it with https:// or http://")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_REQUEST_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
    )
