"""Every remedy flags about as many people as the model did, says what it loses, and keeps to the policy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import fourfold
from fourfold.mitigated import load
from fourfold.remedies.mitigate.operating import LabelledDecisions, accuracy_change, objection

ROLES = {"label": "default", "favorable": 0, "protected": "race", "only": "fairness.groups"}
ROLES |= {"target": "selection_rate_ratio:race"}
INPUTS = ["debt", "district"]


def borrowers(rows, seed):
    """One in six defaults. Group 1 defaults more often, and its district gives it away."""
    rng = np.random.default_rng(seed)
    race = (rng.random(rows) < 0.4).astype(int)
    debt, district = rng.normal(size=rows), race + rng.normal(0, 0.3, rows)
    risk = 1 / (1 + np.exp(2.9 - 1.5 * debt - 1.5 * race))
    return pd.DataFrame({"debt": debt, "district": district, "race": race, "default": (rng.random(rows) < risk) * 1})


TRAIN, TEST = borrowers(3000, 1), borrowers(5000, 2)
MODEL = LogisticRegression().fit(TRAIN[INPUTS], TRAIN["default"])


def reported(done, table=TEST):
    return table.iloc[np.array(done.to_dict()["reporting_rows"]) - 1]


def predict(model, rows):
    return model.predict(rows[list(model.feature_names_in_)])


def methods(done):
    return {entry["method"] for entry in done.to_dict()["candidates"]}


@pytest.fixture(scope="module")
def lending():
    return fourfold.mitigate(TEST, model=MODEL, train=TRAIN, threshold=0.2, policy="lending", **ROLES)


def test_lending_at_a_low_threshold_keeps_it_and_leads_with_the_defaults_missed(lending):
    rows = reported(lending)
    before, after = MODEL.predict_proba(rows[INPUTS])[:, 1] >= 0.2, predict(lending.model, rows)
    assert lending.outcome == "fixed" and methods(lending) == {"reweigh", "remove"}
    assert after.mean() == pytest.approx(before.mean(), abs=0.035)
    caught = [f"{flagged[rows['default'] == 1].mean():.0%}" for flagged in (before, after)]
    assert f"falls from {caught[0]} to {caught[1]}" in lending.summary.partition(". ")[0]
    assert "+" not in lending.summary.partition("The remedy")[0].replace(" to +", "")
    assert "--methods" in lending.to_dict()["skipped"]["thresholds"]


def test_the_page_leads_with_the_loss_and_the_saved_model_keeps_the_operating_point(lending, tmp_path):
    page = lending.save(tmp_path).read_text()
    assert page.index("the share found falls") < page.index("The remedy")
    assert (predict(load(tmp_path / "mitigated.skops"), TEST) == predict(lending.model, TEST)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"model": MODEL, "threshold": 0.2},
        {"model": MODEL, "top": 1500},
        {"model": FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(TRAIN[INPUTS], TRAIN["default"])},
    ],
)
def test_every_remedy_flags_about_as_many(options):
    done = fourfold.mitigate(TEST, train=TRAIN, methods="thresholds,remove,repair", **ROLES | options)
    wanted = 0.3 if "top" in options else (MODEL.predict_proba(TEST[INPUTS])[:, 1] >= 0.2).mean()
    assert methods(done) == {"thresholds", "remove", "repair"} and done.chosen
    for model in done.models.values():
        assert predict(model, TEST).mean() == pytest.approx(wanted, abs=0.03)


def test_no_remedy_reads_a_protected_input_under_a_policy_that_extends_hiring(tmp_path):
    (policy := tmp_path / "ours.toml").write_text('extends = "hiring"\n')
    model = LogisticRegression().fit(TRAIN[["debt", "race"]], TRAIN["default"])
    roles = ROLES | {"target": "four_fifths_ratio:race", "threshold": 0.2, "policy": policy}
    done = fourfold.mitigate(TEST, model=model, train=TRAIN, **roles)
    assert methods(done) == {"reweigh", "remove"} and done.outcome == "fixed"
    for candidate in done.models.values():
        assert (candidate.predict(TEST.assign(race=0)) == candidate.predict(TEST.assign(race=1))).all()


def test_a_remedy_that_loses_most_of_the_models_worth_is_not_chosen():
    def weak(inputs, labels):
        return lambda frame: 1 / (1 + np.exp(-0.25 * frame["debt"] - np.sin(1e4 * frame["district"])))

    options = {"trainer": weak, "methods": "reweigh", "threshold": 0.2}
    done = fourfold.mitigate(TEST, model=MODEL, train=TRAIN, **options | ROLES)
    first = done.to_dict()["candidates"][0]
    assert first["balanced_accuracy"]["low"] > 0.5 and first["target_when_choosing"] == "pass"
    assert (done.outcome, done.model) == ("not_fixed", None) and "guessing" in first["objection"]


def decided(truth, decisions, persons=None):
    persons = np.arange(len(truth)) if persons is None else persons
    return LabelledDecisions(("0", "1"), truth, decisions, np.ones(len(truth)), persons, decisions == 1, None, None)


def test_a_model_without_scores_that_flags_far_fewer_is_ruled_out():
    truth = np.repeat([1, 0], [200, 800])
    original, as_many, fewer = (np.isin(np.arange(1000), rows) * 1 for rows in (range(400), range(9, 409), range(170)))
    assert objection(decided(truth, original), decided(truth, as_many)) is None
    assert "17.0% of people" in objection(decided(truth, original), decided(truth, fewer))


def test_copies_of_a_persons_row_do_not_narrow_the_cost():
    truth, before, after = np.random.default_rng(0).integers(0, 2, (3, 300))

    def interval(copies):
        rows = np.arange(300).repeat(copies)
        sides = (decided(truth[rows], each[rows], rows) for each in (before, after))
        return accuracy_change(*sides, np.ones(len(rows), bool)).interval(0.05)

    gained = (after == truth) * 1 - (before == truth)
    assert interval(8) == pytest.approx(interval(1))
    assert interval(1).high - gained.mean() == pytest.approx(1.968 * gained.std(ddof=1) / 300**0.5, rel=1e-3)


def visits():
    return TEST[:1000].assign(customer_id=np.arange(1000)).loc[np.arange(1000).repeat(4)].reset_index(drop=True)


def test_a_persons_rows_stay_in_one_half():
    table = visits()
    options = {"threshold": 0.2, "person": "customer_id", "methods": "remove"}
    done = fourfold.mitigate(table, model=MODEL, train=TRAIN, **options | ROLES)
    assert set(reported(done, table)["customer_id"].value_counts()) == {4}


@pytest.mark.parametrize(
    ("table", "threshold", "option"), [(visits(), 0.2, "--person"), (TEST[TEST.debt < 0.3], None, "--threshold")]
)
def test_an_open_premise_is_asked_before_anything_is_tried(table, threshold, option):
    with pytest.raises(fourfold.InputError, match=f"question is open.*{option}"):
        fourfold.mitigate(table, model=MODEL, train=TRAIN, threshold=threshold, **ROLES)


def test_saved_thresholds_know_a_group_by_each_of_its_spellings():
    def spelled(table):
        names = np.where(table["race"] == 1, np.where(table.index % 3, "Black", "Blk"), "White")
        return table.assign(race=names)

    options = {"threshold": 0.2, "methods": "thresholds", "merge": {"Blk": "Black"}}
    done = fourfold.mitigate(spelled(TEST), model=MODEL, train=spelled(TRAIN), **options | ROLES)
    model = done.models["thresholds-3"]
    assert (model.predict(TEST.assign(race="Blk")) == model.predict(TEST.assign(race="Black"))).all()
