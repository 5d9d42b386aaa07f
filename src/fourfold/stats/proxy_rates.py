"""Estimates of group means where group membership is known only as a probability.

Three estimators share one form, (Σpy + Cβ) / Σp. Here C = diag(Σp) - ΣppT measures how uncertain membership is, and β
is the groups' own effect on the outcome. The weighted estimator takes β to be 0 (Chen et al. 2019). The linear
estimator takes β from a regression of the outcome on the probabilities (Elzayn et al. 2023). The within-place estimator
uses the same regression, with both centred in each place, such as a census tract.
"""

from dataclasses import dataclass

import numpy as np

from fourfold.stats.arrays import Floats, Ints

_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class GroupMeans:
    """Each group's estimated mean, and each cluster's influence on it. `influences` has one row per cluster."""

    values: Floats
    influences: Floats

    def over(self, other: "GroupMeans") -> "GroupMeans":
        """Return the ratios of these means to others from the same rows, by the delta method."""
        divisors = np.where(other.values > 0, other.values, np.nan)
        values = self.values / divisors
        return GroupMeans(values, (self.influences - values * other.influences) / divisors)

    @property
    def covariance(self) -> Floats:
        return self.influences.T @ self.influences


class ProxyEstimator:
    """Estimates group means from probabilities that add up to 1 in each row.

    With no `places` it is the weighted estimator, and with one place for all rows the linear one. `clusters` numbers
    the independent units, such as people, from 0.
    """

    def __init__(self, probabilities: Floats, weights: Floats, clusters: Ints, places: Ints | None) -> None:
        self._probabilities = probabilities
        self._weights = weights
        self._clusters = clusters
        self._places = places
        self._sizes = weights @ probabilities
        self._mixing = np.diag(self._sizes) - (weights[:, None] * probabilities).T @ probabilities
        self.is_identified = True
        """Whether the probabilities vary enough, within places, to tell every group's effect from the others'."""
        if places is not None:
            self._centred = np.column_stack([self._centre(column, places) for column in probabilities.T])
            moments = (weights[:, None] * self._centred).T @ self._centred
            self._inverse = np.linalg.pinv(moments, rcond=_RANK_TOLERANCE, hermitian=True)
            rank = np.linalg.matrix_rank(moments, tol=_RANK_TOLERANCE * weights.sum(), hermitian=True)
            self._residual_dof = len(weights) - len(np.unique(places)) - int(rank)
            self.is_identified = bool(rank == probabilities.shape[1] - 1 and self._residual_dof > 0)

    def means(self, outcomes: Floats) -> GroupMeans:
        """Return each group's mean outcome, with a sandwich estimate of its error."""
        probabilities = self._probabilities
        contributions = probabilities * outcomes[:, None]
        coefficient_influences: Floats | float = 0.0
        if self._places is not None:
            centred = self._centre(outcomes, self._places)
            coefficients = self._inverse @ (self._centred.T @ (self._weights * centred))
            residuals = (centred - self._centred @ coefficients) * np.sqrt(len(outcomes) / max(self._residual_dof, 1))
            contributions = contributions + probabilities * (coefficients - (probabilities @ coefficients)[:, None])
            coefficient_influences = (self._centred * residuals[:, None]) @ self._inverse @ self._mixing
        values = self._weights @ contributions / self._sizes
        row_influences = (
            self._weights[:, None] * (contributions - values * probabilities + coefficient_influences) / self._sizes
        )
        influences: Floats = np.column_stack([np.bincount(self._clusters, column) for column in row_influences.T])
        return GroupMeans(values, influences)

    def _centre(self, values: Floats, places: Ints) -> Floats:
        """Return the values less the weighted mean of their place."""
        totals = np.maximum(np.bincount(places, self._weights), np.finfo(float).tiny)
        centred: Floats = values - (np.bincount(places, self._weights * values) / totals)[places]
        return centred
