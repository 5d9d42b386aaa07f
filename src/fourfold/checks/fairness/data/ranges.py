"""A column as a few named ranges or levels, none of which shows a single row's value.

A level is named only where many rows share it. Ranges have round ends, and the outer two are open.
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.stats.arrays import Floats, Ints

MAX_RANGES = 10
OTHER, MISSING = "(other)", "(missing)"
_LONGEST_NAME = 60
Ranges = tuple[list[str], Ints]
"""The names, and each row's place among them."""


def ranges(column: Column) -> Ranges | None:
    """None where nothing can be shown."""
    known = column.values[~column.missing]
    if column.is_personal or len(known) < 2 * MIN_CELL_ROWS or column.kind not in ("category", "number", "date"):
        return None
    found = _levels(column, known) if column.kind == "category" else _numbers(known, column.kind == "date")
    if found is None:
        return None
    places = np.full(len(column.values), len(found[0]))
    places[~column.missing] = found[1]
    return [*found[0], MISSING], places


def _levels(column: Column, known: Floats) -> Ranges | None:
    codes = known.astype(np.int64)
    sizes = np.bincount(codes)[:MAX_RANGES]
    least = max(MIN_CELL_ROWS, len(known) / 200)
    named = [at for at, size in enumerate(sizes) if size >= least and len(column.levels[at]) <= _LONGEST_NAME]
    places = np.full(len(column.levels), len(named))
    places[named] = np.arange(len(named))
    return ([*(column.levels[at] for at in named), OTHER], places[codes]) if named else None


def _number(value: float) -> str:
    return f"{value + 0.0:,.10g}" if abs(value) >= 10_000 else f"{value + 0.0:.10g}"


def _month(value: float) -> str:
    return f"{int(value // 12)}-{int(value % 12) + 1:02}"


def _numbers(known: Floats, is_date: bool) -> Ranges | None:
    values, places, sizes = np.unique(np.floor(known) if is_date else known, return_inverse=True, return_counts=True)
    write: Callable[[float], str] = _month if is_date else _number
    if len(values) <= MAX_RANGES and sizes.min() >= MIN_CELL_ROWS:
        return [write(value) for value in values], places
    finite = np.sort(np.clip(values[places][np.isfinite(known)], -1e300, 1e300))
    inset = max(MIN_CELL_ROWS - 1, len(finite) // 100)
    if len(finite) <= 2 * inset:
        return None
    low, high = float(finite[inset]), float(finite[-1 - inset])
    if high - low <= 1e-9 * abs(high):
        return [write(low), OTHER], (~np.isclose(values[places], low, rtol=1e-9, atol=0)).astype(np.int64)
    whole = bool((finite == np.floor(finite)).all())
    step = _step((high - low) / (MAX_RANGES - 1), whole, is_date)
    multiples = range(math.floor(low / step) + 1, math.floor(high / step) + 1)
    edges = [float(f"{step * multiple:.12g}") for multiple in multiples] or [float(f"{high:.2g}")]
    below, above = ("before", "and later") if is_date else ("under", "and over")
    if whole:
        inner = [write(a) if step == 1 else f"{write(a)} to {write(b - 1)}" for a, b in pairwise(edges)]
        first = write(low) if finite[0] == low == edges[0] - 1 else f"{below} {write(edges[0])}"
        names = [first, *inner, f"{write(edges[-1])} {above}"]
    else:
        inner = [f"{write(a)} to under {write(b)}" for a, b in pairwise(edges)]
        names = [f"under {write(edges[0])}", *inner, f"{write(edges[-1])} and over"]
    return names, np.searchsorted(edges, known, side="right")


def _step(least: float, whole: bool, is_date: bool) -> float:
    """The smallest round width that is at least this."""
    if is_date:
        return next((months for months in (1, 3, 6) if months >= least), 12 * _step(least / 12, True, False))
    least = max(least, 1.0 if whole else 1e-300)
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
