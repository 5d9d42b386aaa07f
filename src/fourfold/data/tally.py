"""The count table, from which every rate of every group is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from fourfold.data.people import People, Portion
from fourfold.record.basis import F1, Estimate, Measured, Share, Undefined, mean_of, root_of, sample_mean
from fourfold.stats import clusters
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
    portions: tuple[Portion, ...] = field(default=(), compare=False)
    """How the weight divides among people, where rows come several to a person."""

    def __add__(self, other: "Mass") -> "Mass":
        return Mass(
            self.rows + other.rows,
            self.weight + other.weight,
            self.weight2 + other.weight2,
            self.portions + other.portions,
        )

    @property
    def size(self) -> float:
        """Kish's effective sample size."""
        return self.weight**2 / self.weight2

    def share(self, part: "Mass", if_empty: str) -> Measured:
        if not self.rows:
            return Undefined(if_empty)
        size = None if self.weight == self.rows == self.weight2 else self.size
        if self.portions:
            spread = self.portions[0].people.spread_of(part.portions, self.portions, self.weight)
            size = min(self.size, clusters.effective_size(part.weight / self.weight, spread))
        return Share(hits=part.weight, total=self.weight, size=size)


@dataclass(frozen=True)
class Confusion:
    """One group's decisions for one class against the rest."""

    cells: Mapping[Cell, Mass]

    def mass(self, cells: Sequence[Cell] = _CELLS) -> Mass:
        rows = weight = weight2 = 0.0
        portions: tuple[Portion, ...] = ()
        for cell in cells:
            own = self.cells[cell]
            rows += own.rows
            weight += own.weight
            weight2 += own.weight2
            portions += own.portions
        return Mass(rows, weight, weight2, portions)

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
    people: People | None = None
    """Where rows come several to a person, each entry is also of one person, and intervals are cluster-robust."""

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
        return [Mass(*mass) for mass in zip(*totals, self._portions(tally.weight, where), strict=True)]

    def _portions(self, values: Floats, where: Mask | bool) -> list[tuple[Portion, ...]]:
        """Return how each group's total of the values divides among people."""
        people = self.tally.people
        if people is None:
            return [()] * len(self.keys)
        chosen = (people.person != UNKNOWN) & where
        entries = self._order[chosen[self._order]]
        ends = np.cumsum(np.bincount(self.member[entries], minlength=len(self.keys)))
        return [(Portion(people, people.person[own], values[own]),) for own in np.split(entries, ends[:-1])]

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.member, kind="stable")

    def shares(self, hits: Mask, among: Mask, if_empty: str) -> list[Counted]:
        pairs = zip(self.masses(among), self.masses(hits & among), strict=True)
        return [(whole.share(part, if_empty), int(whole.rows)) for whole, part in pairs]

    def means(self, name: str, among: Mask, floor: float | None = None, ceiling: float | None = None) -> list[Counted]:
        firsts, seconds = (self.total(self.tally.sums[moment], among) for moment in (name, f"{name}2"))
        means: list[Counted] = []
        portions = self._portions(self.tally.sums[name], among)
        for mass, first, second, sums in zip(self.masses(among), firsts, seconds, portions, strict=True):
            if not mass.rows:
                means.append((Undefined("no row has this value"), 0))
                continue
            mean = float(first / mass.weight)
            variance = second / mass.weight - mean**2
            measured = sample_mean(mean, variance, mass.size, floor, ceiling)
            if self.tally.people and isinstance(measured, Estimate):
                measured = _clustered_mean(measured, self.tally.people.spread_of(sums, mass.portions, mass.weight))
            means.append((measured, int(mass.rows)))
        return means

    def variances(self, name: str, among: Mask) -> Floats:
        """Return the variance of an amount between each group's rows."""
        weights = np.maximum(self.total(self.tally.weight, among), 1e-300)
        means = self.total(self.tally.sums[name], among) / weights
        variances: Floats = np.maximum(self.total(self.tally.sums[f"{name}2"], among) / weights - means**2, 0)
        return variances

    def accuracies(self, decided: Ints) -> list[Counted]:
        truth = self.tally.truth
        return self.shares(truth == decided, (truth != UNKNOWN) & (decided != UNKNOWN), "no true outcome is known")

    def balanced_accuracies(self, decided: Ints) -> list[Counted]:
        """The mean recall over the classes that the table holds."""
        truth = self.tally.truth
        known = (truth != UNKNOWN) & (decided != UNKNOWN) & (self.tally.rows > 0)
        classes = [known & (truth == true) for true in np.unique(truth[known])]
        if not classes:
            return [(Undefined("no true outcome is known"), 0)] * len(self.keys)
        wholes = zip(*(self.masses(among) for among in classes), strict=True)
        hits = zip(*(self.masses(among & (truth == decided)) for among in classes), strict=True)
        return [_mean_recall(*group) for group in zip(hits, wholes, strict=True)]

    def errors(self) -> dict[str, list[Counted]]:
        """Of a regression, by metric."""
        both = (self.tally.truth != UNKNOWN) & (self.tally.decided[0] != UNKNOWN)
        return {
            "mae": self.means("absolute", both, floor=0),
            "rmse": [(root_of(mse), rows) for mse, rows in self.means("squared", both, floor=0)],
            "bias": self.means("error", both),
        }

    def confusions(self, decided: Ints, *positive: int) -> list[Confusion]:
        """Return each group's decisions for these classes, taken together, against the rest."""
        truth = self.tally.truth
        yes = _is_among(decided, positive)
        no = ~yes & (decided != UNKNOWN)
        true = _is_among(truth, positive)
        unknown = truth == UNKNOWN
        false = ~true & ~unknown
        wheres = (yes & true, yes & false, no & true, no & false, yes & unknown, no & unknown)
        by_cell = [self.masses(where) for where in wheres]
        return [Confusion(dict(zip(_CELLS, masses, strict=True))) for masses in zip(*by_cell, strict=True)]


def _is_among(codes: Ints, classes: Sequence[int]) -> Mask:
    among: Mask = codes == classes[0] if len(classes) == 1 else np.isin(codes, classes)
    return among


def _clustered_mean(mean: Estimate, spread: clusters.Spread) -> Measured:
    """Return the mean with its cluster-robust error, which is never taken to be less than that of independent rows."""
    if spread.clusters < 1 + 1e-9:
        return Undefined("all its rows are of one person")
    error = max(mean.below, spread.variance**0.5)
    return mean.model_copy(update={"below": error, "above": error, "dof": min(spread.dof, mean.dof or spread.dof)})


def _mean_recall(hits: Sequence[Mass], wholes: Sequence[Mass]) -> Counted:
    """Return the mean of the classes' recalls, widened where people's rows make the recalls rise and fall together."""
    pairs = list(zip(hits, wholes, strict=True))
    recalls = [whole.share(part, "no row is truly of one of the classes") for part, whole in pairs]
    shares = [recall for recall in recalls if isinstance(recall, Share)]
    if wholes[0].portions and len(shares) == len(recalls):
        people = wholes[0].portions[0].people
        inflation = people.joint_inflation([(part.portions, whole.portions) for part, whole in pairs])
        recalls = [share.model_copy(update={"size": (share.size or share.total) / inflation}) for share in shares]
    return mean_of(recalls), sum(int(whole.rows) for whole in wholes)
