"""Which pixels speak for a class? Integrated Gradients (Sundararajan, Taly and Yan 2017) and occlusion (Zeiler and
Fergus 2014).

An explainer takes images (n, height, width, 3), a baseline and some classes, and gives a weight for each value of each
image: (classes, n, height, width, 3).
"""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np

from fourfold.checks.explainability.image.support import Support
from fourfold.checks.explainability.integrate import gauss_legendre
from fourfold.data.images import Pixels

Explainer = Callable[[Pixels, Pixels, Sequence[int]], Pixels]
TOLERANCE = 0.05
"""The completeness gap above which the paper advises more steps."""
_GRADIENT_WEIGHT = 3
"""A gradient keeps every layer's output, so its batches are smaller."""
_ROUNDING = 1e-4
"""Where weights cancel to less than this share of their size, what is left is float32's error."""


def integrated_gradients(
    support: Support, steps: int, images: Pixels, baseline: Pixels, classes: Sequence[int]
) -> Pixels:
    """The mean gradient along the straight path from the baseline, times the path's length in each value."""
    points, weights = (np.asarray(part, np.float32) for part in gauss_legendre(steps))
    paths = images - baseline
    means = np.zeros((len(classes), *images.shape), np.float32)
    for batch in support.batches(len(images) * steps, _GRADIENT_WEIGHT):
        owners, step = np.divmod(batch, steps)
        block = paths[owners]
        block *= points[step, None, None, None]
        block += baseline
        ends = np.searchsorted(owners, np.arange(owners[0], owners[-1] + 2))
        for mean, wanted in zip(means, classes, strict=True):
            slopes = support.slopes(block, wanted)
            for start, stop in pairwise(ends):
                mean[owners[start]] += np.einsum("s,s...->...", weights[step[start:stop]], slopes[start:stop])
    return means * paths


def completeness_gap(attributions: Pixels, rise: float) -> float:
    """How far the weights are from adding up to the support's rise from the baseline, as a share of the larger.

    Over the rise alone, one image that scores as its baseline does would swamp the mean.
    """
    total = float(attributions.sum(dtype=np.float64))
    larger = max(abs(total), abs(rise), _ROUNDING * float(np.abs(attributions).sum()))
    return abs(total - rise) / larger if larger else np.nan


def refine(first: Pixels, rise: float, steps: int, most: int, again: Callable[[int], Pixels]) -> tuple[Pixels, int]:
    """Doubles the steps while the gap is large. Keeps the last try: an earlier one with less gap had only luck."""
    while 2 * steps <= most and completeness_gap(first, rise) > TOLERANCE:
        steps *= 2
        first = again(steps)
    return first, steps


def occlusion(support: Support, grid: int, images: Pixels, baseline: Pixels, classes: Sequence[int]) -> Pixels:
    """What the support loses when one cell of a grid is set to the baseline, spread evenly over the cell's values."""
    rows, columns = (np.unique(np.arange(grid + 1) * side // grid) for side in images.shape[1:3])
    cells = [np.s_[:0, :0], *product(*([slice(*ends) for ends in pairwise(cuts)] for cuts in (rows, columns)))]
    values = np.empty((len(images) * len(cells), len(classes)))
    for batch in support.batches(len(values)):
        block = images[batch // len(cells)]
        for image, cell in zip(block, batch % len(cells), strict=True):
            image[cells[cell]] = baseline[cells[cell]]
        values[batch] = support.values(block, classes)
    by_image = values.T.reshape(len(classes), len(images), len(cells))
    drops = (by_image[..., :1] - by_image[..., 1:]).reshape(*by_image.shape[:2], len(rows) - 1, len(columns) - 1)
    heights, widths = np.diff(rows), np.diff(columns)
    each = (drops / (3 * np.outer(heights, widths))).astype(np.float32)
    return np.asarray(each.repeat(heights, axis=2).repeat(widths, axis=3)[..., None].repeat(3, axis=4))
