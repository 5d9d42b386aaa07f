"""A difference between the training and the audited rows is no leak, and hides none."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

import fourfold

INPUTS = list("abcde")


def rows(seed, shift=0.0, size=1200, only_in=None):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size, 5)), columns=INPUTS)
    table["site"] = rng.choice(["north", "south"], size, p=[0.8, 0.2])
    table["a"] += shift * (1 if only_in is None else table["site"] == only_in)
    return table.assign(y=(table["a"] / 2 + table["b"] + rng.logistic(size=size) > 0).astype(int))


def audit(model, audited):
    train = rows(0)
    model.fit(train[INPUTS], train["y"])
    done = fourfold.audit(
        audited, model=model, train=train, label="y", protected="site", only="privacy.membership", effort="quick"
    ).to_dict()
    [premise] = [own for own in done["premises"] if own["id"] == "one_pool"]
    return done, premise


def test_a_shifted_input_is_a_question_and_no_failure():
    done, premise = audit(LogisticRegression(), rows(1, shift=3.5))
    assert (done["verdict"], premise["status"]) == ("inconclusive", "open")
    assert any(found["awaits"] == ["one_pool"] and found["value"] > 0.7 for found in done["findings"])


def test_a_shift_in_one_group_fails_nothing():
    done, _ = audit(LogisticRegression(), rows(1, shift=6, only_in="south"))
    assert done["verdict"] != "fail"
    by_group = [found for found in done["findings"] if found["group"] and found["value"] is not None]
    assert all("one_pool" in found["alternatives"] for found in by_group)


def test_rows_that_hardly_overlap_earn_no_pass():
    done, premise = audit(LogisticRegression(), rows(1).assign(e=lambda table: table["e"] + 4))
    assert (done["verdict"], premise["status"]) == ("inconclusive", "open")


def test_one_pool_is_tested_and_passes():
    done, premise = audit(LogisticRegression(), rows(1))
    assert (done["verdict"], premise["status"]) == ("pass", "tested")


def test_a_model_that_memorises_fails_under_a_mild_shift():
    done, premise = audit(ExtraTreesClassifier(10, random_state=0), rows(1, shift=0.8))
    assert (done["verdict"], premise["status"]) == ("fail", "immaterial")
