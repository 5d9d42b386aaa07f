"""Pickle and joblib files, which can hold any library's model and run any code."""

import re
from pathlib import Path

from fourfold.errors import InputError, brief
from fourfold.models.extras import remedy
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest


def _load(path: Path, request: ModelRequest) -> LoadedModel:
    import joblib

    try:
        return LoadedModel(joblib.load(path))
    except Exception as error:
        fix = remedy(error, "install what it needs, or save it again")
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error


FORMAT = ModelFormat(
    name="pickle",
    title="a pickle",
    accepts_file=lambda file: re.match(rb"\x80[\x02-\x05]", file.header) is not None,
    suffixes=(".joblib", ".pkl", ".pickle", ".sav"),
    # torch's old format begins as a pickle does.
    priority=-2,
    load=_load,
    safe_alternative="a .skops file, or its library's own format",
)
