"""People as points, and the cost of matching two of them: the square of their L1 distance."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fourfold.checks.fairness.data.columns import Column
from fourfold.checks.fairness.similarity import coordinates
from fourfold.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Points:
    """A different category is one standard deviation away, about as far as two random values of a number are."""

    numbers: Floats
    codes: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """A column for each category, so that one with thousands of values costs no more than any other."""

    def __post_init__(self) -> None:
        if not self.codes.size:
            object.__setattr__(self, "codes", np.empty((len(self.numbers), 0)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.numbers[rows], self.codes[rows])

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1] + self.codes.shape[1])


def to_points(columns: Sequence[Column], rows: Ints) -> Points:
    """Numbers are standardised over these rows. Columns that do not vary among them are left out."""
    numbers, codes = [], []
    for column in columns:
        values = column.values[rows]
        if column.kind == "category" or len(np.unique(values)) <= 2:
            codes.append(np.unique(values, return_inverse=True)[1])
        else:
            numbers += coordinates(replace(column, values=values), scaled=True)

    def stacked(parts: Sequence[np.ndarray]) -> Floats:
        return np.column_stack([np.empty((len(rows), 0)), *(part for part in parts if part.min() < part.max())])

    return Points(stacked(numbers), stacked(codes))


def distances(a: Points, b: Points) -> Floats:
    """From each of `a` to each of `b`."""
    from scipy.spatial.distance import cdist

    far: Floats = cdist(a.numbers, b.numbers, "cityblock") if a.numbers.size else np.zeros((len(a), len(b)))
    if a.codes.size:
        far += a.codes.shape[1] * cdist(a.codes, b.codes, "hamming")
    return far


def apart(a: Points, b: Points) -> Floats:
    """From each of `a` to the one of `b` in the same place."""
    far: Floats = np.abs(a.numbers - b.numbers).sum(axis=1) + (a.codes != b.codes).sum(axis=1)
    return far
