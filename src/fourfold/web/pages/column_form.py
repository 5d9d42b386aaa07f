"""Step 3's form, with what its questions share: the columns, the roles that they have so far, and the settings."""

from collections.abc import Iterable, Sequence
from typing import Any

from fourfold.web.pages.form import Form, Option, Suggestion
from fourfold.web.pages.preview import ColumnSummary, Preview

MAX_SLOTS = 12


class ColumnForm:
    """Questions whose answers are columns. An answer is a column's name, so it outlasts a change of the file."""

    def __init__(self, form: Form, preview: Preview, has_model: bool, listed_models: Sequence[str] = ()) -> None:
        self.form = form
        self.preview = preview
        self.columns = {column.name: column for column in preview.columns}
        self.has_model = has_model
        self.listed_models = listed_models
        self.settings: dict[str, Any] = {"bins": {}, "merge": {}}
        self.roles: dict[str, str] = {}
        """The label of the field that has given each column its role."""

    @property
    def free(self) -> list[ColumnSummary]:
        """The columns that have no role yet."""
        return [column for name, column in self.columns.items() if name not in self.roles]

    def column(
        self,
        name: str,
        label: str,
        hint: str = "",
        guess: Suggestion | None = None,
        needed: bool = False,
        others: Sequence[Option] = (),
    ) -> str:
        """Ask for a column, and return its name, or the value of one of the `others` that stand before the columns."""
        others = others or [Option("", "Choose a column" if needed else "None")]
        if guess and guess.value in self.roles:
            guess = None
        options = [*others, *(Option(column, column) for column in self.columns)]
        chosen = self.form.choose(name, label, options, hint, guess)
        self._tell_of_lost_columns([chosen])
        if needed and not chosen:
            self.form.refuse(name, "Choose a column.")
        return chosen

    def role(
        self, name: str, label: str, hint: str = "", guess: Suggestion | None = None, needed: bool = False
    ) -> ColumnSummary | None:
        """Ask for a column that can have no other role, and return it."""
        if not (chosen := self.column(name, label, hint, guess, needed)):
            return None
        if chosen in self.roles:
            other = self.roles[chosen]
            self.form.refuse(name, f"“{other}” is set to this column too. Change that field, or this one.")
        self.roles.setdefault(chosen, label)
        return self.columns[chosen]

    def setting(
        self, name: str, label: str, hint: str = "", guess: Suggestion | None = None, needed: bool = False
    ) -> ColumnSummary | None:
        """Ask for the column of the setting `name`, as `role` does, and add it to the settings."""
        column = self.role(name, label, hint, guess, needed)
        self.settings[name] = column and column.name
        return column

    def several(
        self, name: str, label: str, offered: Iterable[ColumnSummary], hint: str = "", start: Iterable[str] = ()
    ) -> list[str]:
        """Ask for any number of the offered columns, and return their names."""
        ticked = self.form.tick(name, label, [Option(column.name, column.name) for column in offered], hint, start)
        self._tell_of_lost_columns(ticked)
        return ticked

    def _tell_of_lost_columns(self, kept: list[str]) -> None:
        """Hold the user at the last field if it named a column that a new file lacks."""
        field = self.form.last
        known = [value.splitlines() for value in (*kept, "")]
        lost = [answer for answer in self.form.given.get(field.name, []) if answer.splitlines() not in known]
        if lost := [answer for answer in lost if answer not in self.columns]:
            field.notice = field.error = f"You chose “{lost[0]}”, which this file lacks. Check this answer."


def slots(form: Form, stem: str, guessed: int) -> range:
    """Return the numbers of the repeated fields to show: those that are filled in, and one more."""

    def is_filled(slot: int) -> bool:
        values = form.given.get(f"{stem}-{slot}")
        return slot < guessed if values is None else any(values)

    filled = [slot for slot in range(MAX_SLOTS) if is_filled(slot)]
    return range(min(max(filled, default=-1) + 2, MAX_SLOTS))
