import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

import fourfold

OPTIONS = {"explainability.local": {"methods": "lime", "samples": 500, "draws": 8}}


def people(width=8, count=600, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, width))).add_prefix("x")


def logits(rows):
    return rows.to_numpy() @ (0.8 ** np.arange(rows.shape[1])) - 1


def jagged(rows):
    return logits(rows) + np.sin(1e4 * rows.to_numpy().sum(axis=1))


def audit(rows, model, options=OPTIONS, **settings):
    record = fourfold.audit(rows, model=model, only="explainability.local", options=options, **settings).to_dict()
    return record["pillars"]["explainability"]["verdict"], {f["metric"]: f for f in record["findings"]}


@pytest.mark.parametrize(
    ("link", "settings"),
    [
        (expit, {}),
        (lambda values: (values > 0).astype(int), {}),
        (lambda values: 50 * values, {"task": "regression"}),
        (np.exp, {"task": "regression"}),
    ],
    ids=["probabilities", "labels", "amounts", "log link"],
)
def test_an_erratic_model_has_no_stable_reasons_and_its_smooth_twin_has(link, settings):
    assert audit(people(), lambda rows: link(logits(rows)), **settings)[0] == "pass"
    verdict, found = audit(people(), lambda rows: link(jagged(rows)), **settings)
    assert (verdict, found["reason_stability"]["verdict"]) == ("fail", "fail")
    assert found["best_faithfulness_gain"]["verdict"] == "pass"


def test_the_cut_off_has_no_say():
    one, other = (audit(people(), lambda rows: expit(logits(rows)), threshold=cut)[1] for cut in (0.5, 0.2))
    for metric in ("reason_stability", "reason_coverage"):
        assert one[metric]["value"] == pytest.approx(other[metric]["value"])


def test_a_forest_that_has_learnt_noise_fails():
    train = people(seed=1)
    outcomes = np.random.default_rng(0).random(len(train)) < expit(0.5 * logits(train))
    assert audit(people(), RandomForestClassifier(20, random_state=0).fit(train, outcomes))[0] == "fail"


def test_coverage_of_equal_flags_is_four_over_their_number():
    # Every flag is half a unit from its mean, so the luck of the draws alone tells their effects apart.
    options = {"explainability.local": OPTIONS["explainability.local"] | {"rows": 30, "draws": 400}}
    found = audit((people(10, 2000) > 0) * 1.5, lambda rows: rows.sum(axis=1).to_numpy(), options, task="regression")[1]
    assert found["reason_coverage"]["value"] == pytest.approx(0.4, abs=0.03)
    assert found["reason_stability"]["value"] > 0.95


def test_a_score_spread_evenly_over_hundreds_of_inputs_has_no_principal_reasons():
    options = {"explainability.local": OPTIONS["explainability.local"] | {"rows": 30}}
    found = audit(people(200, 200), lambda rows: rows.sum(axis=1).to_numpy(), options, task="regression")[1]
    assert (found["reason_coverage"]["verdict"], found["reason_stability"]["verdict"]) == ("fail", "pass")
