"""Handing a model its categories as it learnt them.

The file reader strips padding, types columns and reads "?" as missing. A pipeline that was trained on the
same file read another way knows " Male", "3.0" or "?" instead, and would treat our values as unseen.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fourfold.data.values import key

_MISSING = ("?", "na", "n/a", "nan", "null")


def respell(frame: Any, vocabulary: Mapping[str, Sequence[Any]]) -> tuple[Any, list[str]]:
    """A pandas frame in the model's spelling, and the columns that had to change."""
    changed = []
    for name, known in vocabulary.items():
        if name not in frame.columns:
            continue
        by_key = {key(value): value for value in known}
        if marker := next((by_key[word] for word in _MISSING if word in by_key), None):
            by_key.setdefault(None, marker)
        if None in by_key:
            # pandas reads the word None as missing; fourfold keeps it.
            by_key.setdefault("none", by_key[None])
        column, exact = frame[name], set(known)
        spelled = {v: by_key[key(v)] for v in column.dropna().unique() if v not in exact and key(v) in by_key}
        fill = isinstance(by_key.get(None), str) and column.isna().any()
        if spelled or fill:
            respelled = column.astype(object).map(lambda value, spelled=spelled: spelled.get(value, value))
            frame = frame.assign(
                **{name: respelled.astype(object).where(column.notna(), by_key[None]) if fill else respelled}
            )
            changed.append(name)
    return frame, changed
