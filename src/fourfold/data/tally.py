"""The count table, from which every rate of every group is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fourfold.data.people import PersonClusters, Portion
from fourfold.record.basis import (
    F1,
    Estimate,
    Measured,
    Share,
    Undefined,
    mean_of,
    root_of,
    sample_mean,
    with_unseen_spread,
)
from fourfold.stats import clusters
from fourfold.stats.arrays import Floats, Ints, Mask

UNKNOWN = -1
Cell = Literal["tp", "fp", "fn", "tn", "p", "n"]
"""The confusion cells, then the positive and negative decisions whose true outcome is unknown."""
_CELLS: tuple[Cell, ...] = ("tp", "fp", "fn", "tn", "p", "n")
Counted = tuple[Measured, int]
"""A measurement, and the number of rows that it rests on."""


@dataclass(frozen=True)
class Mass:
    """The number of some rows, the sum of their weights, and the sum of their squared weights."""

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
        """Return the share of this weight that `part` holds, or Undefined with the reason `if_empty`."""
        if not self.rows:
            return Undefined(if_empty)
        size = None if self.weight == self.rows == self.weight2 else self.size
        if self.portions:
            spread = self.portions[0].people.cluster_variance(part.portions, self.portions, self.weight)
            size = min(self.size, clusters.effective_size(part.weight / self.weight, spread))
        return Share(hits=part.weight, total=self.weight, size=size)


@dataclass(frozen=True)
class Confusion:
    """One group's confusion matrix, for one class against the rest."""

    cells: Mapping[Cell, Mass]

    def mass(self, cells: Sequence[Cell] = _CELLS) -> Mass:
        rows = weight = weight2 = 0.0
        portions: tuple[Portion, ...] = ()
        for cell in cells:
            mass = self.cells[cell]
            rows += mass.rows
            weight += mass.weight
            weight2 += mass.weight2
            portions += mass.portions
        return Mass(rows, weight, weight2, portions)

    def rate(self, hits: Sequence[Cell], among: Sequence[Cell], if_empty: str) -> Counted:
        """Return the share of the rows in the cells `among` that are in the cells `hits`."""
        total = self.mass(among)
        return total.share(self.mass(hits), if_empty), int(total.rows)

    def f1(self) -> Counted:
        """Return the F1 score, whose interval comes from that of the Jaccard index."""
        jaccard, rows = self.rate(["tp"], ["tp", "fp", "fn"], "no row is positive, in truth or by decision")
        return F1(of=jaccard) if isinstance(jaccard, Share) else jaccard, rows


@dataclass(frozen=True)
class CountTable:
    """The count table: parallel arrays with an entry per combination of group, true class, decision and score bin."""

    groups: list[Ints]
    """One array of group indices for each protected attribute."""
    truth: Ints
    """The index of the true class, or UNKNOWN."""
    decided: list[Ints]
    """One array of predicted classes for each cut-off."""
    step: Ints | None
    """The index of the score's bin in the grid."""
    rows: Floats
    weight: Floats
    weight2: Floats
    sums: Mapping[str, Floats]
    """Weighted sums of the score, or of a regression's targets, predictions and errors. A final 2 marks squares."""
    above_median: Ints | None = None
    """Whether the score is above the median, as 1 or 0, where there are scores and groups."""
    people: PersonClusters | None = None
    """Where rows come several to a person, each entry is also of one person, and intervals are cluster-robust."""

    def take(self, entries: Ints) -> "CountTable":
        """Return the table of only these entries."""
        return CountTable(
            groups=[codes[entries] for codes in self.groups],
            truth=self.truth[entries],
            decided=[decided[entries] for decided in self.decided],
            step=None if self.step is None else self.step[entries],
            rows=self.rows[entries],
            weight=self.weight[entries],
            weight2=self.weight2[entries],
            sums={name: values[entries] for name, values in self.sums.items()},
            above_median=None if self.above_median is None else self.above_median[entries],
            people=self.people and replace(self.people, person=self.people.person[entries]),
        )

    def split(self, attributes: Sequence[int] = ()) -> "Split":
        """Return the tally split by each combination of these attributes that occurs. With none, there is one group."""
        member = np.zeros(len(self.rows), np.int64)
        for attribute in attributes:
            codes = self.groups[attribute]
            member = np.unique(member * (codes.max() + 1) + codes, return_inverse=True)[1]
        first_entries = np.unique(member, return_index=True)[1]
        keys = [tuple(int(self.groups[attribute][entry]) for attribute in attributes) for entry in first_entries]
        return Split(self, member, keys)


@dataclass(frozen=True)
class Split:
    """A tally divided into groups. Each method returns one result per group, in the order of `keys`."""

    tally: CountTable
    member: Ints
    """Each entry's index in `keys`."""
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
        return [
            (Portion(people, people.person[group_entries], values[group_entries]),)
            for group_entries in np.split(entries, ends[:-1])
        ]

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self.member, kind="stable")

    def shares(self, hits: Mask, among: Mask, if_empty: str) -> list[Counted]:
        pairs = zip(self.masses(among), self.masses(hits & among), strict=True)
        return [(whole.share(part, if_empty), int(whole.rows)) for whole, part in pairs]

    def means(self, name: str, among: Mask, floor: float | None = None, ceiling: float | None = None) -> list[Counted]:
        """Return each group's mean of one of the tally's sums, whose values lie between `floor` and `ceiling`."""
        totals, square_totals = (self.total(self.tally.sums[moment], among) for moment in (name, f"{name}2"))
        means: list[Counted] = []
        portions = self._portions(self.tally.sums[name], among)
        for mass, total, square_total, sums in zip(self.masses(among), totals, square_totals, portions, strict=True):
            if not mass.rows:
                means.append((Undefined("no row has this value"), 0))
                continue
            mean = float(total / mass.weight)
            variance = square_total / mass.weight - mean**2
            measured = sample_mean(mean, variance, mass.size, floor, ceiling)
            if self.tally.people and isinstance(measured, Estimate):
                measured = _clustered_mean(
                    measured, self.tally.people.cluster_variance(sums, mass.portions, mass.weight)
                )
            means.append((with_unseen_spread(measured), int(mass.rows)))
        return means

    def variances(self, name: str, among: Mask) -> Floats:
        """Return each group's variance of one of the tally's sums."""
        weights = np.maximum(self.total(self.tally.weight, among), 1e-300)
        means = self.total(self.tally.sums[name], among) / weights
        variances: Floats = np.maximum(self.total(self.tally.sums[f"{name}2"], among) / weights - means**2, 0)
        return variances

    def accuracies(self, decided: Ints) -> list[Counted]:
        truth = self.tally.truth
        return self.shares(truth == decided, (truth != UNKNOWN) & (decided != UNKNOWN), "no true outcome is known")

    def balanced_accuracies(self, decided: Ints) -> list[Counted]:
        """Return each group's mean recall over the classes that the table holds."""
        truth = self.tally.truth
        known = (truth != UNKNOWN) & (decided != UNKNOWN) & (self.tally.rows > 0)
        classes = [known & (truth == label) for label in np.unique(truth[known])]
        if not classes:
            return [(Undefined("no true outcome is known"), 0)] * len(self.keys)
        totals = zip(*(self.masses(among) for among in classes), strict=True)
        hits = zip(*(self.masses(among & (truth == decided)) for among in classes), strict=True)
        return [_mean_recall(*group) for group in zip(hits, totals, strict=True)]

    def errors(self) -> dict[str, list[Counted]]:
        """Return each group's regression errors, by metric."""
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
        cells = (yes & true, yes & false, no & true, no & false, yes & unknown, no & unknown)
        by_cell = [self.masses(cell) for cell in cells]
        return [Confusion(dict(zip(_CELLS, masses, strict=True))) for masses in zip(*by_cell, strict=True)]


def _is_among(codes: Ints, classes: Sequence[int]) -> Mask:
    among: Mask = codes == classes[0] if len(classes) == 1 else np.isin(codes, classes)
    return among


def _clustered_mean(mean: Estimate, spread: clusters.ClusterVariance) -> Measured:
    """Return the mean with its cluster-robust error, which is never taken to be less than that of independent rows."""
    if spread.clusters < 1 + 1e-9:
        return Undefined("all its rows are of one person")
    error = max(mean.below, spread.variance**0.5)
    return mean.model_copy(update={"below": error, "above": error, "dof": min(spread.dof, mean.dof or spread.dof)})


def _mean_recall(hits: Sequence[Mass], totals: Sequence[Mass]) -> Counted:
    """Return the mean of the classes' recalls, widened where people's rows make the recalls rise and fall together."""
    pairs = list(zip(hits, totals, strict=True))
    recalls = [total.share(part, "no row is truly of one of the classes") for part, total in pairs]
    shares = [recall for recall in recalls if isinstance(recall, Share)]
    if totals[0].portions and len(shares) == len(recalls):
        people = totals[0].portions[0].people
        inflation = people.joint_inflation([(part.portions, total.portions) for part, total in pairs])
        recalls = [share.model_copy(update={"size": (share.size or share.total) / inflation}) for share in shares]
    return mean_of(recalls), sum(int(total.rows) for total in totals)
