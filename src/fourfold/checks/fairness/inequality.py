"""How unequally do the errors fall? The entropy indices of Speicher et al. (2018).

A row's benefit is 1 + decision - truth, with 1 for the favorable class. Intervals resample the count table.
"""

import numpy as np

from fourfold.checks.fairness.comparison import Grouping, Params
from fourfold.core.job import Result
from fourfold.data.tally import Confusion, Mass
from fourfold.record.basis import Measured, Share, Undefined, root_of, within
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA, Interval

_BENEFITS = np.array([0.0, 1.0, 2.0])
_RESAMPLES = 500


def entropy(values: Floats, shares: Floats, alpha: int) -> Floats:
    """The generalized entropy index for alpha 1 or 2, over the last axis."""
    relative = values / np.maximum((values * shares).sum(axis=-1, keepdims=True), 1e-300)
    terms = (relative**2 - 1) / 2 if alpha == 2 else relative * np.log(np.maximum(relative, 1e-300))
    index: Floats = np.maximum((shares * terms).sum(axis=-1), 0.0)
    return index


def measure_inequality(
    result: Result, grouping: Grouping, favored: list[Confusion], params: Params, rng: np.random.Generator
) -> None:
    masses = [[c.mass(["fn"]), c.mass(["tp", "tn"]), c.mass(["fp"])] for c in favored]
    weights = np.array([[mass.weight for mass in own] for own in masses])
    rows = int(sum(mass.rows for own in masses for mass in own))
    if not (weights @ _BENEFITS).any():
        return
    size = max(round(_effective_size(masses)), 1)
    shares = weights / weights.sum()

    if not grouping.attributes:
        # Half a row in each cell keeps the interval open where there happens to be no error.
        drawn = rng.dirichlet(shares[0] * size + 0.5, _RESAMPLES)
        for metric, alpha in (("generalized_entropy", 2), ("theil_index", 1)):
            limits = np.quantile(entropy(_BENEFITS, drawn, alpha), [ALPHA / 2, 1 - ALPHA / 2])
            index = Interval(float(entropy(_BENEFITS, shares[0], alpha)), *limits.tolist())
            result.add(metric, within(index, floor=0), rows, params=params)
            if alpha == 2:
                variance = within(Interval(*(2 * x for x in index)), floor=0)
                result.add("coefficient_of_variation", root_of(variance), rows, params=params)
        return

    own = shares[grouping.reference]
    for between, table in (
        ("all groups", shares),
        ("reference and rest", np.array([own, shares.sum(axis=0) - own])),
    ):
        table = table[table.sum(axis=1) > 1e-15].clip(0)
        drawn = rng.gamma(table * size + 0.5 / 3, size=(_RESAMPLES, *table.shape))
        for metric, alpha in (("between_group_entropy", 2), ("between_group_theil", 1)):
            about = params | {"attribute": grouping.columns[0], "between": between}
            result.add(metric, _between(table, drawn, alpha), rows, params=about)


def _effective_size(masses: list[list[Mass]]) -> float:
    """Return the least number of independent rows that the share of any one benefit is worth."""
    benefits = [sum(own, Mass()) for own in zip(*masses, strict=True)]
    everyone = sum(benefits, Mass())
    shares = [everyone.share(mass, "") for mass in benefits if mass.rows]
    return min(share.size or share.total for share in shares if isinstance(share, Share))


def _between(table: Floats, drawn: Floats, alpha: int) -> Measured:
    """Noise only ever adds to this index, so a percentile interval would never hold 0.

    Its root is a distance from equality, and so is off by no more than the root of the index of the noise.
    """
    if len(table) < 2:
        return Undefined("there is only one group")
    sizes = table.sum(axis=1)
    means = table @ _BENEFITS / sizes
    noise = drawn @ _BENEFITS / np.maximum(drawn.sum(axis=-1), 1e-300) - means
    reach = float(np.quantile(entropy(np.maximum(means @ sizes + noise, 0), sizes, alpha), 1 - ALPHA)) ** 0.5
    index = float(entropy(means, sizes, alpha))
    return within(Interval(index, max(index**0.5 - reach, 0) ** 2, (index**0.5 + reach) ** 2), floor=0)
