"""Audit a machine-learning model for fairness, privacy, robustness and explainability."""

from importlib import import_module
from typing import TYPE_CHECKING

from fourfold.errors import InputError
from fourfold.version import __version__

if TYPE_CHECKING:
    from fourfold.api import Audit, audit, load

__all__ = ["Audit", "InputError", "__version__", "audit", "load"]


def __getattr__(name: str) -> object:
    """The rest is imported on first use, so that `fourfold --help` starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'fourfold' has no attribute {name!r}")
    return getattr(import_module("fourfold.api"), name)


def __dir__() -> list[str]:
    return __all__
