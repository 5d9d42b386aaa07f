"""A random model is called one, and only changes beyond its own noise count against it."""

import numpy as np
import pandas as pd
import pytest
from planted import check, every, lender, merit, one, people

import fourfold

ATTACK = {"robustness.attack": {"rows": 60, "rounds": 2, "methods": "hill_climb", "epsilon": [0.05]}}


def premise(done):
    [found] = [own for own in done.to_dict()["premises"] if own["id"] == "deterministic"]
    return found


def flipping(rule, share=0.1):
    rng = np.random.default_rng(0)
    return lambda frame: (np.asarray(rule(frame)) ^ (rng.random(len(frame)) < share)).astype(int)


def kinds(rows=200):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=rows), "kind": ["u", "v"] * (rows // 2)})
    return table.assign(y=(table["kind"] == "v").astype(int))


def attack(table, model, **more):
    return fourfold.audit(table, model=model, label="y", only="robustness.attack", options=ATTACK, **more)


def groups(model, rows=600):
    return fourfold.audit(people(rows), model=model, label="repaid", protected="sex", only="fairness.groups")


def test_rounding_is_not_randomness():
    rng = np.random.default_rng(0)
    for model in (lender, lambda frame: lender(frame) * (1 - 1e-6 * rng.random(len(frame)))):
        found = premise(groups(model))
        assert (found["status"], found["stated"]) == ("tested", False)


def test_rare_flips_and_a_seed_for_each_call_are_seen():
    def seeded(frame):
        return (np.random.default_rng(0).random(len(frame)) < lender(frame)).astype(int)

    for model in (flipping(lambda frame: merit(frame) > 0, 0.002), seeded):
        found = premise(groups(model, 3000))
        assert found["stated"] and "at random" in found["sentence"]


def test_flips_at_random_are_no_attack():
    done = attack(kinds(), flipping(lambda frame: frame["kind"] == "v"))
    assert done.verdict != "fail"
    assert {found["value"] for found in every(done, "retained")} == {1}
    assert not check(done, "robustness.attack")["counterexamples"]


def test_a_random_model_that_is_fragile_still_fails():
    def erratic(frame):
        return np.sin(40 * np.asarray(frame["x"])) > 0

    table = kinds().assign(y=lambda frame: erratic(frame).astype(int))
    done = attack(table, flipping(erratic))
    assert done.verdict == "fail"
    examples = check(done, "robustness.attack")["counterexamples"]
    before = pd.DataFrame([example["before"] for example in examples])
    after = pd.DataFrame([example["before"] | example["changes"] for example in examples])
    assert len(examples) > 40 and (erratic(before) != erratic(after)).all()


def test_noise_that_hides_everything_leaves_the_question_open():
    done = attack(kinds(), flipping(lambda frame: frame["kind"] == "v", 0.4))
    assert (done.verdict, premise(done)["status"]) == ("inconclusive", "open")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_noisy_scores_fail_nothing(task):
    rng = np.random.default_rng(0)

    def model(frame):
        return np.clip(0.4 + 0.2 * (frame["kind"] == "v") + rng.normal(0, 0.15, len(frame)), 0, 1)

    only = ["robustness.attack", "robustness.corruption"]
    options = {"robustness.attack": ATTACK["robustness.attack"] | {"immutable": "kind"}}
    done = fourfold.audit(kinds(), model=model, label="y", task=task, only=only, options=options)
    assert done.verdict != "fail"
    assert not check(done, "robustness.attack")["counterexamples"]


@pytest.mark.parametrize(("bonus", "verdict"), [(0, "pass"), (0.8, "fail")])
def test_discrimination_is_judged_through_the_noise(bonus, verdict):
    model = flipping(lambda frame: merit(frame) + bonus * (frame["sex"] == "male") > 0)
    options = {"fairness.individual": {"queries": 1000}, "fairness.verify": {"rows": 1000}}
    table, only = people(3000), ["fairness.groups", *options]
    done = fourfold.audit(table, model=model, label="repaid", protected="sex", only=only, options=options)
    flips = one(done, "discrimination_rate", check="fairness.individual", method="flip")
    assert flips["value"] == pytest.approx(((merit(table) > -bonus) & (merit(table) <= 0)).mean(), abs=0.01)
    assert (done.verdict, flips["verdict"]) == (verdict, verdict)
    assert one(done, "selection_rate_ratio", {"sex": "female"})["verdict"] == verdict
