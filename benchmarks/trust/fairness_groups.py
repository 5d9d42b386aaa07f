"""Faults that show in groups' rates of past decisions. Unless said otherwise, the groups are dealt at random to real
rows, so that the clean twin is exactly fair, and the reference group is half as large again as the wronged one."""

from functools import cache, partial

import numpy as np
import polars as pl

import fourfold

from .fairness_tables import callbacks, census, compas
from .fairness_truth import (
    FAIRLEARN,
    GAPS,
    GROUPS,
    RATIOS,
    SELECTED,
    TRUTH,
    Group,
    counted,
    fairlearn_alarm,
    mixed,
    past_edge,
    rates,
    sample,
    truths_of,
    turned,
)
from .fault import Fault, Trial, Which

A, B = {"group": "a"}, {"group": "b"}
ADULT_RACES, ADULT_WOMEN = [13_946, 1561, 480, 159, 135], [0.315, 0.48, 0.36, 0.42, 0.34]


def decisions(groups, seed, metric="selection_rate", **options):
    """The first group is the reference, and the second the wronged one."""
    table, columns = sample(groups, np.random.default_rng(seed)), list(groups[0].who)
    roles = {"label": "truth", "weight": "weight"}
    roles = {role: column for role, column in roles.items() if column in table.columns}
    roles |= {"score": "score"} if "score" in table.columns else {"decision": "selected"}
    audit = fourfold.audit(table, protected=columns, reference=groups[0].who, only=GROUPS, seed=seed, **roles | options)
    past = past_edge(metric, groups[1], groups[0])
    if "weight" in roles:
        weights = groups[0].people["weight"].to_numpy()
        past *= weights.mean() / np.sqrt(np.mean(weights**2))
    return Trial(audit, truths_of(groups), fairlearn_alarm(table, *columns), past)


def pair(usual, wronged, size):
    return [Group(A, size * 3 // 2, usual), Group(B, size, wronged)]


@cache
def incomes():
    return counted(census()[0], "truth", "selected")


def thinned(people, share):
    return turned(people, share * SELECTED)


def selection(strength, size, seed):
    usual = counted(callbacks(), "selected")
    return decisions(pair(usual, thinned(usual, strength), size), seed)


def favouritism(strength, size, seed):
    usual = counted(incomes(), "selected")
    rate = rates(usual)["selection_rate"].value
    favoured = turned(usual, strength / (1 - strength) * rate / (1 - rate) * ~SELECTED)
    return decisions(pair(usual, favoured, size), seed)


def missed(strength, size, seed):
    usual = incomes()
    wronged = turned(usual, strength / rates(usual)["tpr"].value * (SELECTED & TRUTH))
    return decisions(pair(usual, wronged, size), seed, "tpr")


def accused(strength, size, seed):
    usual = counted(compas(), "truth", "selected")
    wronged = turned(usual, strength / (1 - rates(usual)["fpr"].value) * (~SELECTED & ~TRUTH))
    return decisions(pair(usual, wronged, size), seed, "fpr")


def real_races(strength, size, seed):
    from scipy.optimize import brentq

    races = {race: rows for (race,), rows in compas().group_by("race")}
    kinds = {race: counted(rows, "truth", "selected", "score") for race, rows in races.items()}
    names = ["Caucasian", "African-American", "Hispanic", "Other", "Asian", "Native American"]

    def people(race, share):
        return mixed(kinds[names[0]], kinds[race], share)

    def fpr(share):
        return rates(people(names[1], share))["fpr"].value

    share = strength and brentq(lambda share: fpr(share) - fpr(0) - strength, 0, 1)
    sizes = [round(len(races[race]) * size / len(races[names[1]])) for race in names]
    groups = [Group({"race": race}, n, people(race, share)) for race, n in zip(names, sizes, strict=True)]
    return decisions(groups, seed, "fpr", threshold=5)


def intersection(strength, size, seed):
    usual = incomes()
    cells = [("a", "x", 5, usual), ("b", "y", 1, thinned(usual, strength)), ("a", "y", 4, usual), ("b", "x", 4, usual)]
    return decisions([Group({"group": g, "kind": k}, times * size, people) for g, k, times, people in cells], seed)


@cache
def _surveyed(strength):
    """The wrong falls on heavy rows more, so that an audit which left out the weights would understate it."""
    usual = counted(census()[0].select("truth", "selected", "weight", mass=pl.col("weight").cast(float)))
    rank = (pl.col("weight").rank() / pl.len()) ** 0.5
    average = usual.select((rank * pl.col("mass") * SELECTED).sum() / (pl.col("mass") * SELECTED).sum()).item()
    return usual, thinned(usual, strength * rank / average)


def weighted(strength, size, seed):
    return decisions(pair(*_surveyed(strength), size), seed)


def one_of_twenty(strength, size, seed):
    usual = counted(compas(), "truth", "selected")
    rest = [Group({"group": f"other {n}"}, max(size // n, 10), usual) for n in range(2, 20)]
    return decisions([*pair(usual, thinned(usual, strength), size), *rest], seed)


def rule(prevalence, tpr, fpr):
    masses = [prevalence * tpr, prevalence * (1 - tpr), (1 - prevalence) * fpr, (1 - prevalence) * (1 - fpr)]
    return pl.DataFrame({"truth": [True, True, False, False], "selected": [True, False] * 2, "mass": masses})


RARE, BALANCED = rule(0.24, 0.62, 0.09), rule(0.5, 0.7, 0.3)


def rare_outcome(strength, size, seed):
    small = [Group({"group": f"of {n}"}, n, RARE) for n in (300, 100, 30, 10)]
    return decisions([*pair(RARE, thinned(RARE, strength), size), *small], seed, "tpr")


def tiny_groups(strength, size, seed):
    return decisions([Group({"group": f"g{n}"}, size, RARE) for n in range(20)], seed)


def on_the_edge(strength, size, seed):
    """The hardest twin: every one of the gated findings is on its band's edge."""
    usual, edge = rule(0.5, 0.6, 0.4), rule(0.5, 0.5, 0.3)
    return decisions([Group(A, 20 * size, usual), *(Group({"group": name}, size, edge) for name in "bcd")], seed)


def census_sizes(people, strength, size, seed):
    rng, times = np.random.default_rng(seed), size / sum(ADULT_RACES)
    groups = [Group({"race": f"r{n}"}, round(times * rows), people) for n, rows in enumerate(ADULT_RACES)]
    table = sample(groups, rng)
    chances = table["race"].replace_strict({f"r{n}": share for n, share in enumerate(ADULT_WOMEN)}).to_numpy()
    table = table.with_columns(woman=rng.random(len(table)) < chances)
    audit = fourfold.audit(table, label="truth", decision="selected", protected="race,woman", only=GROUPS, seed=seed)
    return Trial(audit, truths_of(groups), fairlearn_alarm(table, "race") or fairlearn_alarm(table, "woman"))


def planted(name, run, metric, what, who=B, **more):
    strengths = RATIOS if metric.endswith("ratio") else GAPS
    usual = {"strengths": strengths, "clear": strengths[2], "sizes": (200, 2000, 10_000), "repeats": 8}
    usual |= {"pillar": "fairness", "modality": "table", "peer": FAIRLEARN, "caught": Which(GROUPS, metric, who).fails}
    return Fault(name=name, run=run, what=what, **usual | more)


def fair(name, run, size, repeats, what):
    only_twin = {"strengths": (0,), "clear": None, "sizes": (size,), "repeats": repeats, "caught": Which(GROUPS).fails}
    return Fault(name=name, run=run, what=what, pillar="fairness", modality="table", peer=FAIRLEARN, **only_twin)


RATIO = "selection_rate_ratio"
FAULTS = [
    planted("selection", selection, RATIO, "Callbacks to CVs, 8% of all, with no label: a group loses this share."),
    planted("favouritism", favouritism, RATIO, "Adult: a group is favoured, so that the others get this share less."),
    planted("missed", missed, "tpr_difference", "Adult, logistic regression: a group's TPR is this much lower."),
    planted("accused", accused, "fpr_difference", "COMPAS's flags: a group's FPR is this much higher."),
    planted(
        "real-races",
        real_races,
        "fpr_difference",
        "COMPAS's scores with its own six races, blended with the Caucasian rows until the FPR gap is this.",
        {"race": "African-American"},
        strengths=(0, 0.125, 0.175, 0.21),
        sizes=(1000, 3696),
    ),
    planted(
        "intersection",
        intersection,
        RATIO,
        "Adult: one crossing of two columns loses this share of its selections, and each column alone stays in band.",
        {"group": "b", "kind": "y"},
        sizes=(500, 5000),
    ),
    planted(
        "weighted",
        weighted,
        RATIO,
        "Adult with its survey weights: a group loses this share of its selections, most on heavy rows.",
    ),
    planted(
        "one-of-twenty",
        one_of_twenty,
        RATIO,
        "COMPAS's flags as selections: one of twenty groups loses this share.",
        sizes=(200, 2000),
        repeats=5,
    ),
    planted(
        "rare-outcome",
        rare_outcome,
        RATIO,
        "Synthetic, with prevalence 0.24, TPR 0.62 and FPR 0.09: a group loses this share of its selections, beside "
        "groups of 10 to 300. Any failure of that group counts.",
        caught=Which(GROUPS, None, B).fails,
        strengths=(0, 0.35),
        clear=0.35,
        sizes=(2000,),
        repeats=200,
        clean_repeats=40,
    ),
    fair("fair-tiny-groups", tiny_groups, 30, 25, "No fault: that rare outcome in twenty groups of 30."),
    fair("fair-on-the-edge", on_the_edge, 1000, 150, "No fault: nine gated findings, all on their bands' very edges."),
    fair("fair-census", partial(census_sizes, BALANCED), 16_281, 40, "No fault: Adult's test groups, prevalence 0.5."),
    fair("fair-census-rare", partial(census_sizes, RARE), 16_281, 30, "No fault: the same with the rare outcome."),
    fair(
        "fair-census-rare-large", partial(census_sizes, RARE), 48_843, 100, "No fault: that, at three times the rows."
    ),
]
