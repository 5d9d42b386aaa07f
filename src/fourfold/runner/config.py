"""Settings from a TOML file, beneath those given directly."""

import sys
from collections.abc import Callable, Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any

from fourfold.core.settings import Settings, option_fields, options_holding, validate
from fourfold.errors import InputError, quote, suggest
from fourfold.record.written import read_toml

_CLUSTERS = {"scheduler", "workers"}
"""Either, given directly, takes the place of both."""


def resolve_settings(
    given: Mapping[str, Any], config: str | Path | None, spell: Callable[[str], str] = str
) -> Settings:
    filed = {} if config is None else _read_config(Path(config))
    known = option_fields()
    direct = {name: value for name, value in given.items() if value is not None or name not in known}
    if direct.keys() & _CLUSTERS:
        filed = {name: value for name, value in filed.items() if name not in _CLUSTERS}
    merged = filed | direct
    for name in filed.keys() & direct.keys():
        if isinstance(filed[name], dict) and isinstance(direct[name], dict):
            merged[name] = filed[name] | direct[name]
    if isinstance(merged.get("options"), Mapping):
        merged["options"] = _by_check(filed.get("options", {}), direct.get("options", {}))
    return validate(merged, lambda name: f"{name} in {config}" if name in filed.keys() - direct else spell(name))


def _read_config(path: Path) -> dict[str, Any]:
    """Paths in a config, and the module of a python: model, are looked for beside it."""
    filed: dict[str, Any] = {}
    for spelt, value in read_toml(path).items():
        if (name := spelt.replace("-", "_")) in filed:
            raise InputError(f"{path}: {quote(name)} is given twice, with - and with _; keep one")
        filed[name] = value
    known = option_fields()
    if unknown := next((name for name in filed if name not in known), None):
        raise InputError(f"{path}: there is no option {quote(unknown)}; {suggest(unknown, known)}")
    for name in ("data", "train", "model", "trainer", "out", "policy", *options_holding("path")):
        value = filed.get(name)
        if not isinstance(value, str) or "://" in value or value.startswith("hf:"):
            continue
        if "\0" in value:
            raise InputError(f"{name} in {path} cannot be {quote(value)}; give a path")
        if name == "policy" and not value.endswith(".toml"):
            continue
        if name in ("model", "trainer") and value.startswith("python:"):
            sys.path.insert(0, str(path.resolve().parent))
        else:
            filed[name] = str(path.parent / expanduser(value))  # noqa: PTH111 (Path's raises on ~$book.xlsx)
    return filed


def _by_check(*layers: Any) -> dict[str, dict[str, Any]]:
    """Check ids hold a dot, which TOML reads as nesting. Either way of writing them is taken."""
    options: dict[str, dict[str, Any]] = {}

    def visit(path: list[str], value: Any) -> None:
        if len(path) < 3 and isinstance(value, Mapping):
            for name, inner in value.items():
                visit([*path, *str(name).split(".", 3 - len(path))], inner)
            return
        if len(path) < 3:
            raise InputError(
                f"cannot read the option {quote('.'.join(path))}; write CHECK.OPTION, such as robustness.attack.epsilon"
            )
        own = options.setdefault(".".join(path[:2]), {})
        if len(path) == 3:
            own[path[2]] = value
        else:
            before = own.get(path[2])
            own[path[2]] = (before if isinstance(before, dict) else {}) | {path[3]: value}

    for layer in layers:
        visit([], layer)
    return options
