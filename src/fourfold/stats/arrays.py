"""The array types that the package passes around, and helpers for building and batching arrays."""

import math
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Items = NDArray[Any]
"""Examples along the first axis: a table's matrix, a stack of images, or one object for each example."""


def as_objects(items: Iterable[Any]) -> Items:
    """Return a one-dimensional object array of the items, even where NumPy would stack them."""
    return np.fromiter(items, object)


def round_robin(lists: Iterable[Iterable[T]]) -> list[T]:
    """Return the first item of each list, then the second of each, and so on. No item may be None."""
    return [item for items in zip_longest(*lists) for item in items if item is not None]


def batches(indices: Ints, max_size: int) -> list[Ints]:
    """Split the indices evenly into the fewest batches of at most `max_size`. No indices give one empty batch."""
    return np.array_split(indices, max(math.ceil(len(indices) / max_size), 1))
