"""A form that is built by asking its questions in order, so that later ones can depend on earlier answers.

Each question adds a field and returns its answer. One function thus draws a form, checks it and reads it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Given = Mapping[str, Sequence[str]]
"""The values that were posted, by field."""
Style = Literal["select", "cards", "ticks", "text", "number", "file"]


class Option(NamedTuple):
    value: str
    label: str
    about: str = ""


class Suggestion(NamedTuple):
    """A field's suggested value, with the reason for it."""

    value: str
    why: str


@dataclass
class Field:
    name: str
    label: str
    style: Style
    values: list[str]
    hint: str = ""
    options: Sequence[Option] = ()
    guessed: str | None = None
    """The reason for the guess, for as long as the value is the guess."""
    error: str | None = None
    settings: Collection[str] = ()
    """The library's keywords that this field sets."""
    about: str | None = None
    """The column that it is about, where several fields set one keyword."""
    narrow: bool = False


@dataclass
class FormRow:
    """Fields that stand side by side."""

    name: str
    title: str = ""
    hint: str = ""
    fields: list[Field] = field(default_factory=list)


@dataclass
class FormSection:
    name: str
    title: str
    hint: str = ""
    folded: bool = False
    lines: list[FormRow] = field(default_factory=list)

    @property
    def fields(self) -> list[Field]:
        return [form_field for line in self.lines for form_field in line.fields]


class Form:
    def __init__(self, given: Given) -> None:
        self.given = given
        self.sections: list[FormSection] = []

    @property
    def fields(self) -> list[Field]:
        return [form_field for section in self.sections for form_field in section.fields]

    @property
    def faults(self) -> list[Field]:
        """The fields that have an error."""
        return [form_field for form_field in self.fields if form_field.error]

    def section(self, name: str, title: str, hint: str = "", folded: bool = False) -> None:
        self.sections.append(FormSection(name, title, hint, folded))
        self.line(name)

    def line(self, name: str, title: str = "", hint: str = "") -> None:
        self.sections[-1].lines.append(FormRow(name, title, hint))

    def refuse(self, name: str, message: str) -> None:
        """Give a field an error, unless it has one already."""
        question = next(form_field for form_field in self.fields if form_field.name == name)
        question.error = question.error or message

    def clear_errors(self) -> None:
        """Clear every error, for a form that has not been sent yet."""
        for form_field in self.fields:
            form_field.error = None

    def add(self, question: Field) -> Field:
        question.settings = question.settings or [question.name.partition("-")[0]]
        self.sections[-1].lines[-1].fields.append(question)
        return question

    def choose(
        self,
        name: str,
        label: str,
        options: Sequence[Option],
        hint: str = "",
        guess: Suggestion | str | None = None,
        style: Style = "select",
        settings: Collection[str] = (),
        about: str | None = None,
    ) -> str:
        """Add a single choice. Return the answer if it is on offer, or else the guess, or else the first option."""
        offered = [option.value for option in options]
        default = guess.value if isinstance(guess, Suggestion) else guess
        candidates = [*self.given.get(name, []), default, offered[0]]
        value = next(candidate for candidate in candidates if candidate in offered) or ""
        why = guess.why if isinstance(guess, Suggestion) and value == default else None
        self.add(Field(name, label, style, [value], hint, options, why, settings=settings, about=about))
        return value

    def tick(
        self,
        name: str,
        label: str,
        options: Sequence[Option],
        hint: str = "",
        start: Iterable[str] = (),
        settings: Collection[str] = (),
        about: str | None = None,
    ) -> list[str]:
        """Add checkboxes, and return the values that are ticked."""
        ticked = set(self.given.get(name, start))
        values = [option.value for option in options if option.value in ticked]
        self.add(Field(name, label, "ticks", values, hint, options, settings=settings, about=about))
        return values

    def write(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Suggestion | str | None = None,
        settings: Collection[str] = (),
        about: str | None = None,
    ) -> str:
        """Add a text field, and return its text."""
        default = guess.value if isinstance(guess, Suggestion) else guess or ""
        value = next(iter(self.given.get(name, [])), default)
        why = guess.why if isinstance(guess, Suggestion) and value == default else None
        self.add(Field(name, label, "text", [value], hint, guessed=why, settings=settings, about=about))
        return value.strip()

    def number(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Suggestion | str | None = None,
        settings: Collection[str] = (),
    ) -> float | None:
        """Add a field for a number, and return the number, or None if it is empty or invalid."""
        text = self.write(name, label, hint, guess, settings)
        self.sections[-1].lines[-1].fields[-1].narrow = True
        if (value := as_number(text)) is None and text:
            self.refuse(name, "Write one number, with a point for decimals, such as 5 or 0.5.")
        return value


def as_number(text: str) -> float | None:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
