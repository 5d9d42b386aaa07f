"""Integrated Gradients (Sundararajan, Taly and Yan 2017), for the pixels of an image and the tokens of a text.

An input's attribution is its distance from the baseline, times the mean gradient along the straight path between the
two. By the completeness axiom, the attributions add up to the rise in the score from the baseline to the input.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.data.images import Pixels
from fourfold.inputs.text.words import SplitText
from fourfold.models.language.network import GradientPath
from fourfold.models.precision import own_precision
from fourfold.models.tensors import Block, beside, library, to_host
from fourfold.stats.arrays import Floats

MAX_COMPLETENESS_GAP = 0.05
"""The completeness gap above which the paper advises more steps."""
_FLOAT32_ROUNDING = 1e-4
"""Where attributions cancel to less than this share of their size, what is left is float32's error."""


def integrate_pixels(score: ClassScore, steps: int, images: Pixels, baseline: Pixels, classes: Sequence[int]) -> Pixels:
    """Return attributions of shape (classes, images, height, width, 3), by Gauss-Legendre quadrature.

    On a GPU, the images go there once and the attributions come back once, however many the steps.
    """
    alphas, weights = (np.asarray(values, np.float32) for values in _gauss_legendre(steps))
    differences = score.place(images - baseline)
    origin = beside(differences, baseline)
    xp = library(differences)

    def weighted_sums(batch: slice) -> dict[tuple[int, int], Block]:
        """Return, by class and image, the weighted sum of the gradients at a batch of the points."""
        image_indices, step_indices = np.divmod(np.arange(batch.start, batch.stop), steps)
        interpolated = differences[image_indices]
        interpolated *= beside(differences, alphas[step_indices, None, None, None])
        interpolated += origin
        point_weights = beside(differences, weights[step_indices])
        image_bounds = np.searchsorted(image_indices, np.arange(image_indices[0], image_indices[-1] + 2)).tolist()
        sums = {}
        for position, target in enumerate(classes):
            gradients = score.gradients(interpolated, target)
            for start, stop in pairwise(image_bounds):
                image = int(image_indices[start])
                sums[position, image] = xp.einsum("s,s...->...", point_weights[start:stop], gradients[start:stop])
        return sums

    mean_gradients = xp.zeros((len(classes), *images.shape), dtype=xp.float32, device=differences.device)
    with own_precision(differences.device):
        for sums in score.limit(with_gradients=True).map(weighted_sums, len(images) * steps):
            for index, weighted_sum in sums.items():
                mean_gradients[index] += weighted_sum
    return np.asarray(to_host(mean_gradients * differences))


@cache
def _gauss_legendre(steps: int) -> tuple[Floats, Floats]:
    """Return nodes from 0 to 1 and their weights, which are exact for polynomials of degree under 2 × steps."""
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return (nodes + 1) / 2, weights / 2


def completeness_gap(attributions: Pixels, rise: float) -> float:
    """Return how far the attributions' sum is from the score's rise, as a share of the larger of the two.

    As a share of the rise alone, one image that scores as its baseline does would swamp the mean.
    """
    total = float(attributions.sum(dtype=np.float64))
    scale = max(abs(total), abs(rise), _FLOAT32_ROUNDING * float(np.abs(attributions).sum()))
    return abs(total - rise) / scale if scale else np.nan


def refine(
    attributions: Pixels, rise: float, steps: int, max_steps: int, integrate: Callable[[int], Pixels]
) -> tuple[Pixels, int]:
    """Double the steps while the completeness gap is large, and return the last attributions with their steps.

    The last are kept even where earlier ones had a smaller gap, which was then only luck.
    """
    while 2 * steps <= max_steps and completeness_gap(attributions, rise) > MAX_COMPLETENESS_GAP:
        steps *= 2
        attributions = integrate(steps)
    return attributions, steps


class TokenAttributions(NamedTuple):
    """Integrated Gradients of one text, at the layer of embeddings."""

    values: Floats
    spans: list[tuple[int, int]]
    """Each token's characters in the text."""
    gap: float
    """The values' sum less the rise in the score from the baseline, which an exact integral would make 0."""

    def by_word(self, words: SplitText) -> Floats:
        """Return each word's attribution. A token's is split evenly among the words that it overlaps, if any."""
        starts = np.array(words.starts)
        ends = starts + [len(word) for word in words.words]
        totals = np.zeros(len(words))
        for value, (start, end) in zip(self.values, self.spans, strict=True):
            first = np.searchsorted(ends, start, "right")
            stop = np.searchsorted(starts, end, "left")
            if stop > first:
                totals[first:stop] += value / (stop - first)
        return totals


def integrate_tokens(path: Callable[[Floats], GradientPath], steps: int) -> TokenAttributions:
    """Return the tokens' attributions, by the adaptive trapezoid rule over `steps` points.

    `path` gives the gradients and the scores at points from 0 to 1. A third of the points are spread evenly, and the
    rest bisect the intervals that most violate completeness. A confident network's score rises in one narrow step,
    which fixed points would miss.
    """
    alphas = np.linspace(0, 1, max(steps // 3, 2))
    gradients, scores, spans = path(alphas)
    while True:
        areas = np.diff(alphas)[:, None] * (gradients[1:] + gradients[:-1]) / 2
        errors = areas.sum(axis=1) - np.diff(scores)
        if len(alphas) >= steps:
            return TokenAttributions(areas.sum(axis=0), spans, float(errors.sum()))
        bisections = min(max(steps // 10, 1), steps - len(alphas))
        worst = np.argsort(-np.abs(errors), kind="stable")[:bisections]
        midpoints = (alphas[worst] + alphas[worst + 1]) / 2
        new_gradients, new_scores, _ = path(midpoints)
        alphas = np.insert(alphas, worst + 1, midpoints)
        gradients = np.insert(gradients, worst + 1, new_gradients, axis=0)
        scores = np.insert(scores, worst + 1, new_scores)
