"""Protected attributes: from a column's raw values to named groups."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import in_order, key, plain, recode, spellings, text
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import draw, generator

MOST_GROUPS = 2000
MOST_CODES = 20
"""A numeric column with more values than this is cut into quartiles, unless the user says otherwise."""
_QUARTILE_SAMPLE = 1_000_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index)$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Bins:
    cuts: Sequence[float]
    cut_goes_up: bool
    """The user's cuts start a bin ("40 and over"); quartiles end one, as in pandas and Aequitas."""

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
        return (bisect_right if self.cut_goes_up else bisect_left)(self.cuts, value)

    def place_column(self, name: str) -> nw.Expr:
        value = nw.col(name).cast(nw.Float64).fill_nan(None)
        return reduce(add, ((value >= cut if self.cut_goes_up else value > cut).cast(nw.Int32) for cut in self.cuts))


def quartiles(values: Floats, counts: Ints) -> Bins:
    """Of sorted distinct values with their counts, interpolated as NumPy does."""
    ends = np.cumsum(counts)
    places = (ends[-1] - 1) * np.array([0.25, 0.5, 0.75])
    below, above = (values[np.searchsorted(ends, at, side="right")] for at in (np.floor(places), np.ceil(places)))
    cuts = sorted({float(f"{cut:.10g}") for cut in below + (above - below) * (places % 1) if cut < values[-1]})
    return Bins(cuts or [float(values[max(len(values) - 2, 0)])], cut_goes_up=False)


@dataclass(frozen=True)
class Attribute:
    name: str
    groups: list[str | None]
    """None, last, stands for the rows whose value is missing."""
    code: Callable[[Any], int]
    """From a value of the attribute's key to its place in `groups`."""
    notes: list[str]

    def find(self, value: str) -> int:
        for place, group in enumerate(self.groups):
            if key("(missing)" if group is None else group) == key(value):
                return place
        known = [group for group in self.groups if group is not None]
        raise InputError(f"{quote(value)} (--reference) is not a group of {quote(self.name)}; {suggest(value, known)}")


class Grouper:
    """Counts by the raw values where they are few, and names the groups afterwards on the small table."""

    def __init__(self, name: str, source: Source, roles: Roles) -> None:
        self._name, self._source = name, source
        self._one_hot = next((group for group in roles.sets if group.name == name), None)
        self._bins: Bins | None = None
        self._may_bin = False
        wanted = roles.bins.get(name)
        if self._one_hot:
            if wanted is not None:
                raise InputError(f"{quote(name)} (--bins) is a one-hot set and cannot be cut; leave --bins out")
            self.key = self._one_hot.position
            return
        head = plain(source.head(name)).drop_nulls()
        numeric = head.dtype.is_numeric()
        if wanted not in (None, "none") and not numeric:
            raise InputError(f"column {quote(name)} (--bins) holds text; only numbers can be cut into bins")
        self._may_bin = numeric and wanted != "none" and name not in roles.categorical
        self._most_codes = 1 if wanted == "quartiles" else MOST_CODES
        if wanted is None:
            self._refuse_identifier(head)
        if wanted is not None and not isinstance(wanted, str):
            self._bins = Bins(sorted(set(wanted)), cut_goes_up=True)
        elif self._may_bin and (head.n_unique() > MOST_GROUPS or head.is_empty() or head.dtype.is_float()):
            rows = draw(source.height, _QUARTILE_SAMPLE, generator(0, "quartiles"))
            self._bins = self._quartiles(source.take(rows, [name])[name], pl.Series(np.ones(len(rows), int)))
        elif not self._may_bin:
            self._refuse_too_many(head.n_unique())
        self.key = self._bins.place_column(name) if self._bins else nw.col(name)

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
        if groups > MOST_GROUPS:
            raise InputError(
                f"protected column {quote(self._name)} has over {MOST_GROUPS:,} groups, so it may be an ID; "
                "name a column with fewer, or merge its values"
            )

    def _quartiles(self, values: pl.Series, rows: pl.Series) -> Bins | None:
        table = pl.DataFrame({"value": plain(values).cast(pl.Float64), "rows": rows.cast(pl.Int64)})
        table = table.filter(pl.col("value").is_finite()).group_by("value").sum().sort("value")
        if table.height <= self._most_codes:
            return None
        return quartiles(table["value"].to_numpy(), table["rows"].to_numpy())

    def name_groups(self, keys: pl.Series, rows: pl.Series) -> Attribute:
        """From the key's column in the count table."""
        name, notes = self._name, []
        naming: Callable[[Any], str | None]
        if self._one_hot:
            group = self._one_hot
            order, naming = in_order(filter(None, [*group.values, group.omitted])), group.value_at
            rest = "are the missing group" if group.omitted is None else f"are {quote(group.omitted)}"
            notes.append(f"{quote(name)} was regrouped from {listing(group.columns)}; rows with no 1 {rest}.")
        elif bins := self._bins or (self._quartiles(keys, rows) if self._may_bin else None):
            order, place = bins.names, int if self._bins else bins.place

            def naming(value: Any) -> str:
                return order[place(value)]

            if not bins.cut_goes_up:
                notes.append(
                    f"{quote(name)} is numeric, so it was cut at its quartiles. "
                    f"--bins {name}=A,B sets other cuts, and --bins {name}=none keeps each value as a group."
                )
        else:
            self._refuse_too_many(keys.drop_nulls().n_unique())
            commonest, merged = spellings(keys, rows)
            order = in_order(commonest.values())

            def naming(value: Any) -> str | None:
                return commonest.get(key(value) or "")

            notes += [
                f"In {quote(name)}, {listing(written)} differ only by case or padding, and count as one group."
                for written in merged[:10]
            ]
            notes += [
                f"In {quote(name)}, {listing([commonest[same[:-1]], written])} count as two groups; "
                "if they are one, mend the file."
                for same, written in commonest.items()
                if same[-1] in ".,;" and same[:-1] in commonest
            ][:10]

        def named(value: Any) -> str | None:
            return None if text(value) is None else naming(value)

        present = {named(value) for value in plain(keys).unique().to_list()}
        groups = [group for group in [*order, None] if group in present]
        places = {group: place for place, group in enumerate(groups)}
        return Attribute(name, groups, lambda value: places[named(value)], notes)


def group_codes(attribute: Attribute, keys: pl.Series) -> Ints:
    return recode(keys, attribute.code)
