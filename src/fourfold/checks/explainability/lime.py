"""LIME for tables (Ribeiro, Singh and Guestrin 2016): a weighted linear model of the answers near one row.

With features cut into bins, LIME draws its samples without regard to the row, which only sets their weights.
So one queried sample serves every row. Its values are drawn from the columns themselves, not from a normal
curve within each bin, so that whole numbers stay whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.data.encoding import Feature
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints


class Discretiser:
    """Numbers by quartile, categories as they are, and missing values in a bin of their own."""

    def __init__(self, features: Sequence[Feature], x: Floats) -> None:
        self._features = features
        self._edges = [_edges(column) if f.numeric else None for f, column in zip(features, x.T, strict=True)]

    def bins(self, x: Floats) -> Ints:
        columns = [
            column if edges is None else np.where(np.isnan(column), -1, np.searchsorted(edges, column))
            for edges, column in zip(self._edges, x.T, strict=True)
        ]
        return np.column_stack(columns).astype(np.int64)

    def condition(self, at: int, value: float) -> str:
        """What the row has in common with the samples that count as like it."""
        feature, edges = self._features[at], self._edges[at]
        shown = f"{feature.name} = {feature.show(value, 4)}"
        if edges is None or np.isnan(value) or not len(edges):
            return shown
        place = int(np.searchsorted(edges, value))
        above = [f"over {feature.show(edges[place - 1], 4)}"] if place else []
        below = [f"up to {feature.show(edges[place], 4)}"] if place < len(edges) else []
        return f"{shown} ({', '.join(above + below)})"


def _edges(column: Floats) -> Floats:
    known = column[np.isfinite(column)]
    if not len(known) or known.min() == known.max():
        return np.empty(0)
    # An edge at the top would leave a mostly-1 flag with one bin, and no say in any explanation.
    edges: Floats = np.unique(
        np.minimum(np.percentile(known, [25, 50, 75], method="lower"), known[known < known.max()].max())
    )
    return edges


def draw_samples(x: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Each feature independently, at its frequency in the data."""
    return np.take_along_axis(x, rng.integers(len(x), size=(count, x.shape[1])), axis=0)


@dataclass(frozen=True)
class Explanation:
    weights: Floats
    """In column order: how much sharing the row's bin adds to the probability, or the amount."""
    fit: float | None
    """The surrogate's weighted R²; None where the model never changes its answer."""


def explain(row_bins: Ints, row_answer: float, sample_bins: Ints, sample_answers: Floats, keep: int) -> Explanation:
    """`sample_bins` has a line for each feature, and a column for each sample."""
    width = len(row_bins)
    shared = sample_bins == row_bins[:, None]
    # One product gives every weighted sum that the fit needs: of the features, the answers and a constant.
    design = np.empty((width + 2, len(sample_answers) + 1))
    roots = np.exp(-np.arange(width, -1, -1) / (4 * 0.75**2 * width))[shared.sum(axis=0, dtype=np.int32)]
    np.multiply(shared, roots, out=design[:width, 1:])
    design[width, 1:], design[-1, 1:] = (sample_answers - row_answer) * roots, roots
    design[:, 0], design[width, 0] = 1, 0
    sums = design @ design.T
    centred = sums[:-1, :-1] - np.outer(sums[-1, :-1], sums[-1, :-1]) / sums[-1, -1]
    gram, moments, total = centred[:width, :width], centred[:width, width], float(centred[width, width])
    if total <= 1e-24 * row_answer**2 * sums[-1, -1]:
        return Explanation(np.zeros(width), None)

    def ridge(chosen: Sequence[int], alpha: float) -> tuple[Floats, float]:
        own = gram[np.ix_(chosen, chosen)]
        weights = np.zeros(width)
        weights[chosen] = solved = np.linalg.solve(own + alpha * np.eye(len(chosen)), moments[chosen])
        return weights, float(2 * solved @ moments[chosen] - solved @ own @ solved) / total

    chosen = list(range(width))
    if width > keep > 6:
        chosen = np.argsort(-np.abs(ridge(chosen, 0.01)[0]), kind="stable")[:keep].tolist()
    elif width > keep:
        rest, chosen = chosen, []
        while len(chosen) < keep:
            chosen.append(rest.pop(int(np.argmax([ridge([*chosen, at], 1e-9)[1] for at in rest]))))
    return Explanation(*ridge(chosen, 1.0))


def explain_rows(
    engine: Engine, discretiser: Discretiser, samples: Floats, rows: Floats, answers: Predictions, keep: int
) -> list[Explanation]:
    """Each row's own decision, or its predicted amount."""
    bins, scores = np.ascontiguousarray(discretiser.bins(samples).T), engine.ask(samples).probabilities.T.copy()
    return [
        explain(own, score[decision], bins, scores[decision], keep)
        for own, score, decision in zip(discretiser.bins(rows), answers.probabilities, answers.decisions, strict=True)
    ]
