"""Protected attributes, and how a column's raw values become named groups."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.cuts import number
from fourfold.data.placeholders import (
    PLACEHOLDERS,
    declared_real,
    find_placeholders,
    placeholder_names,
    placeholder_premise,
    placeholders_among,
)
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.spelling import doubt_premise, look_alikes, merged_premise, spell
from fourfold.data.unknown_groups import undisclosed, unknown_premise
from fourfold.data.values import in_group_order, is_number, key, plain, recode, text
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator, sample_indices

MAX_GROUPS = 2000
MAX_CODES = 20
"""A numeric column with more values than this is cut into quartiles, unless the user says otherwise."""
_QUARTILE_SAMPLE = 1_000_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index)$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Bins:
    """The cuts that divide a numeric column into groups."""

    cuts: Sequence[float]
    cut_goes_up: bool
    """Whether a cut starts a bin, as the user's do ("40 and over"). Quartiles end one, as in pandas and Aequitas."""

    @property
    def names(self) -> list[str]:
        cuts = [f"{cut:.10g}" for cut in self.cuts]
        if self.cut_goes_up:
            return [
                f"under {cuts[0]}",
                *(f"{a} to under {b}" for a, b in pairwise(cuts)),
                f"{cuts[-1]} and over",
            ]
        return [f"up to {cuts[0]}", *(f"over {a} to {b}" for a, b in pairwise(cuts)), f"over {cuts[-1]}"]

    def place(self, value: float) -> int:
        """Return the index of the value's bin."""
        return (bisect_right if self.cut_goes_up else bisect_left)(self.cuts, value)

    def place_column(self, name: str) -> nw.Expr:
        """Return an expression for the index of each row's bin."""
        value = nw.col(name).cast(nw.Float64).fill_nan(None)
        return reduce(add, ((value >= cut if self.cut_goes_up else value > cut).cast(nw.Int32) for cut in self.cuts))


def quartiles(values: Floats, counts: Ints) -> Bins:
    """Return the quartile bins of sorted distinct values with their counts, interpolated as NumPy does."""
    ends = np.cumsum(counts)
    ranks = (ends[-1] - 1) * np.array([0.25, 0.5, 0.75])
    below = values[np.searchsorted(ends, np.floor(ranks), side="right")]
    above = values[np.searchsorted(ends, np.ceil(ranks), side="right")]
    interpolated = below + (above - below) * (ranks % 1)
    cuts = sorted({float(f"{cut:.10g}") for cut in interpolated if cut < values[-1]})
    return Bins(cuts or [float(values[max(len(values) - 2, 0)])], cut_goes_up=False)


@dataclass(frozen=True)
class Attribute:
    """A protected attribute and its groups."""

    name: str
    groups: list[str | None]
    """The groups' names. None comes last, and stands for the rows whose value is missing."""
    code: Callable[[Any], int]
    """A function from a value in the count table's column to its index in `groups`."""
    notes: list[str]
    premises: list[Premise] = field(default_factory=list)
    aliases: Mapping[str, str | None] = field(default_factory=dict)
    """The group of each value in the column, by its key."""

    def find(self, value: str) -> int:
        """Return the index of the group that --reference names. Raise InputError if there is none."""
        if (value_key := key(value) or "") in self.aliases:
            return self.groups.index(self.aliases[value_key])
        for index, group in enumerate(self.groups):
            if key("(missing)" if group is None else group) == key(value):
                return index
        known = [group for group in self.groups if group is not None]
        raise InputError(f"{quote(value)} (--reference) is not a group of {quote(self.name)}; {suggest(value, known)}")


class Grouper:
    """Groups one protected column. It counts by raw values where they are few, and names the groups afterwards."""

    def __init__(self, name: str, source: Source, roles: Roles) -> None:
        self._name = name
        self._source = source
        self._unknown = roles.unknown
        self._real = declared_real(roles.merge)
        self._unknown_numbers = [float(word) for word in roles.unknown if is_number(word)]
        self._one_hot = next((group for group in roles.sets if group.name == name), None)
        self._bins: Bins | None = None
        self._may_bin = False
        requested_bins = roles.bins.get(name)
        if self._one_hot:
            if requested_bins is not None:
                raise InputError(f"{quote(name)} (--bins) is a one-hot set and cannot be cut; leave --bins out")
            self.key = self._one_hot.position
            return
        head = plain(source.head(name)).drop_nulls()
        numeric = head.dtype.is_numeric()
        if requested_bins not in (None, "none") and not numeric:
            raise InputError(f"column {quote(name)} (--bins) holds text; only numbers can be cut into bins")
        self._may_bin = numeric and requested_bins != "none" and name not in roles.categorical
        self._max_codes = 1 if requested_bins == "quartiles" else MAX_CODES
        if requested_bins is None:
            self._refuse_identifier(head)
        if requested_bins is not None and not isinstance(requested_bins, str):
            self._bins = Bins(sorted(set(requested_bins)), cut_goes_up=True)
        elif self._may_bin and (head.n_unique() > MAX_GROUPS or head.is_empty() or head.dtype.is_float()):
            rows = sample_indices(source.height, _QUARTILE_SAMPLE, generator(0, "quartiles"))
            values = source.take(rows, [name])[name]
            self._bins = self._quartiles(values, pl.Series(np.ones(len(rows), int)))
        elif not self._may_bin:
            self._refuse_too_many(head.n_unique())
        self.key = self._binned(self._bins) if self._bins else nw.col(name)

    def _binned(self, bins: Bins) -> nw.Expr:
        """Return a key that is the bin's index plus a half, or the value itself where it may be a placeholder."""
        value = number(self._name)
        kept = [*PLACEHOLDERS, *(code for code in self._unknown_numbers if code.is_integer())]
        return nw.when(value.is_in(kept)).then(value).otherwise(bins.place_column(self._name).cast(nw.Float64) + 0.5)

    def _refuse_identifier(self, head: pl.Series) -> None:
        if len(head) < 30 or head.n_unique() < 0.95 * len(head) or head.dtype.is_float():
            return
        if self._may_bin and not _ID_NAME.search(self._name):
            values = head.to_numpy()
            if values.max() - values.min() > 2 * self._source.height:
                return
        raise InputError(
            f"protected column {quote(self._name)} looks like an ID: nearly every row has its own value; "
            "name a column of groups" + (", or cut this one with --bins" if self._may_bin else "")
        )

    def _refuse_too_many(self, groups: int) -> None:
        if groups > MAX_GROUPS:
            raise InputError(
                f"protected column {quote(self._name)} has over {MAX_GROUPS:,} groups, so it may be an ID; "
                "name a column with fewer, or merge its values"
            )

    def _quartiles(self, values: pl.Series, rows: pl.Series) -> Bins | None:
        table = pl.DataFrame({"value": plain(values).cast(pl.Float64), "rows": rows.cast(pl.Int64)})
        missing = [*placeholders_among(table["value"], self._real), *self._unknown_numbers]
        table = (
            table.filter(pl.col("value").is_finite() & ~pl.col("value").is_in(missing))
            .group_by("value")
            .sum()
            .sort("value")
        )
        if table.height <= self._max_codes:
            return None
        return quartiles(table["value"].to_numpy(), table["rows"].to_numpy())

    def values(self, keys: pl.Series) -> pl.Series:
        """Return the keys as the user knows them, which for a one-hot set are the names of its values."""
        if (group := self._one_hot) is None:
            return keys
        return pl.Series([None if text(value) is None else group.value_at(value) for value in keys], dtype=pl.String)

    def name_groups(self, keys: pl.Series, rows: pl.Series, merge: Mapping[str, str]) -> Attribute:
        """Name the groups from the key's column in the count table. `merge` holds this column's entries of --merge."""
        if group := self._one_hot:
            rest = "are the missing group" if group.omitted is None else f"are {quote(group.omitted)}"
            note = f"{quote(self._name)} was regrouped from {listing(group.columns)}; rows with no 1 {rest}."
            named = self._by_spelling(self.values(keys), rows, merge)
            return replace(
                named,
                code=lambda value: named.code(None if text(value) is None else group.value_at(value)),
                notes=[note, *named.notes],
            )
        if bins := self._bins or (self._quartiles(keys, rows) if self._may_bin else None):
            return self._by_bins(bins, keys)
        self._refuse_too_many(keys.drop_nulls().n_unique())
        return self._by_spelling(keys, rows, merge)

    def _by_bins(self, bins: Bins, keys: pl.Series) -> Attribute:
        name = self._name
        values = plain(keys).drop_nulls().unique().to_list()
        if self._bins:
            placeholders = find_placeholders(self._source, name, values, self._real)
        else:
            placeholders = placeholders_among(keys, self._real)
        unknown = [code for code in self._unknown_numbers if code in values]
        order = bins.names

        def group_name(value: Any) -> str | None:
            if value in placeholders or value in unknown:
                return None
            is_bin_index = self._bins is not None and value % 1 != 0
            return order[int(value) if is_bin_index else bins.place(value)]

        notes = []
        if not bins.cut_goes_up:
            notes.append(
                f"{quote(name)} is numeric, so it was cut at its quartiles. "
                f"--bins {name}=A,B sets other cuts, and --bins {name}=none keeps each value as a group."
            )
        premises = placeholder_premise(name, [value for value in placeholders if value not in unknown])
        premises += unknown_premise(name, [str(text(code)) for code in unknown], self._unknown)
        return replace(self._attribute(keys, order, group_name), notes=notes, premises=premises)

    def _by_spelling(self, keys: pl.Series, rows: pl.Series, merge: Mapping[str, str]) -> Attribute:
        name = self._name
        spelled = spell(name, keys, rows, merge)
        unknown = undisclosed(spelled, self._unknown)
        spelled = spelled.without(unknown)
        placeholders = placeholder_names(spelled.rows, spelled.settled)
        spelled = spelled.without(placeholders)
        settled = [*merged_premise(spelled, "group"), *unknown_premise(name, unknown, self._unknown)]
        blank = None
        if len(spelled.rows) == 1 and not (unknown or placeholders) and any(text(value) is None for value in keys):
            # A column that is ticked for some people and empty for the rest has two groups, and none is unknown.
            [only] = spelled.rows
            blank = f"not {only}"
            sentence = f"{quote(name)} holds only {quote(only)} and blanks, so a blank is read as {quote(blank)}."
            settled.append(Premise(id="unknown_groups", status="tested", sentence=sentence, stated=True))
        return replace(
            self._attribute(keys, in_group_order(spelled.rows), spelled.name, blank),
            notes=[premise.sentence for premise in settled],
            premises=[
                *settled,
                *placeholder_premise(name, placeholders),
                *doubt_premise(name, look_alikes(spelled), "group"),
            ],
            aliases=spelled.names,
        )

    def _attribute(
        self, keys: pl.Series, order: Sequence[str], group_name: Callable[[Any], str | None], blank: str | None = None
    ) -> Attribute:
        def group_of(value: Any) -> str | None:
            return blank if text(value) is None else group_name(value)

        present = {group_of(value) for value in plain(keys).unique().to_list()}
        groups = [group for group in dict.fromkeys([*order, blank, None]) if group in present]
        indices = {group: index for index, group in enumerate(groups)}
        return Attribute(self._name, groups, lambda value: indices[group_of(value)], [])


def group_codes(attribute: Attribute, keys: pl.Series) -> Ints:
    return recode(keys, attribute.code)
