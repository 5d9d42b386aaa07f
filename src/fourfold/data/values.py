"""When two cells are the same value, and how a value is written in the record."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from fourfold.data.words import word_list
from fourfold.stats.arrays import Ints

_WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0+")
_BETWEEN_LETTERS = re.compile(r"(?<=[^\W\d_])(?: ?[-_\u2010-\u2013] ?| )(?=[^\W\d_])")
_END = r"(-?(?:inf|\d+(?:\.\d+)?(?:e[-+]?\d+)?))"
INTERVAL = re.compile(rf"[(\[]{_END}, {_END}[)\]]")
"""An interval as pandas writes it, such as (5, 20]."""
_MIN_JOINED = 5
"""Shorter values may be codes, in which a hyphen or a space can matter."""


def text(value: object) -> str | None:
    """Return the value as text, or None if it is missing. Whole floats have no point, so 1 and 1.0 are one value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    return str(value).strip() or None


def key(value: object) -> str | None:
    """Return a key that is equal for values that differ only by case, padding, Unicode form or a trailing ".0"."""
    written = text(value)
    if written is None:
        return None
    if not written.isascii():
        written = unicodedata.normalize("NFKC", written).replace("\u200b", "").replace("\ufeff", "")
    whole = _WHOLE_DECIMAL.fullmatch(written)
    return whole[1] if whole else " ".join(written.split()).casefold()


def yes_or_no(value: object) -> bool | None:
    """Return True for a value such as 1, Y or true, False for its opposite, and None for any other."""
    value_key = _without_punctuation(key(value) or "")
    if value_key in word_list("values", "yes"):
        return True
    return False if value_key in word_list("values", "no") else None


def meanings(keys: Collection[str]) -> dict[str, str]:
    """Return a canonical form for each key of one column, which is equal for the spellings of one value.

    Y, Yes, 1 and true are one value, as are F and Female, unless the column's other values show them to be codes.
    """
    bare = {value_key: _without_punctuation(value_key) for value_key in keys}
    present = set(bare.values())
    synonyms: dict[str, str] = {}
    answers = {word for word in present if yes_or_no(word) is not None}
    has_codes = any(len(word) == 1 or is_number(word) for word in present - answers)
    lone_f = "f" in present and present.isdisjoint({"t", "true", "false"})
    if not (has_codes or lone_f or {"-1", "0"} <= present):
        synonyms |= {word: "yes" if yes_or_no(word) else "no" for word in answers}
    for sex in ("female", "male"):
        synonyms |= dict.fromkeys(present & word_list("values", sex) - synonyms.keys(), sex)
    return {value_key: synonyms.get(word, word) for value_key, word in bare.items()}


def _without_punctuation(value_key: str) -> str:
    """Drop what never tells two values apart. Signs such as those of <=50K and A- stay."""
    bare = value_key.replace("’", "'").strip("'\"").rstrip(".,;").strip() or value_key
    bare = re.sub(r" ?/ ?", "/", bare).replace(" & ", " and ")
    joined = _BETWEEN_LETTERS.sub("", bare)
    return joined if len(joined) >= _MIN_JOINED else bare


def is_number(name: str) -> bool:
    """Return whether the text is a plain number, such as -1 or 2.5."""
    return re.fullmatch(r"[-+]?\d+(\.\d+)?", name) is not None


def in_order(names: Iterable[str]) -> list[str]:
    """Return the distinct names by value where all are numbers, and otherwise as scikit-learn sorts classes."""
    names = list(dict.fromkeys(names))
    try:
        return sorted(names, key=float)
    except ValueError:
        return sorted(names)


def in_group_order(names: Iterable[str]) -> list[str]:
    """Return the distinct names in order, with bands such as (5, 20] by their lower ends."""
    names = in_order(names)
    lower_ends = {name: float(band[1]) for name in names if (band := INTERVAL.fullmatch(name))}
    return sorted(names, key=lower_ends.__getitem__) if len(lower_ends) == len(names) else names


def plain(column: pl.Series) -> pl.Series:
    """Return the column as numbers, booleans or strings, with null as the only missing value."""
    if column.dtype.is_float() or column.dtype.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.String):
        return column
    if isinstance(column.dtype, pl.BaseExtension):
        return _without_extension(column)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, [text(value) for value in column.to_list()], pl.String)
    return column.cast(pl.String)


def _without_extension(column: pl.Series) -> pl.Series:
    """Return the intervals or periods that pandas wrote to Arrow or Parquet as the text that it shows for them."""
    # Importing these types registers them with Arrow.
    import_module("pandas.core.arrays.arrow.extension_types")
    cells = column.to_frame().to_arrow().to_pandas().iloc[:, 0]
    return pl.Series(column.name, [text(cell) for cell in cells.astype(object).where(cells.notna(), None)], pl.String)


def recode(column: pl.Series, code: Callable[[Any], int]) -> Ints:
    """Return the code of every cell, calling `code` once for each distinct value."""
    column = plain(column)
    table = np.array([code(value) for value in column.drop_nulls().unique().sort().to_list()] + [0])
    if column.has_nulls():
        table[-1] = code(None)
    codes: Ints = table[column.rank("dense").fill_null(len(table)).to_numpy().astype(np.int64) - 1]
    return codes


def spellings(column: pl.Series, rows: pl.Series) -> tuple[dict[str, str], list[list[str]]]:
    """Return the name that each value goes by, under its key, and the sets of spellings that share a name.

    The name is the commonest spelling, but a word is preferred to its initial.
    """
    totals = pl.DataFrame({"value": plain(column), "rows": rows}).group_by("value").sum()
    values = totals.sort("rows", "value", descending=[True, False])["value"].to_list()
    keys = {value: value_key for value in values if (value_key := key(value)) is not None}
    meaning = meanings(set(keys.values()))
    by_meaning: dict[str, list[str]] = {}
    for value, value_key in keys.items():
        by_meaning.setdefault(meaning[value_key], []).append(value if isinstance(value, str) else str(text(value)))
    names = {canonical: min(written, key=_is_initial).strip() for canonical, written in by_meaning.items()}
    merged = [written for written in by_meaning.values() if len(written) > 1]
    return {value_key: names[meaning[value_key]] for value_key in keys.values()}, merged


def _is_initial(written: str) -> bool:
    letters = written.strip(" .")
    return len(letters) == 1 and letters.isalpha()
