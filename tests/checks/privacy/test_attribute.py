import numpy as np
import pytest
from planted import check, every, lender, one, people

import fourfold
from fourfold.checks.privacy.attribute import paired_gain


def guess(model, table, protected="sex", settings=None, **options):
    chosen = {"only": "privacy.attribute", "options": {"privacy.attribute": options}, "label": "repaid"}
    return fourfold.audit(table, model=model, protected=protected, **chosen | (settings or {})).to_dict()


def is_male(frame):
    return np.asarray(frame["sex"] == "male")


@pytest.mark.parametrize("kind", [int, float])
def test_a_model_that_returns_the_secret_gives_it_all_away(kind):
    audit = guess(lambda frame: is_male(frame).astype(kind), people(1000))
    assert one(audit, "attack_accuracy", feature="sex")["value"] == 1
    assert one(audit, "baseline_accuracy")["value"] == pytest.approx(0.6, abs=0.06)
    assert one(audit, "advantage", feature="sex")["indication"] == "fail"


def test_a_constant_model_gives_no_gain():
    gain = one(guess(lambda frame: np.full(len(frame), 0.6), people(1000)), "advantage")
    assert gain["value"] == 0 and gain["low"] < 0 < gain["high"] < 0.01


def test_a_faint_use_of_the_secret_is_caught_and_a_model_that_ignores_it_is_cleared():
    table = people(2000)
    faint, blind = (guess(lambda f, by=by: 0.9 * lender(f) + by * is_male(f), table) for by in (0.001, 0))
    assert one(faint, "advantage")["low"] > 0.3 and one(blind, "advantage")["indication"] == "pass"


def test_an_attacker_does_no_worse_than_guessing_the_commonest_value():
    tables = [people(300, seed).assign(sex=["female", "male", "male"] * 100) for seed in range(4)]
    found = [one(guess(lender, table), "baseline_accuracy")["value"] for table in tables]
    assert np.mean(found) == pytest.approx(2 / 3, abs=0.015)


def test_what_a_proxy_tells_anyway_is_not_the_models_doing():
    table = people(1000).assign(title=lambda frame: np.where(is_male(frame), "Mr", "Ms"))
    audit = guess(lambda f: np.where(f["title"] == "Mr", 0.8, 0.2), table, settings={"features": "income,title"})
    gain = one(audit, "advantage")
    assert (one(audit, "baseline_accuracy")["value"], gain["value"]) == (1, 0) and "not an input" in gain["note"]


def test_named_columns_of_numbers_and_a_regressor_without_labels():
    table = people(1000).drop(columns="repaid")
    settings = {"label": None, "task": "regression"}
    audit = guess(lambda f: 3.0 * f["income"] + f["debt"], table, [], settings, columns="Income,city")
    income, city = (one(audit, "advantage", feature=name) for name in ("income", "city"))
    assert income["low"] > 0.6 and "quartile" in income["note"] and city["low"] < 0 < city["high"]


def test_a_one_hot_set_is_one_secret():
    table = people(600)
    table = table.drop(columns="city").assign(**{f"city_{c}": (table["city"] == c) * 1 for c in ("Oslo", "Lima")})
    settings = {"one_hot": {"city": ["Oslo", "Lima", "Pune"]}}
    audit = guess(lambda f: 0.2 + 0.3 * f["city_Oslo"] + 0.6 * f["city_Lima"], table, "city", settings)
    assert one(audit, "baseline_accuracy")["value"] < 0.45 and one(audit, "attack_accuracy")["value"] == 1


def test_the_paired_interval_covers_the_true_gain():
    rng = np.random.default_rng(0)
    cells = rng.choice(4, (1000, 200), p=[0.2, 0.02, 0.08, 0.7])
    found = [paired_gain(row >= 2, row % 2 == 1).interval(0.05) for row in cells]
    assert 0.935 <= np.mean([low <= 0.06 <= high for _, low, high in found]) <= 0.975


def test_what_cannot_be_guessed_says_why():
    assert "--protected" in check(guess(lender, people(), []), "privacy.attribute")["reason"]
    assert "50 rows" in check(guess(lender, people(20)), "privacy.attribute")["reason"]
    [gain] = every(guess(lender, people().assign(sex="male")), "advantage")
    assert gain["value"] is None and "one value" in gain["note"]


@pytest.mark.parametrize(
    ("column", "said"), [("incme", 'did you mean "income"'), ("repaid", "is the label"), ("name", "like an ID")]
)
def test_a_wrong_column_is_refused(column, said):
    with pytest.raises(fourfold.InputError, match=said):
        guess(lender, people().assign(name=[f"n{row}" for row in range(600)]), columns=column)
