"""Tables in memory, which grow by a column for each role that is given as values."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fourfold.core.modality import tasks
from fourfold.core.options import FormField, join, split
from fourfold.core.settings import flag_of
from fourfold.data.in_memory import InMemoryTable, as_in_memory_table
from fourfold.data.values import key, text
from fourfold.errors import InputError
from fourfold.runner.arguments.values import (
    MAX_NAMES,
    ROLES,
    as_list,
    is_collection,
    is_flat,
    label_columns,
    naming_classes,
    unpacked,
)
from fourfold.runner.pairing import RowAligner, columns_in

_COLUMN_LISTS = ("features", "categorical")
_BY_COLUMN = ("reference", "bins")


class GivenTable:
    """One table, which grows by the columns that are given beside it."""

    def __init__(self, held: InMemoryTable | None, data: Any, role: str) -> None:
        self.held = held
        self.added: dict[str, list[str]] = {}
        """The names of the columns that were given as values, by their setting."""
        self._role = role
        self._is_elsewhere = held is None and data is not None
        self._renamed: dict[Any, str] = {}
        index = held.frame.index if held and held.indexed else None
        self._rows = RowAligner(None if held is None else len(held.frame), index, role)

    def finished(self, data: Any) -> Any:
        return data if self.held is None or (self.held.frame is data and not self.held.beside) else self.held

    def take_roles(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options with each column named by text."""
        implied = self.held.roles if self.held else {}
        settings = {**options, **{role: name for role, name in implied.items() if options.get(role) is None}}
        if "text" in implied and isinstance(options.get("text"), str):
            settings["text"] = implied["text"]
        for role in (*ROLES, *_roles_of_tasks()):
            if (given := settings.get(role)) is None:
                continue
            if not self._is_values(given):
                settings[role] = self.ensure_column(given)
            else:
                settings[role] = self._label(given) if role == "label" else self._add_one(role, given)
        if (protected := settings.get("protected")) is not None:
            settings["protected"] = self._protected(protected)
        for name in _COLUMN_LISTS:
            if settings.get(name) is not None:
                settings[name] = [self.ensure_column(column) for column in self._entries(settings[name])]
        for name in _BY_COLUMN:
            if isinstance(settings.get(name), Mapping):
                settings[name] = {
                    self._renamed.get(c) or self.ensure_column(c): value for c, value in settings[name].items()
                }
        if isinstance(settings.get("reference"), Mapping):
            settings["reference"] = {name: text(value) or value for name, value in settings["reference"].items()}
        return self._with_class_names(settings)

    def ensure_column(self, label: Any) -> Any:
        """Return the name of the column with this label, of this place in an array, or of this level of the index.

        A level of the index is first added as a column.
        """
        if self.held is None or not isinstance(label, Hashable):
            return label
        width = self.held.frame.shape[1]
        if self.held.form and isinstance(label, int | np.integer) and -width <= label < width:
            return str(self.held.frame.columns[label])
        for place, level in enumerate(self.held.frame.index.names if self.held.indexed else ()):
            if level is not None and key(level) == key(label) and key(label) not in map(key, self.held.columns):
                return self.put(str(level), pd.Series(self.held.frame.index.get_level_values(place)))
        return str(label) if not isinstance(label, str) and label in self.held.columns else label

    def put(self, name: str, values: Any) -> str:
        held = self.held or InMemoryTable(pd.DataFrame(index=range(len(values))), "the given columns")
        self.held = replace(held, beside={**held.beside, name: values})
        return name

    def pair(self, values: Any, setting: str) -> Any:
        if self._is_elsewhere:
            raise InputError(
                f"{setting} holds values, which go only beside data that is in memory; "
                f"name a column of {self._role}, or read it into a pandas frame first"
            )
        return self._rows.pair(values, setting)

    def _is_column_key(self, given: Any) -> bool:
        return isinstance(given, tuple) and self.held is not None and is_flat(given) and given in self.held.columns

    def _is_values(self, given: Any) -> bool:
        return is_collection(given) and not self._is_column_key(given)

    def _entries(self, given: Any) -> list[Any]:
        return [given] if self._is_column_key(given) else as_list(given)

    def _label(self, given: Any) -> str:
        """Return the name of the label's column, or a comma list where it has several."""
        if _are_names(given) and (self._is_elsewhere or set(map(key, given)) <= set(map(key, self._columns))):
            names = list(given)
        else:
            columns = label_columns(given, "label")
            names = [self._add("label", label, values, default) for default, (label, values) in columns.items()]
        return join(names) if len(names) > 1 else names[0]

    @property
    def _columns(self) -> Sequence[Any]:
        return self.held.columns if self.held else []

    def _add_one(self, role: str, given: Any) -> str:
        columns = columns_in(given)
        if len(columns) != 1:
            fix = "the positive class's, such as predict_proba(X)[:, 1]" if role == "score" else "one"
            raise InputError(f"{role} has {len(columns)} columns; give {fix}")
        return self._add(role, *columns[0], default=role)

    def _protected(self, given: Any) -> list[Any]:
        entries = [given] if self._holds_groups(given) else self._entries(given)
        names = []
        for entry in entries:
            if not self._is_values(entry):
                names.append(self.ensure_column(entry))
                continue
            columns = columns_in(entry)
            for label, values in columns:
                default = "group" if len(entries) == len(columns) == 1 else f"group_{len(names) + 1}"
                names.append(self._add("protected", label, values, default))
        return names

    def _holds_groups(self, given: Any) -> bool:
        """Return whether `protected` holds each row's group, and is no list of columns."""
        if not self._is_values(given) or not isinstance(given, Sized) or isinstance(given, set):
            return False
        if isinstance(given, Mapping | pd.MultiIndex) or len(getattr(given, "shape", ())) > 1:
            return True
        if isinstance(given, list | tuple) and not is_flat(given):
            return False
        entries = list(map(key, as_list(given)))
        if len(entries) > MAX_NAMES and len(set(entries)) < len(entries):
            return True
        if self._is_elsewhere:
            return False
        repeats = len(set(entries)) < len(entries)
        if self.held is None or (self.held.form and repeats):
            return len(entries) == self._rows.count or repeats
        are_columns = set(entries) <= set(map(key, self.held.columns))
        return not are_columns and (repeats or len(entries) == self._rows.count)

    def _add(self, setting: str, label: Any, given: Any, default: str) -> str:
        """Return the name of the column that holds these values: the data's own, or else a new one."""
        values = self.pair(given, setting)
        name = self._own_column(setting, label, values)
        if name is None:
            # A series that was cut from an array, or made of one, is named by a number that says nothing.
            name = label if isinstance(label, str) else default
            taken = set(map(key, self.held.columns)) if self.held else set()
            while key(name) in taken:
                name = f"{name} ({setting})"
            self.put(name, values)
        self._renamed.setdefault(label, name)
        self.added.setdefault(setting, []).append(name)
        return name

    def _own_column(self, setting: str, label: Any, values: Any) -> str | None:
        """Return the data's column that is these values, so that it has the role and is no input by mistake."""
        if self.held is None:
            return None
        columns = self.held.columns[: self.held.frame.shape[1]]
        candidates = [label] if label is not None and label in columns else []
        if label is None and (setting == "protected" or (setting == "label" and not self.held.form)):
            candidates = columns
        taken = {name for names in self.added.values() for name in names}
        same = (
            str(column)
            for column in candidates
            if str(column) not in taken and _equal(self.held.column(column), values)
        )
        return next(same, None)

    def _with_class_names(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the settings with the names that a Hugging Face data set has for its numbered classes."""
        if self.held is None or not self.held.class_names:
            return settings
        if names := self.held.class_names.get(str(settings.get("label") or settings.get("decision"))):
            present = self.held.column(settings.get("label") or settings["decision"]).dropna().unique()
            settings = naming_classes(settings, names, present)
        self.name_groups(settings)
        return settings

    def name_groups(self, settings: Mapping[str, Any]) -> None:
        """Have the numbered groups spelled out."""
        if self.held is not None and self.held.class_names:
            named = set(settings.get("protected") or ()) & self.held.class_names.keys()
            self.held = replace(self.held, named=sorted(named))


def training_table(train: Any, audited: GivenTable, settings: Mapping[str, Any], names: list[str] | None) -> Any:
    """Return the training rows with their labels and groups under the names that those have in the data."""
    train, parts = unpacked(train, "train")
    table = GivenTable(as_in_memory_table(train, "the training data", names), train, "the training data")
    implied = table.held.roles if table.held else {}
    if table.held and "label" in implied and "label" not in parts:
        parts["label"] = table.held.column(implied["label"])
    for setting, given in parts.items():
        wanted = [settings[setting]] if isinstance(settings.get(setting), str) else settings.get(setting) or []
        columns = list(label_columns(given, "label").values()) if setting == "label" else columns_in(given)
        if setting == "label" and len(wanted) == 1 and len(columns) > 1:
            wanted = split(wanted[0])
        if not wanted and setting != "label":
            continue
        if len(wanted) != len(columns):
            raise InputError(
                f"train gives {len(columns)} columns for {setting}, and the data {len(wanted)}; give the same in both"
            )
        if {key(label) for label, _ in columns} == set(map(key, wanted)):
            wanted = [str(label) for label, _ in columns]
        for name, (_, values) in zip(wanted, columns, strict=True):
            paired = table.pair(values, f"the {setting} in train")
            if table.held and key(name) not in map(key, table.held.columns):
                table.put(name, paired)
    for name in [*(settings.get(role) for role in ROLES), *(settings.get("protected") or ())]:
        table.ensure_column(name)
    table.name_groups(settings)
    if table.held and "text" in implied and settings.get("text") not in (None, implied["text"]):
        table.put(settings["text"], table.held.column(implied["text"]))
    if table.held and not set(map(key, audited.added.get("label", ()))) <= set(map(key, table.held.columns)):
        raise InputError("the training rows need their labels too; write train=(X_train, y_train)")
    return table.finished(train)


def _roles_of_tasks() -> list[str]:
    """Return the options by which a task of tables names one column."""
    return [
        name
        for task in tasks().values()
        if "table" in task.input_kinds
        for name, field in task.options.model_fields.items()
        if (flag := flag_of(field)) and flag.takes == "one"
        if any(isinstance(part, FormField) and part.column for part in field.metadata)
    ]


def _are_names(given: Any) -> bool:
    """Return whether this could be a list of columns, which the values of a label rarely are, since they repeat."""
    is_text = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return is_text and 0 < len(given) == len(set(given))


def _equal(first: Any, second: Any) -> bool:
    """Return whether two series hold the same values, whatever their dtypes. Most differ in their first rows."""

    def written(column: Any) -> list[str | None]:
        return [text(cell) for cell in column.astype(object).where(column.notna(), None)]

    return written(first.head(20)) == written(second.head(20)) and written(first) == written(second)
