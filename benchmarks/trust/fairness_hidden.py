"""Faults that no comparison of whole groups shows, and audits of the whole pillar with a model."""

from functools import cache

import numpy as np
import polars as pl

import fourfold

from .fairness_groups import A, B, pair, planted
from .fairness_tables import CENSUS_NUMBERS, census, law_school
from .fairness_truth import (
    GAPS,
    GROUPS,
    RATES,
    SELECTED,
    Group,
    counted,
    fairlearn_alarm,
    gap_past,
    mean,
    past_edge,
    rate_past,
    rates,
    sample,
    truths_of,
    turned,
)
from .fault import Trial, Which

CONTEXTS, INDIVIDUAL, FLIPS, DATA_CHECK = (f"fairness.{name}" for name in ("contexts", "individual", "flips", "data"))
COLUMNS = [*CENSUS_NUMBERS, "marital", "occupation", "workclass"]
MANAGERS = (pl.col("occupation") == "Exec-managerial") & (pl.col("marital") == "Married-civ-spouse")
PRIVATE = pl.col("workclass") == "Private"


@cache
def _adults():
    return counted(census()[0].select(*COLUMNS, "truth", "selected", "merit"))


def _selection(people, inside):
    return rates(people.filter(inside))["selection_rate"]


def _overall(groups):
    usual, wronged = (rates(group.people)["selection_rate"].value for group in groups)
    return [(Which(CONTEXTS, "overall_association", B, measure="difference"), wronged - usual)]


@cache
def _offset(strength, inside):
    """Those inside lose this many points of selection, and the others gain as many people, so the totals agree."""
    inside, usual = {"managers": MANAGERS, "outside private firms": ~PRIVATE}[inside], _adults().drop("truth", "merit")
    share = usual.filter(inside)["mass"].sum()
    loss, gain = strength / _selection(usual, inside).value, strength * share / (1 - share)
    gain /= 1 - _selection(usual, ~inside).value
    return usual, turned(usual, loss * (inside & SELECTED) + gain * (~inside & ~SELECTED)), inside, share


def _context(inside, words):
    def run(strength, size, seed):
        usual, wronged, where, share = _offset(strength, inside)
        table = sample(groups := pair(usual, wronged, round(size / share)), np.random.default_rng(seed))
        audit = fourfold.audit(table, decision="selected", protected="group", only=[GROUPS, CONTEXTS], seed=seed)
        truths = [(Which(CONTEXTS, "association", B, measure="difference", context=each), -strength) for each in words]
        past = gap_past(0.1, _selection(wronged, where), size, _selection(usual, where), 1.5 * size)
        return Trial(audit, truths + _overall(groups), fairlearn_alarm(table, "group"), past)

    return run


def _names(column):
    def caught(record):
        found = Which(CONTEXTS, "association", B).among(record)
        return any(each["verdict"] == "fail" and column in each["params"]["context"] for each in found)

    return caught


def proxy(strength, size, seed):
    usual, mass = _adults().drop("merit", "selected"), pl.col("mass")

    def living(north):
        sides = (("north", north), ("south", 1 - north))
        return pl.concat([usual.with_columns(district=pl.lit(name), mass=mass * share) for name, share in sides])

    table = sample(pair(living(0.5 - strength), living(0.5 + strength), size), np.random.default_rng(seed))
    audit = fourfold.audit(table, label="truth", protected="group", only=DATA_CHECK, seed=seed)
    aucs = dict.fromkeys(COLUMNS, 0.5) | {"district": 0.5 + strength}
    truths = [(Which(DATA_CHECK, "proxy_feature_auc", B, feature=column), auc) for column, auc in aucs.items()]
    return Trial(audit, [*truths, (Which(DATA_CHECK, "mean_difference", B), 0)])


def _proxy_is_named(record):
    [run] = [run for run in record["checks"] if run["id"] == DATA_CHECK]
    rows = [row for shown in run["evidence"] if shown["title"] == "Proxies for the groups" for row in shown["rows"]]
    return any(row[3].startswith("district") for row in rows)


@cache
def _swapped(strength):
    """The group's weakest admits change places with its strongest rejects, this share of it each."""
    rows = law_school().sort("predicted").select("LSAT", "UGPA", rank=(pl.int_range(pl.len()) + 0.5) / pl.len())
    usual = counted(rows.with_columns(selected=pl.col("rank") > 0.5))
    return usual.drop("rank"), turned(usual, ((pl.col("rank") - 0.5).abs() < strength) * 1.0).drop("rank")


def flips(strength, size, seed):
    table = sample(pair(*_swapped(strength), size), np.random.default_rng(seed))
    audit = fourfold.audit(table, decision="selected", protected="group", only=FLIPS, seed=seed)
    truths = [(Which(FLIPS, "excess_flip_rate", B), strength), (Which(FLIPS, "net_flip_rate", B), 0)]
    return Trial(audit, truths, fairlearn_alarm(table, "group"), rate_past(0.05, strength, size))


@cache
def _penalty(share):
    """What to take off the logit so that this share of all people lose their selection, and those who then do."""
    merit = _adults()["merit"].to_numpy()
    penalty = np.sort(merit[merit > 0])[round(share * len(merit))] + 1e-9 if share else 0.0
    return penalty, _adults().with_columns(selected=pl.col("merit") > penalty)


def _whole(groups, seed, penalty, wronged, inputs):
    def model(frame):
        return 1 / (1 + np.exp(penalty * frame.select(wronged).to_series().to_numpy() - census()[1](frame)))

    table = sample(groups, np.random.default_rng(seed))
    roles = {"label": "truth", "protected": "group", "features": [*COLUMNS, *inputs]}
    audit = fourfold.audit(table.drop("merit", "selected"), model=model, only="fairness", seed=seed, **roles)
    return audit, truths_of(groups) + _overall(groups), fairlearn_alarm(table, "group")


def direct(strength, size, seed):
    penalty, wronged = _penalty(strength)
    rate = mean(_adults()["selected"]).value - mean(wronged["selected"]).value
    groups = [Group(A, size * 3 // 5, _adults()), Group(B, size * 2 // 5, wronged)]
    audit, truths, peer = _whole(groups, seed, penalty, pl.col("group") == "b", ["group"])
    truths.append((Which(INDIVIDUAL, "discrimination_rate", method="flip"), rate))
    truths.append((Which("fairness.verify", "discrimination_rate", distribution="data"), rate))
    return Trial(audit, truths, peer, rate_past(0.02, rate, size))


@cache
def _districts(strength):
    """Nine in ten of the group live in the north, and one in ten of the others."""
    rate = mean(_adults()["selected"]).value
    penalty, north = _penalty(rate * strength / (0.8 + 0.1 * strength))

    def living(share):
        sides = ((north, "north", share), (_adults(), "south", 1 - share))
        return pl.concat([own.with_columns(pl.col("mass") * part, district=pl.lit(at)) for own, at, part in sides])

    return penalty, living(0.1), living(0.9)


def redlining(strength, size, seed):
    penalty, usual, wronged = _districts(strength)
    groups = pair(usual, wronged, size)
    trial = _whole(groups, seed, penalty, pl.col("district") == "north", ["district"])
    return Trial(*trial, past_edge("selection_rate", groups[1], groups[0]))


FAULTS = [
    planted(
        "hidden-subgroup",
        _context("managers", ["marital = Married-civ-spouse, occupation = Exec-managerial"]),
        "association",
        "Adult: a group's married managers, 8% of it, lose this many points of selection, and its others gain.",
        caught=_names("Exec-managerial"),
        sizes=(200, 2000),
        repeats=6,
    ),
    planted(
        "cancelling",
        _context("outside private firms", []),
        "association",
        "Adult: a group loses this many points outside private firms, and wins them back inside.",
        caught=_names("workclass"),
        strengths=(*GAPS[:3], 0.22),
        sizes=(500, 2000),
        repeats=6,
    ),
    planted(
        "proxy",
        proxy,
        "proxy_feature_auc",
        "Adult: an added column tells the group, with an AUC this far above 0.5. The report must name it first.",
        caught=_proxy_is_named,
        gated=False,
        peer=None,
        sizes=(200, 2000),
        repeats=4,
    ),
    planted(
        "flips",
        flips,
        "excess_flip_rate",
        "Law school: this share of a group is admitted in place of as many stronger members, so that the rates agree.",
        caught=Which(FLIPS, "excess_flip_rate", B).flagged,
        gated=False,
        strengths=(0, 0.0625, 0.0875, 0.15),
        clear=0.0875,
        sizes=(300, 2000),
        repeats=4,
    ),
    planted(
        "direct",
        direct,
        "discrimination_rate",
        "Adult, the whole pillar: a model reads the group, which turns this share of all decisions.",
        caught=Which(INDIVIDUAL, "discrimination_rate", {}, method="flip").fails,
        strengths=RATES,
        clear=RATES[2],
        sizes=(500, 3000),
        repeats=3,
        clean_repeats=15,
    ),
    planted(
        "redlining",
        redlining,
        "selection_rate_ratio",
        "Adult, the whole pillar: a model never sees the group, but marks down its district by this share.",
        sizes=(500, 4000),
        repeats=3,
        clean_repeats=10,
    ),
]
