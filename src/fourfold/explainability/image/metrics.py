"""Tests of one image's explanation, as Quantus (Hedström et al. 2023) defines them. NaN where one is undefined.

All but faithfulness take heat maps: attributions summed over the colours.
"""

from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.stats.arrays import Floats, Mask

_WINDOW = 7
_PATCHES, _PATCHES_A_SIDE = 3, 4
_SCATTERED, _SCATTERED_SHARE = 224, 10


def heat(attributions: Pixels) -> Pixels:
    # Several times faster than a sum over so short an axis.
    return attributions[..., 0] + attributions[..., 1] + attributions[..., 2]


def max_sensitivity(own: Any, nearby: Any) -> float:
    """The largest change among the maps of nearby images, relative to the map's own size (Yeh et al. 2019)."""
    size = np.linalg.norm(own.astype(np.float64))
    changes = np.linalg.norm((nearby - own).reshape(len(nearby), -1).astype(np.float64), axis=1)
    return float(changes.max() / size) if size else np.nan


def sparseness(own: Any) -> float:
    """The Gini index of the weights' sizes (Chalasani et al. 2020)."""
    sizes = np.sort(np.abs(own), axis=None).astype(np.float64)
    count = len(sizes)
    return float((2 * np.arange(count) + 1 - count) @ sizes / (count * sizes.sum())) if sizes.any() else np.nan


def random_logit(own: Any, other: Any) -> float:
    """The structural similarity (Wang et al. 2004) of the maps of two classes (Sixt et al. 2020).

    Each is flattened, and scaled by its largest weight.
    """
    if own.size < 2 or not (own.any() and other.any()):
        return np.nan
    a, b = (np.ravel(each).astype(np.float64) / np.abs(each).max() for each in (own, other))
    span, window = np.ptp([a, b]) or 1.0, min(_WINDOW, len(a))
    mean_a, mean_b, squares, products = (
        np.convolve(each, np.full(window, 1 / window), "valid") for each in (a, b, a * a + b * b, a * b)
    )
    levels, together, unbiased = mean_a**2 + mean_b**2, mean_a * mean_b, window / (window - 1)
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    structure = (2 * unbiased * (products - together) + c2) / (unbiased * (squares - levels) + c2)
    return float(np.mean((2 * together + c1) / (levels + c1) * structure))


def faithfulness(claimed: Floats, drops: Floats) -> float:
    """The correlation, over subsets, of their weights' sum with what removing them costs (Bhatt et al. 2020)."""
    # An image's place in a batch can change the last digits of a float32 answer.
    if any(np.ptp(each) <= 1e-6 * np.abs(each).max() for each in (claimed, drops)):
        return np.nan
    return float(np.clip(np.corrcoef(claimed, drops)[0, 1], -1, 1))


def patches(shape: Shape, rng: np.random.Generator) -> Mask:
    """A few boxes, anywhere. On occlusion's own grid they would only repeat its questions."""
    removed = np.zeros((*shape, 3), bool)
    sides = np.maximum(np.array(shape) // _PATCHES_A_SIDE, 1)
    # They may hang over the edge, so that every pixel is as likely to go.
    for top, left in rng.integers(1 - sides, shape, (_PATCHES, 2)).tolist():
        removed[max(top, 0) : top + sides[0], max(left, 0) : left + sides[1]] = True
    return removed


def scattered(shape: Shape, rng: np.random.Generator) -> Mask:
    """Quantus's subset: 224 single values, or a tenth of a small image's."""
    removed = np.zeros(3 * shape[0] * shape[1], bool)
    removed[rng.choice(len(removed), min(_SCATTERED, max(len(removed) // _SCATTERED_SHARE, 1)), replace=False)] = True
    return removed.reshape(*shape, 3)
