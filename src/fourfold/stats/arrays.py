"""Names for the array types that the package passes around."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Items = NDArray[Any]
"""Examples along the first axis: a table's matrix, a block of images, or one object each."""


def as_objects(items: Iterable[Any]) -> Items:
    """One object for each item, even where NumPy would stack them."""
    return np.fromiter(items, object)


def batches(places: Ints, most: int) -> list[Ints]:
    """As few parts of even size as hold at `most` so many each; one empty part where there are no places."""
    return np.array_split(places, max(-(-len(places) // most), 1))
