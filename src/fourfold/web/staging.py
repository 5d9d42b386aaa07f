"""Turning an audit's uploads into the paths that the library takes. This runs in workers only."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, quote
from fourfold.web.archives import unpack

_TABLE = re.compile(
    r"(?!readme|licen[cs]e).*\.(csv|tsv|jsonl|ndjson|parquet|pq|xls[xmb]?|ods|feather|dta|z?sav|sas7bdat|xpt|npz)(\.gz)?",
    re.I,
)
_SAFE_SUFFIXES = (".json", ".txt", ".safetensors", ".model", ".jinja")
"""The extensions of all that a Hugging Face folder needs: no code, and no pickled weights."""
_VOCABULARY_KEYS = (
    "id2label",
    "label2id",
    "content",
    "added_tokens",
    "additional_special_tokens",
    "extra_special_tokens",
)
"""The keys whose values are labels or tokens, which may look like paths."""
_OUTSIDE_PATH = re.compile(r"\s*([/\\~]+[\w.]|[A-Za-z]:[/\\]|(.*[/\\])?\.\.[/\\])", re.DOTALL)
_ORIGIN_KEY = re.compile(r".*(_file|name_or_path)")


def stage(uploads: Path, scratch: Path, megabytes: int) -> dict[str, str]:
    """Unpack the uploads where needed, and return their paths by role."""
    paths = {}
    for folder in uploads.iterdir():
        role = folder.name
        (path,) = folder.iterdir()
        if role != "images" and path.suffix.lower() == ".zip":
            unpacked = unpack(path, scratch / role / path.stem, megabytes)
            path = _model_path(unpacked, path) if role == "model" else _data_path(unpacked, path)
        paths[role] = str(path)
    return paths


def _data_path(folder: Path, archive: Path) -> Path:
    """Return the folder's one table or JSON file, or else the folder of a table in parts or of classes' folders."""
    tables = [path for path in folder.iterdir() if path.is_file() and _TABLE.fullmatch(path.name)]
    tables = tables or [*folder.glob("*.json"), *folder.glob("annotations/*.json")]
    if len(tables) != 1:
        return folder
    # The library looks for images beside the table, and then anywhere in a zip beside it.
    with suppress(OSError):
        os.link(archive, folder / archive.name)
    return tables[0]


def _model_path(folder: Path, archive: Path) -> Path:
    """Return the Hugging Face folder or the one model file that an archive held."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    if (folder / "config.json").is_file():
        _sanitize_model_folder(files)
        return folder
    graphs = [path for path in files if path.suffix.lower() == ".onnx"]
    candidates = graphs or files
    if len(candidates) != 1:
        raise InputError(
            f"cannot tell what model {quote(archive.name)} holds; zip a Hugging Face folder, or one ONNX file with "
            "its weights"
        )
    return candidates[0]


def _sanitize_model_folder(files: list[Path]) -> None:
    """Delete or refuse whatever in a Hugging Face folder could run code, or name a file elsewhere on the machine."""
    for path in files:
        if path.name == "adapter_config.json":
            raise InputError("the model is an adapter, which loads another; merge the two, and upload that")
        if path.suffix not in _SAFE_SUFFIXES:
            path.unlink()
        elif path.suffix == ".json":
            try:
                content = json.loads(path.read_bytes())
            except (ValueError, RecursionError):
                raise InputError(f"the model's {quote(path.name)} is not JSON; save the model again") from None
            if path.name.endswith(".safetensors.index.json"):
                _need_safetensors(content, path.name)
            if path.name != "tokenizer.json":
                path.write_text(json.dumps(_without_paths(content, path.name)), "utf-8")
            elif isinstance(content, dict) and isinstance(tokenizer_model := content.get("model"), dict):
                # Its tokens may look like anything, but a name in the place of their list is read as a file.
                _without_paths([value for value in tokenizer_model.values() if isinstance(value, str)], path.name)


def _need_safetensors(index: Any, file: str) -> None:
    """Refuse an index of shards that are not safetensors, since weights under any other name are read as a pickle."""
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not (isinstance(shards, dict) and all(str(name).endswith(".safetensors") for name in shards.values())):
        raise InputError(f"the model's {quote(file)} names weights that are not safetensors; save the model again")


def _without_paths(value: Any, file: str) -> Any:
    """Return the JSON without its notes of where the model once lay. Refuse any other path that leaves the folder."""
    if isinstance(value, dict):
        return {
            name: inner if name in _VOCABULARY_KEYS else _without_paths(inner, file)
            for name, inner in value.items()
            if not (_ORIGIN_KEY.fullmatch(name) and isinstance(inner, str))
        }
    if isinstance(value, list):
        return [_without_paths(inner, file) for inner in value]
    if isinstance(value, str) and _OUTSIDE_PATH.match(value):
        raise InputError(f"the model's {quote(file)} names a file outside the upload; save the model again")
    return value
