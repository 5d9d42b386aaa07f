"""Finds the values that JSON and TOML allow, but that no record, policy or config may hold."""

import math
from collections.abc import Iterable
from typing import Any

from fourfold.errors import quote

_MAX_DEPTH = 50
KeyPath = tuple[object, ...]


def find_invalid_value(value: Any, finite: bool, path: KeyPath = ()) -> tuple[KeyPath, str] | None:
    """Return the path of the first value that could not be shown or stored again and what is wrong with it, or None.

    With `finite`, NaN and infinity are among those values.
    """
    if isinstance(value, str):
        return None if value.isascii() or _is_valid_unicode(value) else (path, "it holds half of a character")
    if isinstance(value, float):
        return (path, "it is not a finite number") if finite and not math.isfinite(value) else None
    if isinstance(value, int):
        return (path, "the number is too large") if value.bit_length() > 1_000 else None
    if not isinstance(value, dict | list):
        return None
    if len(path) > _MAX_DEPTH:
        return path[:3], "it is nested too deeply"
    if isinstance(value, dict) and (in_keys := find_invalid_value("".join(value), finite, path)):
        return in_keys
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if in_child := find_invalid_value(child, finite, (*path, key)):
            return in_child
    return None


def _is_valid_unicode(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def dotted(path: Iterable[object]) -> str:
    """Return a path of keys as one short line, such as findings.3.value."""
    return quote(".".join(map(str, path)), 120)[1:-1] or "the top"
