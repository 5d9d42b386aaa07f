"""The chosen model as a file: skops where that loads with no trust, and otherwise a pickle."""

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

SAFE, PICKLED = "mitigated.skops", "mitigated.pkl"


def packed(model: Any, original: Any, settings: Settings) -> tuple[str, bytes] | None:
    """The file's name and content; None for a model that cannot be written down, such as one around a lambda."""
    for form in _forms(model, original, settings):
        with suppress(Exception), TemporaryDirectory() as folder:
            path = Path(folder, SAFE)
            path.write_bytes(content := skops.io.dumps(form, compression=zipfile.ZIP_DEFLATED, compresslevel=1))
            # Only loading it as an audit would shows that it needs no trust.
            loaded = load_file(path, trusted=False)
            if isinstance(loaded, GroupThresholds):
                loaded._inner()
            return SAFE, content
    with suppress(Exception):
        return PICKLED, pickle.dumps(model)
    return None


def _forms(model: Any, original: Any, settings: Settings) -> Iterator[Any]:
    yield model
    around_original = isinstance(model, GroupThresholds) and type(model.estimator) is type(original)
    if around_original and model.groups and isinstance(settings.model, str | PathLike):
        carrying = copy(model)
        with suppress(OSError):
            carrying.estimator = Path(settings.model).expanduser().read_bytes()
            yield carrying
