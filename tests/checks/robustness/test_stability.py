import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import fourfold
from fourfold.checks.robustness.stability import mean_differences, relative_movement

CHECK = "robustness.stability"
COLUMNS = list("abcdef")


def people(count=1000, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, len(COLUMNS))), columns=COLUMNS)
    return rows.assign(y=(rng.random(count) < smooth(rows)).astype(int))


def smooth(rows):
    return expit(0.5 * rows[COLUMNS].sum(axis=1).to_numpy() - 1.7)


def jagged(rows):
    return expit(0.5 * rows[COLUMNS].sum(axis=1).to_numpy() - 1.7 + 0.7 * np.sin(500 * rows.a.to_numpy()))


def audit(rows, model, only=CHECK, **settings):
    record = fourfold.audit(rows, model=model, only=only, **settings).to_dict()
    return record["pillars"]["robustness"]["verdict"], {f["metric"]: f for f in record["findings"]}, record


def test_mean_differences_match_all_pairs():
    values = np.random.default_rng(0).integers(5, size=40) + 1e9
    assert mean_differences(values) == pytest.approx(np.abs(values[:, None] - values).mean(axis=1))


def test_a_logistic_regression_passes_at_either_cut_off_though_its_certificate_follows_the_cut_off():
    rows = people()
    model = LogisticRegression().fit(rows[COLUMNS], rows.y)
    retained = []
    for threshold in (0.5, 0.2):
        only = [CHECK, "robustness.certify"]
        options = {"robustness.certify": {"epsilon": 0.05}}
        verdict, found, _ = audit(rows, model, only, label="y", threshold=threshold, options=options)
        assert verdict == "pass" and found["backtracking"]["value"] == pytest.approx(0, abs=1e-9)
        retained.append(found["retained"]["value"])
    assert retained[0] > 0.8 > retained[1]


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_a_fully_grown_forest_fails_at_either_cut_off(threshold):
    train = people(seed=1)
    model = RandomForestClassifier(30, random_state=0).fit(train[COLUMNS], train.y)
    assert audit(people(300), model, label="y", threshold=threshold)[0] == "fail"


@pytest.mark.parametrize(
    ("wrap", "settings"),
    [
        (lambda scores: scores, {}),
        (lambda scores: (scores > 0.2).astype(int), {}),
        (lambda scores: 1e6 + 300 * scores, {"task": "regression"}),
        (lambda scores: np.column_stack([scores, 0.6 * (1 - scores), 0.4 * (1 - scores)]), {"classes": list("pqr")}),
    ],
    ids=["probabilities", "labels", "amounts", "three classes"],
)
def test_a_jagged_black_box_fails_and_its_smooth_twin_passes(wrap, settings):
    rows = people()[COLUMNS]
    assert audit(rows, lambda asked: wrap(smooth(asked)), **settings)[0] == "pass"
    verdict, _, record = audit(rows, lambda asked: wrap(jagged(asked)), **settings)
    [run] = [run for run in record["checks"] if run["id"] == CHECK]
    assert verdict == "fail" and [bar["label"] for bar in run["evidence"][-1]["bars"]] == ["a"]


def test_the_shift_of_one_uniform_column_has_its_closed_form():
    # A move is uniform within 5% of the spread, 0.98, so its mean size is 0.0245. Two rows differ by a third.
    rows = pd.DataFrame({"a": np.random.default_rng(0).random(5000)})
    found = audit(rows, lambda asked: 7 * asked.a.to_numpy(), task="regression")[1]
    assert found["score_shift"]["value"] == pytest.approx(0.0245 * 3, rel=0.05)


def test_leaning_on_the_difference_of_collinear_columns_fails():
    rows = people()[["a", "b"]].assign(b=lambda rows: rows.a + 0.1 * rows.b)
    verdict, found, _ = audit(rows, lambda asked: expit(10 * (asked.a - asked.b).to_numpy()))
    assert (verdict, found["score_shift"]["verdict"], found["backtracking"]["verdict"]) == ("fail", "fail", "pass")


def test_an_immutable_column_is_left_alone():
    options = {"robustness.attack": {"immutable": "a"}}
    assert audit(people()[COLUMNS], jagged, options=options)[0] == "pass"


def test_a_random_model_does_not_fail_by_its_noise():
    rng = np.random.default_rng(0)

    def model(asked):
        return (smooth(asked) + rng.normal(0, 0.03, len(asked))).clip(0, 1)

    backtracking = audit(people(200)[COLUMNS], model)[1]["backtracking"]
    assert backtracking["low"] == 0 and backtracking["verdict"] != "fail"


def test_a_constant_model_does_not_pass():
    assert audit(people(100)[COLUMNS], lambda asked: np.full(len(asked), 0.3))[0] == "inconclusive"


@pytest.mark.parametrize("rate", [0.002, 0.02])
def test_the_interval_holds_where_few_labels_change(rate):
    rng = np.random.default_rng(0)
    held = []
    for _ in range(300):
        labels = np.eye(2)[(rng.random(500) < 0.1).astype(int)]
        _, low, high = relative_movement(2.0 * (rng.random(500) < rate), labels).interval(0.05)
        held.append(low <= rate / (2 * 0.1 * 0.9) <= high)
    assert np.mean(held) >= 0.92


def test_attacks_are_gated_where_stability_was_not_measured_and_by_the_adversarial_policy():
    rows = people(600)
    model = LogisticRegression().fit(rows[COLUMNS], rows.y)
    settings = {"label": "y", "threshold": 0.2}
    assert audit(rows, model, "robustness.certify", **settings)[0] == "fail"
    assert audit(rows, model, [CHECK, "robustness.certify"], policy="adversarial", **settings)[0] == "fail"


def test_the_one_jagged_column_of_a_wide_table_with_few_rows_is_not_passed_over():
    rows = pd.DataFrame(np.random.default_rng(0).random((20, 100))).add_prefix("x")

    def model(frame):
        return 3 * frame.x0.to_numpy() + 0.22 * np.sin(42 * frame.x99.to_numpy())

    for seed in range(4):
        found = audit(rows, model, task="regression", seed=seed)[1]["backtracking"]
        assert found["value"] > 0.1 and found["verdict"] != "pass"
