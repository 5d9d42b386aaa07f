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
    named = [value for same, value in by_key.items() if same is not None]
    if None in by_key:
        # pandas reads these words as missing. fourfold keeps None, and NA among the codes of countries.
        by_key = {"none": by_key[None], "na": by_key[None]} | by_key
    if marker := next((value for word in _MISSING for value in named if key(value) == word), None):
        by_key.setdefault(None, marker)
    is_numeric = column.dtype.kind in "iuf"
    if is_numeric:
        by_key = {_without_zeros(same): value for same, value in by_key.items()} | by_key
    # Where the model kept the zeros of some codes, 01 and 1 may be two categories.
    keeps_zeros = any(same != _without_zeros(same) for same in by_key)
    knows_numbers = bool(named) and all(isinstance(value, int | float) for value in named)
    knows_text = bool(named) and all(isinstance(value, str) for value in named)

    exact = set(known)
    spelled = {}
    for value in column.dropna().unique():
        same = key(value) if keeps_zeros else _without_zeros(key(value))
        if value in exact:
            continue
        if same in by_key:
            spelled[value] = by_key[same]
        elif knows_numbers and isinstance(value, str) and is_number(str(same)):
            spelled[value] = float(str(same)) if "." in str(same) else int(str(same))
    if spelled and knows_text and is_numeric:
        # An encoder cannot sort a column that mixes words with the numbers that it never saw.
        spelled = {value: text(value) for value in column.dropna().unique()} | spelled
    fill = isinstance(by_key.get(None), str) and column.isna().any()
    if not spelled and not fill:
        return None
    respelled = column.astype(object).map(lambda value: spelled.get(value, value))
    return respelled.astype(object).where(column.notna(), by_key[None]) if fill else respelled


def _without_zeros(same: str | None) -> str | None:
    zeros = _LEADING_ZEROS.match(same or "")
    return str(same)[zeros.end() :] if zeros else same


def is_misspelled(counts: Mapping[Any, int], known: Sequence[Any], by_key: bool) -> bool:
    """Return whether a column with these counts of values writes its categories otherwise than the model learnt them.

    A new category is no misspelling, so it takes a twin such as M for Male, or words of which none is known. With
    `by_key` the model's adapter matches values whatever their type or padding.
    """
    exact = set(map(text, known)) if by_key else set(known)
    unknown = {v: n for v, n in counts.items() if key(v) is not None and (text(v) if by_key else v) not in exact}
    own = {str(_without_zeros(key(value))) for value in known if key(value) is not None}
    if not unknown or not own:
        return False
    keys = {value: str(_without_zeros(key(value))) for value in unknown}
    meaning = meanings({*own, *keys.values()})
    # A twin of a category that the rows also hold is the data's own untidiness, which the model meets in use too.
    held = {meaning.get(str(_without_zeros(key(value)))) for value in counts if value not in unknown}
    absent = {meaning[same] for same in own} - held
    rows = sum(counts.values())
    if sum(count for value, count in unknown.items() if meaning[keys[value]] in absent) >= _MIN_MISSPELLED * rows:
        return True
    all_new = all(key(value) is None or value in unknown for value in counts)
    are_numbers = all(map(is_number, meaning))
    return all_new and not are_numbers and len(unknown) <= rows / 2
