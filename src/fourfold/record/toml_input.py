"""Reads the TOML that people write by hand, and tells them what is wrong with it or with their options."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fourfold.errors import InputError, quote, suggest
from fourfold.record.parsed import dotted, find_invalid_value

_MAX_BYTES = 1 << 20


def read_toml(path: Path) -> dict[str, Any]:
    """Return the fields of a TOML file. Raise InputError if it is missing, too large or not valid."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open {path} ({getattr(error, 'strerror', error)}); give a TOML file") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for settings; give a TOML file")
    try:
        return parse_toml(data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML ({quote(error, 160)[1:-1]}); correct it") from None


def parse_toml(text: str) -> dict[str, Any]:
    """Return the fields of a TOML text, or raise ValueError.

    NaN and infinity are left to the option that is given them, whose message can say more.
    """
    try:
        fields = tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if fault := find_invalid_value(fields, finite=False):
        path, reason = fault
        raise ValueError(f"at {dotted(path)}, {reason}")
    return fields


def describe_validation_error(error: ValidationError, model: type[BaseModel], spell: Callable[[str], str] = str) -> str:
    """Return the first fault of a validation, with its fix. `spell` writes a field's name as the user would type it."""
    fault = error.errors()[0]
    path = [str(part) for part in fault["loc"]]
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    message = message[0].lower() + message[1:]
    if not path:
        return message
    if fault["type"] == "extra_forbidden":
        known = [spell(name) for name in _innermost_model(model, path[:-1]).model_fields]
        return f"there is no option {quote(spell(path[-1]))}; {suggest(spell(path[-1]), known)}"
    name = spell(dotted(path) if _innermost_model(model, path) is not model else path[0])
    if fault["type"] == "missing":
        return f"{name} is missing; add it"
    return f"{name} cannot be {quote(fault['input'])}; {message}"


def _innermost_model(model: type[BaseModel], path: list[str]) -> type[BaseModel]:
    """Return the innermost pydantic model on the path to a field."""
    for part in path:
        if field := model.model_fields.get(part):
            types = (candidate for candidate in get_args(field.annotation) if isinstance(candidate, type))
            model = next((candidate for candidate in types if issubclass(candidate, BaseModel)), model)
    return model
