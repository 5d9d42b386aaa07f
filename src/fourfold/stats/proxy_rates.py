"""The mean outcome of groups whose members are known only by their probabilities.

Three estimators share one form, (Σpy + Cβ) / Σp, where C = diag(Σp) - ΣppT is how much the probabilities leave open
and β is the groups' own effect on the outcome. The weighted one takes β to be 0 (Chen et al. 2019). The linear one
takes it from a regression of the outcome on the probabilities (Elzayn et al. 2023), and the one within places from
that regression with both centred in each place.
"""

from dataclasses import dataclass

import numpy as np

from fourfold.stats.arrays import Floats, Ints

_SINGULAR = 1e-9


@dataclass(frozen=True)
class GroupMeans:
    """Each group's estimated mean, and the influence on it of each cluster of rows, a line to a cluster."""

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
            self._inverse = np.linalg.pinv(moments, rcond=_SINGULAR, hermitian=True)
            rank = np.linalg.matrix_rank(moments, tol=_SINGULAR * weights.sum(), hermitian=True)
            self._spare_rows = len(weights) - len(np.unique(places)) - int(rank)
            self.is_identified = bool(rank == probabilities.shape[1] - 1 and self._spare_rows > 0)

    def means(self, outcomes: Floats) -> GroupMeans:
        """Return each group's mean outcome, with a sandwich estimate of its error."""
        probabilities = self._probabilities
        parts = probabilities * outcomes[:, None]
        from_slopes: Floats | float = 0.0
        if self._places is not None:
            centred = self._centre(outcomes, self._places)
            slopes = self._inverse @ (self._centred.T @ (self._weights * centred))
            residuals = (centred - self._centred @ slopes) * np.sqrt(len(outcomes) / max(self._spare_rows, 1))
            parts = parts + probabilities * (slopes - (probabilities @ slopes)[:, None])
            from_slopes = (self._centred * residuals[:, None]) @ self._inverse @ self._mixing
        values = self._weights @ parts / self._sizes
        by_row = self._weights[:, None] * (parts - values * probabilities + from_slopes) / self._sizes
        return GroupMeans(values, np.column_stack([np.bincount(self._clusters, column) for column in by_row.T]))

    def _centre(self, values: Floats, places: Ints) -> Floats:
        totals = np.maximum(np.bincount(places, self._weights), np.finfo(float).tiny)
        centred: Floats = values - (np.bincount(places, self._weights * values) / totals)[places]
        return centred
