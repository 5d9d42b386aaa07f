"""MLflow's model folders, and the pyfunc models that it loads from them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.errors import InputError, brief
from fourfold.models.adapter import Adapter
from fourfold.models.extras import need, remedy
from fourfold.models.files import load_file
from fourfold.models.frames import as_pandas

MANIFEST = "MLmodel"
_FLAVORS = {
    "sklearn": "pickled_model",
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "statsmodels": "data",
    "onnx": "data",
}
"""The flavors that keep the library's own model in one file, each with the key that names the file."""


def is_mlflow_folder(path: Path) -> bool:
    return os.path.isfile(path / MANIFEST)  # noqa: PTH113  (Path.is_file raises on a name that is too long)


def load_mlflow(folder: Path, trusted: bool) -> tuple[Any, list[str] | None]:
    """Return the folder's model, and the names of its inputs if its signature has them.

    A library's own file is read as it would be alone, since pyfunc would hide its scores and its structure. Any other
    flavor is code.
    """
    mlflow = _import_mlflow(folder.name)
    try:
        manifest = mlflow.models.Model.load(str(folder.resolve() / MANIFEST))
        loader = manifest.flavors.get("python_function", {}).get("loader_module")
        own = (name for name in _FLAVORS if name in manifest.flavors and loader in (None, f"mlflow.{name}"))
        flavor = next(own, None)
        settings = manifest.flavors[flavor] if flavor else {}
        file = (folder / settings[_FLAVORS[flavor]]).resolve() if flavor else folder
        names = _input_names(manifest)
    except Exception as error:
        raise InputError(f"cannot read {folder.name}/{MANIFEST} ({brief(error)}); save the model again") from error
    if flavor and not file.is_relative_to(folder.resolve()):
        raise InputError(f"{folder.name}/{MANIFEST} names a file outside its folder; save the model again")
    if flavor and not settings.get("code"):
        return load_file(file, trusted), names
    if not trusted:
        raise InputError(
            f"{folder.name} is an MLflow model with code of its own, which loading it runs; "
            "if you trust whoever made it add --trust-pickle, or else serve it and give its address"
        )
    try:
        return getattr(mlflow, flavor or "pyfunc").load_model(str(folder.resolve())), names
    except (Exception, SystemExit) as error:
        fix = remedy(error, "install what its requirements.txt lists")
        raise InputError(f"cannot load {folder.name} ({brief(error)}); {fix}") from error


def _import_mlflow(user: str) -> Any:
    # MLflow would otherwise report on its use to its makers.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    return need("mlflow", user)


def _input_names(manifest: Any) -> list[str] | None:
    schema = manifest.get_input_schema()
    if schema is None or schema.is_tensor_spec() or not schema.has_input_names():
        return None
    return [str(name) for name in schema.input_names()]


def adapt_pyfunc(model: Any) -> Adapter:
    schema = model.metadata.get_input_schema()
    names = _input_names(model.metadata)
    adapter = Adapter(
        name="MLflow model", kind="MLflow pyfunc model", score=model.predict, features=names, native=model
    )
    if schema is not None and schema.is_tensor_spec() and len(schema.inputs) == 1:
        tensor = schema.inputs[0]
        width = tensor.shape[1] if len(tensor.shape) == 2 and tensor.shape[1] > 0 else None
        return replace(adapter.after(lambda batch: as_pandas(batch).to_numpy(tensor.type)), width=width)
    kinds = {column.name: getattr(column.type, "name", None) for column in schema.inputs} if names else {}
    return adapter.after(lambda batch: _as_signed(as_pandas(batch), kinds))


def _as_signed(frame: Any, kinds: dict[str, str | None]) -> Any:
    """MLflow refuses to cast between kinds of number, and a file does not say which its columns were."""
    floats = {"double": "float64", "float": "float32"}
    integers = {"long": "int64", "integer": "int32"}
    dtypes = {}
    for name, column in frame.items():
        kind = kinds.get(name)
        if kind in floats and column.dtype.kind in "iuf":
            dtypes[name] = floats[kind]
        elif kind in integers and column.dtype.kind in "iuf" and (column % 1 == 0).all():
            dtypes[name] = integers[kind]
    return frame.astype(dtypes)
