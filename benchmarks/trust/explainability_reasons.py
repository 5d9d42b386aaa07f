"""A model that explainers can follow on average, but whose reasons do not hold from one person to the next."""

import numpy as np

import fourfold

from . import sources
from .explainability import LOCAL, town_model, towns
from .fault import Trial, Which


def unstable_reasons(strength, size, seed):
    rows = towns(size, np.random.default_rng(seed))
    return Trial(fourfold.audit(rows, model=town_model(strength or 0.02), only=LOCAL, seed=seed))


FAULTS = [
    sources.declare(
        "explainability",
        {},
        unstable_reasons,
        "table",
        "Communities and Crime. This share of the score is chaotic, and 2% of its twin's. Caught by its reasons.",
        caught=Which(LOCAL, "reason_stability").fails,
        strengths=[0, 0.25, 0.5],
        clear=0.5,
        sizes=[150, 2000],
        repeats=1,
        clean_repeats=2,
    )
]
