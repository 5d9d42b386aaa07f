"""Membership attacks that compare the model with reference models, which were trained by the same recipe.

`reference` has a row for each reference model and a column for each record, and `inside` says whether that
model was trained on that record. Models come in pairs with opposite halves. No attack here sees which records
the audited model was trained on.
"""

import numpy as np

from fourfold.checks.privacy.attacks import share_below
from fourfold.checks.privacy.learner import deal, learn
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc
from fourfold.stats.sampling import draw

OWN_SPREADS_FROM = 64
"""With fewer models, a record's "in" and "out" normals share one variance."""
_LEAST_VARIANCE = 1e-6
_SHADOW_ROWS = 30_000
_USUAL_SLOPE = 0.3


def shadow(features: Floats, reference: Floats, inside: Mask, strata: Ints, rng: np.random.Generator) -> Floats:
    """A classifier learns membership on the reference models, and is turned on the target (Shokri et al. 2017).

    Each half of the records is scored by a classifier that learnt from the other half.
    """
    half, scores = deal(strata, 2, rng) == 0, np.empty(len(features))
    for held in (half, ~half):
        x, y = reference[:, ~held].reshape(-1, features.shape[1]), inside[:, ~held].ravel().astype(np.int64)
        rows = draw(len(x), _SHADOW_ROWS, rng)
        scores[held] = learn(x[rows], y[rows], features[held], 2)[:, 1]
    return scores


def lira(confidence: Floats, reference: Floats, inside: Mask, offline: bool = False) -> Floats:
    """The likelihood-ratio attack (Carlini et al. 2022), on log-odds.

    Online, the log of how much likelier the target's confidence is with the record than without. Offline, how
    many standard deviations it lies above the models without: the paper's score, before a normal distribution
    function that would round the most exposed records to a tie.
    """
    (mean_in, variance_in), (mean_out, variance_out) = (_normal(_where(reference, side)) for side in (inside, ~inside))
    if offline:
        return (confidence - mean_out) / np.sqrt(variance_out)
    if len(reference) < OWN_SPREADS_FROM:
        variance_in = variance_out = (variance_in + variance_out) / 2
    gap = (confidence - mean_out) ** 2 / variance_out - (confidence - mean_in) ** 2 / variance_in
    ratio: Floats = (gap + np.log(variance_out / variance_in)) / 2
    return ratio


def _normal(values: Floats) -> tuple[Floats, Floats]:
    """Each record's mean and variance. A few models give a noisy variance, so the average over all the records
    counts as one more of them; with a single model that average is unknown, and any value ranks alike."""
    own = values.var(axis=0, ddof=1) if len(values) > 1 else np.ones(values.shape[1])
    variance = ((len(values) - 1) * own + own.mean()) / len(values)
    return values.mean(axis=0), np.maximum(variance, _LEAST_VARIANCE)


def rmia(confidence: Floats, reference: Floats, inside: Mask, offline: bool = False) -> Floats:
    """The robust membership inference attack (Zarifzadeh, Liu and Shokri 2024), with gamma = 1.

    A record's score is the share of the population whose likelihood the target raises less than its own. The
    records themselves are the population: at this gamma any other would rank them the same.
    """
    target, others = _likelihood(confidence), _likelihood(reference)
    if offline:
        ratios = offline_ratio(target, _where(others, ~inside).mean(axis=0), _slope(others, inside))
    else:
        # Half of the models saw each record, so this is the average of the "in" and "out" means.
        ratios = target / others.mean(axis=0)
    return share_below(ratios.round(12), ratios.round(12))


def offline_ratio(target: Floats, out: Floats, slope: float) -> Floats:
    """`slope` is the paper's a: how the likelihood with a record follows the likelihood without."""
    return target / (((1 + slope) * out + 1 - slope) / 2)


def _slope(likelihoods: Floats, inside: Mask) -> float:
    """The a that best attacks the first reference model with the other pairs; never tuned on the target."""
    if len(likelihoods) < 4:
        return _USUAL_SLOPE
    out = _where(likelihoods[2:], ~inside[2:]).mean(axis=0)
    return max((a / 10 for a in range(11)), key=lambda a: roc(offline_ratio(likelihoods[0], out, a), inside[0]).auc)


def _likelihood(confidence: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -np.maximum(confidence, -200)))


def _where(values: Floats, chosen: Mask) -> Floats:
    """For each record, its values under the chosen models, of which every record has equally many."""
    return values.T[chosen.T].reshape(values.shape[1], -1).T
