"""Membership inference attacks on bare arrays. Each returns a score for every record, higher for likely members.

The shadow-model attack, LiRA and RMIA compare the target with reference models that were trained by the same recipe.
There, `reference` has a row for each reference model and a column for each record, and `is_in` says whether that model
was trained on that record. The models come in pairs with opposite halves. None of these three sees which records the
target was trained on.
"""

import numpy as np

from fourfold.checks.privacy.attack_classifier import cross_fit, fit_predict, membership_folds, stratified_folds
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.roc import roc
from fourfold.stats.sampling import sample_indices

FOLDS = 5
MIN_MODELS_FOR_TWO_VARIANCES = 64
"""With fewer reference models, a record's IN and OUT normal distributions share one variance."""
_MIN_VARIANCE = 1e-6
_MAX_SHADOW_ROWS = 30_000
_DEFAULT_OFFLINE_A = 0.3


def label_only(is_correct: Mask) -> Floats:
    """Return 1 where the model is right, and 0 elsewhere (Yeom et al. 2018)."""
    return is_correct.astype(np.float64)


def population(confidence: Floats, strata: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """Return the share of known non-members in each record's stratum that have a higher loss (Ye et al. 2022).

    A threshold of 1 - p then gives a false-positive rate of p in every stratum. A record is compared with the
    non-members of the other folds, so that those which calibrate it are never scored with it.
    """
    folds = membership_folds(strata, member, FOLDS, rng)
    scores = np.full(len(member), 0.5)
    for stratum in np.unique(strata):
        records = np.flatnonzero(strata == stratum)
        for fold in range(FOLDS):
            calibration = records[(folds[records] != fold) & ~member[records]]
            held_out = records[folds[records] == fold]
            if len(calibration):
                scores[held_out] = share_below(confidence[held_out], confidence[calibration])
    return scores


def share_below(values: Floats, population: Floats) -> Floats:
    """Return the share of the population that lies below each value. Ties count half."""
    ordered = np.sort(population)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))


def attack_model(features: Floats, strata: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """Return the scores of a classifier that learns membership from the outputs and labels (Nicolae et al. 2018).

    It is cross-fitted, so each record is scored by a classifier that never saw it.
    """
    return cross_fit(features, member.astype(np.int64), membership_folds(strata, member, FOLDS, rng))[:, 1]


def shadow(features: Floats, reference: Floats, is_in: Mask, strata: Ints, rng: np.random.Generator) -> Floats:
    """Return the scores of a classifier that learns membership on the reference models (Shokri et al. 2017).

    Each half of the records is scored by a classifier that learnt from the other half.
    """
    first_half = stratified_folds(strata, 2, rng) == 0
    scores = np.empty(len(features))
    for held_out in (first_half, ~first_half):
        x = reference[:, ~held_out].reshape(-1, features.shape[1])
        y = is_in[:, ~held_out].ravel().astype(np.int64)
        rows = sample_indices(len(x), _MAX_SHADOW_ROWS, rng)
        scores[held_out] = fit_predict(x[rows], y[rows], features[held_out], 2)[:, 1]
    return scores


def lira(confidence: Floats, reference: Floats, is_in: Mask, offline: bool = False) -> Floats:
    """Return the scores of the likelihood-ratio attack (Carlini et al. 2022), from logit-scaled confidences.

    Online, a score is the log-likelihood ratio of the target's confidence under the IN and the OUT models. Offline, it
    is the z-score under the OUT models. The paper's normal distribution function is not applied to that, since it would
    round the most exposed records to a tie.
    """
    mean_in, variance_in = _fit_normals(_select(reference, is_in))
    mean_out, variance_out = _fit_normals(_select(reference, ~is_in))
    if offline:
        return (confidence - mean_out) / np.sqrt(variance_out)
    if len(reference) < MIN_MODELS_FOR_TWO_VARIANCES:
        variance_in = variance_out = (variance_in + variance_out) / 2
    squared_z_out = (confidence - mean_out) ** 2 / variance_out
    squared_z_in = (confidence - mean_in) ** 2 / variance_in
    log_ratio: Floats = (squared_z_out - squared_z_in + np.log(variance_out / variance_in)) / 2
    return log_ratio


def _fit_normals(values: Floats) -> tuple[Floats, Floats]:
    """Return each record's mean and variance over the models.

    A few models give a noisy variance, so it is shrunk towards the average over all records, which counts as one more
    model. With a single model that average is unknown, and any value gives the same ranking.
    """
    models = len(values)
    variances = values.var(axis=0, ddof=1) if models > 1 else np.ones(values.shape[1])
    shrunk = ((models - 1) * variances + variances.mean()) / models
    return values.mean(axis=0), np.maximum(shrunk, _MIN_VARIANCE)


def rmia(confidence: Floats, reference: Floats, is_in: Mask, offline: bool = False) -> Floats:
    """Return the scores of the robust membership inference attack (Zarifzadeh, Liu and Shokri 2024), with gamma = 1.

    A record's score is the share of the population whose likelihood ratio is below its own. The records themselves are
    the population, since at this gamma any other would rank them in the same way.
    """
    target_likelihood = _likelihood(confidence)
    reference_likelihoods = _likelihood(reference)
    if offline:
        mean_out = _select(reference_likelihoods, ~is_in).mean(axis=0)
        ratios = offline_ratio(target_likelihood, mean_out, _tune_offline_a(reference_likelihoods, is_in))
    else:
        # Half of the models saw each record, so this is the average of the IN and OUT means.
        ratios = target_likelihood / reference_likelihoods.mean(axis=0)
    ratios = ratios.round(12)
    return share_below(ratios, ratios)


def offline_ratio(target_likelihood: Floats, mean_out: Floats, a: float) -> Floats:
    """Return RMIA's likelihood ratio, where the IN likelihood is taken to be a × OUT + (1 - a), as in the paper."""
    return target_likelihood / (((1 + a) * mean_out + 1 - a) / 2)


def _tune_offline_a(likelihoods: Floats, is_in: Mask) -> float:
    """Return the a that best attacks the first reference model with the other pairs. The target has no part in it."""
    if len(likelihoods) < 4:
        return _DEFAULT_OFFLINE_A
    mean_out = _select(likelihoods[2:], ~is_in[2:]).mean(axis=0)

    def auc(a: float) -> float:
        return roc(offline_ratio(likelihoods[0], mean_out, a), is_in[0]).auc

    return max((tenths / 10 for tenths in range(11)), key=auc)


def _likelihood(confidence: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -np.maximum(confidence, -200)))


def _select(values: Floats, is_selected: Mask) -> Floats:
    """Return each record's values under the selected models, of which every record has equally many."""
    return values.T[is_selected.T].reshape(values.shape[1], -1).T
