"""The results of pieces as JSON and back. Unlike a pickle, reading it runs no code that the file chooses."""

import dataclasses
import sys
from base64 import b64decode, b64encode
from io import BytesIO
from typing import Any

import numpy as np

from fourfold.record.base import Stored
from fourfold.stats.arrays import as_objects


def to_plain(value: Any) -> Any:
    """Return the value as data that JSON can hold.

    Raise TypeError for anything but numbers, texts, arrays, containers and fourfold's own plain classes.
    """
    cls = type(value)
    if value is None or cls in (bool, int, float, str):
        return value
    if cls is list:
        return [to_plain(item) for item in value]
    if cls is tuple:
        return {"tuple": to_plain(list(value))}
    if cls is dict:
        return {"dict": [to_plain(list(pair)) for pair in value.items()]}
    if cls is np.ndarray and value.dtype == object and value.ndim == 1:
        return {"objects": to_plain(list(value))}
    if (cls is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        buffer = BytesIO()
        np.save(buffer, value)
        return {"array" if cls is np.ndarray else "scalar": b64encode(buffer.getvalue()).decode()}
    name = f"{cls.__module__}:{cls.__qualname__}"
    if issubclass(_plain_class(name), Stored):
        return {"class": name, "json": value.model_dump_json()}
    names = value._fields if issubclass(cls, tuple) else [field.name for field in dataclasses.fields(value)]
    return {"class": name, "fields": {field: to_plain(getattr(value, field)) for field in names}}


def from_plain(plain: Any) -> Any:
    """Return the value that `to_plain` was given."""
    match plain:
        case list():
            return [from_plain(item) for item in plain]
        case {"tuple": items}:
            return tuple(from_plain(items))
        case {"dict": pairs}:
            return dict(from_plain(pairs))
        case {"objects": items}:
            return as_objects(from_plain(items))
        case {"array": encoded}:
            return np.lib.format.read_array(BytesIO(b64decode(encoded)), allow_pickle=False)
        case {"scalar": encoded}:
            return from_plain({"array": encoded})[()]
        case {"class": name, "json": encoded}:
            return _plain_class(name).model_validate_json(encoded)
        case {"class": name, "fields": fields}:
            return _plain_class(name)(**{field: from_plain(value) for field, value in fields.items()})
    return plain


def _plain_class(name: str) -> Any:
    """Return the class MODULE:NAME, or raise TypeError unless it is one of fourfold's that merely holds its fields."""
    module, _, class_name = name.partition(":")
    cls = getattr(sys.modules.get(module), class_name, None)
    if isinstance(cls, type) and cls.__module__.startswith("fourfold."):
        is_plain_dataclass = dataclasses.is_dataclass(cls) and not hasattr(cls, "__post_init__")
        if is_plain_dataclass or hasattr(cls, "_fields") or issubclass(cls, Stored):
            return cls
    raise TypeError(f"{name} is not plain data")
