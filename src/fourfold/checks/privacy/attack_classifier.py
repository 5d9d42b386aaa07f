"""The classifier that attackers train, and the cross-fitting that keeps it from scoring rows that it has seen."""

import numpy as np

from fourfold.models.threads import openmp_pools
from fourfold.stats.arrays import Floats, Ints, Mask

_MIN_LEAF_ROWS = 10
_MAX_CATEGORIES = 200


def stratified_folds(strata: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Return a random fold for each row, with each stratum spread evenly over the folds."""
    rows = rng.permutation(len(strata))
    folds = np.empty(len(strata), np.int64)
    folds[rows[np.argsort(strata[rows], kind="stable")]] = np.arange(len(rows)) % count
    return folds


def membership_folds(strata: Ints, member: Mask, count: int, rng: np.random.Generator) -> Ints:
    """Return folds stratified by membership too, so that one fold's mix of members does not give another's away."""
    folds = np.empty(len(strata), np.int64)
    for side in (member, ~member):
        folds[side] = stratified_folds(strata[side], count, rng)
    return folds


def fit_predict(
    x: Floats, y: Ints, x_test: Floats, class_count: int, categorical: Mask | None = None, rounds: int = 30
) -> Floats:
    """Return each class's probability for the test rows, from small boosted trees fitted to `x` and `y`."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    probabilities = np.zeros((len(x_test), class_count))
    varies = np.fmax.reduce(x) > np.fmin.reduce(x)
    varies |= np.isnan(x).any(axis=0) & ~np.isnan(x).all(axis=0)
    if len(np.unique(y)) < 2 or not varies.any():
        return probabilities + np.bincount(y, minlength=class_count) / len(y)
    classifier = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=0.2,
        max_depth=4,
        min_samples_leaf=_MIN_LEAF_ROWS,
        l2_regularization=1,
        categorical_features=None if categorical is None else categorical[varies],
        early_stopping=False,
        random_state=0,
    )
    # On so few columns, threads cost more than they save.
    with openmp_pools().limit(limits=1):
        classifier.fit(x[:, varies], y)
        probabilities[:, classifier.classes_] = classifier.predict_proba(x_test[:, varies])
    return probabilities.round(12)


def cross_fit(x: Floats, y: Ints, folds: Ints, categorical: Mask | None = None, rounds: int = 30) -> Floats:
    """Return each row's class probabilities, from a classifier fitted to the other folds."""
    x = np.where(np.isinf(x), np.sign(x) * 1e300, x)
    if categorical is not None:
        for column in np.flatnonzero(categorical):
            x[:, column] = frequency_codes(x[:, column], _MAX_CATEGORIES)
    class_count = y.max() + 1
    probabilities = np.empty((len(y), class_count))
    for fold in np.unique(folds):
        held_out = folds == fold
        probabilities[held_out] = fit_predict(x[~held_out], y[~held_out], x[held_out], class_count, categorical, rounds)
    return probabilities


def frequency_codes(values: Floats | Ints, max_codes: int) -> Ints:
    """Return codes from 0 for the `max_codes` commonest values. The rest, and any too rare to learn, share the next."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    shared_code = min(max_codes, int((counts >= _MIN_LEAF_ROWS).sum()))
    merged: Ints = np.minimum(ranks, shared_code)[codes]
    return merged
