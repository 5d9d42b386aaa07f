"""Telling which format a model file is in, by its content where that can tell."""

import re
import zipfile
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, brief
from fourfold.models.registry import LANGUAGE_MODELS, InputName, ModelFile, ModelFormat, ModelRequest, formats

WEIGHTS_ONLY = "build the module and load them in a Python file, and give python:MODULE:ATTRIBUTE"
_MODEL_FILES = (
    "a file saved by skops, XGBoost (JSON or UBJSON), LightGBM, CatBoost (.cbm), ONNX, torch, Keras, joblib or pickle"
)
_NOT_A_MODEL = {
    rb"\Z": "is empty; copy it again, or save the model again",
    rb"version https://git-lfs": "is a Git LFS pointer, not the model; run git lfs pull",
    rb"binf": "is in XGBoost's old binary format; load it with XGBoost 3.0 or earlier, and save it as .ubj",
    rb'\[\s*\{\s*"nodeid"|booster\[0\]:|\{\s*"name": ?"tree"': "is a dump, which cannot be loaded; use save_model",
    rb'.{4}\0{4}\{"': f"holds weights, not a model; {WEIGHTS_ONLY}",
}
"""How files begin that are often mistaken for a model, each with what to tell the user."""
_HEADER_BYTES = 4096


def load_file(path: Path, trusted: bool) -> Any:
    """Return the library's own object from a file that is part of another model, or that fourfold has written."""
    return format_of_file(path).open(path, ModelRequest(trust_pickle=trusted)).model


def format_of_file(path: Path, inputs: InputName = "table") -> ModelFormat:
    """Return the format of the highest priority that claims the file. Among equals, content outranks the suffix."""
    file = peek(path)
    registered = formats()
    by_content = [model_format for model_format in registered if model_format.accepts_file(file)]
    by_suffix = [model_format for model_format in registered if path.suffix.lower() in model_format.suffixes]
    # A general format's signature is short, and another kind of file can begin with it by chance.
    if not any(model_format.priority >= 0 for model_format in by_content):
        for pattern, explanation in _NOT_A_MODEL.items():
            if re.match(pattern, file.header, re.DOTALL):
                raise InputError(f"{path.name} {explanation}")
    if not by_content and not by_suffix:
        choices = LANGUAGE_MODELS if inputs == "prompt" else _MODEL_FILES
        raise InputError(f"cannot tell what kind of model {path.name} is; give {choices}")
    return max([*by_content, *by_suffix], key=lambda model_format: model_format.priority)


def peek(path: Path) -> ModelFile:
    """Return the file's first bytes, and the names in it if it is a zip archive."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path.name} ({error.strerror}); check its permissions") from None
    if not header.startswith(b"PK"):
        return ModelFile(path, header)
    try:
        with zipfile.ZipFile(path) as archive:
            return ModelFile(path, header, archive.namelist())
    except Exception as error:
        raise InputError(f"{path.name} is a damaged archive ({brief(error)}); copy it again") from error
