"""Accidental corruptions of table rows: measurement noise, missing values and wrong categories."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.encoding import Encoding
from fourfold.errors import listing
from fourfold.stats.arrays import Floats, Ints, Mask

Categories = Mapping[int, tuple[Floats, Ints]]
"""The codes and counts of each categorical feature's categories, by the feature's index."""
Projection = Callable[[Floats, Floats], Floats]
"""A function that takes original rows and perturbed ones, and returns the nearest valid rows to the latter."""

_LEVELS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_AND_MOVABLE = "and is neither protected nor immutable"


def table_corruptions(
    encoding: Encoding, movable: Mask, spread: Floats, categories: Categories, project: Projection
) -> list[Corruption]:
    """Return the corruptions of the movable features. `spread` is each feature's unit of noise."""
    noise = Corruption(
        name="noise",
        words="noise",
        levels=_LEVELS,
        unit="standard deviation, as a share of each column's spread",
        mild=0.02,
        apply=partial(add_noise, project, spread),
        lacks=None if spread.any() else f"it needs a numeric input that varies {_AND_MOVABLE}",
    )
    swap = Corruption(
        name="swap",
        words="swapped categories",
        levels=_LEVELS,
        unit="share of categories swapped",
        mild=0.05,
        apply=partial(swap_categories, categories),
        limit=1,
        lacks=None if categories else f"it needs a categorical input that varies {_AND_MOVABLE}",
    )
    return [noise, _missing_values(encoding, movable), swap]


def _missing_values(encoding: Encoding, movable: Mask) -> Corruption:
    missing_codes = {}
    not_nullable = []
    for index in np.flatnonzero(movable).tolist():
        code = _missing_code(encoding, index)
        if code is None:
            not_nullable.append(encoding.features[index].name)
        else:
            missing_codes[index] = code
    unit = "share of cells blanked"
    note = None
    if not_nullable:
        unit += f", in {len(missing_codes)} of {movable.sum()} columns"
        note = f"No value of {listing(not_nullable)} was blanked, as the data's types allow no missing value there."
    lacks = None
    if not missing_codes:
        lacks = f"it needs an input that can hold a missing value, such as one of floats, {_AND_MOVABLE}"
    return Corruption(
        name="missing",
        words="missing values",
        levels=_LEVELS,
        unit=unit,
        mild=0.05,
        apply=partial(blank_cells, missing_codes),
        limit=1,
        may_be_refused=True,
        lacks=lacks,
        note=note,
    )


def add_noise(project: Projection, spread: Floats, x: Floats, level: float, rng: np.random.Generator) -> Floats:
    """Return the rows with Gaussian noise added, rounded and clipped so that they stay valid."""
    return project(x, x + level * spread * rng.standard_normal(x.shape))


def blank_cells(missing_codes: Mapping[int, float], x: Floats, level: float, rng: np.random.Generator) -> Floats:
    """Return the rows with each cell of these features made missing with probability `level`."""
    x = x.copy()
    for column, code in missing_codes.items():
        x[rng.random(len(x)) < level, column] = code
    return x


def swap_categories(categories: Categories, x: Floats, level: float, rng: np.random.Generator) -> Floats:
    """Return the rows with each category replaced with probability `level`. Missing values stay missing.

    The new category is drawn from the others in proportion to their counts.
    """
    x = x.copy()
    for column, (codes, counts) in categories.items():
        swap_draws, category_draws = rng.random((2, len(x)))
        rows = np.flatnonzero((swap_draws < level) & np.isin(x[:, column], codes))
        current = np.searchsorted(codes, x[rows, column])
        ends = np.cumsum(counts)
        # Draw one of the data's rows, ordered by category, and skip over those of the cell's current category.
        drawn = np.floor(category_draws[rows] * (ends[-1] - counts[current]))
        drawn += np.where(drawn >= ends[current] - counts[current], counts[current], 0)
        x[rows, column] = codes[np.searchsorted(ends, drawn, side="right")]
    return x


def _missing_code(encoding: Encoding, index: int) -> float | None:
    """Return the encoding of a missing value of this feature, or None if the model's frame cannot hold one."""
    levels = encoding.features[index].levels
    if levels is not None and None in levels:
        return float(levels.index(None))
    return np.nan if encoding.can_be_missing(index) else None
