"""A form that is built by asking its questions in order, so that later ones can depend on earlier answers.

Each question adds a field and returns its answer. One function thus draws a form, checks it and reads it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Given = Mapping[str, Sequence[str]]
Style = Literal["select", "cards", "ticks", "text", "number", "file"]


class Option(NamedTuple):
    value: str
    label: str
    about: str = ""


class Guess(NamedTuple):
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
    """Why, for as long as the value is the guess."""
    error: str | None = None
    settings: Collection[str] = ()
    """The library's keywords that it answers for."""
    about: str | None = None
    """The column, where several fields answer for one keyword."""
    narrow: bool = False


@dataclass
class Line:
    """Fields that stand side by side."""

    name: str
    title: str = ""
    hint: str = ""
    fields: list[Field] = field(default_factory=list)


@dataclass
class Section:
    name: str
    title: str
    hint: str = ""
    folded: bool = False
    lines: list[Line] = field(default_factory=list)

    @property
    def fields(self) -> list[Field]:
        return [each for line in self.lines for each in line.fields]


class Form:
    def __init__(self, given: Given) -> None:
        self.given = given
        self.sections: list[Section] = []

    @property
    def fields(self) -> list[Field]:
        return [each for section in self.sections for each in section.fields]

    @property
    def faults(self) -> list[Field]:
        return [each for each in self.fields if each.error]

    def section(self, name: str, title: str, hint: str = "", folded: bool = False) -> None:
        self.sections.append(Section(name, title, hint, folded))
        self.line(name)

    def line(self, name: str, title: str = "", hint: str = "") -> None:
        self.sections[-1].lines.append(Line(name, title, hint))

    def refuse(self, name: str, message: str) -> None:
        asked = next(each for each in self.fields if each.name == name)
        asked.error = asked.error or message

    def forgive(self) -> None:
        """For a form that has not been sent yet."""
        for each in self.fields:
            each.error = None

    def add(self, asked: Field) -> Field:
        asked.settings = asked.settings or [asked.name.partition("-")[0]]
        self.sections[-1].lines[-1].fields.append(asked)
        return asked

    def choose(
        self,
        name: str,
        label: str,
        options: Sequence[Option],
        hint: str = "",
        guess: Guess | str | None = None,
        style: Style = "select",
        settings: Collection[str] = (),
        about: str | None = None,
    ) -> str:
        """The answer if it is on offer, or else the guess, or else the first option."""
        offered = [option.value for option in options]
        start = guess.value if isinstance(guess, Guess) else guess
        value = next(each for each in [*self.given.get(name, []), start, offered[0]] if each in offered) or ""
        why = guess.why if isinstance(guess, Guess) and value == start else None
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
        ticked = set(self.given.get(name, start))
        values = [option.value for option in options if option.value in ticked]
        self.add(Field(name, label, "ticks", values, hint, options, settings=settings, about=about))
        return values

    def write(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Guess | str | None = None,
        settings: Collection[str] = (),
        about: str | None = None,
    ) -> str:
        start = guess.value if isinstance(guess, Guess) else guess or ""
        value = next(iter(self.given.get(name, [])), start)
        why = guess.why if isinstance(guess, Guess) and value == start else None
        self.add(Field(name, label, "text", [value], hint, guessed=why, settings=settings, about=about))
        return value.strip()

    def number(
        self, name: str, label: str, hint: str = "", guess: Guess | str | None = None, settings: Collection[str] = ()
    ) -> float | None:
        """None where it is empty, or is refused."""
        written = self.write(name, label, hint, guess, settings)
        self.sections[-1].lines[-1].fields[-1].narrow = True
        if (value := as_number(written)) is None and written:
            self.refuse(name, "Write one number, with a point for decimals, such as 5 or 0.5.")
        return value


def as_number(written: str) -> float | None:
    try:
        value = float(written.replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
