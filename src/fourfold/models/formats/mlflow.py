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
from fourfold.models.registry import LoadedModel, ModelFormat, ModelRequest, is_instance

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


def _load(folder: Path, request: ModelRequest) -> LoadedModel:
    """Return the folder's model, and the names of its inputs if its signature has them.

    A library's own file is read as it would be alone, since pyfunc would hide its scores and its structure. Any other
    flavor is code.
    """
    mlflow = _import_mlflow(folder.name)
    try:
        manifest = mlflow.models.Model.load(str(folder.resolve() / MANIFEST))
        loader = manifest.flavors.get("python_function", {}).get("loader_module")
        native_flavors = (name for name in _FLAVORS if name in manifest.flavors and loader in (None, f"mlflow.{name}"))
        flavor = next(native_flavors, None)
        settings = manifest.flavors[flavor] if flavor else {}
        file = (folder / settings[_FLAVORS[flavor]]).resolve() if flavor else folder
        features = _input_names(manifest)
    except Exception as error:
        raise InputError(f"cannot read {folder.name}/{MANIFEST} ({brief(error)}); save the model again") from error
    if flavor and not file.is_relative_to(folder.resolve()):
        raise InputError(f"{folder.name}/{MANIFEST} names a file outside its folder; save the model again")
    if flavor and not settings.get("code"):
        return LoadedModel(load_file(file, request.trust_pickle), features=features)
    if not request.trust_pickle:
        raise InputError(
            f"{folder.name} is an MLflow model with code of its own, which loading it runs; "
            "if you trust whoever made it add --trust-pickle, or else serve it and give its address"
        )
    try:
        return LoadedModel(getattr(mlflow, flavor or "pyfunc").load_model(str(folder.resolve())), features=features)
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


def _adapt_to_table(model: Any, request: ModelRequest) -> Adapter:
    schema = model.metadata.get_input_schema()
    features = _input_names(model.metadata)
    adapter = Adapter(
        name="MLflow model", kind="MLflow pyfunc model", score=model.predict, features=features, native=model
    )
    if schema is not None and schema.is_tensor_spec() and len(schema.inputs) == 1:
        tensor = schema.inputs[0]
        width = tensor.shape[1] if len(tensor.shape) == 2 and tensor.shape[1] > 0 else None
        return replace(adapter.after(lambda batch: as_pandas(batch).to_numpy(tensor.type)), width=width)
    column_types = {column.name: getattr(column.type, "name", None) for column in schema.inputs} if features else {}
    return adapter.after(lambda batch: _cast_to_signature(as_pandas(batch), column_types))


def _cast_to_signature(frame: Any, column_types: dict[str, str | None]) -> Any:
    """Return the frame with its numbers in the signature's types.

    MLflow refuses to cast between kinds of number, and a data file does not say which its columns were.
    """
    floats = {"double": "float64", "float": "float32"}
    integers = {"long": "int64", "integer": "int32"}
    dtypes = {}
    for name, column in frame.items():
        column_type = column_types.get(name)
        if column_type in floats and column.dtype.kind in "iuf":
            dtypes[name] = floats[column_type]
        elif column_type in integers and column.dtype.kind in "iuf" and (column % 1 == 0).all():
            dtypes[name] = integers[column_type]
    return frame.astype(dtypes)


FORMAT = ModelFormat(
    name="mlflow",
    title="an MLflow model",
    accepts_folder=is_mlflow_folder,
    accepts_object=lambda model: is_instance(model, "mlflow.pyfunc", "PyFuncModel"),
    load=_load,
    runs_code=False,
    adapters={"table": _adapt_to_table},
)
