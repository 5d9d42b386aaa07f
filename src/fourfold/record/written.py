"""What people write by hand, in TOML or as options, and how to tell them what is wrong with it."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from fourfold.errors import InputError, quote, suggest


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot open {path} ({error.strerror}); give a TOML file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct it") from None


def describe(error: ValidationError, model: type[BaseModel], spell: Callable[[str], str] = str) -> str:
    """The first fault, with its fix. `spell` writes a field's name as the user would type it."""
    fault = error.errors()[0]
    path = [str(part) for part in fault["loc"]]
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    message = message[0].lower() + message[1:]
    if not path:
        return message
    if fault["type"] == "extra_forbidden":
        known = [spell(name) for name in _owner(model, path[:-1]).model_fields]
        return f"there is no option {quote(spell(path[-1]))}; {suggest(spell(path[-1]), known)}"
    name = spell(".".join(path) if _owner(model, path) is not model else path[0])
    if fault["type"] == "missing":
        return f"{name} is missing; add it"
    return f"{name} cannot be {quote(fault['input'])}; {message}"


def _owner(model: type[BaseModel], path: list[str]) -> type[BaseModel]:
    """The innermost model on the way to a field."""
    for part in path:
        if field := model.model_fields.get(part):
            inner = (kind for kind in get_args(field.annotation) if isinstance(kind, type))
            model = next((kind for kind in inner if issubclass(kind, BaseModel)), model)
    return model
