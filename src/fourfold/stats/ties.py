"""What a sample that is mostly one value cannot show of its own spread."""

import numpy as np

from fourfold.stats.arrays import Floats


def unseen_squares(values: Floats) -> float:
    """What to add to the sum of squares of values on a scale of about 1.

    Where most are one and the same, the spread rests on rare others, and the sample may hold none of them. A value
    more each way keeps the interval open.
    """
    return 2.0 * bool(2 * np.unique(values, return_counts=True)[1].max() > len(values))
