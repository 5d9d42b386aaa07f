"""A rate over many audits, with its 95% interval. It uses none of fourfold's statistics, which are on trial."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Rate(NamedTuple):
    value: float
    low: float
    high: float
    audits: int


def rate(*faults):
    """Each fault is a list of (hits, total), a pair for each audit. None where nothing was counted.

    Faults weigh alike, so that a cheap one with many repeats cannot hide a costly one. The intervals of one audit
    share its rows and miss together, so an audit is a cluster. The limits are Clopper and Pearson's, at the number of
    independent trials that would give the same variance (Korn and Graubard 1998).
    """
    counted = [np.array(own, float) for fault in faults if (own := [pair for pair in fault if pair[1]])]
    if not counted:
        return None
    hits, totals = np.concatenate(counted).T
    weights = np.concatenate([np.full(len(own), 1 / own[:, 1].sum()) for own in counted]) / len(counted)
    value = 1.0 if (hits == totals).all() else float(weights @ hits)
    size = 1 / np.sum((weights * totals) ** 2)
    variance = np.sum((weights * (hits - value * totals)) ** 2)
    # With no spread to go by, an audit counts as one trial, however many intervals it has.
    if totals.max() > 1 and variance > 1e-18:
        few = (stats.norm.ppf(0.975) / stats.t.ppf(0.975, len(hits) - 1)) ** 2
        size = min(few * value * (1 - value) / variance, 1 / (weights**2 @ totals))
    low = stats.beta.ppf(0.025, value * size, (1 - value) * size + 1) if value > 0 else 0.0
    high = stats.beta.ppf(0.975, value * size + 1, (1 - value) * size) if value < 1 else 1.0
    return Rate(value, float(low), float(high), len(hits))
