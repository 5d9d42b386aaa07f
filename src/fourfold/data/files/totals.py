"""Recognising the rows of totals that spreadsheets add, by their labels and their numbers."""

import re
from collections.abc import Collection

import polars as pl

from fourfold.data.files.kinds import MISSING_IN_NUMBERS, is_value

_WORD = r"(?:grand[ -]?|sub[ -]?|sous[ -]|zwischen|gesamt)?(?:totals?|totale|totaal|summe)"
TOTAL = re.compile(rf"(?i)(?:{_WORD}|sum|gesamt|gesamtergebnis|итого|合计|合計):?")
_TOTAL_OF = re.compile(rf"(?i)(.{{1,60}}?)[ :-]+{_WORD}:?|{_WORD}(?: for| of)?[ :-]+(.{{1,60}})")
_ONLY_OF_TOTALS = re.compile(r"(?i)\b(?:grand[ -]?total|sub[ -]?total|sous[ -]total|zwischensumme|gesamtergebnis)")
_MIN_FLAGS = 10
"""Fewer numbers than this may all be 0 or 1 by chance."""


def total_of(cell: str) -> str | None:
    """Return "Sales" for a cell such as "Sales Total", "" for a bare "Total", and None for any other."""
    cell = cell.strip()
    if TOTAL.fullmatch(cell):
        return ""
    match = _TOTAL_OF.fullmatch(cell)
    return match and (match[1] or match[2])


def is_sure_total(cell: str, others: Collection[str | None]) -> bool:
    """Return whether the cell is "Subtotal" or its kin, or totals one of its column's values, given in lower case."""
    totalled = total_of(cell)
    if totalled is None:
        return False
    # Surgeons tell a subtotal removal from a total one.
    is_surgical = {"total", "subtotal"} <= set(others) and cell.casefold() == "subtotal"
    is_bare = not totalled and _ONLY_OF_TOTALS.match(cell.strip()) is not None and not is_surgical
    return is_bare or (bool(totalled) and totalled.casefold() in others)


def has_only_numbers(cells: list[str]) -> bool:
    """Return whether the filled cells are all numbers or dashes, as in a row of totals, which has no categories."""
    return any(cells) and all(is_value(cell) or not cell.strip("-") for cell in cells)


def sums_up_rows(cells: list[str], label_position: int, above: pl.DataFrame, is_whole_table: bool) -> bool:
    """Return whether a row labelled Total is unlike the rows above it, as that of a company so named would not be.

    It is if it has a gap where they have none, or if it sums up a column.
    """
    for position, cell in enumerate(cells):
        column = above.to_series(position).fill_null("")
        if not cell.strip("-"):
            if not column.is_in(sorted({"", *MISSING_IN_NUMBERS})).any():
                return True
        elif position != label_position and any(_is_sum(cell, column, mark, is_whole_table) for mark in ".,"):
            return True
    return False


def _is_sum(cell: str, column: pl.Series, mark: str, is_whole_table: bool) -> bool:
    """Return whether the cell is the column's sum, or its share of 1s, if it has this decimal mark."""
    digits = pl.concat([pl.Series([cell]), column]).str.replace_all(f"[^-0-9{mark}]", "").str.replace(",", ".")
    numbers = digits.cast(pl.Float64, strict=False)
    value = numbers[0]
    others = numbers.slice(1).drop_nulls()
    if value is None or not (others != 0).any():
        return False
    if len(others) >= _MIN_FLAGS and others.is_in([0.0, 1.0]).all():
        return value not in (0, 1)
    if len(others) > 1 and (others == value).any():
        return False
    total = float(others.sum())
    if not is_whole_table:
        return bool(abs(value) >= abs(total) and abs(value) > max(abs(others)))
    # Each cell may be rounded as the total is.
    rounding = 0.5 * 10.0 ** -len(digits[0].partition(".")[2]) if "." in digits[0] else 0.0
    return bool(abs(value - total) <= rounding * len(others) ** 0.5 + 1e-9 * abs(total))
