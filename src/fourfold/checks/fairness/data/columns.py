"""The columns of a sample, each sorted into numbers, dates, categories, or none of these."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.checks.fairness.data.rows import cells_of
from fourfold.data.dataset import Dataset
from fourfold.data.one_hot import OneHot
from fourfold.data.values import plain, recode, text
from fourfold.stats.arrays import Floats, Ints, Mask

Kind = Literal["number", "date", "category", "ID", "free text", "nested", "empty"]
MIN_CELL_ROWS = 10
"""A value must be shared by this many rows to be learnt from, or shown."""
_MAX_BINS = 64
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ID_WORDS = {"id", "uuid", "index"}
_PERSONAL_WORDS = _ID_WORDS | {"name", "firstname", "lastname", "surname", "email", "phone", "address", "ssn"}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    values: Floats
    """NaN where missing. A date is in months, a category is its place in `levels`, and the other kinds are 0."""
    levels: Sequence[str] = ()
    """The commonest first."""

    @property
    def missing(self) -> Mask:
        return np.isnan(self.values)

    @property
    def is_personal(self) -> bool:
        """Its name says that a value points to a person, however many rows hold it."""
        return _last_word(self.name) in _PERSONAL_WORDS

    @cached_property
    def bins(self) -> Ints:
        """Small whole numbers to count by: 0 where missing, quantiles of a number, rare levels together."""
        known = self.values[~self.missing]
        bins = np.zeros(len(self.values), np.int64)
        if self.kind == "category":
            common = (np.bincount(known.astype(np.int64)) >= MIN_CELL_ROWS).sum()
            bins[~self.missing] = 1 + np.minimum(known, common)
        elif len(known):
            count = int(np.clip(len(known) // (2 * MIN_CELL_ROWS), 2, _MAX_BINS))
            edges = np.unique(known)
            if len(edges) > count:
                edges = np.unique(np.sort(known)[np.arange(1, count) * len(known) // count])
            # A value on an edge gets a bin of its own, so that a heap of zeros stays apart from its neighbours.
            bins[~self.missing] = 1 + np.searchsorted(edges, known) + np.searchsorted(edges, known, side="right")
        return bins


def read_columns(data: Dataset, frame: pl.DataFrame, names: Sequence[str], sets: Sequence[OneHot]) -> list[Column]:
    """In the table's order. Each of the one-hot `sets` is one column, in the place of its first."""
    set_of = {name: group for group in sets for name in group.columns if set(group.columns) <= set(frame.columns)}
    columns: dict[str, Column] = {}
    for name in names:
        if group := set_of.get(name):
            if group.name not in columns:
                places = nw.from_native(frame).select(place=group.position).to_polars()["place"]
                levels = [group.value_at(place) for place in range(-1, len(group.columns) + 1)]
                codes = recode(places, lambda place: max(place, -1) + 1)
                columns[group.name] = category(group.name, pl.Series(levels, dtype=pl.String).gather(codes))
        else:
            column = _read(cells_of(frame, name), _last_word(name), name in data.roles.categorical, data.source.height)
            columns[name] = replace(column, name=name)
    return list(columns.values())


def category(name: str, cells: pl.Series) -> Column:
    counts = cells.rename("level").drop_nulls().value_counts().sort("count", "level", descending=[True, False])
    if counts.is_empty():
        return Column(name, "empty", np.full(len(cells), np.nan))
    places = cells.replace_strict(counts["level"], pl.Series(np.arange(counts.height, dtype=float)), default=None)
    return Column(name, "category", places.to_numpy(), [str(text(level)) for level in counts["level"]])


def _last_word(name: str) -> str:
    return str((_WORD.findall(name) or [""])[-1]).lower()


def _presence(cells: pl.Series, kind: Kind) -> Column:
    return Column(cells.name, kind, np.where(cells.is_null().to_numpy(), np.nan, 0.0))


def _read(cells: pl.Series, last_word: str, is_code: bool, height: int) -> Column:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return _presence(cells, "nested" if cells.count() else "empty")
    if cells.dtype in (pl.Date, pl.Datetime) and cells.count():
        return _dates(cells)
    cells = cells.dt.total_seconds() if cells.dtype == pl.Duration else plain(cells)
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().replace("", None)
    known = cells.drop_nulls()
    if known.is_empty():
        return _presence(cells, "empty")
    if cells.dtype == pl.String and not is_code:
        return _text(cells, known)
    if is_code or cells.dtype == pl.Boolean:
        return category(cells.name, cells)
    column = Column(cells.name, "number", cells.cast(pl.Float64).to_numpy())
    if cells.dtype.is_integer() and len(known) >= 2 * MIN_CELL_ROWS and known.n_unique() >= 0.95 * len(known):
        spread = np.nanmax(column.values) - np.nanmin(column.values)
        if spread <= 2 * height or last_word in _ID_WORDS:
            return _presence(cells, "ID")
    return column


def _text(cells: pl.Series, known: pl.Series) -> Column:
    if known.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)").all():
        days = cells.str.head(10).str.to_date("%Y-%m-%d", strict=False)
        if days.count() == len(known):
            return _dates(days)
    if known.n_unique() > max(len(known) / 2, MIN_CELL_ROWS):
        return _presence(cells, "free text" if known.str.contains(" ", literal=True).any() else "ID")
    return category(cells.name, cells)


def _dates(cells: pl.Series) -> Column:
    year, month, day = (part.cast(pl.Float64) for part in (cells.dt.year(), cells.dt.month(), cells.dt.day()))
    return Column(cells.name, "date", (12 * year + month - 1 + (day - 1) / 31).to_numpy())
