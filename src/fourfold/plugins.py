"""Loading what other packages register under fourfold's entry point groups."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

from fourfold.errors import InputError, brief, quote

T = TypeVar("T")


def load_plugins(group: str, vet: Callable[[object], T]) -> list[T]:
    """Return `vet` of each object registered under the entry point `group`, in the order of the entries' names.

    Raise an `InputError` that names the plug-in if importing it fails, or if `vet` raises.
    """
    plugins = []
    for entry in _entry_points(group, tuple(sys.path)):
        try:
            plugins.append(vet(entry.load()))
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            fault = f"the plug-in {quote(entry.name)} ({entry.value}) is broken ({brief(error)})"
            raise InputError(f"{fault}; mend or uninstall {package}") from error
    return plugins


@cache
def _entry_points(group: str, import_path: tuple[str, ...]) -> list[EntryPoint]:
    """Return the group's entries. Finding them reads every package's metadata, so it is done once per import path."""
    return sorted(entry_points(group=group), key=lambda entry: (entry.name, entry.value))
