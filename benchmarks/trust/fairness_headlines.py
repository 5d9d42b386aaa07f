"""Faults that an audit can find and still misreport, by taking the wrong group's side or by scoring a failure well."""

import numpy as np
import pandas as pd

import fourfold

from .fault import Fault, Trial

RATE = 0.6


def wronged_majority(strength, size, seed):
    """The wronged group is the largest, and so the reference. A small group is favoured beside it."""
    rng = np.random.default_rng(seed)
    sizes = {"Wronged": size, "Usual": size * 2 // 3, "Favoured": size // 10}
    rates = {"Wronged": RATE * (1 - strength), "Usual": RATE, "Favoured": RATE * (1 + strength / 2)}
    group = np.repeat(list(sizes), list(sizes.values()))
    hired = rng.random(len(group)) < pd.Series(group).map(rates)
    table = pd.DataFrame({"group": group, "hired": hired.astype(int)})
    return Trial(fourfold.audit(table, decision="hired", protected="group", only="fairness.groups", seed=seed))


def names_the_wronged_group(record):
    summary = record["summary"]
    is_named = "The Wronged group is worse off" in summary and "the Usual group" in summary
    return is_named and record["scores"]["fairness"] < 5 and record["scores"]["overall"] < 5


FAULTS = [
    Fault(
        name="wronged-majority",
        pillar="fairness",
        modality="table",
        what="Past hires, where the largest group's rate is lower by this share. The summary must name it as worse "
        "off, against the next largest group, beside a score under 5.",
        run=wronged_majority,
        caught=names_the_wronged_group,
        strengths=[0, 0.35, 0.5],
        clear=0.35,
        sizes=[3000],
        repeats=20,
    )
]
