"""Predictions in other units than the truth."""

import numpy as np
import pandas as pd
from planted import groups, premise

RNG = np.random.default_rng(0)
IS_FEMALE = RNG.random(2000) < 0.3
LOG_WAGE = 6.3 - 0.4 * IS_FEMALE + RNG.normal(0, 0.3, 2000)
WAGES = pd.DataFrame({"sex": np.where(IS_FEMALE, "female", "male"), "predicted": LOG_WAGE})
WAGES["wage"] = np.exp(LOG_WAGE + RNG.normal(0, 0.2, 2000))


def verdicts(audit):
    return dict(audit.findings.filter(audit.findings["verdict"] != "info").select("metric", "verdict").rows())


def test_errors_of_a_logarithm_against_a_wage_fail_nothing_and_blame_no_one():
    audit = groups(WAGES, decision="predicted", label="wage")
    assert "in the units of" in premise(audit, "decides")["question"]
    assert verdicts(audit) == {"standardized_prediction_difference": "fail", "mae_ratio": "inconclusive"}
    assert "sex = male, which" not in audit.to_dict()["pillars"]["fairness"]["score_of"]
    assert "too low" not in audit.summary


def test_following_the_advice_closes_the_question():
    audit = groups(WAGES.assign(wage=np.log(WAGES["wage"])), decision="predicted", label="wage")
    assert premise(audit, "decides")["status"] == "tested"
