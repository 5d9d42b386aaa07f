"""FairTest's measures of association between a protected value and an output, within strata (Tramèr et al. 2017).

The paper calls the two S and O. With no explanatory column there is one stratum. Nothing is smoothed.
"""

import math
from dataclasses import dataclass

import numpy as np

from fourfold.record.basis import Measured, Share, Undefined, from_interval
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, Interval, critical_value

_EXACT_BELOW = 1000
"""The expected count in a table's rarest cell, above which the normal tail is as good as the exact one."""


@dataclass(frozen=True)
class Observations:
    """The protected value and the output of some people, with an entry for each set of them who are alike."""

    protected: Floats
    output: Floats
    stratum: Ints
    rows: Floats
    row_weight: Floats
    """The weight of each one of an entry's rows."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def weight(self) -> Floats:
        return self.rows * self.row_weight

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        return float(self.weight.sum() ** 2 / (self.weight * self.row_weight).sum())

    def centred(self, values: Floats) -> Floats:
        """Return the values less their stratum's mean."""
        sums = np.bincount(self.stratum, self.weight * values)
        totals = np.bincount(self.stratum, self.weight)
        centred: Floats = values - sums[self.stratum] / totals[self.stratum]
        return centred


def rates(people: Observations) -> tuple[Measured, Measured, float]:
    """Return the rate of the output where the protected value is 1 and where it is 0, and the p-value of their gap.

    Both rates give each stratum its share of the people, so their difference is the paper's average over strata.
    """
    strata = int(people.stratum.max()) + 1
    cells = 2 * people.stratum + (people.protected == 0)
    totals, hits, squared_weights = (
        np.bincount(cells, terms, 2 * strata).reshape(strata, 2)
        for terms in (people.weight, people.weight * people.output, people.weight * people.row_weight)
    )
    has_both = (totals > 0).all(axis=1)
    if not has_both.any():
        disjoint = Undefined("the two groups never have the same explanatory values")
        return disjoint, disjoint, 1.0
    totals = totals[has_both]
    hits = hits[has_both]
    sizes = totals**2 / squared_weights[has_both]
    stratum_shares = totals.sum(axis=1) / totals.sum()
    group_rates = np.clip(stratum_shares @ (hits / totals), 0, 1)

    if len(totals) == 1 and (people.row_weight == people.row_weight[0]).all():
        n = np.rint(sizes[0])
        k = np.rint(group_rates * sizes[0])
        p = permutation_p(int(k[0]), int(n[0]), int(k[1]), int(n[1]))
        return Share(hits=k[0], total=n[0]), Share(hits=k[1], total=n[1]), p

    pooled = hits.sum(axis=1) / totals.sum(axis=1)
    n = sizes.sum(axis=1)
    null_variance = stratum_shares**2 @ (pooled * (1 - pooled) * n / (n - 1) * (1 / sizes).sum(axis=1))
    continuity_correction = (stratum_shares * (1 / sizes).sum(axis=1)).max() / 2
    gap = max(abs(group_rates[0] - group_rates[1]) - continuity_correction, 0)
    p = _normal_p(gap / math.sqrt(null_variance)) if null_variance > 0 else 1.0
    # Korn and Graubard's effective size. The half row keeps a stratum of like outcomes from claiming certainty.
    shrunk = (hits / totals * sizes + 0.5) / (sizes + 1)
    mean = stratum_shares @ shrunk
    variance = stratum_shares**2 @ (shrunk * (1 - shrunk) / sizes)
    effective_sizes = np.minimum(mean * (1 - mean) / variance, sizes.sum(axis=0))
    group, reference = (
        Share(hits=rate * total, total=total, size=size)
        for rate, total, size in zip(group_rates, totals.sum(axis=0), effective_sizes, strict=True)
    )
    return group, reference, p


def permutation_p(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """Return how often shuffling the groups gives a gap as wide. For a 2 by 2 table, that is a hypergeometric tail."""
    n = rows + other_rows
    all_hits = hits + other_hits
    expected = rows * all_hits / n
    if min(rows, other_rows) * min(all_hits, n - all_hits) / n > _EXACT_BELOW:
        deviation = math.sqrt(expected * (1 - all_hits / n) * other_rows / (n - 1))
        return _normal_p(max(abs(hits - expected) - 0.5, 0) / deviation)
    k = np.arange(max(all_hits - other_rows, 0), min(rows, all_hits) + 1, dtype=np.float64)
    successive_ratios = (rows - k[:-1]) * (all_hits - k[:-1]) / (k[1:] * (other_rows - all_hits + k[1:]))
    log_weights = np.concatenate([[0], np.cumsum(np.log(successive_ratios))])
    weights = np.exp(log_weights - log_weights.max())
    as_extreme = np.abs(k - expected) >= abs(hits - expected) - 1e-9
    return min(float(weights[as_extreme].sum() / weights.sum()), 1.0)


def correlation(people: Observations) -> tuple[Measured, float]:
    """Return Pearson's correlation within strata, with Fisher's interval, and its p-value."""
    shares = people.weight / people.weight.sum()
    # A correlation has no scale, and the squares of very large values would overflow.
    s = people.centred(people.protected / (np.abs(people.protected).max() or 1))
    o = people.centred(people.output / (np.abs(people.output).max() or 1))
    s_deviation = math.sqrt(shares @ s**2)
    o_deviation = math.sqrt(shares @ o**2)
    if min(s_deviation, o_deviation) <= 1e-12:
        return Undefined("the protected value or the output does not vary"), 1.0
    dof = people.effective_size - 2 - np.count_nonzero(np.bincount(people.stratum))
    if dof < 1:
        return Undefined("there are too few rows"), 1.0
    s = s / s_deviation
    o = o / o_deviation
    r = float(np.clip(shares @ (s * o), -1 + 1e-12, 1 - 1e-12))
    # Fisher's variance is for normal data. A small group with a wider spread has more, which the sandwich sees.
    influence = (s * o - r * (s**2 + o**2) / 2) / (1 - r**2)
    sandwich_variance = float((shares**2 / people.rows) @ influence**2) * people.effective_size / dof
    error = math.sqrt(max(1 / dof, sandwich_variance))
    z = math.atanh(r)
    half_width = critical_value(ALPHA) * error
    return from_interval(Interval(r, math.tanh(z - half_width), math.tanh(z + half_width)), -1, 1), _normal_p(z / error)


def nmi(people: Observations) -> Measured:
    """Return the mutual information over the smaller entropy, within strata. Both variables must be codes from 0."""
    codes = people.stratum, people.protected.astype(np.int64), people.output.astype(np.int64)
    shape = [int(axis.max()) + 1 for axis in codes]
    cells, inverse = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
    joint = np.bincount(inverse, people.weight) / people.weight.sum()
    stratum, protected, output = np.unravel_index(cells, shape)
    stratum_probability = np.bincount(stratum, joint)[stratum]

    def marginal(values: Ints, count: int) -> tuple[Floats, Ints]:
        """Return each cell's surprisal at its value given its stratum, and how many values each stratum has."""
        seen, index = np.unique(stratum * count + values, return_inverse=True)
        return -np.log(np.bincount(index, joint)[index] / stratum_probability), np.bincount(seen // count)

    protected_surprisal, group_counts = marginal(protected, shape[1])
    output_surprisal, class_counts = marginal(output, shape[2])
    surprisal = min(protected_surprisal, output_surprisal, key=lambda values: float(joint @ values))
    entropy = float(joint @ surprisal)
    if entropy < 1e-12:
        return Undefined("the protected value or the output does not vary")
    information = protected_surprisal + output_surprisal + np.log(joint / stratum_probability)
    value = float(np.clip(joint @ information / entropy, 0, 1))
    variance = joint @ (information - value * surprisal) ** 2 / people.effective_size
    half_width = critical_value(ALPHA) * math.sqrt(variance) / entropy
    # Even unrelated columns share this much in a sample (Miller 1955).
    dof = float(np.maximum(group_counts - 1, 0) @ np.maximum(class_counts - 1, 0))
    bias = dof / (2 * people.effective_size * entropy)
    return from_interval(Interval(value, value - bias - half_width, value + bias + half_width), 0, 1)


def _normal_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))
