"""A correction to the variance of a sample in which most values are tied."""

import numpy as np

from fourfold.stats.arrays import Floats


def tie_correction(values: Floats) -> float:
    """Return what to add to the sum of squares of values whose scale is about 1.

    Where most values are equal, the variance comes from rare other values, and the sample may hold none of them. One
    pseudo-observation on each side keeps the interval open.
    """
    mode_count = np.unique(values, return_counts=True)[1].max()
    return 2.0 if 2 * mode_count > len(values) else 0.0
