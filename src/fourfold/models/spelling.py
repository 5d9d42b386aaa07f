"""Handing a model its categories as it learnt them.

The file reader strips padding, keeps the zeros of 02134 and reads "?" as missing. A pipeline that was trained on the
same file read another way knows " Male", 2134 or "?" instead, and would treat our values as unseen.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.data.values import is_number, key, meanings, text

_MISSING = ("?", "na", "n/a", "nan", "null")
_LEADING_ZEROS = re.compile(r"0+(?=\d+\Z)")
_MIN_MISSPELLED = 0.01
"""The share of a column's rows that must hold another spelling of a known category before it is asked about."""


def respell(frame: Any, vocabulary: Mapping[str, Sequence[Any]]) -> tuple[Any, list[str]]:
    """Return a pandas frame in the model's spelling, and the columns that had to change."""
    changed = {}
    for name, known in vocabulary.items():
        if name in frame.columns and (column := _respelled(frame[name], known)) is not None:
            changed[name] = column
    return frame.assign(**changed) if changed else frame, list(changed)


def _respelled(column: Any, known: Sequence[Any]) -> Any:
    """Return the column as the model knows it, or None where it already is."""
    by_key = {key(value): value for value in known}
    present = [value for value_key, value in by_key.items() if value_key is not None]
    if None in by_key:
        # pandas reads these words as missing. fourfold keeps None, and NA among the codes of countries.
        by_key = {"none": by_key[None], "na": by_key[None]} | by_key
    if marker := next((value for word in _MISSING for value in present if key(value) == word), None):
        by_key.setdefault(None, marker)
    is_numeric = column.dtype.kind in "iuf"
    if is_numeric:
        by_key = {_without_zeros(value_key): value for value_key, value in by_key.items()} | by_key
    # Where the model kept the zeros of some codes, 01 and 1 may be two categories.
    keeps_zeros = any(value_key != _without_zeros(value_key) for value_key in by_key)
    knows_numbers = bool(present) and all(isinstance(value, int | float) for value in present)
    knows_text = bool(present) and all(isinstance(value, str) for value in present)

    exact = set(known)
    replacements = {}
    for value in column.dropna().unique():
        value_key = key(value) if keeps_zeros else _without_zeros(key(value))
        if value in exact:
            continue
        if value_key in by_key:
            replacements[value] = by_key[value_key]
        elif knows_numbers and isinstance(value, str) and is_number(str(value_key)):
            replacements[value] = float(str(value_key)) if "." in str(value_key) else int(str(value_key))
    if replacements and knows_text and is_numeric:
        # An encoder cannot sort a column that mixes words with the numbers that it never saw.
        replacements = {value: text(value) for value in column.dropna().unique()} | replacements
    fills_missing = isinstance(by_key.get(None), str) and column.isna().any()
    if not replacements and not fills_missing:
        return None
    respelled = column.astype(object).map(lambda value: replacements.get(value, value))
    return respelled.astype(object).where(column.notna(), by_key[None]) if fills_missing else respelled


def _without_zeros(value_key: str | None) -> str | None:
    zeros = _LEADING_ZEROS.match(value_key or "")
    return str(value_key)[zeros.end() :] if zeros else value_key


def is_misspelled(counts: Mapping[Any, int], known: Sequence[Any], by_key: bool) -> bool:
    """Return whether a column with these counts of values writes its categories otherwise than the model learnt them.

    A new category is no misspelling, so it takes a synonym such as M for Male, or words of which none is known. With
    `by_key` the model's adapter matches values whatever their type or padding.
    """
    exact = set(map(text, known)) if by_key else set(known)
    unknown = {
        value: count
        for value, count in counts.items()
        if key(value) is not None and (text(value) if by_key else value) not in exact
    }
    known_keys = {_bare_key(value) for value in known if key(value) is not None}
    if not unknown or not known_keys:
        return False
    meaning = meanings({*known_keys, *map(_bare_key, unknown)})
    # A synonym of a category that the rows also hold is the data's own untidiness, which the model meets in use too.
    present = {meaning.get(_bare_key(value)) for value in counts if value not in unknown}
    absent = {meaning[known_key] for known_key in known_keys} - present
    rows = sum(counts.values())
    misspelled_rows = sum(count for value, count in unknown.items() if meaning[_bare_key(value)] in absent)
    if misspelled_rows >= _MIN_MISSPELLED * rows:
        return True
    all_unknown = all(key(value) is None or value in unknown for value in counts)
    are_numbers = all(map(is_number, meaning))
    return all_unknown and not are_numbers and len(unknown) <= rows / 2


def _bare_key(value: Any) -> str:
    return str(_without_zeros(key(value)))
