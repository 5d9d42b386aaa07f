"""How often does `fourfold.compare` call a regression between equally good decisions, and between unequal ones?"""

import numpy as np
import polars as pl
from results import row

import fourfold

ROWS = 1000
CASES = {
    "equal; about 1% of rows differ": (0.02, 0.4, False),
    "equal; about 15% of rows differ": (0.4, 0.4, False),
    "equal; the gap changes sides": (0.1, -0.4, False),
    "equal; different data": (0.1, 0.4, True),
    "the gap doubles": (0.1, 0.8, False),
}
"""The noise in each model, the second's handicap for one group (the first's is 0.4), and whether the rows are new."""


def people(rng):
    merit = rng.normal(size=ROWS)
    return merit, rng.choice(["a", "b"], ROWS), merit + rng.normal(0, 0.5, ROWS) > 0


def audit(rows, decided):
    """Each column of decisions is in both tables, so that the data's hash is the same."""
    table = pl.DataFrame({"group": rows[1], "truth": rows[2]} | decided)
    settings = {"label": "truth", "protected": "group", "reference": {"group": "a"}}
    return [fourfold.audit(table, decision=name, only="performance,fairness.groups", **settings) for name in decided]


def regressed(rng, noise, handicap, fresh):
    def decide(rows, by):
        return rows[0] + np.where(rows[1] == "a", by, -by) / 2 + rng.normal(0, noise, ROWS) > 0

    rows, others = people(rng), people(rng)
    if fresh:
        audits = audit(rows, {"old": decide(rows, 0.4)}) + audit(others, {"new": decide(others, handicap)})
    else:
        audits = audit(rows, {"old": decide(rows, 0.4), "new": decide(rows, handicap)})
    return fourfold.compare(*audits).regressed


def run(smoke):
    trials = 2 if smoke else 1000
    for name, case in CASES.items():
        rng = np.random.default_rng(0)
        called = sum(regressed(rng, *case) for _ in range(trials))
        yield row("Regressions called", {f"two models on {ROWS:,} rows": name, f"of {trials:,} comparisons": called})
