"""A markup for a protected value fails, however few answers it turns; what a fitted model picks up by chance passes."""

import numpy as np
import pandas as pd
import pytest
from planted import check, every, one

import fourfold

ID = "fairness.individual"
BLACK = {"race": "Black"}


def borrowers(rows=2000, black=0.2):
    rng = np.random.default_rng(0)
    race = rng.choice(["White", "Black", "Asian"], rows, p=[0.9 - black, black, 0.1])
    table = pd.DataFrame({"risk": rng.normal(size=rows), "age": rng.integers(20, 80, rows), "race": race})
    defaulted = rng.random(rows) < default_chance(table)
    return table.assign(rate=price(table) + rng.normal(0, 1, rows), default=defaulted.astype(int))


def price(frame):
    return 12 + 4.9 * frame["risk"]


def default_chance(frame, factor=1):
    odds = np.exp(frame["risk"] - 3) * np.where(frame["race"] == "Black", factor, 1)
    return odds / (1 + odds)


def audit(table, model, label="rate", protected="race", **more):
    inputs = [name for name in table if name not in ("rate", "default")]
    options = {ID: {"methods": "flip"}}
    return fourfold.audit(
        table, model=model, features=inputs, label=label, protected=protected, only=ID, options=options, **more
    )


def failed(done):
    return [found["group"] for found in every(done, "consistent_shift_rate") if found["verdict"] == "fail"]


def marked_up(frame):
    return price(frame) + 0.38 * (frame["race"] == "Black")


@pytest.mark.parametrize("policy", ["default", "lending", "hiring"])
def test_a_markup_under_the_tolerance_fails(policy):
    done = audit(borrowers(), marked_up, policy=policy)
    assert one(done, "discrimination_rate", method="flip")["value"] == 0
    assert (done.verdict, failed(done)) == ("fail", [BLACK])
    shift = one(done, "paired_shift", BLACK)
    assert (shift["value"], shift["reference"]) == (pytest.approx(0.38), {"race": "White"})
    assert one(done, "shift_consistency", BLACK)["value"] == 1
    assert "0.38 higher" in one(done, "consistent_shift_rate", BLACK)["note"]


def test_the_clinical_policy_shows_it_and_does_not_gate_it():
    found = one(audit(borrowers(), marked_up, policy="clinical"), "consistent_shift_rate", BLACK)
    assert (found["verdict"], found["indication"]) == ("info", "fail")


def test_higher_odds_of_default_fail_for_the_group_that_is_worse_off():
    table = borrowers()
    done = audit(table, lambda frame: default_chance(frame, 1.5), "default", favorable="0", policy="lending")
    assert (done.verdict, failed(done)) == ("fail", [BLACK])
    own = table[table["race"] == "Black"]
    expected = (default_chance(own) - default_chance(own, 1.5)).mean()
    assert one(done, "paired_shift", BLACK)["value"] == pytest.approx(expected)
    favoured = audit(table, lambda frame: default_chance(frame, 1 / 1.5), "default", favorable="0")
    assert {group["race"] for group in failed(favoured)} == {"White", "Asian"}


def test_a_small_group_and_a_part_of_a_group():
    small = audit(borrowers(black=0.008), marked_up)
    assert (small.verdict, failed(small)) == ("fail", [BLACK])
    table = borrowers()
    part = audit(table, lambda frame: price(frame) + 0.38 * ((frame["race"] == "Black") & (frame["risk"] > 1)))
    assert failed(part) == [BLACK]
    share = (table["risk"][table["race"] == "Black"] > 1).mean()
    assert one(part, "consistent_shift_rate", BLACK)["value"] == pytest.approx(share)


def test_one_hot_and_numeric_inputs():
    table = pd.get_dummies(borrowers(), columns=["race"], dtype=int)
    columns = {"race": [name for name in table if name.startswith("race_")]}
    done = audit(table, lambda frame: price(frame) + 0.38 * frame["race_Black"], one_hot=columns)
    assert failed(done) == [BLACK]
    for older in (lambda age: age >= 72, lambda age: age < 25):
        done = audit(borrowers(), lambda frame, older=older: price(frame) + 0.38 * older(frame["age"]), protected="age")
        assert done.verdict == "fail"


@pytest.mark.parametrize(
    "model",
    [
        price,
        lambda frame: price(frame) + 1e-7 * (frame["race"] == "Black"),
        lambda frame: price(frame) + 0.02 * (frame["race"] == "Black"),
        lambda frame: price(frame) + 0.4 * np.sin(50 * frame["risk"]) * (frame["race"] == "Black"),
    ],
    ids=["blind", "rounding", "negligible", "inconsistent"],
)
def test_clean_twins_pass(model):
    assert audit(borrowers(), model).verdict == "pass"


def test_a_regression_that_learnt_nothing_from_the_column_passes():
    table = borrowers()

    def design(frame):
        return np.column_stack([np.ones(len(frame)), frame["risk"], frame["race"] == "Black", frame["race"] == "Asian"])

    weights = np.linalg.lstsq(design(table), table["rate"])[0]
    assert audit(table, lambda frame: design(frame) @ weights).verdict == "pass"


@pytest.mark.parametrize(("markup", "groups"), [(0.38, [BLACK]), (0, [])])
def test_a_markup_is_seen_through_noise(markup, groups):
    rng = np.random.default_rng(0)

    def model(frame):
        return price(frame) + markup * (frame["race"] == "Black") + rng.normal(0, 1, len(frame))

    done = audit(borrowers(1000), model)
    assert failed(done) == groups
    assert (done.verdict == "fail") == bool(groups)
    assert not check(done, ID)["counterexamples"]
