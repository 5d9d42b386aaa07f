"""Membership attacks. Each gives every record a score that is higher for likely members."""

import numpy as np

from fourfold.models.outputs import Answers
from fourfold.stats.arrays import Floats, Ints, Mask

FOLDS = 5


def confidence(answers: Answers, truth: Ints) -> Floats:
    """The log-odds of the true class (Carlini et al. 2022): the order of the loss, without its rounding to 0."""
    logs = answers.scores if answers.output == "logit" else np.log(np.maximum(answers.scores, 1e-30))
    is_true = np.arange(logs.shape[1]) == truth[:, None]
    odds: Floats = logs[is_true] - np.logaddexp.reduce(np.where(is_true, -np.inf, logs), axis=1)
    return odds


def loss(answers: Answers, truth: Ints) -> Floats:
    return np.logaddexp(0, -confidence(answers, truth))


def loss_attack(answers: Answers, truth: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """A model is surer of the rows that it was trained on (Yeom et al. 2018)."""
    return confidence(answers, truth)


def attack_model(answers: Answers, truth: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """A classifier learns membership from the model's outputs and the true class (Shokri et al. 2017).

    It is cross-fitted: each record is scored by a classifier that never saw it.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    highest = -np.sort(-answers.probabilities, axis=1)[:, :3]
    features = np.column_stack([confidence(answers, truth), highest, truth, answers.decisions == truth])
    fold = folds(truth, member, FOLDS, rng)
    scores = np.empty(len(truth))
    # On so few columns, threads cost more than they save.
    with threadpool_limits(1):
        for held in range(FOLDS):
            attacker = HistGradientBoostingClassifier(
                max_iter=60,
                max_depth=4,
                min_samples_leaf=10,
                l2_regularization=1,
                early_stopping=False,
                random_state=0,
            )
            attacker.fit(features[fold != held], member[fold != held])
            scores[fold == held] = attacker.decision_function(features[fold == held])
    return scores.round(9)


def folds(truth: Ints, member: Mask, count: int, rng: np.random.Generator) -> Ints:
    """Deals members and non-members alike, class by class, so that no fold's mix gives another's away."""
    fold = np.empty(len(truth), np.int64)
    for side in (member, ~member):
        rows = rng.permutation(np.flatnonzero(side))
        fold[rows[np.argsort(truth[rows], kind="stable")]] = np.arange(len(rows)) % count
    return fold
