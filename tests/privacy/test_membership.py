import numpy as np
import pytest
from common import fit, forest
from planted import check, every, lender, one, people
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import fourfold


def attack(model, train, test, label="repaid", **options):
    options = {"privacy.membership": options}
    return fourfold.audit(
        test, model=model, train=train, label=label, only="privacy.membership", options=options
    ).to_dict()


def noisy(seed, rows=1500):
    return people(rows, seed, noise=3)


def test_a_memorising_model_fails_and_a_constant_one_passes():
    train, test = noisy(0), noisy(1)
    assert attack(fit(DecisionTreeClassifier(), train, "repaid"), train, test)["verdict"] == "fail"
    constant = attack(lambda frame: np.full(len(frame), 0.6), train, test)
    assert constant["verdict"] == "pass" and one(constant, "auc", attack="loss")["value"] == pytest.approx(0.5)


def test_the_loss_attack_equals_an_auc_worked_out_directly():
    train, test = (noisy(seed).groupby("repaid").head(300) for seed in (0, 1))
    model = forest(train, "repaid")
    chances = [
        model.predict_proba(side.drop(columns="repaid"))[np.arange(600), side["repaid"]] for side in (train, test)
    ]
    expected = roc_auc_score(np.arange(1200) < 600, np.concatenate(chances).round(9))
    assert one(attack(model, train, test), "auc", attack="loss")["value"] == pytest.approx(expected, abs=1e-3)


def test_the_attack_model_is_not_scored_on_rows_it_was_fitted_to():
    found = [
        one(
            attack(lender, noisy(seed, 200), noisy(seed + 50, 200), methods="attack_model"),
            "auc",
            attack="attack_model",
        )
        for seed in range(20)
    ]
    assert np.mean([finding["value"] for finding in found]) == pytest.approx(0.5, abs=0.025)
    assert sum(finding["low"] <= 0.5 <= finding["high"] for finding in found) >= 18


def test_a_rebalanced_training_set_is_no_leak():
    train = noisy(0, 6000).query("repaid == 1 or debt % 4 == 0")
    audit = attack(lambda frame: np.full(len(frame), 0.8), train, noisy(1, 4000))
    assert audit["verdict"] == "pass"


def test_too_few_records_for_a_low_false_positive_rate():
    audit = attack(lender, noisy(0, 60), noisy(1, 60))
    assert all(f["value"] is None and "too few" in f["note"] for f in every(audit, "tpr_at_1pct_fpr"))
    assert audit["verdict"] == "inconclusive"


def test_training_rows_among_the_audited_ones_are_noticed():
    import pandas as pd

    train = noisy(0)
    model = forest(train, "repaid")
    assert check(attack(model, train, train), "privacy.membership")["status"] == "skipped"
    audit = attack(model, train, pd.concat([noisy(1, 500), train[:300]]))
    assert "300 of 800" in audit["warnings"][0]


def test_on_adult_a_grown_forest_and_logistic_regression_are_told_apart(adult):
    train, test = adult[0][:8000], adult[1]
    leaky, tight = (
        attack(model, train, test, "income")
        for model in (forest(train, "income"), fit(LogisticRegression(), train, "income"))
    )
    assert (leaky["verdict"], tight["verdict"]) == ("fail", "pass")
    assert min(f["low"] for f in every(leaky, "auc", attack="loss")) > max(f["high"] for f in every(tight, "auc"))
