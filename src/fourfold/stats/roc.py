"""How well a score ranks one set of rows above another, and how sure that is."""

import math
from dataclasses import dataclass

import numpy as np

from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import ALPHA, critical, wilson


def effective_size(weights: Floats) -> float:
    """Kish's count of equally weighted rows that would be as precise."""
    return float(weights.sum() ** 2 / (weights**2).sum())


@dataclass(frozen=True)
class Roc:
    """One point for each distinct score, from the highest down, after (0, 0). Ties are never split."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats
    positives: float
    negatives: float

    @property
    def auc(self) -> float:
        return min(max(float(np.trapezoid(self.tpr, self.fpr)), 0.0), 1.0)

    @property
    def auc_size(self) -> float:
        """How many coin flips would pin down a rate as closely as the rows pin down the AUC.

        The variance is DeLong, DeLong and Clarke-Pearson's (1988). One further row on each side, of the
        greatest variance that the AUC allows, keeps it honest where the rows are few or all tie.
        """
        auc = self.auc
        most = auc * (1 - auc)
        if most < 1e-12:
            return min(self.positives, self.negatives)
        beaten = 1 - (self.fpr[1:] + self.fpr[:-1]) / 2
        beating = (self.tpr[1:] + self.tpr[:-1]) / 2
        variance = sum(
            (size * float(np.diff(shares) @ (placements - auc) ** 2) + most) / size**2
            for shares, placements, size in (
                (self.tpr, beaten, self.positives),
                (self.fpr, beating, self.negatives),
            )
        )
        return most / variance

    def tpr_at(self, fpr: float) -> float:
        """The highest TPR among the thresholds whose FPR does not exceed the target."""
        return float(self.tpr[np.searchsorted(self.fpr, fpr + 1e-12, side="right") - 1])

    def tpr_errors(self, fpr: float) -> tuple[float, float]:
        """Standard errors below and above `tpr_at`, from the positives and from the threshold's own noise."""
        tpr = wilson(self.tpr_at(fpr), self.positives)
        reached = wilson(fpr, self.negatives)
        # `tpr_at` counts every positive down to the next negative, which is one false alarm further.
        surely = self.tpr_at(max(reached.low - 1 / self.negatives, 0))
        if reached.low * self.negatives < 1:
            # With so few negatives, even a threshold above them all may accuse too many. Acting on only a share of
            # its accusations would keep to the rate.
            surely *= min(fpr / wilson(0, self.negatives).high, 1)
        below = math.hypot(tpr.value - tpr.low, tpr.value - surely)
        above = math.hypot(tpr.high - tpr.value, self.tpr_at(reached.high) - tpr.value)
        return below / critical(ALPHA), above / critical(ALPHA)


def roc(scores: Floats, positive: Mask, weights: Floats | None = None) -> Roc:
    """Both kinds of row must be present, with some weight."""
    weights = np.ones(len(scores)) if weights is None else weights
    thresholds, level = np.unique(scores, return_inverse=True)

    def reached(rows: Mask) -> Floats:
        mass = np.cumsum(np.bincount(level[rows], weights[rows], len(thresholds))[::-1])
        return np.concatenate([[0.0], mass / mass[-1]])

    return Roc(
        fpr=reached(~positive),
        tpr=reached(positive),
        thresholds=np.concatenate([[np.inf], thresholds[::-1]]),
        positives=effective_size(weights[positive]),
        negatives=effective_size(weights[~positive]),
    )
