"""How an option is declared once for the library, the command line, TOML and the web form. It imports nothing heavy."""

import csv
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from fourfold.errors import InputError, quote

MODEL_PANEL = "The model"
GROUPS_PANEL = "Groups"
MEDIA_PANEL = "Text and images"


@dataclass(frozen=True)
class Flag:
    """How an option looks on the command line, and what its value may name."""

    metavar: str
    panel: str
    takes: Literal["one", "list", "pairs", "switch"] = "one"
    holds: Literal["value", "path", "model", "anything"] = "anything"
    """A request to the web service may set a "value", which names no file, code or address, and a "model" that the
    operator allows. A "path" is relative to its config, and is not stored in the record."""
    or_text: bool = False
    """Whether a "path" that names no file is the text itself."""
    by_request: Literal["upload", "listed"] | None = None
    """How a request may give a "path" after all: as an "upload", if the file is only read as data, or as a model that
    the operator has "listed"."""


@dataclass(frozen=True)
class FormField:
    """How the web form asks for an option. Without one, it goes by the option's name and help."""

    label: str
    hint: str = ""
    column: Literal["images", "texts", "numbers", "any"] | None = None
    """What the column holds, where the option names a column."""
    required: bool = False
    likely_names: str | None = None
    """A regular expression for the usual names of that column, from which the form guesses it."""
    choices: tuple[tuple[str, str], ...] = ()
    """Each value that it may have, with its label, where its type does not list them or they need explaining."""
    usual: bool = False
    """Whether most audits set it. The form folds away an option that is neither usual, required nor guessed."""
    needs_model: bool = False
    """Whether to leave it out of an audit that has no model, as all of the model's panel is."""


CLASSES_FIELD = FormField(
    "The model's classes", "What its outputs stand for, in its order and with commas between, if it does not say."
)


class OptionSet(BaseModel):
    """The settings that an input kind or a task adds. Each has a default and a `Flag`; its docstring is the help."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )


def split(text: str) -> list[str]:
    """Return the entries of a comma list. Double quotes keep a comma within a name."""
    try:
        rows = list(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    except csv.Error:
        raise InputError(f"{quote(text)} is too long for a name; write a comma list of names") from None
    return [part.strip() for row in rows for part in row if part.strip()]


def join(names: Iterable[str]) -> str:
    """Return the comma list that `split` reads as these names."""
    return ",".join('"{}"'.format(name.replace('"', '""')) if {*name} & {*',"'} else name for name in names)


def _as_text(value: Any) -> Any:
    """Return a number or a boolean as text, since a column or a class can be named by one."""
    value = value.item() if hasattr(value, "item") else value
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return split(value)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(_as_list)]
Numbers = Annotated[list[float], BeforeValidator(_as_list)]
Integers = Annotated[list[int], BeforeValidator(_as_list)]
