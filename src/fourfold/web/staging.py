"""From an audit's uploads to the paths that the library takes. It runs in workers only."""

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
_INERT = (".json", ".txt", ".safetensors", ".model", ".jinja")
"""All that a Hugging Face folder needs: no code, and no pickled weights."""
_WORDS = ("id2label", "label2id", "content", "added_tokens", "additional_special_tokens", "extra_special_tokens")
_LEADS_OUT = re.compile(r"\s*([/\\~]+[\w.]|[A-Za-z]:[/\\]|(.*[/\\])?\.\.[/\\])", re.DOTALL)
_WHERE_IT_WAS = re.compile(r".*(_file|name_or_path)")


def stage(uploads: Path, scratch: Path, megabytes: int) -> dict[str, str]:
    """The settings that name files."""
    found = {}
    for folder in uploads.iterdir():
        role, (path,) = folder.name, folder.iterdir()
        if role != "images" and path.suffix.lower() == ".zip":
            unpacked = unpack(path, scratch / role / path.stem, megabytes)
            path = _model(unpacked, path) if role == "model" else _rows(unpacked, path)
        found["image_root" if role == "images" else role] = str(path)
    return found


def _rows(folder: Path, archive: Path) -> Path:
    """One table, perhaps with its images; or else a table in parts, or a folder for each class."""
    tables = [path for path in folder.iterdir() if path.is_file() and _TABLE.fullmatch(path.name)]
    if len(tables) != 1:
        return folder
    # The library looks for images beside the table, and then anywhere in a zip beside it.
    with suppress(OSError):
        os.link(archive, folder / archive.name)
    return tables[0]


def _model(folder: Path, archive: Path) -> Path:
    files = [path for path in folder.rglob("*") if path.is_file()]
    if (folder / "config.json").is_file():
        _disarm(files)
        return folder
    graphs = [path for path in files if path.suffix.lower() == ".onnx"]
    if len(graphs or files) != 1:
        raise InputError(
            f"cannot tell what model {quote(archive.name)} holds; zip a Hugging Face folder, or one ONNX file with "
            "its weights"
        )
    return (graphs or files)[0]


def _disarm(files: list[Path]) -> None:
    """A Hugging Face folder's settings can name other files to load, anywhere on the machine."""
    for path in files:
        if path.name == "adapter_config.json":
            raise InputError("the model is an adapter, which loads another; merge the two, and upload that")
        if path.suffix not in _INERT:
            path.unlink()
        elif path.suffix == ".json":
            try:
                written = json.loads(path.read_bytes())
            except (ValueError, RecursionError):
                raise InputError(f"the model's {quote(path.name)} is not JSON; save the model again") from None
            if path.name.endswith(".safetensors.index.json"):
                _need_safetensors(written, path.name)
            if path.name != "tokenizer.json":
                path.write_text(json.dumps(_without_paths(written, path.name)), "utf-8")
            elif isinstance(written, dict) and isinstance(inner := written.get("model"), dict):
                # Its tokens may look like anything, but a name in the place of their list is read as a file.
                _without_paths([value for value in inner.values() if isinstance(value, str)], path.name)


def _need_safetensors(index: Any, file: str) -> None:
    """Weights under any other name would be read as a pickle."""
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not (isinstance(shards, dict) and all(str(name).endswith(".safetensors") for name in shards.values())):
        raise InputError(f"the model's {quote(file)} names weights that are not safetensors; save the model again")


def _without_paths(value: Any, file: str) -> Any:
    """Notes of where the model once lay are dropped. Any other path that leaves the folder is refused."""
    if isinstance(value, dict):
        return {
            name: inner if name in _WORDS else _without_paths(inner, file)
            for name, inner in value.items()
            if not (_WHERE_IT_WAS.fullmatch(name) and isinstance(inner, str))
        }
    if isinstance(value, list):
        return [_without_paths(inner, file) for inner in value]
    if isinstance(value, str) and _LEADS_OUT.match(value):
        raise InputError(f"the model's {quote(file)} names a file outside the upload; save the model again")
    return value
