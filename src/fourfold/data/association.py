"""Whether an ordering of the rows clearly goes with an outcome, or against it."""

import math

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask

_MIN_STANDARD_ERRORS = 3.5
_MIN_AUC_GAP = 0.03


def direction(level: Ints, outcome: Mask, rows: Floats) -> int:
    """Return 1 if rows at higher levels clearly have the outcome more often, -1 if less often, and otherwise 0.

    The arrays describe the cells of a count table. This is the Mann-Whitney test, corrected for ties.
    """
    places = np.unique(level, return_inverse=True)[1]
    with_outcome = np.bincount(places, rows * outcome)
    without = np.bincount(places, rows * ~outcome)
    pairs = with_outcome.sum() * without.sum()
    if not pairs:
        return 0
    auc = float(with_outcome @ (np.cumsum(without) - without / 2) / pairs)
    total = rows.sum()
    untied = max(1 - float((((with_outcome + without) / total) ** 3).sum()), 0.0)
    standard_error = math.sqrt(untied * (total + 1) / (12 * pairs))
    if abs(auc - 0.5) <= max(_MIN_STANDARD_ERRORS * standard_error, _MIN_AUC_GAP * math.sqrt(untied)):
        return 0
    return 1 if auc > 0.5 else -1
