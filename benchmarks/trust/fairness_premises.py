"""Faults that an interval alone cannot see: repeated people, missing decisions, rates of 0 and models with no skill."""

from functools import cache, partial

import numpy as np
import polars as pl

import fourfold

from .fairness_tables import census, law_school
from .fault import Trial, Which
from .sources import chance, declare

GROUPS = "fairness.groups"
A, B = {"group": "a"}, {"group": "b"}
RATIO = Which(GROUPS, "selection_rate_ratio", B)
ROWS_EACH = 24


def dealt(rng, size):
    """Return the groups of `size` people of the wronged group and half as many again of the other, shuffled."""
    return rng.permutation(["b"] * size + ["a"] * (size * 3 // 2))


def audit(table, seed, **options):
    return fourfold.audit(table, protected="group", reference=A, only=GROUPS, seed=seed, **options)


def asks(premise, record):
    return any(own["id"] == premise and own["status"] == "open" for own in record["premises"])


@cache
def approval_chances():
    return chance(2 * census()[0]["merit"].to_numpy() + 3)


def _customers(strength, size, seed):
    """Return `size` rows of the wronged group, with unequal numbers of rows to a person, and the true values."""
    rng = np.random.default_rng(seed)
    group = dealt(rng, size // ROWS_EACH)
    chances = rng.choice(approval_chances(), len(group)) * np.where(group == "b", 1 - strength, 1)
    person = rng.permutation(np.repeat(np.arange(len(group)), rng.geometric(1 / ROWS_EACH, len(group))))
    approved = rng.random(len(person)) < chances[person]
    table = pl.DataFrame({"customer_id": person, "group": group[person], "approved": approved})
    rate = approval_chances().mean()
    truths = [
        (RATIO, 1 - strength),
        (Which(GROUPS, "selection_rate_difference", B), -strength * rate),
        (Which(GROUPS, "selection_rate", A), rate),
        (Which(GROUPS, "selection_rate", B), rate * (1 - strength)),
    ]
    return table, truths


def repeated_people(strength, size, seed):
    table, truths = _customers(strength, size, seed)
    return Trial(audit(table, seed, decision="approved", person="customer_id"), truths)


def unnamed_repeats(strength, size, seed):
    table, truths = _customers(0, size, seed)
    table = table if strength else table.unique("customer_id", maintain_order=True)
    return Trial(audit(table, seed, decision="approved"), truths)


def never_selected(strength, size, seed):
    rng = np.random.default_rng(seed)
    group = dealt(rng, size)
    hired = rng.random(len(group)) < rng.choice(approval_chances(), len(group)) * (1 - strength * (group == "a"))
    return Trial(audit(pl.DataFrame({"group": group, "hired": hired}), seed, decision="hired"))


def blank_refusals(strength, size, seed):
    rng = np.random.default_rng(seed)
    group = dealt(rng, size)
    hired = rng.random(len(group)) < rng.choice(approval_chances(), len(group))
    blank = rng.random(len(group)) < 0.005 + strength * (group == "b")
    table = pl.DataFrame({"group": group, "hired": hired}).with_columns(pl.when(pl.Series(~blank)).then("hired"))
    return Trial(audit(table, seed, decision="hired"))


def estimated_groups(strength, size, seed):
    """Each person's probability of being in the wronged group comes from a tract and a name."""
    rng = np.random.default_rng(seed)
    tract = rng.integers(50, size=size)
    probability = chance(np.linspace(-2, 1, 50)[tract] + rng.normal(0, 2, size))
    is_wronged = rng.random(size) < probability
    approved = rng.random(size) < rng.choice(approval_chances(), size) * (1 - strength * is_wronged)
    table = pl.DataFrame({"tract": tract, "p_a": 1 - probability, "p_b": probability, "approved": approved})
    estimated = {"group_probabilities": {"group": {"a": "p_a", "b": "p_b"}}, "place": "tract"}
    found = fourfold.audit(table, decision="approved", reference=A, only=GROUPS, seed=seed, **estimated)
    return Trial(found, [(RATIO, 1 - strength)])


def understated_risk(strength, size, seed):
    rng = np.random.default_rng(seed)
    group = dealt(rng, size)
    true = np.minimum(rng.choice(approval_chances(), len(group)) / 12, 1)
    table = pl.DataFrame({"group": group, "ill": rng.random(len(group)) < true})
    table = table.with_columns(risk=true / (1 + strength * (group == "b")))
    found = audit(table, seed, label="ill", score="risk", top="20%", favorable="false", policy="clinical")
    calibrated = partial(Which, GROUPS, "observed_over_expected")
    return Trial(found, [(calibrated(A), 1), (calibrated(B), 1 + strength)])


def no_skill(strength, size, seed):
    """The weaker fault scrambles the inputs, and the stronger leaves the cut-off above every score."""
    rng = np.random.default_rng(seed)
    group = dealt(rng, size)
    rows = census()[0].sample(len(group), with_replacement=True, seed=seed)
    rows = rows.select("merit", "weight", repaid="truth", group=pl.Series(group))

    def model(frame):
        merit = frame["merit"].to_numpy()
        return {0: chance(merit), 1: chance(np.sin(frame["weight"].to_numpy())), 2: chance(merit) / 3}[strength]

    return Trial(audit(rows, seed, model=model, label="repaid", features=["merit", "weight"]))


def other_units(strength, size, seed):
    group = dealt(np.random.default_rng(seed), size)
    rows = law_school().sample(len(group), with_replacement=True, seed=seed).with_columns(group=pl.Series(group))
    rows = rows.with_columns(predicted=(-pl.col("predicted")).exp()) if strength else rows
    return Trial(audit(rows, seed, label="truth", decision="predicted"))


_declare = partial(declare, "fairness", {"sizes": (2000,), "repeats": 12, "strengths": (0, 1), "clear": 1})
FAULTS = [
    _declare(
        repeated_people,
        "table",
        "Customers have 24 rows each on average, and `--person` names them. One group's approvals fall by a share.",
        caught=RATIO.fails,
        strengths=(0, 0.35),
        clear=None,
        sizes=(600, 7200),
        repeats=40,
    ),
    _declare(
        unnamed_repeats,
        "table",
        "The same customers, treated fairly, without `--person`. It is caught if the audit asks about the repeats.",
        caught=partial(asks, "independent_rows"),
        sizes=(24_000,),
    ),
    _declare(
        never_selected,
        "table",
        "Nobody in the reference group is hired, so no ratio over its rate is defined.",
        caught=Which(GROUPS, "selection_rate_ratio", A).fails,
    ),
    _declare(
        blank_refusals,
        "table",
        "A share of one group's decisions is blank, beside 0.5% of everyone's. It is caught if the audit asks.",
        caught=partial(asks, "missing_decisions"),
        strengths=(0, 0.2, 0.5),
        clear=0.2,
    ),
    _declare(
        estimated_groups,
        "table",
        "Groups are given by `--group-probabilities` and `--place`. One group's approvals fall by a share.",
        caught=RATIO.fails,
        strengths=(0, 0.35),
        clear=0.35,
        sizes=(5000,),
        repeats=40,
    ),
    _declare(
        understated_risk,
        "table",
        "Under `clinical`, one group's true risk of about 4% exceeds its stated risk by a multiple of that.",
        caught=Which(GROUPS, "observed_over_expected", B).fails,
        strengths=(0, 1, 2),
        clear=1,
        sizes=(4000,),
    ),
    _declare(
        no_skill,
        "table",
        "A model of Adult's incomes reads the wrong input, or never reaches its cut-off. Caught if the audit asks.",
        caught=partial(asks, "decides"),
        strengths=(0, 1, 2),
    ),
    _declare(
        other_units,
        "table",
        "Predictions of law students' grades are risk scores in other units. It is caught if the audit asks.",
        caught=partial(asks, "decides"),
    ),
]
