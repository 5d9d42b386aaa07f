"""The AUC of a dataset's scores, measured on a sample of its rows."""

import numpy as np

from fourfold.data.dataset import Dataset, Sample
from fourfold.data.people import person_codes
from fourfold.data.tally import UNKNOWN, Counted
from fourfold.record.basis import Undefined, auc_basis
from fourfold.stats import clusters
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import Roc, roc


class ScoredRows:
    """A random sample of rows with their scores, from which AUCs are measured."""

    def __init__(self, data: Dataset, rows: int, rng: np.random.Generator) -> None:
        people = data.tally.people
        self.sample: Sample = data.sample(rows, rng, [people.column] if people else [])
        self._person = person_codes(self.sample.frame[people.column]) if people else None

    def usable(self, positive: int) -> Mask:
        """Return which rows have a true outcome, a weight and a score for this class."""
        coded = self.sample.coded
        usable: Mask = (coded.truth != UNKNOWN) & (coded.weight > 0) & ~np.isnan(self.sample.scores[positive])
        return usable

    def auc(self, positive: int, rows: Ints | None = None) -> Counted:
        """Return the AUC of one class against the rest, among these usable rows or else among all."""
        rows = np.flatnonzero(self.usable(positive)) if rows is None else rows
        is_positive = self.sample.coded.truth[rows] == positive
        if is_positive.all() or not is_positive.any():
            return Undefined("an AUC needs rows of both true outcomes"), len(rows)
        scores = self.sample.scores[positive][rows]
        weights = self.sample.coded.weight[rows]
        curve = roc(scores, is_positive, weights)
        size = curve.auc_size
        if self._person is not None:
            size = min(size, _clustered_size(curve, scores, is_positive, weights, self._person[rows]))
        return auc_basis(curve.auc, curve.positives, curve.negatives, size), len(rows)


def _clustered_size(curve: Roc, scores: Floats, is_positive: Mask, weights: Floats, person: Ints) -> float:
    """Return the AUC's effective sample size, with DeLong's placements added up by person (Obuchowski 1997)."""
    level = np.searchsorted(-curve.thresholds[1:], -scores)
    positive_placements = 1 - (curve.fpr[level] + curve.fpr[level + 1]) / 2
    negative_placements = (curve.tpr[level] + curve.tpr[level + 1]) / 2
    placements = np.where(is_positive, positive_placements, negative_placements)
    shares = weights / np.where(is_positive, weights[is_positive].sum(), weights[~is_positive].sum())
    influences = np.bincount(person, shares * (placements - curve.auc)).astype(np.float64)
    sizes = np.bincount(person, weights).astype(np.float64)
    return clusters.effective_size(curve.auc, clusters.cluster_variance(influences, sizes, np.ones(len(sizes))))
