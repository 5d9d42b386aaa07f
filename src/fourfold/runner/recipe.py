"""What a model or trainer is made of, apart from its weights.

A model that was mended to bear missing values answers the audited rows as before, and a trainer answers none of them.
"""

import inspect
import sys
from pathlib import Path
from types import CodeType
from typing import Any

from fourfold.models.formats.scikit import is_estimator


def recipe(given: object, loaded: object) -> list[Any]:
    """As plain data that is the same in every process. `given` is how the user named what was `loaded`."""
    named = isinstance(given, str) and given.startswith("python:") and sys.modules.get(given.split(":")[1])
    return [contents(getattr(named, "__file__", None)), _outline(loaded), _settings(loaded)]


def contents(file: str | Path | None) -> str | None:
    try:
        return Path(file).read_bytes().hex() if file and Path(file).is_file() else None
    except OSError:
        return None


def _settings(model: Any) -> list[Any]:
    try:
        return [[name, _outline(own)] for name, own in model.get_params().items()] if is_estimator(model) else []
    except Exception:
        return []


def _outline(value: object) -> Any:
    """Never an object's state, which may change as it is used."""
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, [_outline(own) for own in value.co_consts]]
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return [_outline(own) for own in value]
    if isinstance(value, set | frozenset):
        return sorted(str(_outline(own)) for own in value)
    if inspect.isfunction(value):
        return _outline(value.__code__)
    kind = type(value.__self__ if inspect.ismethod(value) else value)
    return [kind.__qualname__, [_outline(own) for own in vars(kind).values() if inspect.isfunction(own)]]
