"""The inequality of a classifier's errors, by the generalized entropy indices of Speicher et al. (2018).

A row's benefit is 1 + decision - truth, with 1 for the favorable class. Intervals resample the count table.
"""

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, Params
from fourfold.core.job import Result
from fourfold.data.tally import Confusion, Mass
from fourfold.record.basis import Measured, Share, Undefined, from_interval, root_of
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA, Interval

_BENEFITS = np.array([0.0, 1.0, 2.0])
_RESAMPLES = 500


def entropy(values: Floats, shares: Floats, alpha: int) -> Floats:
    """Return the generalized entropy index for alpha 1 or 2, over the last axis."""
    relative = values / np.maximum((values * shares).sum(axis=-1, keepdims=True), 1e-300)
    terms = (relative**2 - 1) / 2 if alpha == 2 else relative * np.log(np.maximum(relative, 1e-300))
    index: Floats = np.maximum((shares * terms).sum(axis=-1), 0.0)
    return index


def measure_inequality(
    result: Result, grouping: Grouping, favored: list[Confusion], params: Params, rng: np.random.Generator
) -> None:
    """Record the indices between the groups, or between rows where the grouping is everyone.

    `favored` holds each group's confusion matrix, with the favorable class as positive.
    """
    masses = [[confusion.mass(["fn"]), confusion.mass(["tp", "tn"]), confusion.mass(["fp"])] for confusion in favored]
    weights = np.array([[mass.weight for mass in by_benefit] for by_benefit in masses])
    rows = int(sum(mass.rows for by_benefit in masses for mass in by_benefit))
    if not (weights @ _BENEFITS).any():
        return
    size = max(round(_effective_size(masses)), 1)
    shares = weights / weights.sum()

    if not grouping.attributes:
        # Half a row in each cell keeps the interval open where there happens to be no error.
        resamples = rng.dirichlet(shares[0] * size + 0.5, _RESAMPLES)
        for metric, alpha in (("generalized_entropy", 2), ("theil_index", 1)):
            limits = np.quantile(entropy(_BENEFITS, resamples, alpha), [ALPHA / 2, 1 - ALPHA / 2])
            index = Interval(float(entropy(_BENEFITS, shares[0], alpha)), *limits.tolist())
            result.add(metric, from_interval(index, floor=0), rows, params=params)
            if alpha == 2:
                relative_variance = from_interval(Interval(*(2 * value for value in index)), floor=0)
                result.add("coefficient_of_variation", root_of(relative_variance), rows, params=params)
        return

    reference = shares[grouping.reference]
    tables = {"all groups": shares, "reference and rest": np.array([reference, shares.sum(axis=0) - reference])}
    for between, table in tables.items():
        table = table[table.sum(axis=1) > 1e-15].clip(0)
        resamples = rng.gamma(table * size + 0.5 / 3, size=(_RESAMPLES, *table.shape))
        between_params = params | {"attribute": grouping.columns[0], "between": between}
        for metric, alpha in (("between_group_entropy", 2), ("between_group_theil", 1)):
            result.add(metric, _between_group_index(table, resamples, alpha), rows, params=between_params)


def _effective_size(masses: list[list[Mass]]) -> float:
    """Return the least number of independent rows that the share of any one benefit is worth."""
    benefits = [sum(by_group, Mass()) for by_group in zip(*masses, strict=True)]
    everyone = sum(benefits, Mass())
    shares = [everyone.share(mass, "") for mass in benefits if mass.rows]
    return min(share.size or share.total for share in shares if isinstance(share, Share))


def _between_group_index(table: Floats, resamples: Floats, alpha: int) -> Measured:
    """Return the between-group index of a table of shares, which has a row for each group and a column a benefit.

    Noise only ever adds to this index, so a percentile interval would never hold 0. Its root is a distance from
    equality, and so is off by no more than the root of the index of the noise.
    """
    if len(table) < 2:
        return Undefined("there is only one group")
    sizes = table.sum(axis=1)
    means = table @ _BENEFITS / sizes
    noise = resamples @ _BENEFITS / np.maximum(resamples.sum(axis=-1), 1e-300) - means
    noise_indices = entropy(np.maximum(means @ sizes + noise, 0), sizes, alpha)
    radius = float(np.quantile(noise_indices, 1 - ALPHA)) ** 0.5
    index = float(entropy(means, sizes, alpha))
    return from_interval(Interval(index, max(index**0.5 - radius, 0) ** 2, (index**0.5 + radius) ** 2), floor=0)
