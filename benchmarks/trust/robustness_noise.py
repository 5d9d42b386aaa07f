"""A model that answers at random is attacked: its coin flips are no fault, and hide none."""

import numpy as np
import pandas as pd

import fourfold

from . import sources
from .fault import Trial, Which

ATTACK = "robustness.attack"


def fragile_under_noise(strength, size, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=size), "kind": rng.choice(["u", "v"], size)})

    def rule(frame):
        return np.asarray(frame["kind"] == "v") ^ (np.sin(strength * np.asarray(frame["x"])) > 0)

    def model(frame):
        return (rule(frame) ^ (rng.random(len(frame)) < 0.1)).astype(int)

    table["y"] = rule(table).astype(int)
    # Each query is repeated about ten times, so the search is kept short.
    options = {ATTACK: {"rows": 100, "rounds": 2, "methods": "hill_climb"}}
    return Trial(fourfold.audit(table, model=model, label="y", only=ATTACK, options=options, seed=seed))


FAULTS = [
    sources.declare(
        "robustness",
        {},
        fragile_under_noise,
        "table",
        "Synthetic. A model flips one answer in ten at random, and beneath that turns with a sine of this frequency.",
        caught=Which(ATTACK).fails,
        strengths=[0, 40],
        clear=40,
        sizes=[2000],
        repeats=3,
        clean_repeats=4,
    )
]
