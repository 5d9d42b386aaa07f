"""Simulated patients with known risks, for the tests of times to an event."""

import numpy as np
import pandas as pd

import fourfold

HORIZON = 1000
COUNTING = ["performance.overall", "fairness.groups"]


def true_risk(frame):
    return -np.expm1(-0.5 * np.exp(np.asarray(frame["marker"], float)))


def patients(rows=1500, seed=0, stays=(1500, 1500)):
    """`stays` are the mean days until women, and until men, are lost."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "marker": rng.normal(size=rows)})
    table["noise"] = rng.normal(size=rows)
    dies = rng.exponential(2 * HORIZON * np.exp(-table["marker"]))
    leaves = rng.exponential(np.where(table["sex"] == "F", *stays))
    return table.assign(
        days=np.ceil(np.minimum(dies, leaves)), died=(dies <= leaves).astype(int), risk=true_risk(table)
    )


def audit(data, **options):
    defaults = {"label": "died", "duration": "days", "horizon": HORIZON, "protected": "sex", "only": COUNTING}
    if "model" not in options:
        defaults["score"] = "risk"
    return fourfold.audit(data, **defaults | options)
