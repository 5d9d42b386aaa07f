"""What pieces return, as JSON and back. Unlike a pickle, reading it runs no code that the file chooses."""

import dataclasses
import sys
from base64 import b64decode, b64encode
from io import BytesIO
from typing import Any

import numpy as np

from fourfold.record.base import Stored
from fourfold.stats.arrays import as_objects


def to_plain(value: Any) -> Any:
    """Raises TypeError for anything but numbers, texts, arrays, containers and fourfold's own plain classes."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return [to_plain(item) for item in value]
    if kind is tuple:
        return {"tuple": to_plain(list(value))}
    if kind is dict:
        return {"dict": [to_plain(list(pair)) for pair in value.items()]}
    if kind is np.ndarray and value.dtype == object and value.ndim == 1:
        return {"objects": to_plain(list(value))}
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        np.save(written := BytesIO(), value)
        return {"array" if kind is np.ndarray else "scalar": b64encode(written.getvalue()).decode()}
    name = f"{kind.__module__}:{kind.__qualname__}"
    if issubclass(_named(name), Stored):
        return {"class": name, "json": value.model_dump_json()}
    names = value._fields if issubclass(kind, tuple) else [field.name for field in dataclasses.fields(value)]
    return {"class": name, "fields": {field: to_plain(getattr(value, field)) for field in names}}


def from_plain(plain: Any) -> Any:
    match plain:
        case list():
            return [from_plain(item) for item in plain]
        case {"tuple": items}:
            return tuple(from_plain(items))
        case {"dict": pairs}:
            return dict(from_plain(pairs))
        case {"objects": items}:
            return as_objects(from_plain(items))
        case {"array": written}:
            return np.lib.format.read_array(BytesIO(b64decode(written)), allow_pickle=False)
        case {"scalar": written}:
            return from_plain({"array": written})[()]
        case {"class": name, "json": written}:
            return _named(name).model_validate_json(written)
        case {"class": name, "fields": fields}:
            return _named(name)(**{field: from_plain(value) for field, value in fields.items()})
    return plain


def _named(name: str) -> Any:
    """Only classes that merely hold their fields."""
    module, _, own = name.partition(":")
    kind = getattr(sys.modules.get(module), own, None)
    if isinstance(kind, type) and kind.__module__.startswith("fourfold."):
        holds = dataclasses.is_dataclass(kind) and not hasattr(kind, "__post_init__")
        if holds or hasattr(kind, "_fields") or issubclass(kind, Stored):
            return kind
    raise TypeError(f"{name} is not plain data")
