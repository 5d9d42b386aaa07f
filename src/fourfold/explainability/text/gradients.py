"""Which tokens does a network's probability rest on? Integrated Gradients (Sundararajan, Taly and Yan 2017), taken
at the layer of embeddings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.modalities.text.words import Words
from fourfold.models.language.network import Walk
from fourfold.stats.arrays import Floats


class Integrated(NamedTuple):
    weights: Floats
    """By token."""
    spans: list[tuple[int, int]]
    gap: float
    """Their sum less the rise in the score from the baseline, which an exact integral would make 0."""


def integrated_gradients(walk: Callable[[Floats], Walk], steps: int) -> Integrated:
    """By Gauss-Legendre quadrature. The path's two ends are walked too, for the gap alone."""
    nodes, widths = np.polynomial.legendre.leggauss(steps)
    walked = walk(np.concatenate([(nodes + 1) / 2, [0, 1]]))
    weights = widths / 2 @ walked.slopes[:steps]
    return Integrated(weights, walked.spans, float(weights.sum() - (walked.scores[-1] - walked.scores[-2])))


def by_word(words: Words, weights: Floats, spans: Sequence[tuple[int, int]]) -> Floats:
    """Each token's weight goes to the words that it overlaps, in equal parts. That of punctuation goes to none."""
    starts = np.array(words.starts)
    ends, summed = starts + [len(word) for word in words.words], np.zeros(len(words))
    for weight, (start, end) in zip(weights, spans, strict=True):
        first, last = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end, "left")
        if last > first:
            summed[first:last] += weight / (last - first)
    return summed
