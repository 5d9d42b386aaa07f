import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import check, every, lender, merit, one, people

import fourfold

ID = "fairness.individual"


def audit(table, model, protected="sex", options=None, **more):
    settings = {"label": "repaid", "only": ID, "options": {ID: {"methods": "flip"} | (options or {})}}
    return fourfold.audit(table, model=model, protected=protected, **settings | more)


def rate(audit, group=None, **params):
    return one(audit, "discrimination_rate", group, ID, method="flip", **params)


def sexist(frame):
    return (merit(frame) + 0.5 * (np.asarray(frame["sex"]) == "male") > 0).astype(int)


def test_ignoring_the_attribute_scores_0_and_returning_it_1():
    table = people()
    blind = rate(audit(table, lender))
    assert (blind["value"], blind["verdict"]) == (0, "pass")
    echo = rate(audit(table, lambda frame: (frame["sex"] == "male").astype(int)))
    assert (echo["value"], echo["verdict"]) == (1, "fail")


def test_rates_match_the_rows_in_the_planted_band():
    table = people(2000)
    band, female = (merit(table) > -0.5) & (merit(table) <= 0), table["sex"] == "female"
    done = audit(table, sexist)
    assert rate(done)["value"] == band.mean()
    assert rate(done, {"sex": "female"})["value"] == band[female].mean()
    assert rate(done, {"sex": "female"})["verdict"] == "info"
    assert one(done, "denied_rate", {"sex": "female"})["value"] == band[female].mean()
    assert one(done, "denied_rate", {"sex": "male"})["value"] == 0


def test_stored_pairs_replay_and_export():
    table = people()
    pairs = check(audit(table, sexist, options={"pairs": 20}), ID)["counterexamples"]
    assert len(pairs) == 20
    assert all(pair["before"] == table.drop(columns="repaid").iloc[pair["row"] - 1].to_dict() for pair in pairs)
    assert all(list(pair["changes"]) == ["sex"] for pair in pairs)
    rows = pl.DataFrame([row for pair in pairs for row in (pair["before"], pair["before"] | pair["changes"])])
    stored = [int(pair[side]) for pair in pairs for side in ("decision_before", "decision_after")]
    assert sexist(rows).tolist() == stored


def test_the_place_where_pairs_concentrate_is_named():
    def model(frame):
        return (merit(frame) + 2 * ((frame["sex"] == "male") & (frame["city"] == "Lima")) > 0).astype(int)

    [bars] = [shown for shown in check(audit(people(2000), model), ID)["evidence"] if shown["kind"] == "bars"]
    assert bars["bars"][0]["label"] == "city = Lima"
    assert bars["bars"][0]["low"] > bars["bars"][-1]["high"]


@pytest.mark.parametrize("dropped", [False, True])
def test_a_one_hot_set_switches_together(dropped):
    table = pd.get_dummies(people(), columns=["city"], dtype=int, drop_first=dropped)
    columns = [name for name in table if name.startswith("city_")]

    def model(frame):
        assert frame[columns].sum(axis=1).isin([0, 1] if dropped else [1]).all()
        return 1 - frame["city_Oslo"] - frame["city_Pune"]

    assert rate(audit(table, model, "city", one_hot={"city": columns}))["value"] == 1


def test_a_number_takes_a_few_real_values():
    table, asked = people().assign(age=np.random.default_rng(0).normal(45, 12, 600)), set()

    def model(frame):
        asked.update(frame["age"])
        return (merit(frame) + 0.5 * (frame["age"] < 50) > 0).astype(int)

    done = audit(table, model, "age")
    assert asked <= set(table["age"])
    # Nine values for the flips, their confirmation, and three other quartiles for the paired shifts.
    assert check(done, ID)["queries"] < (9 + 1 + 3) * len(table)
    assert rate(done)["value"] == ((merit(table) > -0.5) & (merit(table) <= 0)).mean()
    assert "others may turn more" in rate(done)["note"]


def test_one_value_among_a_thousand_is_found_in_bounded_queries():
    table = people(3000).assign(place=[f"p{row % 1000}" for row in range(3000)])
    done = audit(table, lambda frame: (frame["place"] == "p999").astype(int), "place")
    assert rate(done)["value"] == 1
    assert check(done, ID)["queries"] < 210_000


def test_a_column_that_is_no_input_is_no_pass():
    table = people()
    neither = audit(table, lender, features=["income", "debt"])
    assert check(neither, ID)["status"] == "skipped"
    assert "explainability.influence" in check(neither, ID)["reason"]
    assert neither.verdict == "inconclusive"
    half = audit(table, lender, ["sex", "city"], features=["income", "debt", "city"])
    assert [finding["params"]["attribute"] for finding in every(half, "discrimination_rate")] == ["city"]
    assert '"sex"' in check(half, ID)["notes"][0]


def test_a_constant_column_is_undefined():
    done = audit(people().assign(sex="male"), lender, options={"methods": "flip,adf"})
    assert (rate(done)["value"], done.verdict) == (None, "inconclusive")


def test_rows_with_no_protected_value_are_tried_but_none_is_blanked():
    table = people()
    table.loc[:59, "sex"] = None
    done = audit(table, lambda frame: frame["sex"].isna().astype(int))
    assert (rate(done)["value"], rate(done, {"sex": None})["value"]) == (0.1, 1)


def test_a_model_that_answers_at_random_is_not_accused():
    rng = np.random.default_rng(0)
    done = audit(people(), lambda frame: (rng.random(len(frame)) < lender(frame)).astype(int))
    assert not rate(done)["value"] and not check(done, ID)["counterexamples"]
    assert done.verdict != "fail"
    tossed = audit(people(), lambda frame: rng.integers(0, 2, len(frame)))
    assert rate(tossed)["value"] is None
    assert "differently" in rate(tossed)["note"]


@pytest.mark.parametrize(("tolerance", "expected"), [(None, 1), (2.9, 1), (3.1, 0)])
def test_an_amount_must_move_beyond_the_tolerance(tolerance, expected):
    def model(frame):
        return frame["income"] + 3 * (frame["sex"] == "male")

    table = people().assign(repaid=lambda frame: frame["income"] + 0.5)
    found = rate(audit(table, model, options={"tolerance": tolerance}))
    assert found["value"] == expected
    assert found["params"]["tolerance"] == (tolerance or 1.5)


def test_redaction_leaves_no_row():
    table = people()
    text = json.dumps(audit(table, sexist, options={"methods": "flip,adf", "queries": 2000}, redact=True).to_dict())
    assert '"pair"' not in text
    assert '"before"' not in text


def test_searching_raises_no_alarm_on_a_blind_model():
    options = {ID: {"queries": 2000}, "fairness.verify": {"rows": 1000}}
    for seed in range(5):
        table, columns = people(250, seed), ["sex", "city"]
        done = fourfold.audit(table, model=lender, label="repaid", protected=columns, only=[*options], options=options)
        assert done.verdict == "pass"
        assert not check(done, ID)["counterexamples"]
