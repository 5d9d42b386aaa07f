"""Jagged models of a table, whose smooth twins must pass wherever the cut-off lies."""

from functools import cache, partial

import numpy as np

import fourfold

from . import sources
from .fault import Trial, Which
from .sources import chance

INPUTS = ["age", "weight", "education", "hours"]
BACKTRACKING = Which("robustness.stability", "backtracking")


@cache
def line():
    return sources.logistic(sources.workers()[INPUTS].to_numpy(), sources.workers().rich)


@cache
def forest(leaf_size):
    from sklearn.ensemble import RandomForestClassifier

    train = sources.workers().sample(3000, random_state=0)
    return RandomForestClassifier(20, min_samples_leaf=leaf_size, random_state=0).fit(train[INPUTS], train.rich)


def audit_workers(model, size, seed):
    """Audit at a cut-off of 0.5 or at the prevalence, by the seed."""
    rows = sources.workers()[[*INPUTS, "rich"]].sample(size, replace=True, random_state=seed)
    threshold = 0.5 if seed % 2 else sources.workers().rich.mean()
    return fourfold.audit(rows, model=model, label="rich", threshold=threshold, only=BACKTRACKING.check, seed=seed)


def jagged_score(strength, size, seed):
    weights, intercept = line()

    def model(rows):
        return chance(rows.to_numpy() @ weights + intercept + strength * np.sin(rows.weight.to_numpy()))

    return Trial(audit_workers(model, size, seed), [] if strength else [(BACKTRACKING, 0)])


def overfitted_forest(strength, size, seed):
    return Trial(audit_workers(forest(int(100 / (strength or 1))), size, seed))


fault = partial(sources.declare, "robustness", {"caught": BACKTRACKING.fails, "sizes": [150, 2000], "repeats": 2})
FAULTS = [
    fault(
        jagged_score,
        "table",
        "Adult, at 0.5 or at the prevalence. A logistic regression's log-odds gain a fine wave of this height.",
        strengths=[0, 0.15, 0.5],
        clear=0.15,
        clean_repeats=6,
    ),
    fault(
        overfitted_forest,
        "table",
        "Adult, at 0.5 or at the prevalence. A forest's leaves hold 100 rows over this, and its twin's 100.",
        strengths=[0, 20, 100],
        clear=20,
        clean_repeats=4,
    ),
]
