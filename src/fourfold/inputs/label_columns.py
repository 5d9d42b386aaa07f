"""Reading a --label that names several columns, and refusing several labels an example where the task takes one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix

import numpy as np
import polars as pl

from fourfold.core.modality import several_labels_flag
from fourfold.core.options import split
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.sources.summaries import Summary, collect
from fourfold.data.values import key, recode, text, yes_or_no
from fourfold.errors import InputError, listing, quote
from fourfold.stats.arrays import Floats, Ints

_MIN_COMBINATIONS = 3
"""One or two values such as "red, white" beside "red" and "white" may well be classes of their own."""
_MAX_NAMED = 5


class JoinedLabelSource(Source):
    """A table in which one column, which is held in memory, takes the place of the label's columns."""

    def __init__(self, whole: Source, replaced: Sequence[str], label: pl.Series) -> None:
        kept = [name for name in whole.columns if name not in replaced]
        super().__init__(whole.reading, [*kept, label.name], whole.kind)
        self.from_file = whole.from_file
        self.fully_hashed = whole.fully_hashed
        self.headerless = whole.headerless
        self.held = whole.held
        self._whole = whole
        self._label = label

    def _height(self) -> int:
        return len(self._label)

    def summarise(self, columns: Sequence[str], summary: Summary) -> pl.DataFrame:
        if self._label.name not in columns:
            return self._whole.summarise(columns, summary)
        return summary.merge([collect(summary.of(self.take(np.arange(self.height), columns)))])

    def take(self, rows: Ints, columns: Sequence[str]) -> pl.DataFrame:
        wanted = list(dict.fromkeys(columns))
        others = [name for name in wanted if name != self._label.name]
        frame = self._whole.take(rows, others) if others else pl.DataFrame()
        return pl.DataFrame([frame[name] if name in others else self._label.gather(rows) for name in wanted])

    def take_native(self, rows: Ints, columns: Sequence[str]) -> object:
        if self._label.name in columns:
            return super().take_native(rows, columns)
        return self._whole.take_native(rows, columns)


def join_label_columns(
    roles: Roles, source: Source, train: Source | None, takes_several: bool
) -> tuple[Roles, Source, Source | None]:
    """Return the roles and both tables with the label as one column, or unchanged if it is one already.

    For a task that `takes_several` labels, that column is a struct of 1, 0 and null. Otherwise the columns must be
    one-hot, and it holds the class.
    """
    names = _named_columns(roles.label, source)
    if len(names) < 2 or not (takes_several or roles.kind in (None, "classes")):
        return roles, source, train
    columns = list(dict.fromkeys(source.find(name, "--label") for name in names))
    if clash := next((name for name in roles.protected if key(name) in map(key, columns)), None):
        raise InputError(f"column {quote(clash)} is protected and has another role too; give it one of them")
    prefix, short_names = without_shared_prefix(columns)
    is_free = prefix and key(prefix) not in map(key, source.columns)
    label = prefix if is_free else ", ".join(columns)
    # Classes are numbered, as a model that was trained on such columns numbers them, unless decisions name them.
    by_name = (
        roles.decision is not None and not source.head(source.find(roles.decision, "--decision")).dtype.is_numeric()
    )

    def joined(table: Source) -> Source:
        in_table = [table.find(name, "--label") for name in columns]
        indicators = read_indicators(table.take(np.arange(table.height), in_table), table.reading.name)
        if takes_several:
            values = pl.DataFrame(indicators, columns, orient="row").fill_nan(None).cast(pl.Int8).to_struct()
        else:
            values = _one_hot_classes(indicators, columns, table.reading.name)
            values = pl.Series(short_names).gather(values) if by_name else values
        return JoinedLabelSource(table, in_table, values.alias(label))

    roles = replace(roles, label=label)
    if not (takes_several or by_name):
        numbered = {str(number): name for number, name in enumerate(short_names) if name != str(number)}
        roles = replace(roles, class_names=numbered | dict(roles.class_names))
    return roles, joined(source), train and joined(train)


def _named_columns(label: str | None, source: Source) -> list[str]:
    """Return the names in a comma list, unless the whole of it is one column's name."""
    if label is None or key(label) in map(key, source.columns):
        return []
    return split(label)


def without_shared_prefix(names: Sequence[str]) -> tuple[str, list[str]]:
    """Return what names such as species_cat and species_dog share, and the rest of each."""
    shared = re.fullmatch(r"(.+)[_.=:].*", commonprefix(list(names)))  # noqa: RUF071 (these are no paths)
    if shared is None or not all(rests := [name[len(shared[1]) + 1 :] for name in names]):
        return "", list(names)
    return shared[1], rests


def read_indicators(frame: pl.DataFrame, table_name: str) -> Floats:
    """Return columns of 0 and 1, or of words for no and yes, as a matrix in which a blank is NaN."""

    def read(column: pl.Series) -> Ints:
        # Beside 0, a -1 usually means "uncertain".
        has_zero = "0" in map(key, column.unique())

        def code(value: object) -> int:
            if key(value) is None:
                return -1
            if (answer := yes_or_no(key(value))) is None or (has_zero and key(value) == "-1"):
                raise InputError(
                    f"label column {quote(column.name)} in {table_name} holds {quote(text(value))}; write each of "
                    "several label columns as 0 and 1, or no and yes, with a blank where it is not known"
                )
            return int(answer)

        return recode(column, code)

    codes = np.column_stack([read(column) for column in frame])
    return np.where(codes < 0, np.nan, codes)


def _one_hot_classes(indicators: Floats, columns: Sequence[str], table_name: str) -> pl.Series:
    """Return the number of the column that holds each row's 1. A row of blanks has none."""
    is_blank = np.isnan(indicators).all(axis=1)
    ones = np.nan_to_num(indicators)
    if others := int((ones.sum(axis=1)[~is_blank] != 1).sum()):
        raise InputError(
            f"{others:,} rows of {table_name} have no 1, or several, in {listing(columns, _MAX_NAMED)} (--label), so "
            f"those are not one-hot classes; if an example can have any number of labels, add {several_labels_flag()}"
        )
    return pl.Series(ones.argmax(axis=1)).scatter(np.flatnonzero(is_blank), None)


def refuse_lists_of_labels(roles: Roles, source: Source) -> None:
    """Raise an `InputError` if the label of a classifier holds lists, each of which would be taken for a class."""
    if roles.label is None or roles.kind not in (None, "classes"):
        return
    cells = source.head(roles.label)
    where = f"label column {quote(roles.label)} in {source.reading.name}"
    advice = f"if an example can have any number of labels, add {several_labels_flag()}"
    if cells.dtype.is_nested():
        raise InputError(f"{where} holds several values a row; {advice}, or else give one class for each row")
    if roles.kind is None and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        values = sorted(cells.drop_nulls().unique().cast(pl.String))
        if len(combinations := _combinations(values)) >= _MIN_COMBINATIONS or _are_written_lists(values):
            raise InputError(
                f"{where} holds lists, such as {quote((combinations or values)[0])}; {advice}, "
                "or if each list is a class of its own, --task classification"
            )


def _combinations(values: Sequence[str]) -> list[str]:
    """Return the values that join parts, each of which is in another value too."""
    parts = {value: {part.strip(" []'\"") for part in re.split(r"[|;,]", value)} for value in values}
    values_with: dict[str, int] = {}
    for part in (part for value_parts in parts.values() for part in value_parts):
        values_with[part] = values_with.get(part, 0) + 1
    # Values such as "Paris, France" and "(5, 10]" always have the same number of parts.
    if len({len(value_parts) for value_parts in parts.values()}) < 2:
        return []
    return [
        value
        for value, value_parts in parts.items()
        if len(value_parts) > 1 and all(values_with[part] > 1 for part in value_parts)
    ]


def _are_written_lists(values: Sequence[str]) -> bool:
    return bool(values) and all(re.fullmatch(r"\[.*\]", value.strip()) for value in values)
