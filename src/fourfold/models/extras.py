"""Libraries that come with an extra."""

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
"""By module."""


def need(module: str, user: str) -> Any:
    """The module, or an error that says how to install it. `user` is what needs it."""
    try:
        return import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            raise InputError(f"{user} needs {module}; {install(module)}") from None
        raise InputError(f"{user} needs {module}, which fails to import ({brief(error)}); reinstall it") from error


def install(module: str) -> str:
    package = "pillow" if module == "PIL" else module
    return f'run pip install ".[{EXTRAS[module]}]" in your copy of fourfold, or pip install {package}'


def remedy(error: BaseException, otherwise: str) -> str:
    """The end of a message about code that failed to load, perhaps for want of an extra."""
    missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    return install(missing) if missing in EXTRAS else otherwise
