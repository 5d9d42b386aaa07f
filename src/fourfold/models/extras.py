"""Importing the optional libraries, and saying how to install one that is missing."""

from importlib import import_module
from typing import Any

from fourfold.errors import InputError, brief

EXTRAS = {
    "xgboost": "xgboost",
    "lightgbm": "lightgbm",
    "catboost": "catboost",
    "mlflow": "mlflow",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "torch": "neural",
    "transformers": "neural",
    "PIL": "neural",
    "keras": "keras",
    "distributed": "dask",
    **dict.fromkeys(["fastapi", "psutil", "python_multipart", "tomli_w", "uvicorn"], "web"),
}
"""The extra that installs each module."""


def need(module: str, needed_by: str) -> Any:
    """Return the module, or raise an `InputError` that says how to install it."""
    try:
        return import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            raise InputError(f"{needed_by} needs {module}; {install(module)}") from None
        raise InputError(f"{needed_by} needs {module}, which fails to import ({brief(error)}); reinstall it") from error


def install(module: str) -> str:
    """Return the advice on installing a module."""
    package = "pillow" if module == "PIL" else module
    return f'run pip install ".[{EXTRAS[module]}]" in your copy of fourfold, or pip install {package}'


def remedy(error: BaseException, otherwise: str) -> str:
    """Return the advice for code that failed to load: the extra that it lacks, or else `otherwise`."""
    missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    return install(missing) if missing in EXTRAS else otherwise
