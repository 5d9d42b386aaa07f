"""The audited rows have drifted from the training rows. That is no leak, and must not hide one."""

import numpy as np
import pandas as pd

import fourfold

from . import sources
from .fault import Trial, Which

MEMBERSHIP = "privacy.membership"
INPUTS = list("abcde")


def drawn(size, shift, rng):
    table = pd.DataFrame(rng.normal(size=(size, len(INPUTS))), columns=INPUTS)
    table["a"] += shift
    return table.assign(y=(table["a"] / 2 + table["b"] + rng.logistic(size=size) > 0).astype(int))


def memorised_under_drift(strength, size, seed):
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    train = drawn(size, 0, rng)
    audited = drawn(size, 0.8 if strength else rng.uniform(0.8, 3.5), rng)
    model = ExtraTreesClassifier(int(strength), random_state=seed) if strength else LogisticRegression()
    model.fit(train[INPUTS], train["y"])
    return Trial(fourfold.audit(audited, train=train, model=model, label="y", only=MEMBERSHIP, seed=seed))


FAULTS = [
    sources.declare(
        "privacy",
        {},
        memorised_under_drift,
        "table",
        "Synthetic. One input has moved by 0.8 deviations, and the model is this many fully grown trees. Its twin is a "
        "logistic regression, after a move of up to 3.5.",
        caught=Which(MEMBERSHIP, group={}).fails,
        strengths=[0, 8],
        clear=8,
        sizes=[2000],
        repeats=3,
        clean_repeats=6,
    )
]
