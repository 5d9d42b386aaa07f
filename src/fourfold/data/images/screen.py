"""Reading every image once before the audit, to leave out and count those that cannot be used."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.data.images.decode import MISSING, BadImage
from fourfold.errors import InputError, listing
from fourfold.record.reading import LeftOut
from fourfold.stats.arrays import Ints, Mask

_MAX_LISTED = 5


@dataclass(frozen=True)
class Screened:
    """Which images can be used, how many have each size, and what to report of the others."""

    good: Mask
    sizes: Counter[Shape]
    left_out: list[LeftOut]
    warnings: list[str]


def screen(
    items: Sequence[Any] | Any,
    rows: Ints,
    table: str,
    read: Callable[[Any], Shape],
    advance: Callable[[int], object] = lambda images: None,
    redact: bool = False,
) -> Screened:
    """Return which items can be read. Raise an InputError if most cannot.

    `read` gives an item's size, or raises BadImage. A file's name is a row's value, so `redact` leaves it out.
    """
    good = np.ones(len(items), bool)
    sizes = Counter[Shape]()
    cases_by_problem: dict[str, list[tuple[int, str]]] = {}
    for index, item in enumerate(items):
        try:
            sizes[read(item)] += 1
        except BadImage as error:
            good[index] = False
            cases_by_problem.setdefault(error.problem, []).append((int(rows[index]) + 1, error.name))
        advance(1)
    if 2 * good.sum() < len(items):
        problem, cases = max(cases_by_problem.items(), key=lambda entry: len(entry[1]))
        fix = "say where they are with --image-root" if problem == MISSING else "mend or remove them"
        raise InputError(
            f"{(~good).sum():,} of {len(items):,} images in {table} cannot be used, most often because the image "
            f"{problem} ({listing([name for _, name in cases], 3)}); {fix}"
        )
    left_out = [
        LeftOut(reason=f"the image {problem}", count=len(cases), where=_where(cases, redact))
        for problem, cases in cases_by_problem.items()
    ]
    reasons = "; ".join(f"{entry.reason} in {entry.where}" for entry in left_out)
    warnings = (
        [f"Left out {(~good).sum():,} of {len(items):,} images in {table}: {reasons}."] if cases_by_problem else []
    )
    return Screened(good, sizes, left_out, warnings)


def _where(cases: list[tuple[int, str]], redact: bool) -> str:
    shown = ", ".join(f"{row}" if redact else f"{row} ({listing([name])})" for row, name in cases[:_MAX_LISTED])
    more = f" and {len(cases) - _MAX_LISTED:,} more" if len(cases) > _MAX_LISTED else ""
    noun = "rows" if len(cases) > 1 else "row"
    return f"{noun} {shown}{more}"
