"""Telling what a model file is, by its content where that can tell, and loading it."""

import os
import re
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, brief
from fourfold.models.extras import need, remedy
from fourfold.models.formats.catboost import is_catboost_file, load_catboost
from fourfold.models.formats.lightgbm import is_lightgbm_file, load_lightgbm
from fourfold.models.formats.onnx_session import open_session
from fourfold.models.formats.skops_file import load_skops
from fourfold.models.formats.torch_module import WEIGHTS_ONLY, load_torch
from fourfold.models.formats.xgboost import is_xgboost_file, load_xgboost

_PICKLES = (".joblib", ".pkl", ".pickle", ".sav")
_TORCH = (".pt", ".pth", ".pt2", ".ckpt")
_TORCH_PARTS = ("/data.pkl", "/archive_format", "serialized_exported_program.json")
_NO_MODEL = {
    rb"\Z": "is empty; copy it again, or save the model again",
    rb"version https://git-lfs": "is a Git LFS pointer, not the model; run git lfs pull",
    rb"binf": "is in XGBoost's old binary format; load it with XGBoost 3.0 or earlier, and save it as .ubj",
    rb'\[\s*\{\s*"nodeid"|booster\[0\]:|\{\s*"name": ?"tree"': "is a dump, which cannot be loaded; use save_model",
    rb'.{4}\0{4}\{"': f"holds weights, not a model; {WEIGHTS_ONLY}",
}


def load_file(path: Path, trusted: bool) -> Any:
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError as error:
        raise InputError(f"cannot read {path.name} ({error.strerror}); check its permissions") from None
    suffix, parts = path.suffix.lower(), _parts(path) if start.startswith(b"PK") else []
    if is_lightgbm_file(start):
        return load_lightgbm(path)
    if is_catboost_file(start):
        return load_catboost(path)
    if is_xgboost_file(start):
        return load_xgboost(path)
    if why := next((why for pattern, why in _NO_MODEL.items() if re.match(pattern, start, re.DOTALL)), None):
        raise InputError(f"{path.name} {why}")
    if "schema.json" in parts or suffix == ".skops":
        return load_skops(path, trusted)
    if suffix == ".onnx":
        return open_session(path)
    if suffix == ".keras" or "model.weights.h5" in parts or start.startswith(b"\x89HDF"):
        return _if_trusted(_load_keras, path, trusted, "a Keras file", "an ONNX export")
    if suffix in _TORCH or any(part.endswith(_TORCH_PARTS) for part in parts):
        return _if_trusted(load_torch, path, trusted, "a torch file", "an ONNX export")
    if suffix in _PICKLES or re.match(rb"\x80[\x02-\x05]", start):
        return _if_trusted(_load_pickle, path, trusted, "a pickle", "a .skops file, or its library's own format")
    # An ONNX file begins with the number of its version, and then names its maker or holds its graph.
    if re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a]", start):
        return open_session(path)
    raise InputError(
        f"cannot tell what kind of model {path.name} is; give a file saved by skops, XGBoost (JSON or UBJSON), "
        "LightGBM, CatBoost (.cbm), ONNX, torch, Keras, joblib or pickle"
    )


def _parts(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except Exception as error:
        raise InputError(f"{path.name} is a damaged archive ({brief(error)}); copy it again") from error


def _if_trusted(load: Callable[[Path], Any], path: Path, trusted: bool, kind: str, safe: str) -> Any:
    if not trusted:
        raise InputError(
            f"{path.name} is {kind}, and loading one runs whatever code it holds; "
            f"if you trust whoever made it add --trust-pickle, or else ask for {safe}"
        )
    return load(path)


def _load_keras(path: Path) -> Any:
    if "keras" not in sys.modules:
        need("torch", path.name)
        os.environ.setdefault("KERAS_BACKEND", "torch")
    keras = need("keras", path.name)
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=False)
    except Exception as error:
        fix = "save the whole model as .keras, or build it in a Python file and give python:MODULE:ATTRIBUTE"
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error


def _load_pickle(path: Path) -> Any:
    import joblib

    try:
        return joblib.load(path)
    except Exception as error:
        fix = remedy(error, "install what it needs, or save it again")
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error
