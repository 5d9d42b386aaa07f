"""The count table, from which every rate of every group is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.record.basis import F1, Measured, Share, Undefined, mean_of, root_of, sample_mean
from fourfold.stats.arrays import Floats, Ints, Mask

UNKNOWN = -1
Cell = Literal["tp", "fp", "fn", "tn", "p", "n"]
"""The confusion cells, then the positive and negative decisions whose true outcome is unknown."""
_CELLS: tuple[Cell, ...] = ("tp", "fp", "fn", "tn", "p", "n")
Counted = tuple[Measured, int]
"""A number, and how many rows it rests on."""


@dataclass(frozen=True)
class Mass:
    """How much some rows count for."""

    rows: float = 0
    weight: float = 0
    weight2: float = 0

    def __add__(self, other: "Mass") -> "Mass":
        return Mass(self.rows + other.rows, self.weight + other.weight, self.weight2 + other.weight2)

    @property
    def size(self) -> float:
        """Kish's effective sample size."""
        return self.weight**2 / self.weight2

    def share(self, part: "Mass", if_empty: str) -> Measured:
        if not self.rows:
            return Undefined(if_empty)
        return Share(
            hits=part.weight,
            total=self.weight,
            size=None if self.weight == self.rows == self.weight2 else self.size,
        )


@dataclass(frozen=True)
class Confusion:
    """One group's decisions for one class against the rest."""

    cells: Mapping[Cell, Mass]

    def mass(self, cells: Sequence[Cell] = _CELLS) -> Mass:
        rows = weight = weight2 = 0.0
        for cell in cells:
            own = self.cells[cell]
            rows, weight, weight2 = rows + own.rows, weight + own.weight, weight2 + own.weight2
        return Mass(rows, weight, weight2)

    def rate(self, hits: Sequence[Cell], among: Sequence[Cell], if_empty: str) -> Counted:
        total = self.mass(among)
        return total.share(self.mass(hits), if_empty), int(total.rows)

    def f1(self) -> Counted:
        overlap, rows = self.rate(["tp"], ["tp", "fp", "fn"], "no row is positive, in truth or by decision")
        return F1(of=overlap) if isinstance(overlap, Share) else overlap, rows


@dataclass(frozen=True)
class Tally:
    """Parallel arrays, with an entry for each combination of group, true class, decision and score step."""

    groups: list[Ints]
    """For each protected attribute."""
    truth: Ints
    decided: list[Ints]
    """For each cut-off."""
    step: Ints | None
    rows: Floats
    weight: Floats
    weight2: Floats
    sums: Mapping[str, Floats]
    """Weighted sums of the score, or in a regression of the amounts and (with a 2) of their squares."""
    above_median: Ints | None = None
    """1 or 0, where there are scores and groups."""

    def split(self, attributes: Sequence[int] = ()) -> "Split":
        """By the combinations of these attributes that occur; with none, everyone together."""
        member = np.zeros(len(self.rows), np.int64)
        for attribute in attributes:
            codes = self.groups[attribute]
            member = np.unique(member * (codes.max() + 1) + codes, return_inverse=True)[1]
        first = np.unique(member, return_index=True)[1]
        return Split(self, member, [tuple(int(self.groups[a][at]) for a in attributes) for at in first])


@dataclass(frozen=True)
class Split:
    """A tally by group. Each method answers with a list in the order of `keys`."""

    tally: Tally
    member: Ints
    keys: list[tuple[int, ...]]

    def total(self, values: Floats, where: Mask | bool = True) -> Floats:
        return np.bincount(self.member, values * where, len(self.keys)).astype(np.float64)

    def masses(self, where: Mask | bool = True) -> list[Mass]:
        tally = self.tally
        totals = (self.total(values, where).tolist() for values in (tally.rows, tally.weight, tally.weight2))
        return [Mass(*mass) for mass in zip(*totals, strict=True)]

    def shares(self, hits: Mask, among: Mask, if_empty: str) -> list[Counted]:
        pairs = zip(self.masses(among), self.masses(hits & among), strict=True)
        return [(whole.share(part, if_empty), int(whole.rows)) for whole, part in pairs]

    def means(self, name: str, among: Mask, floor: float | None = None, ceiling: float | None = None) -> list[Counted]:
        firsts, seconds = (self.total(self.tally.sums[moment], among) for moment in (name, f"{name}2"))
        means: list[Counted] = []
        for mass, first, second in zip(self.masses(among), firsts, seconds, strict=True):
            if not mass.rows:
                means.append((Undefined("no row has this value"), 0))
                continue
            mean = float(first / mass.weight)
            variance = second / mass.weight - mean**2
            means.append((sample_mean(mean, variance, mass.size, floor, ceiling), int(mass.rows)))
        return means

    def accuracies(self, decided: Ints) -> list[Counted]:
        truth = self.tally.truth
        return self.shares(truth == decided, (truth != UNKNOWN) & (decided != UNKNOWN), "no true outcome is known")

    def balanced_accuracies(self, decided: Ints) -> list[Counted]:
        """The mean recall over the classes that the table holds."""
        truth = self.tally.truth
        known = (truth != UNKNOWN) & (decided != UNKNOWN) & (self.tally.rows > 0)
        recalls = [
            self.shares(truth == decided, known & (truth == true), "no row is truly of one of the classes")
            for true in np.unique(truth[known])
        ] or [[(Undefined("no true outcome is known"), 0)] * len(self.keys)]
        return [
            (mean_of([recall for recall, _ in own]), sum(rows for _, rows in own)) for own in zip(*recalls, strict=True)
        ]

    def errors(self) -> dict[str, list[Counted]]:
        """Of a regression, by metric."""
        both = (self.tally.truth != UNKNOWN) & (self.tally.decided[0] != UNKNOWN)
        return {
            "mae": self.means("absolute", both, floor=0),
            "rmse": [(root_of(mse), rows) for mse, rows in self.means("squared", both, floor=0)],
            "bias": self.means("error", both),
        }

    def confusions(self, decided: Ints, positive: int) -> list[Confusion]:
        truth = self.tally.truth
        yes, no = decided == positive, (decided != positive) & (decided != UNKNOWN)
        true, false, unknown = truth == positive, (truth != positive) & (truth != UNKNOWN), truth == UNKNOWN
        wheres = (yes & true, yes & false, no & true, no & false, yes & unknown, no & unknown)
        by_cell = [self.masses(where) for where in wheres]
        return [Confusion(dict(zip(_CELLS, masses, strict=True))) for masses in zip(*by_cell, strict=True)]
