"""Populations whose group measures are known exactly, samples of them, and the peer's rule.

A population is a frame with a row for each kind of person: `truth`, `selected` and `mass`, its share. It is worked out
from real rows, and any other columns come along into the sample.
"""

import math
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import polars as pl

from .fault import Which

GROUPS = "fairness.groups"
RATIOS, GAPS, RATES = (0, 0.25, 0.35, 0.6), (0, 0.125, 0.175, 0.3), (0, 0.025, 0.035, 0.06)
"""One ladder for every fault: 1.25, 1.75 and 3 times as far from the ideal as the band's edge is."""
FAIRLEARN = "fairlearn: a selection ratio under 0.8, or a TPR or FPR gap over 0.1"
TRUTH, SELECTED = pl.col("truth"), pl.col("selected")


class Mean(NamedTuple):
    """A true mean, with the variance of its estimate on one row."""

    value: float
    variance: float


class Group(NamedTuple):
    who: dict[str, str]
    size: int
    people: pl.DataFrame


def mean(values, mass=None, among=True):
    mass = np.ones(len(values)) if mass is None else np.asarray(mass)
    values, own = np.asarray(values, float), mass * among / mass.sum()
    if not own.any():
        return Mean(math.nan, math.nan)
    value = own @ values / own.sum()
    return Mean(float(value), float(own @ (values - value) ** 2 / own.sum() ** 2))


def gap_past(edge, own, size, reference, others):
    return (abs(own.value - reference.value) - edge) / math.sqrt(own.variance / size + reference.variance / others)


def ratio_past(own, size, reference, others):
    logs = [Mean(math.log(each.value), each.variance / each.value**2) for each in (own, reference)]
    return gap_past(math.log(1.25), logs[0], size, logs[1], others)


def rate_past(edge, rate, size):
    return (rate - edge) / math.sqrt(max(rate * (1 - rate), 1e-12) / size)


def counted(people, *columns):
    """Rows as a population, with those that are alike in these columns merged."""
    people = people if "mass" in people.columns else people.with_columns(mass=pl.lit(1.0))
    people = people.group_by(*columns).agg(pl.sum("mass")).sort(*columns) if columns else people
    return people.with_columns(pl.col("mass") / pl.sum("mass"))


def turned(people, chance):
    """Each decision is reversed with this chance, an expression."""
    mass = pl.col("mass")
    both = [people.with_columns(mass=mass * (1 - chance)), people.with_columns(~SELECTED, mass=mass * chance)]
    return pl.concat(both).filter(mass > 0)


def mixed(usual, other, share):
    parts = ((usual, 1 - share), (other, share))
    return pl.concat([people.with_columns(pl.col("mass") * part) for people, part in parts]).filter(pl.col("mass") > 0)


def rates(people):
    selected, mass = people["selected"].to_numpy(), people["mass"].to_numpy()
    found = {"selection_rate": mean(selected, mass)}
    if "truth" in people.columns:
        truth = people["truth"].to_numpy()
        found |= {"tpr": mean(selected, mass, truth), "fpr": mean(selected, mass, ~truth)}
        found |= {"precision": mean(truth, mass, selected), "npv": mean(~truth, mass, ~selected)}
        found["accuracy"] = mean(truth == selected, mass)
    return found


def measures(people):
    found = {name: own.value for name, own in rates(people).items()}
    if "tpr" in found:
        found["balanced_accuracy"] = (found["tpr"] + 1 - found["fpr"]) / 2
        found["f1"] = 2 / (1 / found["tpr"] + 1 / found["precision"])
    if "score" in people.columns:
        (high, ours), (low, theirs) = (people.filter(side)["score", "mass"].to_numpy().T for side in (TRUTH, ~TRUTH))
        found["auc"] = ours @ ((np.sign(high[:, None] - low) + 1) / 2) @ theirs / (ours.sum() * theirs.sum())
    return found


def compared(values):
    """True values for groups and their measures, each against the first group."""
    (_, reference), truths = values[0], []
    for place, (who, own) in enumerate(values):
        for name, value in own.items():
            truths.append((Which(GROUPS, name, who), value))
            if place:
                truths.append((Which(GROUPS, f"{name}_difference", who), value - reference[name]))
            if place and reference[name] > 0:
                truths.append((Which(GROUPS, f"{name}_ratio", who), value / reference[name]))
    return truths


def truths_of(groups):
    return compared([(group.who, measures(group.people)) for group in groups])


def past_edge(metric, group, reference):
    sides = [part for each in (group, reference) for part in (rates(each.people)[metric], each.size)]
    return ratio_past(*sides) if metric == "selection_rate" else gap_past(0.1, *sides)


def sample(groups, rng):
    """Drawn with replacement. Where rows have a `weight`, they are drawn as a survey would, heavy ones less often."""
    parts = []
    for who, size, people in groups:
        chance = (people["mass"] / (people["weight"] if "weight" in people.columns else 1)).to_numpy()
        drawn = people.drop("mass")[rng.choice(len(people), size, p=chance / chance.sum())]
        parts.append(drawn.with_columns(**{column: pl.lit(value) for column, value in who.items()}))
    return pl.concat(parts).sample(fraction=1, shuffle=True, seed=int(rng.integers(2**31)))


def fairlearn_alarm(table, *columns):
    """Its bare values against the bands of fourfold's default policy. Several columns are crossed, as it does."""
    if not find_spec("fairlearn"):
        return None
    from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate

    # The same numbers as on the rows, in a fraction of the time. Two rows a cell, since it fails on a group of one.
    labelled = "truth" in table.columns
    mass = pl.sum("weight") if "weight" in table.columns else pl.len()
    cells = table.group_by(*columns, "selected", *["truth"] * labelled).agg(mass=mass.cast(float))
    cells = pl.concat([cells, cells]).cast({pl.Boolean: pl.Int64}).to_pandas()
    metrics = {"selection": selection_rate} | (
        {"tpr": true_positive_rate, "fpr": false_positive_rate} if labelled else {}
    )
    frame = MetricFrame(
        metrics=metrics,
        y_true=cells["truth" if labelled else "selected"],
        y_pred=cells["selected"],
        sensitive_features=cells[list(columns)],
        sample_params={name: {"sample_weight": cells["mass"]} for name in metrics},
    )
    return bool(frame.ratio()["selection"] < 0.8 or (frame.difference().drop("selection") > 0.1).any())
