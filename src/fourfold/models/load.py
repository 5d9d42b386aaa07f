"""From what the user names as a model to its adapter."""

import hashlib
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fourfold.data.values import key
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.models.adapter import Adapter
from fourfold.models.function import adapt_function
from fourfold.models.outputs import as_array
from fourfold.models.scikit import adapt_estimator, is_estimator
from fourfold.models.skops_file import load_skops


def load_model(model: object, trust_pickle: bool = False) -> Adapter:
    if not isinstance(model, str | PathLike):
        return adapt(model)
    name = fspath(model)
    if name.startswith("python:"):
        return replace(adapt(_import(name)), name=name)
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"model file {path} not found; give a file, or python:MODULE:ATTRIBUTE")
    if path.suffix.lower() not in _LOADERS:
        raise InputError(
            f"cannot tell what kind of model {path.name} is; its name must end in one of {', '.join(_LOADERS)}"
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loaded = _LOADERS[path.suffix.lower()](path, trust_pickle)
    saved_with = {version for w in caught if (version := getattr(w.message, "original_sklearn_version", None))}
    notes = [f"It was saved with scikit-learn {version}, so it may answer differently here." for version in saved_with]
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    adapter = adapt(loaded)
    return replace(adapter, name=path.name, sha256=sha256, notes=[*adapter.notes, *notes])


def load_trainer(trainer: object) -> Callable[..., Any]:
    found = _import(trainer) if isinstance(trainer, str) and trainer.startswith("python:") else trainer
    if not callable(found):
        raise InputError("--trainer must be a function of a frame and its labels; write python:MODULE:ATTRIBUTE")
    function: Callable[..., Any] = found
    return function


def adapt(model: object) -> Adapter:
    return adapt_estimator(model) if is_estimator(model) else adapt_function(model)


def name_classes(adapter: Adapter, classes: Sequence[str]) -> Adapter:
    """The same model, with its outputs standing for these labels in this order."""
    if not classes:
        return adapter
    if len({key(name) for name in classes}) < max(len(classes), 2):
        raise InputError(f"--classes lists {listing(classes)}; name at least two classes, each once")
    if adapter.classes is None:
        return replace(adapter, classes=classes)
    own, given = [key(name) for name in adapter.classes], [key(name) for name in classes]
    if len(own) != len(given) or (own != given and set(own) == set(given)):
        raise InputError(
            f"the model's classes are {listing(adapter.classes)}; give --classes a label for each, in that order"
        )
    names = dict(zip(own, classes, strict=True))

    def renamed(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda frame: [names.get(key(label), label) for label in as_array(method(frame), len(frame))]

    score = renamed(adapter.score) if adapter.output is None else adapter.score
    return replace(adapter, classes=classes, score=score, decide=adapter.decide and renamed(adapter.decide))


def _load_pickle(path: Path, trusted: bool) -> Any:
    if not trusted:
        raise InputError(
            f"{path.name} is a pickle, and loading one runs whatever code it holds; "
            "if you trust whoever made it add --trust-pickle, or else ask for a .skops file"
        )
    import joblib

    _import_from_here()
    try:
        return joblib.load(path)
    except Exception as error:
        raise InputError(
            f"cannot load {path.name} ({brief(error)}); install what it needs, or save it again"
        ) from error


_LOADERS: dict[str, Callable[[Path, bool], Any]] = {
    ".skops": load_skops,
    ".joblib": _load_pickle,
    ".pkl": _load_pickle,
    ".pickle": _load_pickle,
    ".sav": _load_pickle,
}


def _import_from_here() -> None:
    """As `python -m` would. A console script does not look in the working folder by itself."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)


def _import(name: str) -> Any:
    parts = name.split(":")
    if len(parts) != 3 or not all(parts):
        raise InputError(f"cannot read the model {quote(name)}; write python:MODULE:ATTRIBUTE")
    _import_from_here()
    try:
        module = import_module(parts[1])
    except (Exception, SystemExit) as error:
        raise InputError(
            f"cannot import {quote(parts[1])} for the model ({brief(error)}); "
            "it must be installed or in the working folder, and import cleanly"
        ) from error
    try:
        return reduce(getattr, parts[2].split("."), module)
    except AttributeError:
        public = [attribute for attribute in vars(module) if not attribute.startswith("_")]
        raise InputError(f"module {parts[1]} has no {quote(parts[2])}; {suggest(parts[2], public)}") from None
