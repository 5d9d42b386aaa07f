"""Membership attacks that compare the model with reference models, which were trained by the same recipe.

`reference` has a row for each reference model and a column for each record, and `inside` says whether that
model was trained on that record. Models come in pairs with opposite halves. No attack here sees which records
the audited model was trained on.
"""

import numpy as np

from fourfold.privacy.attacks import share_below
from fourfold.privacy.learner import deal, learn
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc
from fourfold.stats.sampling import draw

OWN_SPREAD_FROM = 64
"""With fewer models, one spread pooled over the records beats a noisy one for each."""
_LEAST_SPREAD = 1e-3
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
    mean_out, spread_out = _normal(_where(reference, ~inside), len(reference))
    out: Floats = (confidence - mean_out) / spread_out
    if offline:
        return out
    mean_in, spread_in = _normal(_where(reference, inside), len(reference))
    ratio: Floats = (out**2 - ((confidence - mean_in) / spread_in) ** 2) / 2 + np.log(spread_out / spread_in)
    return ratio


def _normal(values: Floats, models: int) -> tuple[Floats, Floats]:
    if len(values) < 2:
        # Any one spread for both sides ranks the records alike.
        return values[0], np.ones(1)
    variance = values.var(axis=0, ddof=1)
    pooled = variance if models >= OWN_SPREAD_FROM else variance.mean(keepdims=True)
    return values.mean(axis=0), np.maximum(np.sqrt(pooled), _LEAST_SPREAD)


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
