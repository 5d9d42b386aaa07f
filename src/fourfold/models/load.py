"""The one loader: from what the user names as a model to the library's object, and from that to its adapter.

`load` gives the object, and `adapt_to` gives its adapter for some inputs. Both ask the registered formats.
"""

import hashlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from fourfold.data.values import key
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.models.adapter import Adapter
from fourfold.models.extras import remedy
from fourfold.models.files import format_of_file
from fourfold.models.outputs import as_array
from fourfold.models.registry import LANGUAGE_MODELS, InputName, LoadedModel, ModelFormat, ModelRequest, formats

_ADDRESS_WITHOUT_SCHEME = re.compile(r"[@?]|^(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?/|^https?:")


def load(model: object, request: ModelRequest) -> LoadedModel:
    """Return the object behind an address, a file, a folder or python:MODULE:ATTRIBUTE. Any other is its own."""
    if not isinstance(model, str | os.PathLike):
        return LoadedModel(model)
    name = os.fspath(model)
    if name.startswith("python:"):
        return LoadedModel(_import_attribute(name), name)
    for model_format in formats():
        if model_format.accepts_address(name):
            return model_format.open(name, request)
    path = Path(name).expanduser()
    return _load_path(path, _format_of_path(path, name, request.inputs), request)


def format_for(model: object, *inputs: InputName) -> ModelFormat:
    """Return the first format that accepts the object and takes any of these inputs. Raise `InputError` if none does.

    So a Keras model, whose format takes only images, is a torch module or a plain function to a table.
    """
    accepting = [model_format for model_format in formats() if model_format.accepts_object(model)]
    for model_format in accepting:
        if any(name in model_format.adapters for name in inputs):
            return model_format
    if accepting:
        raise accepting[0].refusal(inputs[0])
    if "prompt" in inputs:
        raise InputError(f"the model is a {type(model).__name__}, which cannot be called; give {LANGUAGE_MODELS}")
    raise InputError(
        f"the model is a {type(model).__name__}, which cannot predict; "
        "give a function of a frame, or an object with predict or predict_proba"
    )


def adapt_to(model: object, request: ModelRequest) -> Any:
    """Return what the object's format offers for the request's inputs; see `ModelFormat.adapters`.

    For a torch module and a table, for example, that is the "table" entry of the format in `models/formats/torch.py`.
    """
    return format_for(model, request.inputs).adapters[request.inputs](model, request)


def adapt(model: object) -> Adapter:
    """Return the adapter of an object that takes rows of a table."""
    adapter: Adapter = adapt_to(model, ModelRequest("table"))
    return adapter


def load_table_model(model: object, trust_pickle: bool = False, timeout: float | None = None) -> Adapter:
    """Return the adapter of a model of a table. `timeout` is for one call, or for one request to an endpoint."""
    loaded = load(model, ModelRequest("table", trust_pickle, timeout=timeout))
    adapter = loaded.stamp(adapt(loaded.model))
    return replace(adapter, features=adapter.features or loaded.features, timeout=None if adapter.remote else timeout)


def find_model(model: object, trust_pickle: bool = False) -> LoadedModel:
    """Return a model of a table as its library's own object, with no adapter."""
    return load(model, ModelRequest("table", trust_pickle))


def load_trainer(trainer: object) -> Callable[..., Any]:
    """Return the function that --trainer is or names."""
    if isinstance(trainer, str) and trainer.startswith("python:"):
        trainer = _import_attribute(trainer)
    if not callable(trainer):
        raise InputError("--trainer must be a function of a frame and its labels; write python:MODULE:ATTRIBUTE")
    return trainer


def _format_of_path(path: Path, written: str, inputs: InputName) -> ModelFormat:
    # Path.is_file and Path.is_dir raise on a name that is too long.
    if os.path.isfile(path):  # noqa: PTH113
        return format_of_file(path, inputs)
    if os.path.isdir(path):  # noqa: PTH112
        for model_format in formats():
            if model_format.accepts_folder(path):
                return model_format
        raise InputError(
            f"the model {path} is a folder with no MLmodel file and no config.json; "
            "give a file, MLflow's own folder, or a folder written by save_pretrained"
        )
    if inputs == "prompt":
        raise InputError(f"--model names no folder; for a language model, give {LANGUAGE_MODELS}")
    # An address can hold secrets, so what looks like one is not quoted.
    shown = "" if _ADDRESS_WITHOUT_SCHEME.search(written) else f" {path}"
    raise InputError(f"model file{shown} not found; give a file, python:MODULE:ATTRIBUTE or an http(s):// address")


def _load_path(path: Path, model_format: ModelFormat, request: ModelRequest) -> LoadedModel:
    """Return the model with the path's name and digest, unless its format has named it."""
    if request.trust_pickle:
        _import_from_working_folder()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loaded = model_format.open(path, request)
    if loaded.name is not None:
        return loaded
    versions = {getattr(warning.message, "original_sklearn_version", None) for warning in caught} - {None}
    notes = [f"It was saved with scikit-learn {version}, so it may answer differently here." for version in versions]
    return replace(loaded, name=path.name or path.resolve().name, sha256=_sha256(path), notes=[*loaded.notes, *notes])


def _sha256(path: Path) -> str:
    """Return the digest of a file, or of the names and digests of all that a folder holds."""
    if path.is_dir():
        children = [child for child in sorted(path.iterdir()) if child.name != "__pycache__" and not child.is_symlink()]
        return hashlib.sha256(ascii([(child.name, _sha256(child)) for child in children]).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _import_from_working_folder() -> None:
    """Put the working folder on the import path, as `python -m` does and a console script does not."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)


def _import_attribute(name: str) -> Any:
    """Return the object that python:MODULE:ATTRIBUTE names."""
    parts = name.split(":")
    if len(parts) != 3 or not all(parts):
        raise InputError(f"cannot read the model {quote(name)}; write python:MODULE:ATTRIBUTE")
    _, module_name, attribute = parts
    _import_from_working_folder()
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        fix = remedy(error, "it must be installed or in the working folder, and import cleanly")
        raise InputError(f"cannot import {quote(module_name)} for the model ({brief(error)}); {fix}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [member for member in vars(module) if not member.startswith("_")]
        raise InputError(f"module {module_name} has no {quote(attribute)}; {suggest(attribute, public)}") from None


def name_classes(adapter: Adapter, classes: Sequence[str]) -> Adapter:
    """Return the same model, with its outputs standing for these labels in this order."""
    if not classes:
        return adapter
    if len({key(name) for name in classes}) < max(len(classes), 2):
        raise InputError(f"--classes lists {listing(classes)}; name at least two classes, each once")
    if adapter.classes is None:
        return replace(adapter, classes=classes)
    model_keys = [key(name) for name in adapter.classes]
    given_keys = [key(name) for name in classes]
    is_reordered = model_keys != given_keys and set(model_keys) == set(given_keys)
    if len(model_keys) != len(given_keys) or is_reordered:
        raise InputError(
            f"the model's classes are {listing(adapter.classes)}; give --classes a label for each, in that order"
        )
    new_names = dict(zip(model_keys, classes, strict=True))

    def renamed(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def predict(frame: Any) -> Any:
            array = as_array(method(frame), len(frame))
            return array if array.ndim == 2 else [new_names.get(key(label), label) for label in array]

        return predict

    score = renamed(adapter.score) if adapter.output in (None, "label") else adapter.score
    return replace(adapter, classes=classes, score=score, decide=adapter.decide and renamed(adapter.decide))


def clipped_to_probability(adapter: Adapter) -> Adapter:
    """Return a regressor of an outcome of 0 and 1 as a classifier. Its trees and gradients no longer describe it."""
    predict = adapter.score

    def score(frame: Any) -> Any:
        return as_array(predict(frame), len(frame)).astype(float).clip(0, 1)

    notes = [*adapter.notes, "Its predictions were read as probabilities, clipped to 0 and 1."]
    return replace(adapter, score=score, output="probability", native=None, gradient=None, notes=notes)
