"""What goes wrong with rows by accident: measuring errors, gaps and wrong codes."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.encoding import Encoding
from fourfold.errors import listing
from fourfold.stats.arrays import Floats, Mask

if TYPE_CHECKING:
    from fourfold.inputs.table.space import Choices, TableSpace

_LEVELS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_OPEN = "and is neither protected nor immutable"


def corruptions(space: "TableSpace", movable: Mask) -> list[Corruption]:
    spread = np.where(movable, space.spread("percentile", (), ""), 0.0)
    choices = space.choices(movable)
    gaps = {int(at): _gap(space.encoding, int(at)) for at in np.flatnonzero(movable)}
    blanks = {at: gap for at, gap in gaps.items() if gap is not None}
    full = [space.features[at].name for at in gaps if at not in blanks]
    return [
        Corruption(
            name="noise",
            words="noise",
            levels=_LEVELS,
            unit="standard deviation, as a share of each column's spread",
            mild=0.02,
            apply=partial(add_noise, space, spread),
            lacks=None if spread.any() else f"it needs a numeric input that varies {_OPEN}",
        ),
        Corruption(
            name="missing",
            words="missing values",
            levels=_LEVELS,
            unit="share of cells blanked" + f", in {len(blanks)} of {len(gaps)} columns" * bool(full),
            mild=0.05,
            apply=partial(blank, blanks),
            limit=1,
            may_be_refused=True,
            lacks=None if blanks else f"it needs an input that can hold a gap, such as one of floats, {_OPEN}",
            note=f"No value of {listing(full)} was blanked, as the data's types leave no room for a gap there."
            if full
            else None,
        ),
        Corruption(
            name="swap",
            words="swapped categories",
            levels=_LEVELS,
            unit="share of categories swapped",
            mild=0.05,
            apply=partial(swap, choices),
            limit=1,
            lacks=None if choices else f"it needs a categorical input that varies {_OPEN}",
        ),
    ]


def add_noise(space: "TableSpace", spread: Floats, x: Floats, level: float, rng: np.random.Generator) -> Floats:
    """Gaussian, then rounded and clipped to valid rows."""
    return space.box(x, np.where(spread > 0, np.inf, 0.0)).snap(x + level * spread * rng.standard_normal(x.shape))


def blank(gaps: Mapping[int, float], x: Floats, level: float, rng: np.random.Generator) -> Floats:
    x = x.copy()
    for at, gap in gaps.items():
        x[rng.random(len(x)) < level, at] = gap
    return x


def swap(choices: Mapping[int, "Choices"], x: Floats, level: float, rng: np.random.Generator) -> Floats:
    """A swapped cell gets another category, a common one more often than a rare one. A gap stays a gap."""
    x = x.copy()
    for at, (codes, counts) in choices.items():
        hit, luck = rng.random((2, len(x)))
        rows = np.flatnonzero((hit < level) & np.isin(x[:, at], codes))
        own, ends = np.searchsorted(codes, x[rows, at]), np.cumsum(counts)
        # One of the data's rows, leaping over those of the cell's own category.
        drawn = np.floor(luck[rows] * (ends[-1] - counts[own]))
        drawn += counts[own] * (drawn >= ends[own] - counts[own])
        x[rows, at] = codes[np.searchsorted(ends, drawn, side="right")]
    return x


def _gap(encoding: Encoding, at: int) -> float | None:
    """What stands for a missing value of this feature, if the model's frame can hold one."""
    levels = encoding.features[at].levels
    if levels is not None and None in levels:
        return float(levels.index(None))
    row = encoding.matrices[0][:1].copy()
    row[0, at] = np.nan
    try:
        with np.errstate(invalid="raise"):
            encoding.decode(row)
    except (ValueError, TypeError, FloatingPointError):
        return None
    return np.nan
