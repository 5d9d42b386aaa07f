"""Which tokens does a network's probability rest on? Integrated Gradients (Sundararajan, Taly and Yan 2017), taken
at the layer of embeddings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.inputs.text.words import Words
from fourfold.models.language.network import Walk
from fourfold.stats.arrays import Floats


class Integrated(NamedTuple):
    weights: Floats
    """By token."""
    spans: list[tuple[int, int]]
    gap: float
    """Their sum less the rise in the score from the baseline, which an exact integral would make 0."""


def integrated_gradients(walk: Callable[[Floats], Walk], steps: int) -> Integrated:
    """By the trapezoid rule over `steps` points. A third are spread evenly, and the rest halve the stretches whose
    weights most miss the rise in the score: a confident network rises in one narrow step, which fixed points miss."""
    points = np.linspace(0, 1, max(steps // 3, 2))
    slopes, scores, spans = walk(points)
    while True:
        areas = np.diff(points)[:, None] * (slopes[1:] + slopes[:-1]) / 2
        missed = areas.sum(axis=1) - np.diff(scores)
        if len(points) >= steps:
            return Integrated(areas.sum(axis=0), spans, float(missed.sum()))
        worst = np.argsort(-np.abs(missed), kind="stable")[: min(max(steps // 10, 1), steps - len(points))]
        halves = (points[worst] + points[worst + 1]) / 2
        walked = walk(halves)
        points = np.insert(points, worst + 1, halves)
        slopes = np.insert(slopes, worst + 1, walked.slopes, axis=0)
        scores = np.insert(scores, worst + 1, walked.scores)


def by_word(words: Words, weights: Floats, spans: Sequence[tuple[int, int]]) -> Floats:
    """Each token's weight goes to the words that it overlaps, in equal parts. That of punctuation goes to none."""
    starts = np.array(words.starts)
    ends, summed = starts + [len(word) for word in words.words], np.zeros(len(words))
    for weight, (start, end) in zip(weights, spans, strict=True):
        first, last = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end, "left")
        if last > first:
            summed[first:last] += weight / (last - first)
    return summed
