"""The library's arguments as the users of scikit-learn, fairlearn, AIF360, Hugging Face and torch pass them.

Whatever is given as values becomes a column beside the data, so that the settings only ever name columns.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from fourfold.core.modality import tasks
from fourfold.core.options import join, split
from fourfold.data.images.datasets import image_columns, is_image_dataset
from fourfold.data.in_memory import InMemoryTable, as_in_memory_table, as_numpy
from fourfold.data.values import key, text
from fourfold.errors import InputError
from fourfold.inputs.image.kind import IMAGE_SUFFIXES, holds_images
from fourfold.runner.pairing import RowAligner, columns_in

_ROLES = ("label", "decision", "score", "weight", "person", "text")
_IMAGE_ROLES = ("image", "label", "mask")
_COLUMN_LISTS = ("features", "categorical")
_BY_COLUMN = ("reference", "bins")
_MAX_NAMES = 50
"""A longer list in `protected` is of values, even where the data cannot show that."""


def name_columns(data: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings, with `data` and `train` among them, in which every role names a column."""
    options = dict(options)
    data, parts = _unpacked(data, "data")
    options |= {name: values for name, values in parts.items() if options.get(name) is None}
    if is_image_dataset(data) or is_image_dataset(options.get("train")):
        return _with_image_datasets(data, options)
    if _is_of_images(data, options):
        return _with_images(data, options)
    names = None if options.get("columns") is None else _as_list(options["columns"])
    table = _Table(as_in_memory_table(data, "the data", names), data, "the data")
    settings = table.take_roles(options)
    if options.get("train") is not None:
        settings["train"] = _training_table(options["train"], table, settings, names)
    return settings | {"data": table.finished(data)}


class _Table:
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
        for role in _ROLES:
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
        return isinstance(given, tuple) and self.held is not None and _is_flat(given) and given in self.held.columns

    def _is_values(self, given: Any) -> bool:
        return _is_collection(given) and not self._is_column_key(given)

    def _entries(self, given: Any) -> list[Any]:
        return [given] if self._is_column_key(given) else _as_list(given)

    def _label(self, given: Any) -> str:
        """Return the name of the label's column, or a comma list where it has several."""
        if _are_names(given) and (self._is_elsewhere or set(map(key, given)) <= set(map(key, self._columns))):
            names = list(given)
        else:
            columns = _label_columns(given, "label")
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
        if isinstance(given, list | tuple) and not _is_flat(given):
            return False
        entries = list(map(key, _as_list(given)))
        if len(entries) > _MAX_NAMES and len(set(entries)) < len(entries):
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
            settings = _naming_classes(settings, names, present)
        self.name_groups(settings)
        return settings

    def name_groups(self, settings: Mapping[str, Any]) -> None:
        """Have the numbered groups spelled out."""
        if self.held is not None and self.held.class_names:
            named = set(settings.get("protected") or ()) & self.held.class_names.keys()
            self.held = replace(self.held, named=sorted(named))


def _training_table(train: Any, audited: _Table, settings: Mapping[str, Any], names: list[str] | None) -> Any:
    """Return the training rows with their labels and groups under the names that those have in the data."""
    train, parts = _unpacked(train, "train")
    table = _Table(as_in_memory_table(train, "the training data", names), train, "the training data")
    implied = table.held.roles if table.held else {}
    if table.held and "label" in implied and "label" not in parts:
        parts["label"] = table.held.column(implied["label"])
    for setting, given in parts.items():
        wanted = [settings[setting]] if isinstance(settings.get(setting), str) else settings.get(setting) or []
        columns = list(_label_columns(given, "label").values()) if setting == "label" else columns_in(given)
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
    for name in [*(settings.get(role) for role in _ROLES), *(settings.get("protected") or ())]:
        table.ensure_column(name)
    table.name_groups(settings)
    if table.held and "text" in implied and settings.get("text") not in (None, implied["text"]):
        table.put(settings["text"], table.held.column(implied["text"]))
    if table.held and not set(map(key, audited.added.get("label", ()))) <= set(map(key, table.held.columns)):
        raise InputError("the training rows need their labels too; write train=(X_train, y_train)")
    return table.finished(train)


def _are_names(given: Any) -> bool:
    """Return whether this could be a list of columns, which the values of a label rarely are, since they repeat."""
    is_text = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return is_text and 0 < len(given) == len(set(given))


def _label_columns(given: Any, name: str) -> dict[str, tuple[Any, Any]]:
    """Return each column of a label's values with its own name or None, by a name to give it if it needs one.

    Rows of 0 and 1 are a column each. Any other lists stay one column of lists.
    """
    given = as_numpy(given)
    if isinstance(given, list | tuple | np.ndarray) and getattr(given, "ndim", 1) == 1 and _holds_lists(given):
        lists = [sorted(cell) if isinstance(cell, set | frozenset) else _as_list(cell) for cell in given]
        written = [[text(value) for value in cell] for cell in lists]
        values = {value for cell in written for value in cell}
        is_matrix = len({len(cell) for cell in lists}) == 1 and values <= {"0", "1", "False", "True", None}
        given = np.array(lists, float) if is_matrix and lists[0] else pl.Series(written, dtype=pl.List(pl.String))
    columns = columns_in(given)
    if not columns:
        raise InputError("label has 0 columns; give one")
    return {f"{name}_{index}" if len(columns) > 1 else name: column for index, column in enumerate(columns)}


def _holds_lists(values: Any) -> bool:
    return len(values) > 0 and all(map(_is_collection, values))


def _with_label_columns(columns: Any, label: Any) -> tuple[Any, Any]:
    """Return a dict of columns with a label of several values an image spread out, and the name of that label."""
    if not isinstance(columns, Mapping) or not isinstance(label, str) or label not in columns:
        return columns, label
    spread = {name: values for name, (_, values) in _label_columns(columns[label], label).items()}
    others = {name: values for name, values in columns.items() if name != label}
    return (others | spread, join(spread)) if len(spread) > 1 else ({**columns, **spread}, label)


def _training_images(train: tuple[Any, Any], image: str, label: str | None) -> dict[str, Any]:
    """Return (images, labels) as a dict of columns, with the labels under the names that they have in the data."""
    columns = list(_label_columns(train[1], "label").values())
    names = split(label or "label") if len(columns) > 1 else [label or "label"]
    if len(names) != len(columns):
        raise InputError(
            f"train gives {len(columns)} columns for label, and the data {len(names)}; give the same in both"
        )
    if {key(name) for name, _ in columns} == set(map(key, names)):
        names = [str(name) for name, _ in columns]
    return {image: train[0]} | {name: values for name, (_, values) in zip(names, columns, strict=True)}


def _unpacked(data: Any, setting: str) -> tuple[Any, dict[str, Any]]:
    """Return the rows of (X, y) or (X, y, groups), and the other parts by their settings."""
    if not isinstance(data, tuple):
        return data, {}
    if len(data) not in (2, 3):
        raise InputError(f"{setting} is a tuple of {len(data)}; give (X, y), or (X, y, groups)")
    # AIF360 loads its data sets as named tuples that end in the weights.
    third = "weight" if hasattr(data, "sample_weight") else "protected"
    return data[0], {name: part for name, part in zip(("label", third), data[1:], strict=False) if part is not None}


def _is_of_images(data: Any, options: Mapping[str, Any]) -> bool:
    if isinstance(data, str | PathLike) or data is None:
        return False
    if isinstance(data, pd.DataFrame):
        return any(options.get(name) for name in ("image", "mask")) and not _any_values(options)
    if any(options.get(name) is not None for name in ("image", "mask", "image_root", "image_size")):
        return True
    if isinstance(data, list) and data and isinstance(data[0], str | PathLike):
        return str(data[0]).lower().endswith(IMAGE_SUFFIXES)
    return holds_images(data)


def _any_values(options: Mapping[str, Any]) -> bool:
    protected = options.get("protected")
    entries = protected if isinstance(protected, list | tuple) and len(protected) <= _MAX_NAMES else [protected]
    return any(map(_is_collection, [*(options.get(role) for role in _ROLES), *entries]))


def _with_images(images: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return an array of images, with the values that were given beside it, as a dict of columns."""
    if not (_any_values(options) and (isinstance(images, list) or getattr(images, "ndim", 0) > 2)):
        images, label = _with_label_columns(images, options.get("label"))
        train, _ = _with_label_columns(options.get("train"), options.get("label"))
        return options | {"data": images, "label": label, "train": train}
    table = _Table(InMemoryTable(pd.DataFrame(index=range(len(images))), "the images"), images, "the data")
    settings = table.take_roles(options)
    train = options.get("train")
    if isinstance(train, tuple) and len(train) == 2:
        train = _training_images(train, "image", settings.get("label"))
    elif getattr(train, "ndim", 0) > 2:
        raise InputError("the training images need their labels too; write train=(images, labels)")
    beside = table.held.beside if table.held else {}
    return settings | {"data": {"image": images, **beside}, "train": train, "image": "image"}


def _with_image_datasets(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with each torch or Hugging Face data set of images as a dict of columns."""
    named = {role: options[role] for role in _IMAGE_ROLES if isinstance(options.get(role), str)}
    image, label, mask = map(named.get, _IMAGE_ROLES)
    train = options.get("train")
    if is_image_dataset(train):
        train = image_columns(train, "the training data", image, label, mask).columns
    if not is_image_dataset(data):
        return _with_images(data, options | {"train": train})
    read = image_columns(data, "the data", image, label, mask)
    task = tasks().get(str(options.get("task")))
    if options.get("label") is None and mask is None and (task is None or task.is_inferred):
        options["label"] = read.label
    if read.class_names and read.label is not None and isinstance(options.get("label"), str):
        present = set(read.columns.get(read.label, ())) & set(range(len(read.class_names)))
        options = _naming_classes(options, read.class_names, present)
    frame = pd.DataFrame(index=range(len(next(iter(read.columns.values())))), columns=list(read.columns))
    table = _Table(InMemoryTable(frame, "the images"), data, "the data")
    settings = table.take_roles(options)
    if isinstance(train, tuple) and len(train) == 2:
        train = _training_images(train, image or "image", settings.get("label"))
    columns = read.columns | dict(table.held.beside if table.held else {})
    return _with_images(columns, settings | {"train": train})


def _naming_classes(settings: dict[str, Any], names: Sequence[str], present: Iterable[Any]) -> dict[str, Any]:
    """Return the settings with the names of the numbered classes, by which the options may call them too."""
    codes = {key(name): code for code, name in enumerate(names)}
    given = {codes.get(key(value), value): name for value, name in (settings.get("class_names") or {}).items()}
    named: dict[str, Any] = {"class_names": {int(code): names[code] for code in present} | given}
    if settings.get("positive") is not None:
        named["positive"] = codes.get(key(settings["positive"]), settings["positive"])
    if settings.get("favorable") is not None:
        named["favorable"] = [codes.get(key(value), value) for value in _as_list(settings["favorable"])]
    return settings | named


def _is_collection(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | bytes) and getattr(given, "ndim", 1) > 0


def _is_flat(entries: Iterable[Any]) -> bool:
    return not any(map(_is_collection, entries))


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, str):
        return split(given)
    if not _is_collection(given):
        return [given]
    return list(given.tolist() if hasattr(given, "detach") else given)


def _equal(first: Any, second: Any) -> bool:
    """Return whether two series hold the same values, whatever their dtypes. Most differ in their first rows."""

    def written(column: Any) -> list[str | None]:
        return [text(cell) for cell in column.astype(object).where(column.notna(), None)]

    return written(first.head(20)) == written(second.head(20)) and written(first) == written(second)
