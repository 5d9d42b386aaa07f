"""When two cells are the same value, and how a value is written in the record."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from fourfold.stats.arrays import Ints

_WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0+")


def text(value: object) -> str | None:
    """None for anything missing. Whole numbers have no point, so 1 and 1.0 are one value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    return str(value).strip() or None


def key(value: object) -> str | None:
    """Equal for values that differ only by case, padding, Unicode form or a trailing ".0"."""
    written = text(value)
    if written is None:
        return None
    if not written.isascii():
        written = unicodedata.normalize("NFKC", written).replace("\u200b", "").replace("\ufeff", "")
    whole = _WHOLE_DECIMAL.fullmatch(written)
    return whole[1] if whole else " ".join(written.split()).casefold()


def in_order(names: Iterable[str]) -> list[str]:
    """By value where all are numbers, otherwise as scikit-learn sorts classes."""
    names = list(names)
    try:
        return sorted(names, key=float)
    except ValueError:
        return sorted(names)


def plain(column: pl.Series) -> pl.Series:
    """Numbers, booleans or strings, with null as the only missing value."""
    if column.dtype.is_float() or column.dtype.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.String):
        return column
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series(column.name, [text(value) for value in column.to_list()], pl.String)
    return column.cast(pl.String)


def recode(column: pl.Series, code: Callable[[Any], int]) -> Ints:
    """Applies `code` once to each distinct value."""
    column = plain(column)
    table = np.array([code(value) for value in column.drop_nulls().unique().sort().to_list()] + [0])
    if column.has_nulls():
        table[-1] = code(None)
    codes: Ints = table[column.rank("dense").fill_null(len(table)).to_numpy().astype(np.int64) - 1]
    return codes


def spellings(column: pl.Series, rows: pl.Series) -> tuple[dict[str, str], list[list[str]]]:
    """Each value's commonest spelling by its key, and the sets of spellings that were merged."""
    totals = pl.DataFrame({"value": plain(column), "rows": rows}).group_by("value").sum()
    found: dict[str, list[str]] = {}
    for value in totals.sort("rows", "value", descending=[True, False])["value"].to_list():
        if (same := key(value)) is not None:
            found.setdefault(same, []).append(value if isinstance(value, str) else str(text(value)))
    commonest = {same: written[0].strip() for same, written in found.items()}
    return commonest, [written for written in found.values() if len(written) > 1]
