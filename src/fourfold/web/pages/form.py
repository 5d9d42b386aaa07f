"""A form that is built by asking its questions in order, so that later ones can depend on earlier answers.

Each question adds a field and returns its answer. One function thus draws a form, checks it and reads it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from urllib.parse import quote

Given = Mapping[str, Sequence[str]]
"""The values that were posted, by field."""
Style = Literal["select", "cards", "ticks", "text", "lines", "file"]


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
    settings: Sequence[str] = ()
    """The library's keywords that this field sets."""
    about: str | None = None
    """The column that it is about, where several fields set one keyword."""
    narrow: bool = False
    step: str = ""
    notice: str | None = None
    """What has become of an earlier answer. It is shown even before the form is checked."""
    is_noticeable: bool = False
    """Whether it must not be folded away, because it was answered or a message points to it."""


@dataclass
class FormRow:
    """Fields that stand side by side."""

    name: str
    title: str = ""
    hint: str = ""
    folded: bool = False
    fields: list[Field] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return any(form_field.error or form_field.notice or form_field.is_noticeable for form_field in self.fields)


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

    @property
    def is_open(self) -> bool:
        return any(line.is_open for line in self.lines)


class Files(NamedTuple):
    """The names of a draft's files, by role."""

    held: Mapping[str, str] = {}
    awaited: Mapping[str, str] = {}
    """Those that were erased, and must be chosen again."""


class Form:
    def __init__(self, given: Given, step: str = "", files: Files | None = None) -> None:
        self.given = given
        self.step = step
        self.files = files or Files()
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

    def line(self, name: str, title: str = "", hint: str = "", folded: bool = False) -> None:
        self.sections[-1].lines.append(FormRow(name, title, hint, folded))

    @property
    def last(self) -> Field:
        """The field that was added last."""
        return next(line.fields[-1] for line in reversed(self.sections[-1].lines) if line.fields)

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
        question.step = self.step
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
        settings: Sequence[str] = (),
        about: str | None = None,
    ) -> str:
        """Add a single choice. Return the answer if it is on offer, or else the guess, or else the first option."""
        offered = [option.value for option in options]
        default = guess.value if isinstance(guess, Suggestion) else guess
        candidates = [*_as_offered(self.given.get(name, []), offered), default, offered[0]]
        value = next(candidate for candidate in candidates if candidate in offered) or ""
        why = guess.why if isinstance(guess, Suggestion) and value == default else None
        self.add(Field(name, label, style, [value], hint, options, why, settings=settings, about=about))
        self.last.is_noticeable = value != offered[0] or why is not None
        return value

    def tick(
        self,
        name: str,
        label: str,
        options: Sequence[Option],
        hint: str = "",
        start: Iterable[str] = (),
        settings: Sequence[str] = (),
        about: str | None = None,
    ) -> list[str]:
        """Add checkboxes, and return the values that are ticked."""
        ticked = set(_as_offered(self.given.get(name, start), [option.value for option in options]))
        values = [option.value for option in options if option.value in ticked]
        self.add(Field(name, label, "ticks", values, hint, options, settings=settings, about=about))
        self.last.is_noticeable = bool(values)
        return values

    def write(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Suggestion | str | None = None,
        settings: Sequence[str] = (),
        about: str | None = None,
        style: Style = "text",
    ) -> str:
        """Add a text field, and return its text."""
        default = guess.value if isinstance(guess, Suggestion) else guess or ""
        value = next(iter(self.given.get(name, [])), default)
        why = guess.why if isinstance(guess, Suggestion) and value == default else None
        self.add(Field(name, label, style, [value], hint, guessed=why, settings=settings, about=about))
        self.last.is_noticeable = bool(value)
        return value.replace("\r\n", "\n").strip()

    def upload(self, role: str, label: str, hint: str = "", settings: Sequence[str] = ()) -> bool:
        """Add a field for a file, and return whether the file is there."""
        held = self.files.held.get(role)
        self.add(Field(role, label, "file", [held] if held else [], hint, settings=settings))
        self.last.is_noticeable = bool(held)
        if awaited := self.files.awaited.get(role):
            self.last.notice = f"Choose {awaited} again."
            self.last.error = f"“{awaited}” was erased. Choose it again, or press “Do without”."
        return bool(held)

    def number(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Suggestion | str | None = None,
        settings: Sequence[str] = (),
    ) -> float | None:
        """Add a field for a number, and return the number, or None if it is empty or invalid."""
        text = self.write(name, label, hint, guess, settings)
        self.last.narrow = True
        if (value := as_number(text)) is None and text:
            self.refuse(name, "Write one number, with a point for decimals, such as 5 or 0.5.")
        return value


def named(stem: str, *subjects: str) -> str:
    """Return the name of a field about a column or a value, so that its answer follows that into a corrected file."""
    return "-".join([stem, *(quote(subject, safe="", errors="replace").replace("%", "~") for subject in subjects)])


def _as_offered(answers: Iterable[str], offered: Sequence[str]) -> list[str]:
    """Return the answers as the options spell them. A browser rewrites the line breaks in a column's name."""
    by_lines = {tuple(value.splitlines()): value for value in offered if "\n" in value or "\r" in value}
    return [by_lines.get(tuple(answer.splitlines()), answer) for answer in answers]


def as_number(text: str) -> float | None:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
