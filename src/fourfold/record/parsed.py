"""What JSON and TOML can hold, and no record, policy or config may."""

import math
from collections.abc import Iterable
from typing import Any

from fourfold.errors import quote

_DEEPEST = 50
Place = tuple[object, ...]


def flaw(value: Any, finite: bool, place: Place = ()) -> tuple[Place, str] | None:
    """The first value that could not be shown or stored again: its place, and what is wrong with it."""
    if isinstance(value, str):
        return None if value.isascii() or _is_text(value) else (place, "it holds half of a character")
    if isinstance(value, float):
        return (place, "it is not a finite number") if finite and not math.isfinite(value) else None
    if isinstance(value, int):
        return (place, "the number is too large") if value.bit_length() > 1_000 else None
    if not isinstance(value, dict | list):
        return None
    if len(place) > _DEEPEST:
        return place[:3], "it is nested too deeply"
    if isinstance(value, dict) and (found := flaw("".join(value), finite, place)):
        return found
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if found := flaw(inner, finite, (*place, key)):
            return found
    return None


def _is_text(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def dotted(place: Iterable[object]) -> str:
    """Such as findings.3.value, fit for one line."""
    return quote(".".join(map(str, place)), 120)[1:-1] or "the top"
