"""FairTest's measures of association between a protected value s and an output o, each given a stratum.

Tramèr et al. (2017). With no explanatory column there is one stratum. Nothing is smoothed.
"""

import math
from dataclasses import dataclass

import numpy as np

from fourfold.record.basis import Measured, Share, Undefined, within
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, Interval, critical

_EXACT_BELOW = 1000
"""The expected count in a table's rarest cell, above which the normal tail is as good as the exact one."""


@dataclass(frozen=True)
class People:
    """An entry for each set of people who are alike."""

    s: Floats
    o: Floats
    stratum: Ints
    rows: Floats
    each: Floats
    """The weight of each of an entry's rows."""

    @property
    def weight(self) -> Floats:
        return self.rows * self.each

    @property
    def size(self) -> float:
        """Kish's effective sample size."""
        return float(self.weight.sum() ** 2 / (self.weight * self.each).sum())

    def centred(self, values: Floats) -> Floats:
        """Less their stratum's mean."""
        sums, totals = np.bincount(self.stratum, self.weight * values), np.bincount(self.stratum, self.weight)
        centred: Floats = values - sums[self.stratum] / totals[self.stratum]
        return centred


def rates(people: People) -> tuple[Measured, Measured, float]:
    """The rate of o where s is 1 and where it is 0, and the p-value of their difference.

    Both rates give each stratum its share of the people, so their difference is the paper's average over strata.
    """
    key, strata = 2 * people.stratum + (people.s == 0), int(people.stratum.max()) + 1
    sums = (people.weight, people.weight * people.o, people.weight * people.each)
    total, hits, squares = (np.bincount(key, values, 2 * strata).reshape(strata, 2) for values in sums)
    if not (shared := (total > 0).all(axis=1)).any():
        apart = Undefined("the two groups never have the same explanatory values")
        return apart, apart, 1.0
    total, hits, size = total[shared], hits[shared], total[shared] ** 2 / squares[shared]
    share = total.sum(axis=1) / total.sum()
    rate = np.clip(share @ (hits / total), 0, 1)

    if len(total) == 1 and (people.each == people.each[0]).all():
        n, k = np.rint(size[0]), np.rint(rate * size[0])
        p = permutation_p(int(k[0]), int(n[0]), int(k[1]), int(n[1]))
        return Share(hits=k[0], total=n[0]), Share(hits=k[1], total=n[1]), p

    pooled, n = hits.sum(axis=1) / total.sum(axis=1), size.sum(axis=1)
    if_none = share**2 @ (pooled * (1 - pooled) * n / (n - 1) * (1 / size).sum(axis=1))
    step = (share * (1 / size).sum(axis=1)).max()
    p = _normal_p(max(abs(rate[0] - rate[1]) - step / 2, 0) / math.sqrt(if_none)) if if_none > 0 else 1.0
    # Korn and Graubard's effective size. The half row keeps a stratum of like outcomes from claiming certainty.
    shrunk = (hits / total * size + 0.5) / (size + 1)
    mean = share @ shrunk
    worth = np.minimum(mean * (1 - mean) / (share**2 @ (shrunk * (1 - shrunk) / size)), size.sum(axis=0))
    own, other = (Share(hits=r * t, total=t, size=w) for r, t, w in zip(rate, total.sum(axis=0), worth, strict=True))
    return own, other, p


def permutation_p(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """How often shuffling the groups gives a gap as wide. Of a 2 by 2 table, that is a hypergeometric tail."""
    n, all_hits = rows + other_rows, hits + other_hits
    expected = rows * all_hits / n
    if min(rows, other_rows) * min(all_hits, n - all_hits) / n > _EXACT_BELOW:
        spread = math.sqrt(expected * (1 - all_hits / n) * other_rows / (n - 1))
        return _normal_p(max(abs(hits - expected) - 0.5, 0) / spread)
    k = np.arange(max(all_hits - other_rows, 0), min(rows, all_hits) + 1, dtype=np.float64)
    steps = (rows - k[:-1]) * (all_hits - k[:-1]) / (k[1:] * (other_rows - all_hits + k[1:]))
    logs = np.concatenate([[0], np.cumsum(np.log(steps))])
    chances = np.exp(logs - logs.max())
    return min(float(chances[np.abs(k - expected) >= abs(hits - expected) - 1e-9].sum() / chances.sum()), 1.0)


def correlation(people: People) -> tuple[Measured, float]:
    """Pearson's, within strata, with Fisher's interval and its p-value."""
    share, s, o = people.weight / people.weight.sum(), people.centred(people.s), people.centred(people.o)
    spreads = math.sqrt(share @ s**2), math.sqrt(share @ o**2)
    if spreads[0] <= 1e-12 * np.abs(people.s).max() or spreads[1] <= 1e-12 * np.abs(people.o).max():
        return Undefined("the protected value or the output does not vary"), 1.0
    if (free := people.size - 2 - np.count_nonzero(np.bincount(people.stratum))) < 1:
        return Undefined("there are too few rows"), 1.0
    s, o = s / spreads[0], o / spreads[1]
    r = float(np.clip(share @ (s * o), -1 + 1e-12, 1 - 1e-12))
    # Fisher's variance is for normal data. A small group with a wider spread has more, which the sandwich sees.
    influence = (s * o - r * (s**2 + o**2) / 2) / (1 - r**2)
    error = math.sqrt(max(1 / free, float((share**2 / people.rows) @ influence**2) * people.size / free))
    z, reach = math.atanh(r), critical(ALPHA) * error
    return within(Interval(r, math.tanh(z - reach), math.tanh(z + reach)), -1, 1), _normal_p(z / error)


def nmi(people: People) -> Measured:
    """Mutual information over the smaller entropy, within strata. Here s and o are codes from 0."""
    codes = people.stratum, people.s.astype(np.int64), people.o.astype(np.int64)
    shape = [int(own.max()) + 1 for own in codes]
    keys, place = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
    joint = np.bincount(place, people.weight) / people.weight.sum()
    stratum, s, o = np.unravel_index(keys, shape)
    in_stratum = np.bincount(stratum, joint)[stratum]

    def margin(values: Ints, count: int) -> tuple[Floats, Ints]:
        """Each cell's surprise at its value given its stratum, and how many values each stratum has."""
        seen, at = np.unique(stratum * count + values, return_inverse=True)
        return -np.log(np.bincount(at, joint)[at] / in_stratum), np.bincount(seen // count)

    (of_s, groups), (of_o, classes) = margin(s, shape[1]), margin(o, shape[2])
    surprise = min(of_s, of_o, key=lambda own: float(joint @ own))
    if (entropy := float(joint @ surprise)) < 1e-12:
        return Undefined("the protected value or the output does not vary")
    information = of_s + of_o + np.log(joint / in_stratum)
    value = float(np.clip(joint @ information / entropy, 0, 1))
    reach = critical(ALPHA) * math.sqrt(joint @ (information - value * surprise) ** 2 / people.size) / entropy
    # Even unrelated columns share this much in a sample (Miller 1955).
    bias = float(np.maximum(groups - 1, 0) @ np.maximum(classes - 1, 0)) / (2 * people.size * entropy)
    return within(Interval(value, value - bias - reach, value + bias + reach), 0, 1)


def _normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))
