"""Command-line flags, made from the settings model and read back into its keywords."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeVar

import typer

from fourfold.errors import InputError, quote
from fourfold.record.written import parse_toml
from fourfold.runner.settings import Flag, Settings, split

Command = TypeVar("Command", bound=Callable[..., None])
_FLAGS = {
    name: flag for name, field in Settings.model_fields.items() for flag in field.metadata if isinstance(flag, Flag)
}
_TYPES = {"one": str | None, "list": list[str] | None, "pairs": list[str] | None, "switch": bool}
_RULES = ("largest", "best", "lowest")


def spell(name: str) -> str:
    return "--set" if name == "options" else f"--{name.replace('_', '-')}"


def from_settings(*names: str, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Puts these settings, or all `but` some, in the place of a command's **keywords."""

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        flags = [_parameter(name) for name in names or _FLAGS if name not in but]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    flag = _FLAGS[name]
    option = typer.Option(
        spell(name),
        metavar=flag.metavar or None,
        help=Settings.model_fields[name].description,
        rich_help_panel=flag.panel,
        show_default=False,
    )
    kind = _TYPES[flag.takes]
    annotation = Annotated[kind, option]  # type: ignore[valid-type]
    default = False if flag.takes == "switch" else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def read(given: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were typed, as the library's keywords."""
    keywords = {name: value for name, value in given.items() if value not in (None, False, [])}
    for name, value in keywords.items():
        if _FLAGS[name].takes == "list":
            keywords[name] = [part for text in value for part in split(text)]
        elif _FLAGS[name].takes == "pairs":
            keywords[name] = dict(pair for text in value for pair in _pairs(name, text))
    return keywords


def _pairs(name: str, text: str) -> list[tuple[str, Any]]:
    parts = split(text)
    if name in ("reference", "class_names", "merge") and len(parts) > 1 and all("=" in part for part in parts):
        return [pair for part in parts for pair in _pairs(name, part.replace(",", "\0"))]
    # A class such as <=50K holds the sign itself, and the name that it is given seldom does.
    left, sign, right = (text.rpartition if name == "class_names" else text.partition)("=")
    if name == "merge" and (between := re.search(r"(?<![<>!])=", text)):
        left, right = text[: between.start()], text[between.end() :]
    if not (sign and left.strip()):
        fix = f"write {spell(name)} {_FLAGS[name].metavar}"
        if name == "reference" and text in _RULES:
            fix += f", or --set fairness.groups.reference={text}"
        raise InputError(f"cannot read {spell(name)} {quote(text)}; {fix}")
    left, right = (side.strip().replace("\0", ",") for side in (left, right))
    return [(left, _typed(right) if name == "options" else right)]


def _typed(text: str) -> Any:
    """As TOML reads it, where it can; otherwise it is a word or a comma list."""
    try:
        fields = parse_toml(f"value = {text}")
    except ValueError:
        return text
    return fields["value"] if len(fields) == 1 else text
