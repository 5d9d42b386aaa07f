"""Tests of an explanation against the model: faithfulness and monotonicity (Arya et al. 2019).

A feature is removed by drawing it from other rows. Putting the mean in its place makes rows that the model has
never met, and on real models the metrics then read as noise.
"""

import numpy as np

from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats, Mask


def _blend(row: Floats, decision: int, kept: Mask, donors: Floats) -> Search[Floats]:
    """For each line of `kept`, the decision's mean probability with the other features taken from the donors."""
    answers = yield np.where(kept[:, None, :], row, donors).reshape(-1, len(row))
    chances: Floats = answers.probabilities[:, decision].reshape(len(kept), len(donors)).mean(axis=1)
    return chances


def removals(row: Floats, decision: int, donors: Floats) -> Search[Floats]:
    """The decision's probability with each feature removed in turn."""
    return _blend(row, decision, ~np.eye(len(row), dtype=bool), donors)


def _flat(values: Floats) -> bool:
    """Relative to their size, since amounts come in any unit."""
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def faithfulness(attributions: Floats, without: Floats) -> Floats:
    """Does removing a feature cost as much as the explanation says it gives? NaN where either is constant.

    The last axis is that of the features, so that many rows take one call.
    """
    standardized = []
    for values in (attributions, without):
        varies = np.ptp(values, axis=-1, keepdims=True) > 1e-12 * np.abs(values).max(axis=-1, keepdims=True)
        centred = values - values.mean(axis=-1, keepdims=True)
        # Amounts come in any unit, and their squares must not overflow.
        centred /= np.where(varies, np.abs(centred).max(axis=-1, keepdims=True), np.nan)
        standardized.append(centred / np.linalg.norm(centred, axis=-1, keepdims=True))
    correlations: Floats = (standardized[0] * standardized[1]).sum(axis=-1)
    return np.clip(-correlations, -1, 1)


def monotonicity(row: Floats, decision: int, attributions: Floats, donors: Floats) -> Search[float]:
    """Does the probability never fall as features are restored, from the lowest attribution to the highest?"""
    if _flat(attributions):
        return np.nan
    rank = np.argsort(np.argsort(attributions, kind="stable"))
    chances = yield from _blend(row, decision, rank <= np.arange(len(row))[:, None], donors)
    return float((np.diff(chances) >= -1e-12 * np.abs(chances).max()).all())
