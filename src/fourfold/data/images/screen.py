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

_NAMED = 5


@dataclass(frozen=True)
class Screened:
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
    """`read` gives an item's size, or raises BadImage. A file's name is a row's value, so `redact` leaves it out."""
    good, sizes = np.ones(len(items), bool), Counter[Shape]()
    bad: dict[str, list[tuple[int, str]]] = {}
    for at, item in enumerate(items):
        try:
            sizes[read(item)] += 1
        except BadImage as error:
            good[at] = False
            bad.setdefault(error.problem, []).append((int(rows[at]) + 1, error.name))
        advance(1)
    if 2 * good.sum() < len(items):
        problem, cases = max(bad.items(), key=lambda entry: len(entry[1]))
        fix = "say where they are with --image-root" if problem == MISSING else "mend or remove them"
        raise InputError(
            f"{(~good).sum():,} of {len(items):,} images in {table} cannot be used, most often because the image "
            f"{problem} ({listing([name for _, name in cases], 3)}); {fix}"
        )
    left_out = [
        LeftOut(reason=f"the image {problem}", count=len(cases), where=_where(cases, redact))
        for problem, cases in bad.items()
    ]
    told = "; ".join(f"{left.reason} in {left.where}" for left in left_out)
    warnings = [f"Left out {(~good).sum():,} of {len(items):,} images in {table}: {told}."] if bad else []
    return Screened(good, sizes, left_out, warnings)


def _where(cases: list[tuple[int, str]], redact: bool) -> str:
    shown = ", ".join(f"{row}" if redact else f"{row} ({listing([name])})" for row, name in cases[:_NAMED])
    more = f" and {len(cases) - _NAMED:,} more" if len(cases) > _NAMED else ""
    return f"row{'s' * (len(cases) > 1)} {shown}{more}"
