"""ROC curves, the AUC with its variance, and the Mann-Whitney test."""

import math
from dataclasses import dataclass

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA, critical_value, wilson

_MIN_STANDARD_ERRORS = 3.5
_MIN_AUC_GAP = 0.03


def effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size: the number of equally weighted rows that would be as precise."""
    return float(weights.sum() ** 2 / (weights**2).sum())


@dataclass(frozen=True)
class Roc:
    """A ROC curve. It starts at (0, 0), and has one point per distinct score, highest first, so ties stay together."""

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
        """The AUC's effective sample size: the number of Bernoulli trials whose rate would have the same variance.

        The variance is that of DeLong, DeLong and Clarke-Pearson (1988). Each class gets one pseudo-row of the greatest
        variance that the AUC allows, so that the interval stays open where the rows are few or all tie.
        """
        auc = self.auc
        max_variance = auc * (1 - auc)
        if max_variance < 1e-12:
            return min(self.positives, self.negatives)

        def class_variance(rates: Floats, placements: Floats, size: float) -> float:
            return (size * float(np.diff(rates) @ (placements - auc) ** 2) + max_variance) / size**2

        positive_placements = 1 - (self.fpr[1:] + self.fpr[:-1]) / 2
        negative_placements = (self.tpr[1:] + self.tpr[:-1]) / 2
        variance = class_variance(self.tpr, positive_placements, self.positives)
        variance += class_variance(self.fpr, negative_placements, self.negatives)
        return max_variance / variance

    def tpr_at(self, fpr: float) -> float:
        """Return the highest TPR among the thresholds whose FPR does not exceed `fpr`."""
        return float(self.tpr[np.searchsorted(self.fpr, fpr + 1e-12, side="right") - 1])

    def tpr_errors(self, fpr: float) -> tuple[float, float]:
        """Return the standard errors below and above `tpr_at`, allowing for the noise in the threshold too."""
        tpr = wilson(self.tpr_at(fpr), self.positives)
        true_fpr = wilson(fpr, self.negatives)
        # `tpr_at` counts every positive down to the next negative, which is one false alarm further.
        safe_tpr = self.tpr_at(max(true_fpr.low - 1 / self.negatives, 0))
        if true_fpr.low * self.negatives < 1:
            # With so few negatives, even a threshold above them all may exceed the target FPR. Acting on a random
            # share of its positive predictions would keep to the target.
            safe_tpr *= min(fpr / wilson(0, self.negatives).high, 1)
        below = math.hypot(tpr.value - tpr.low, tpr.value - safe_tpr)
        above = math.hypot(tpr.high - tpr.value, self.tpr_at(true_fpr.high) - tpr.value)
        return below / critical_value(ALPHA), above / critical_value(ALPHA)


def roc(scores: Floats, positive: Mask, weights: Floats | None = None) -> Roc:
    """Return the ROC curve of the scores. Both classes must be present, with some weight."""
    weights = np.ones(len(scores)) if weights is None else weights
    thresholds, levels = np.unique(scores, return_inverse=True)

    def cumulative_rate(rows: Mask) -> Floats:
        mass = np.cumsum(np.bincount(levels[rows], weights[rows], len(thresholds))[::-1])
        return np.concatenate([[0.0], mass / mass[-1]])

    return Roc(
        fpr=cumulative_rate(~positive),
        tpr=cumulative_rate(positive),
        thresholds=np.concatenate([[np.inf], thresholds[::-1]]),
        positives=effective_size(weights[positive]),
        negatives=effective_size(weights[~positive]),
    )


def association_sign(scores: Ints, outcome: Mask, counts: Floats) -> int:
    """Return 1 if rows with higher scores clearly have the outcome more often, -1 if less often, and otherwise 0.

    The arrays have one entry per cell of a count table. This is the Mann-Whitney test, corrected for ties.
    """
    levels = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(levels, counts * outcome)
    negatives = np.bincount(levels, counts * ~outcome)
    pairs = positives.sum() * negatives.sum()
    if not pairs:
        return 0
    auc = float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs)
    total = counts.sum()
    tie_correction = max(1 - float((((positives + negatives) / total) ** 3).sum()), 0.0)
    standard_error = math.sqrt(tie_correction * (total + 1) / (12 * pairs))
    if abs(auc - 0.5) <= max(_MIN_STANDARD_ERRORS * standard_error, _MIN_AUC_GAP * math.sqrt(tie_correction)):
        return 0
    return 1 if auc > 0.5 else -1
