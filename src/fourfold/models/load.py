"""From what the user names as a model to the object, and from that to its adapter."""

import hashlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from fourfold.data.values import key
from fourfold.errors import InputError, brief, listing, quote, suggest
from fourfold.models.adapter import Adapter
from fourfold.models.extras import remedy
from fourfold.models.files import load_file
from fourfold.models.formats.catboost import adapt_catboost
from fourfold.models.formats.endpoint import adapt_endpoint
from fourfold.models.formats.function import adapt_function
from fourfold.models.formats.lightgbm import adapt_lightgbm
from fourfold.models.formats.mlflow import MANIFEST, adapt_pyfunc, is_mlflow_folder, load_mlflow
from fourfold.models.formats.onnx import adapt_onnx
from fourfold.models.formats.onnx_session import Session
from fourfold.models.formats.scikit import adapt_estimator
from fourfold.models.formats.statsmodels import adapt_statsmodels, refuse_unfitted
from fourfold.models.formats.torch import adapt_torch
from fourfold.models.formats.xgboost import adapt_xgboost
from fourfold.models.outputs import as_array

_ADAPTERS: dict[tuple[str, str], Callable[[Any], Adapter]] = {
    ("sklearn.base", "BaseEstimator"): adapt_estimator,
    ("xgboost", "Booster"): adapt_xgboost,
    ("lightgbm", "Booster"): adapt_lightgbm,
    ("catboost", "CatBoost"): adapt_catboost,
    ("statsmodels.base.wrapper", "ResultsWrapper"): adapt_statsmodels,
    ("statsmodels.base.model", "Results"): adapt_statsmodels,
    ("statsmodels.base.model", "Model"): refuse_unfitted,
    ("mlflow.pyfunc", "PyFuncModel"): adapt_pyfunc,
    ("onnxruntime", "InferenceSession"): lambda runtime: adapt_onnx(Session(runtime)),
    ("torch.nn", "Module"): adapt_torch,
}


@dataclass(frozen=True)
class Found:
    """The object that the user named, before any modality has adapted it."""

    model: Any
    name: str | None = None
    path: Path | None = None
    sha256: str | None = None
    notes: Sequence[str] = ()
    features: Sequence[str] | None = None
    """The names of its inputs, where they were saved beside it."""

    def stamp(self, adapter: Adapter) -> Adapter:
        """The object's adapter, with where it came from."""
        return replace(adapter, name=self.name or adapter.name, sha256=self.sha256, notes=[*adapter.notes, *self.notes])


def load_model(model: object, trust_pickle: bool = False, timeout: float | None = None) -> Adapter:
    """A model of a table. `timeout` is for one call, or for one of an endpoint's requests."""
    if isinstance(model, str) and is_address(model):
        return adapt_endpoint(model, timeout)
    found = find_model(model, trust_pickle)
    adapter = found.stamp(adapt(found.model))
    return replace(adapter, features=adapter.features or found.features, timeout=timeout)


def is_address(model: object) -> bool:
    return isinstance(model, str) and bool(re.match(r"\s*[A-Za-z][\w+.-]+://", model))


def find_model(model: object, trust_pickle: bool = False) -> Found:
    """An object, python:MODULE:ATTRIBUTE or a file. Addresses and Hugging Face models are each modality's own."""
    if not isinstance(model, str | PathLike):
        return Found(model)
    name = fspath(model)
    if name.startswith("python:"):
        return Found(_import(name), name)
    path = Path(name).expanduser()
    is_folder = is_mlflow_folder(path)
    if os.path.isdir(path) and not is_folder:  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
        raise InputError(f"the model {path} is a folder with no {MANIFEST} file; give a file, or MLflow's own folder")
    if not is_folder and not os.path.isfile(path):  # noqa: PTH113
        # It may be an address without its scheme, secrets and all.
        shown = "" if re.search(r"[@?]|^(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?/|^https?:", name) else f" {path}"
        raise InputError(f"model file{shown} not found; give a file, python:MODULE:ATTRIBUTE or an http(s):// address")
    if trust_pickle:
        _import_from_here()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loaded, features = load_mlflow(path, trust_pickle) if is_folder else (load_file(path, trust_pickle), None)
    saved_with = {version for w in caught if (version := getattr(w.message, "original_sklearn_version", None))}
    notes = [f"It was saved with scikit-learn {version}, so it may answer differently here." for version in saved_with]
    return Found(loaded, path.name or path.resolve().name, path, _sha256(path), notes, features)


def _sha256(path: Path) -> str:
    """Return the digest of a file, or of the names and digests of all that a folder holds."""
    if path.is_dir():
        parts = [part for part in sorted(path.iterdir()) if part.name != "__pycache__" and not part.is_symlink()]
        return hashlib.sha256(ascii([(part.name, _sha256(part)) for part in parts]).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_trainer(trainer: object) -> Callable[..., Any]:
    found = _import(trainer) if isinstance(trainer, str) and trainer.startswith("python:") else trainer
    if not callable(found):
        raise InputError("--trainer must be a function of a frame and its labels; write python:MODULE:ATTRIBUTE")
    function: Callable[..., Any] = found
    return function


def adapt(model: object) -> Adapter:
    if isinstance(model, Session):
        return adapt_onnx(model)
    # A model can only be a library's if that has been imported, which takes seconds.
    for (module, name), adapter in _ADAPTERS.items():
        if isinstance(model, getattr(sys.modules.get(module), name, ())):
            return adapter(model)
    return adapt_function(model)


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
        def ask(frame: Any) -> Any:
            array = as_array(method(frame), len(frame))
            return array if array.ndim == 2 else [names.get(key(label), label) for label in array]

        return ask

    score = renamed(adapter.score) if adapter.output in (None, "label") else adapter.score
    return replace(adapter, classes=classes, score=score, decide=adapter.decide and renamed(adapter.decide))


def clipped_to_probability(adapter: Adapter) -> Adapter:
    """Return a regressor of an outcome of 0 and 1 as a classifier. Its trees and gradients no longer describe it."""
    predict = adapter.score

    def score(frame: Any) -> Any:
        return as_array(predict(frame), len(frame)).astype(float).clip(0, 1)

    notes = [*adapter.notes, "Its predictions were read as probabilities, clipped to 0 and 1."]
    return replace(adapter, score=score, output="probability", native=None, gradient=None, notes=notes)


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
        fix = remedy(error, "it must be installed or in the working folder, and import cleanly")
        raise InputError(f"cannot import {quote(parts[1])} for the model ({brief(error)}); {fix}") from error
    try:
        return reduce(getattr, parts[2].split("."), module)
    except AttributeError:
        public = [attribute for attribute in vars(module) if not attribute.startswith("_")]
        raise InputError(f"module {parts[1]} has no {quote(parts[2])}; {suggest(parts[2], public)}") from None
