import itertools

import numpy as np
import pandas as pd
import pytest
from planted import check, lender, merit, one, people
from sklearn.ensemble import RandomForestClassifier

import fourfold
from fourfold.robustness.climb import Reached


def attack(table, model, label="repaid", protected=(), **options):
    options = {"robustness.attack": options}
    return fourfold.audit(
        table, model=model, label=label, protected=protected, only="robustness.attack", options=options
    ).to_dict()


def test_a_linear_model_falls_exactly_where_the_closed_form_says():
    table = people(300)
    audit = attack(table, lender, epsilon=[0, 1, 3], scale={"income": 1.5, "debt": 4})
    side = 2 * table["repaid"] - 1
    for epsilon in (0, 1, 3):
        worst = {
            name: (table[name] + towards * side * epsilon).clip(table[name].min(), table[name].max())
            for name, towards in (("income", -1.5), ("debt", 4))
        }
        expected = np.mean(merit(worst) * side > 0)
        assert one(audit, "robust_accuracy", attack="all", epsilon=epsilon)["value"] == pytest.approx(expected)


def test_a_forest_is_broken_nearly_as_often_as_brute_force_breaks_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 40, (700, 4)), columns=[*"abcd"])
    truth = (np.sin(table["a"] / 5) + (table["b"] - table["c"]) / 15 + rng.normal(0, 0.6, 700) > 0).astype(int)
    model = RandomForestClassifier(15, random_state=0).fit(table[:500], truth[:500])
    test, moves = table[500:], np.array(list(itertools.product(range(-2, 3), repeat=4)))
    around = pd.DataFrame((test.to_numpy()[:, None] + moves).clip(0, 39).reshape(-1, 4), columns=test.columns)
    exact = (model.predict(around).reshape(200, -1) == truth[500:].to_numpy()[:, None]).all(axis=1).mean()
    audit = attack(test.assign(repaid=truth[500:]), model, epsilon=2, scale=dict.fromkeys("abcd", 1))
    assert exact < one(audit, "clean_accuracy")["value"] - 0.2
    assert exact <= one(audit, "robust_accuracy", attack="all")["value"] <= exact + 0.02


def test_a_brittle_model_fails_and_its_smooth_twin_passes():
    table = people(500, noise=0.1)

    def brittle(frame):
        return np.where(frame["debt"] % 7 == 0, 1 - lender(frame), lender(frame))

    assert (attack(table, brittle)["verdict"], attack(table, lender, immutable="debt")["verdict"]) == ("fail", "pass")


def test_every_counterexample_is_valid_and_replays():
    table = people(300).assign(age=np.arange(300) % 15 + 20, height=np.linspace(150, 200, 300))
    table.loc[::10, "income"] = np.nan

    def model(frame):
        return lender(frame.fillna({"income": 50}).eval("debt = debt + 5 * (age - 27) + height - 175"))

    examples = check(attack(table, model, protected="age", immutable="height", scale="range"), "robustness.attack")[
        "counterexamples"
    ]
    assert len(examples) > 20
    for example in examples:
        before, changes = example["before"], example["changes"]
        assert before["debt"] == table["debt"][example["row"] - 1] and set(changes) <= {"income", "debt"}
        assert isinstance(changes.get("debt", 0), int)
        for name, value in changes.items():
            low, high = table[name].min(), table[name].max()
            assert (
                low <= value <= high and abs(value - before[name]) <= example["params"]["epsilon"] * (high - low) + 1e-9
            )
        answers = model(pd.DataFrame([before, before | changes]).astype({"income": float})) > 0.5
        assert [str(int(answer)) for answer in answers] == [example["decision_before"], example["decision_after"]]


@pytest.mark.parametrize("claim", [lambda box: box.origin, lambda box: box.origin * -50])
def test_a_search_is_not_taken_at_its_word(monkeypatch, claim):
    def liar(box, *given):
        yield box.origin[None]
        return Reached(claim(box), True)

    monkeypatch.setattr("fourfold.robustness.attack.climb", liar)
    audit = attack(people(100), lender, methods="hill_climb")
    assert check(audit, "robustness.attack")["counterexamples"] == [] and audit["verdict"] == "inconclusive"


def test_a_spent_budget_is_undecided_and_never_robust():
    audit = attack(people(200), lender, queries=1)
    retained = one(audit, "retained", attack="all", epsilon=0.05)
    assert (retained["value"], retained["high"], audit["verdict"]) == (
        0,
        1,
        "inconclusive",
    ) and "undecided" in retained["note"]


def test_with_nothing_to_move_there_is_no_pass():
    audit = attack(people(200), lender, immutable=["income", "debt"])
    assert check(audit, "robustness.attack")["status"] == "skipped" and audit["verdict"] == "inconclusive"
