"""Tests of one image's explanation, as Quantus (Hedström et al. 2023) defines them. NaN where one is undefined.

All but faithfulness take heat maps: attributions summed over the colours.
"""

from typing import Any

import numpy as np

from fourfold.data.images import Pixels
from fourfold.stats.arrays import Floats, Mask

_WINDOW = 7
_PATCHES_A_SIDE, _PATCHES_SHARE, _TRIES = 8, 3 / 16, 16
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


def patches(path: Pixels, rng: np.random.Generator) -> Mask:
    """A few cells of a grid that is shifted at random, since occlusion's own cells would only repeat its questions.

    `path` is the image less the baseline. Every set has one area, and is the one of several tries that holds most
    nearly its fair share of the path. Otherwise scrambled gradients would score, by knowing that more removed is more
    lost.
    """
    shape = np.array(path.shape[:2])
    rows, columns = np.minimum(shape, _PATCHES_A_SIDE).tolist()
    height, width = (shape // (rows, columns)).tolist()
    top, left = rng.integers(shape).tolist()
    down, across = (top + np.arange(rows * height)) % shape[0], (left + np.arange(columns * width)) % shape[1]
    bands = path[down].reshape(rows, height, -1, 3).sum(axis=1)
    held = bands[:, across].reshape(rows, columns, width, 3).sum(axis=2).reshape(-1, 3)
    tries = rng.random((_TRIES, len(held))).argsort(axis=1)[:, : max(int(len(held) * _PATCHES_SHARE), 1)]
    removed = np.zeros(path.shape, bool)
    chosen = tries[((held - held.mean(axis=0))[tries].sum(axis=1) ** 2).sum(axis=1).argmin()]
    cells = np.bincount(chosen, minlength=len(held)).reshape(rows, columns) > 0
    removed[down[:, None], across] = cells.repeat(height, axis=0).repeat(width, axis=1)[..., None]
    return removed


def scattered(path: Pixels, rng: np.random.Generator) -> Mask:
    """Quantus's subset: 224 single values, or a tenth of a small image's."""
    removed = np.zeros(path.size, bool)
    removed[rng.choice(path.size, min(_SCATTERED, max(path.size // _SCATTERED_SHARE, 1)), replace=False)] = True
    return removed.reshape(path.shape)
