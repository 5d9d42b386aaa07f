"""LIME for tables (Ribeiro, Singh and Guestrin 2016): a weighted linear surrogate of the model near one row.

With its features discretised, LIME draws its perturbed samples without regard to the row, which only sets their kernel
weights. So one queried sample serves every row. Its values are drawn from the columns themselves, and not from a normal
distribution within each bin, so that whole numbers stay whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.data.encoding import Feature
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints

_KERNEL_WIDTH = 0.75
"""The width of the exponential kernel, as a multiple of the square root of the number of features."""
_MAX_FITTED_FEATURES = 128
"""A fit costs the square of its features for each sample, so a wider table is screened down to this many."""
_MAX_FORWARD_SELECTED = 6
"""Up to this many features are chosen by forward selection, and more by their weights, as in the lime package."""


class Discretiser:
    """The bins of each feature: quartiles for numbers, the categories themselves, and one bin for missing values."""

    def __init__(self, features: Sequence[Feature], x: Floats) -> None:
        self._features = features
        self._edges = [
            _quartile_edges(column) if feature.numeric else None for feature, column in zip(features, x.T, strict=True)
        ]

    def bins(self, x: Floats, features: Sequence[int] | None = None) -> Ints:
        """Return the bins of these features, or of all, by row and feature. A missing number's is -1."""
        columns = []
        for feature in range(x.shape[1]) if features is None else features:
            column = np.ascontiguousarray(x[:, feature])
            edges = self._edges[feature]
            columns.append(column if edges is None else np.where(np.isnan(column), -1, np.searchsorted(edges, column)))
        return np.column_stack(columns).astype(np.int64)

    def describe(self, column: int, value: float) -> str:
        """Return the value and its bin in words, such as "age = 40 (over 35, up to 48)"."""
        feature = self._features[column]
        edges = self._edges[column]
        fact = f"{feature.name} = {feature.show(value, 4)}"
        if edges is None or np.isnan(value) or not len(edges):
            return fact
        bin_index = int(np.searchsorted(edges, value))
        bounds = []
        if bin_index > 0:
            bounds.append(f"over {feature.show(edges[bin_index - 1], 4)}")
        if bin_index < len(edges):
            bounds.append(f"up to {feature.show(edges[bin_index], 4)}")
        return f"{fact} ({', '.join(bounds)})"


def _quartile_edges(column: Floats) -> Floats:
    finite = column[np.isfinite(column)]
    if not len(finite) or finite.min() == finite.max():
        return np.empty(0)
    # An edge at the maximum would leave a flag that is mostly 1 with one bin, and so out of every explanation.
    second_highest = finite[finite < finite.max()].max()
    edges: Floats = np.unique(np.minimum(np.percentile(finite, [25, 50, 75], method="lower"), second_highest))
    return edges


def draw_samples(x: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return perturbed samples, with each feature drawn independently at its frequency in the data."""
    return np.take_along_axis(x, rng.integers(len(x), size=(count, x.shape[1])), axis=0)


@dataclass(frozen=True)
class Surrogate:
    """The linear model that explains one row."""

    weights: Floats
    """For each feature, how much being in the row's bin adds to the probability or the regression's prediction."""
    fit: float | None
    """The weighted R², or None where the model's prediction never changes."""


def fit_surrogate(
    row_bins: Ints, row_score: float, sample_bins: Ints, sample_scores: Floats, max_features: int
) -> Surrogate:
    """Return the weighted ridge regression of the samples' scores on which bins they share with the row.

    `sample_bins` has a row for each feature and a column for each sample.
    """
    width = len(row_bins)
    same_bin = sample_bins == row_bins[:, None]
    squared_distances = np.arange(width, -1, -1)
    root_kernel = np.exp(-squared_distances / (4 * _KERNEL_WIDTH**2 * width))[same_bin.sum(axis=0, dtype=np.int32)]

    # One product gives every weighted sum that the fit needs. The design's rows are the features, the scores and a
    # constant, and its first column is the explained row itself.
    design = np.empty((width + 2, len(sample_scores) + 1))
    np.multiply(same_bin, root_kernel, out=design[:width, 1:])
    design[width, 1:] = (sample_scores - row_score) * root_kernel
    design[-1, 1:] = root_kernel
    design[:, 0] = 1
    design[width, 0] = 0
    sums = design @ design.T
    total_weight = sums[-1, -1]
    centred = sums[:-1, :-1] - np.outer(sums[-1, :-1], sums[-1, :-1]) / total_weight
    gram = centred[:width, :width]
    moments = centred[:width, width]
    total_squares = float(centred[width, width])
    if total_squares <= 1e-24 * row_score**2 * total_weight:
        return Surrogate(np.zeros(width), None)

    def ridge(features: Sequence[int], alpha: float) -> tuple[Floats, float]:
        """Return the weights and the R² of a ridge regression on these features."""
        block = gram[np.ix_(features, features)]
        coefficients = np.linalg.solve(block + alpha * np.eye(len(features)), moments[features])
        explained_squares = float(2 * coefficients @ moments[features] - coefficients @ block @ coefficients)
        weights = np.zeros(width)
        weights[features] = coefficients
        return weights, explained_squares / total_squares

    selected = list(range(width))
    if width > max_features > _MAX_FORWARD_SELECTED:
        selected = np.argsort(-np.abs(ridge(selected, 0.01)[0]), kind="stable")[:max_features].tolist()
    elif width > max_features:
        remaining = selected
        selected = []
        while len(selected) < max_features:
            fits = [ridge([*selected, feature], 1e-9)[1] for feature in remaining]
            selected.append(remaining.pop(int(np.argmax(fits))))
    return Surrogate(*ridge(selected, 1.0))


def explain_rows(
    discretiser: Discretiser, samples: Floats, scores: Floats, rows: Floats, predictions: Predictions, max_features: int
) -> list[Surrogate]:
    """Return a surrogate of each row's own decision, or of its predicted value, from one set of samples."""
    scores_by_class = scores.T.copy()
    kept = _screened_features(discretiser, samples, scores_by_class[np.unique(predictions.decisions)], max_features)
    sample_bins = np.ascontiguousarray(discretiser.bins(samples, kept).T)
    explained = zip(discretiser.bins(rows, kept), predictions.probabilities, predictions.decisions, strict=True)
    surrogates = []
    for row_bins, row_scores, decision in explained:
        surrogate = fit_surrogate(row_bins, row_scores[decision], sample_bins, scores_by_class[decision], max_features)
        weights = np.zeros(rows.shape[1])
        weights[kept] = surrogate.weights
        surrogates.append(Surrogate(weights, surrogate.fit))
    return surrogates


def _screened_features(discretiser: Discretiser, samples: Floats, scores: Floats, max_features: int) -> list[int]:
    """Return the features to fit on: all, or on a wide table those whose bins explain most of some row of `scores`.

    The samples draw each feature independently, so what one explains alone is what it adds to the others.
    """
    width = samples.shape[1]
    count = max(_MAX_FITTED_FEATURES, max_features)
    if width <= count:
        return list(range(width))
    centred = scores - scores.mean(axis=1, keepdims=True)
    explained = np.empty(width)
    for feature in range(width):
        bins = discretiser.bins(samples, [feature])[:, 0] + 1
        sizes = np.maximum(np.bincount(bins), 1)
        explained[feature] = max((np.bincount(bins, of_class) ** 2 / sizes).sum() for of_class in centred)
    return sorted(np.argsort(-explained, kind="stable")[:count].tolist())
