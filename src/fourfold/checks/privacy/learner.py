"""The classifier that attackers learn with, and the folds that keep it from scoring rows it has seen."""

import numpy as np

from fourfold.stats.arrays import Floats, Ints, Mask

_LEAF = 10
_MAX_LEVELS = 200


def folds(strata: Ints, member: Mask, count: int, rng: np.random.Generator) -> Ints:
    """Deals members and non-members alike, stratum by stratum, so that no fold's mix gives another's away."""
    fold = np.empty(len(strata), np.int64)
    for side in (member, ~member):
        fold[side] = deal(strata[side], count, rng)
    return fold


def deal(strata: Ints, count: int, rng: np.random.Generator) -> Ints:
    """A random fold for each row, with each stratum spread evenly over them."""
    rows = rng.permutation(len(strata))
    fold = np.empty(len(strata), np.int64)
    fold[rows[np.argsort(strata[rows], kind="stable")]] = np.arange(len(rows)) % count
    return fold


def learn(x: Floats, y: Ints, asked: Floats, classes: int, categorical: Mask | None = None, rounds: int = 30) -> Floats:
    """Each class's probability for the rows asked, from small boosted trees fitted to `x` and `y`."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    chances = np.zeros((len(asked), classes))
    varies = np.fmax.reduce(x) > np.fmin.reduce(x)
    varies |= np.isnan(x).any(axis=0) & ~np.isnan(x).all(axis=0)
    if len(np.unique(y)) < 2 or not varies.any():
        return chances + np.bincount(y, minlength=classes) / len(y)
    attacker = HistGradientBoostingClassifier(
        max_iter=rounds,
        learning_rate=0.2,
        max_depth=4,
        min_samples_leaf=_LEAF,
        l2_regularization=1,
        categorical_features=None if categorical is None else categorical[varies],
        early_stopping=False,
        random_state=0,
    )
    # On so few columns, threads cost more than they save.
    with threadpool_limits(1, "openmp"):
        attacker.fit(x[:, varies], y)
        chances[:, attacker.classes_] = attacker.predict_proba(asked[:, varies])
    return chances.round(12)


def cross_fit(x: Floats, y: Ints, fold: Ints, categorical: Mask | None = None, rounds: int = 30) -> Floats:
    """Each row's class probabilities, from a classifier fitted to the other folds."""
    x = np.where(np.isinf(x), np.sign(x) * 1e300, x)
    for column in np.flatnonzero(categorical) if categorical is not None else ():
        x[:, column] = commonest(x[:, column], _MAX_LEVELS)
    chances = np.empty((len(y), y.max() + 1))
    for held in (fold == number for number in np.unique(fold)):
        chances[held] = learn(x[~held], y[~held], x[held], chances.shape[1], categorical, rounds)
    return chances


def commonest(values: Floats | Ints, most: int) -> Ints:
    """Codes from 0 for the `most` commonest values. The rest, and any too rare to learn, share the next."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    merged: Ints = np.minimum(rank, min(most, int((counts >= _LEAF).sum())))[codes]
    return merged
