"""Serializes the chosen model: with skops where that loads without trust, and otherwise as a pickle."""

import pickle
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import skops.io

from fourfold.core.settings import Settings
from fourfold.mitigated import GroupThresholds
from fourfold.models.files import load_file

SKOPS_FILE = "mitigated.skops"
PICKLE_FILE = "mitigated.pkl"


def serialize(model: Any, original: Any, settings: Settings) -> tuple[str, bytes] | None:
    """Return the file's name and content, or None for a model that cannot be saved, such as one around a lambda."""
    for variant in _variants(model, original, settings):
        with suppress(Exception), TemporaryDirectory() as folder:
            path = Path(folder, SKOPS_FILE)
            content = skops.io.dumps(variant, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
            path.write_bytes(content)
            # Only loading it as an audit would shows that it needs no trust.
            loaded = load_file(path, trusted=False)
            if isinstance(loaded, GroupThresholds):
                loaded._inner()
            return SKOPS_FILE, content
    with suppress(Exception):
        return PICKLE_FILE, pickle.dumps(model)
    return None


def _variants(model: Any, original: Any, settings: Settings) -> Iterator[Any]:
    """Yield the model and then, for thresholds around the original, a copy that carries the original's own file."""
    yield model
    wraps_original = isinstance(model, GroupThresholds) and type(model.estimator) is type(original)
    if wraps_original and model.groups and isinstance(settings.model, str | PathLike):
        with_file = copy(model)
        with suppress(OSError):
            with_file.estimator = Path(settings.model).expanduser().read_bytes()
            yield with_file
