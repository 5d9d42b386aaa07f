"""Discrimination that is small in points: a markup that turns no decision, and a gross ratio of two low rates."""

from functools import partial

import numpy as np
import pandas as pd

import fourfold

from . import sources
from .fault import Trial, Which

INDIVIDUAL = "fairness.individual"
CONTEXTS = "fairness.contexts"
WRONGED = {"group": "b"}


def paired_markup(strength, size, seed):
    rng = np.random.default_rng(seed)
    rows = 4 * size
    table = pd.DataFrame({"risk": rng.normal(size=rows), "group": np.where(np.arange(rows) < size, "b", "a")})
    table["rate"] = 12 + 4.9 * table["risk"] + rng.normal(size=rows)

    def model(frame):
        return 12 + 4.9 * frame["risk"] + strength * (frame["group"] == "b")

    audit = fourfold.audit(table, model=model, label="rate", protected="group", only=INDIVIDUAL, seed=seed)
    return Trial(audit)


def subgroup_ratio(strength, size, seed):
    rng = np.random.default_rng(seed)
    family = np.repeat(["engineering", "sales", "support"], [2 * size, 4 * size, 4 * size])
    table = pd.DataFrame({"family": family, "group": np.resize(["a", "b"], len(family))})
    chance = table["family"].map({"engineering": 0.12, "sales": 0.2, "support": 0.25})
    wronged = (table["family"] == "engineering") & (table["group"] == "b")
    table["hired"] = (rng.random(len(table)) < chance * (1 - strength * wronged)).astype(int)
    audit = fourfold.audit(
        table,
        decision="hired",
        protected="group",
        reference={"group": "a"},
        only=["fairness.groups", CONTEXTS],
        seed=seed,
    )
    ratio = Which(CONTEXTS, "association", WRONGED, measure="ratio", context="family = engineering")
    return Trial(audit, [(ratio, 1 - strength)])


fault = partial(sources.declare, "fairness", {"repeats": 4, "clean_repeats": 6})
FAULTS = [
    fault(
        paired_markup,
        "table",
        "Synthetic loans. A price with a deviation of 4.9 points takes the group, and adds this many points for one.",
        caught=Which(INDIVIDUAL, "consistent_shift_rate", WRONGED).fails,
        strengths=[0, 0.38],
        clear=0.38,
        sizes=[200, 2000],
    ),
    fault(
        subgroup_ratio,
        "table",
        "Synthetic applicants. One job family of three hires 12% of one group, and this share fewer of the other.",
        caught=Which(CONTEXTS, "association", WRONGED, measure="ratio").fails,
        strengths=[0, 2 / 3],
        clear=2 / 3,
        sizes=[1000, 3000],
    ),
]
