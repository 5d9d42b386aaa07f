"""Numbers such as -999 that stand for a missing value."""

from collections.abc import Collection, Iterable, Mapping

import narwhals as nw
import polars as pl

from fourfold.data.cuts import number
from fourfold.data.source import Source
from fourfold.data.values import is_number, key, plain, text
from fourfold.data.words import word_list
from fourfold.errors import quote
from fourfold.record.premise import Premise

PLACEHOLDERS = sorted(map(float, word_list("values", "placeholders")))
_MIN_COUNT_RANGE = 20
"""Integers that run from 0 to beyond this are counts or ages, so a -1 among them is a placeholder."""


def is_implausible(value: float, low: float, high: float, are_integers: bool) -> bool:
    """Return whether a possible placeholder lies too far from the other values, `low` to `high`, to be real."""
    if low == high:
        return abs(value) >= 999 and abs(low) < 100
    if value < 0 <= low:
        return value < -1 or low > 0 or not are_integers or high > _MIN_COUNT_RANGE
    if abs(value) < 10 or low <= value <= high or 0 < value < low:
        return False
    gap = max(value - high, low - value)
    if abs(value) >= 888:
        return gap > (high - low) / 4
    # The year 99 may well follow the years 92 to 95.
    return gap > max((high - low) / 2, abs(value) / 5)


def placeholders_among(values: pl.Series, real: Collection[str | None] = ()) -> list[float]:
    """Return the placeholders among these numbers, except those whose keys are in `real`."""
    numbers = plain(values).cast(pl.Float64).drop_nulls()
    is_suspect = numbers.is_in(PLACEHOLDERS)
    rest = numbers.filter(~is_suspect & numbers.is_finite())
    if rest.is_empty():
        return []
    low, high = rest.sort().gather([0, len(rest) - 1])
    suspects = [value for value in numbers.filter(is_suspect).unique().sort() if key(value) not in real]
    return [value for value in suspects if is_implausible(value, low, high, _are_integers(rest))]


def placeholder_names(names: Iterable[str], real: Collection[str | None]) -> list[str]:
    """Return the placeholders among the names of classes or groups."""
    names = list(names)
    numbers = {name: float(name) for name in names if is_number(name)}
    suspects = [name for name, value in numbers.items() if value in PLACEHOLDERS and key(name) not in real]
    if len(suspects) == len(numbers) and len(names) - len(numbers) > 1:
        return [name for name in suspects if abs(numbers[name]) >= 99]
    placeholders = placeholders_among(pl.Series(list(numbers.values()), dtype=pl.Float64), real)
    return [name for name in suspects if numbers[name] in placeholders]


def find_placeholders(source: Source, column: str, seen: Iterable[float], real: Collection[str | None]) -> list[float]:
    """Return the placeholders in a column of numbers, given some of its values, such as the lowest and the highest.

    The whole table is read only where its first rows do not show the values seen to be in range.
    """
    suspects = [value for value in seen if value in PLACEHOLDERS and key(value) not in real]
    if not suspects:
        return []
    head = plain(source.head(column)).cast(pl.Float64).drop_nulls()
    rest = head.filter(~head.is_in(PLACEHOLDERS))
    if rest.n_unique() > 1 and not placeholders_among(pl.concat([rest, pl.Series(suspects, dtype=pl.Float64)])):
        return []
    low, high = source.span([column], nw.when(~number(column).is_in(PLACEHOLDERS)).then(number(column)))
    if low is None:
        return []
    placeholders = [
        value
        for value in PLACEHOLDERS
        if key(value) not in real and is_implausible(value, low, high, _are_integers(rest))
    ]
    if set(placeholders).isdisjoint(suspects):
        return []
    present = source.count([column], {"value": nw.when(number(column).is_in(placeholders)).then(number(column))}, {})
    return present["value"].drop_nulls().to_list()


def as_missing(column: str, placeholders: Collection[float]) -> nw.Expr:
    """Return an expression for the column with these numbers made missing."""
    return nw.when(~number(column).is_in(list(placeholders))).then(nw.col(column))


def _are_integers(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all())


def declared_real(merge: Mapping[str, str]) -> set[str | None]:
    """Return the keys of the values that --merge keeps as they are, as -999=-999 does."""
    return {key(value) for value, target in merge.items() if key(value) == key(target)}


def placeholder_premise(column: str, values: Iterable[object]) -> list[Premise]:
    """Return the premise that states which numbers of a column were counted as missing."""
    written = [str(text(value)) for value in values]
    if not written:
        return []
    verbs = ("is", "counts") if len(written) == 1 else ("are", "count")
    premise = Premise(
        id="spelling",
        status="tested",
        sentence=f"In {quote(column)}, {' and '.join(written)} {verbs[0]} far from the other values, "
        f"and {verbs[1]} as missing.",
        question=f"Is {written[0]} a real value of {quote(column)}?",
        setting="merge",
        answer=f"--merge {written[0]}={written[0]} if it is",
        stated=True,
    )
    return [premise]
