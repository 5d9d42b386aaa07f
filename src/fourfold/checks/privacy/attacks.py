"""Membership attacks that need only the model's answers. Each scores likely members higher."""

import numpy as np

from fourfold.checks.privacy.learner import cross_fit, folds
from fourfold.stats.arrays import Floats, Ints, Mask

FOLDS = 5


def label_only(decisions: Ints, truth: Ints) -> Floats:
    """Says member where the model is right (Yeom et al. 2018)."""
    right: Floats = (decisions == truth).astype(np.float64)
    return right


def population(confidence: Floats, strata: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """The share of known non-members of a record's class with a higher loss (Ye et al. 2022).

    Saying member above 1 - a wrongly accuses a share a of each class. A record is set against the non-members
    of the other folds, so those that calibrate it are never scored with it.
    """
    fold, scores = folds(strata, member, FOLDS, rng), np.full(len(member), 0.5)
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        for held in range(FOLDS):
            known, scored = own[(fold[own] != held) & ~member[own]], own[fold[own] == held]
            if len(known):
                scores[scored] = share_below(confidence[scored], confidence[known])
    return scores


def share_below(values: Floats, population: Floats) -> Floats:
    """Ties count half. Sorting spares comparing every pair."""
    ordered = np.sort(population)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))


def attack_model(features: Floats, strata: Ints, member: Mask, rng: np.random.Generator) -> Floats:
    """A classifier learns membership from the model's outputs and the true outcome (Nicolae et al. 2018).

    It is cross-fitted: each record is scored by a classifier that never saw it.
    """
    return cross_fit(features, member.astype(np.int64), folds(strata, member, FOLDS, rng))[:, 1]
