"""The gap in every context of one or two columns at once, from a count table of the searched rows.

The gap is the slope of the output on the protected value: for two groups and a rate, the difference of their rates.
Sums of products give it in any run of bins, so one search serves rates, amounts, weights and explanatory columns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.checks.fairness.contexts.conditions import Factor
from fourfold.checks.fairness.contexts.measures import People
from fourfold.checks.fairness.sample import MIN_CELL_ROWS
from fourfold.stats.arrays import Floats, Ints

Scale = Literal["difference", "ratio", "opposite ratio"]
"""How a gap is sized. The opposite ratio is that of the rates at which the output does not occur."""


@dataclass(frozen=True)
class Gaps:
    value: Floats
    error: Floats
    """Infinite where a context has too few people, or too few of one side."""
    level: Floats
    """Halfway between the two groups' rates."""

    def on(self, scale: Scale) -> "Gaps":
        """Return the gaps on this scale. A gap over its level rises with the ratio, and stays finite at a rate of 0."""
        if scale == "difference":
            return self
        level = np.maximum(self.level if scale == "ratio" else 1 - self.level, 1e-9)
        return Gaps(self.value / level, self.error / level, self.level)

    def effect(self, z: float, beyond: float = 0.0) -> Floats:
        """How far each interval keeps clear of everything from 0 to `beyond`; negative where it does not."""
        return np.abs(self.value) - z * self.error - np.maximum(np.sign(self.value) * beyond, 0)


@dataclass(frozen=True)
class Sums:
    """Of one question, the searched cells and what each adds to a count table."""

    at: Ints
    terms: list[Floats]
    """Rows, weight, squared weight, and weighted s, o, ss, oo and so; then weighted s and o before their strata's means
    were taken out. Terms that are equal are one array."""
    fewest: float

    @classmethod
    def of(cls, people: People, at: Ints, is_rate: bool, is_group: bool, fewest: float) -> "Sums":
        s, o = people.s, people.o
        if people.stratum.any():
            s, o = people.centred(s), people.centred(o)
        s, o = s if is_group else _like_a_coin(s), o if is_rate else _like_a_coin(o)
        each = people.each / people.each.max()
        w = people.rows * each
        terms: list[Floats] = []
        plain = (people.s, people.o) if is_rate and is_group else (s, o)
        products = (w * s, w * o, w * s * s, w * o * o, w * s * o, w * plain[0], w * plain[1])
        for term in (people.rows, w, w * each, *products):
            terms.append(next((earlier for earlier in terms if np.array_equal(earlier, term)), term))
        return cls(at, terms, fewest)

    def __getitem__(self, which: Ints) -> "Sums":
        picked = {key: term[which] for key, term in self._distinct().items()}
        return Sums(self.at[which], [picked[id(term)] for term in self.terms], self.fewest)

    def whole(self) -> Gaps:
        return self._gaps(np.array([[term.sum()] for term in self.terms]))

    def table(self, factors: Sequence[Factor], bins: Sequence[Ints]) -> Gaps:
        """With an axis for each factor's conditions. `bins` are those of these cells."""
        key = bins[0] if len(factors) == 1 else bins[0].astype(np.intp) * factors[1].size + bins[1]
        key = key.astype(np.intp, copy=False)
        shape, distinct = [factor.size for factor in factors], self._distinct()
        totals = [np.bincount(key, term, math.prod(shape)) for term in distinct.values()]
        table = np.array(totals, np.float64).reshape(-1, *shape)
        for axis, factor in enumerate(factors, 1):
            if factor.edges:
                reached = table.cumsum(axis)
                table = reached.take(factor.stops - 1, axis) - (reached - table).take(factor.starts, axis)
            else:
                table = table.take(factor.starts, axis)
        return self._gaps(table[[list(distinct).index(id(term)) for term in self.terms]])

    def _distinct(self) -> dict[int, Floats]:
        return {id(term): term for term in self.terms}

    def _gaps(self, table: Floats) -> Gaps:
        rows, w, w2, *sums = table
        with np.errstate(all="ignore"):
            s, o, ss, oo, so, share, rate = (total / w for total in sums)
            spread = ss - s * s
            # For two groups this is ab / (a + b), which is half of MIN_CELL_ROWS where each has that many.
            information = spread * w * w / w2
            usable = (rows >= self.fewest) & (information >= MIN_CELL_ROWS / 2)
            # A little more variance, lest one rare outcome in a small group pass for a lead.
            error = np.sqrt((oo - o * o + 0.25 / information) / information)
            gap = np.where(usable, (so - s * o) / spread, 0)
            level = np.clip(rate + gap * (0.5 - share), rate / 2, (1 + rate) / 2)
            return Gaps(gap, np.where(usable, error, np.inf), np.where(usable, level, 0.5))


def _like_a_coin(values: Floats) -> Floats:
    """Amounts get a coin flip's spread, so that the same limits suit them."""
    scaled: Floats = (values - values.mean()) / (2 * values.std() or 1)
    return scaled
