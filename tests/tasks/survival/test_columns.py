"""Files as people keep them: each gives the clean file's result, a question, or an error that names the cause."""

import sqlite3
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from following import HORIZON, audit, patients
from planted import every, one, premise, values

from fourfold import InputError

TABLE = patients(800)
DIED = TABLE["died"] == 1


def overall(data, **options):
    return audit(data, **{"only": "performance", "protected": None} | options)


@cache
def clean():
    return values(overall(TABLE))


def questions(result):
    return [each["id"] for each in result.to_dict()["premises"] if each["status"] == "open"]


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("status", TABLE["died"] + 1, {}),
        ("event", DIED, {}),
        ("event", np.where(DIED, "Yes", np.where(TABLE["noise"] > 0, "no", "N")), {}),
        ("status", np.where(DIED, "Dead", np.where(TABLE["noise"] > 0, "Alive", "Censored")), {}),
        ("status", pd.Categorical(np.where(DIED, "1:DECEASED", "0:LIVING")), {}),
        ("status", np.where(DIED, "relapse", "no relapse"), {}),
        ("censored", 1 - TABLE["died"], {}),
        ("status", 2 - TABLE["died"], {"positive": 1}),
        ("status", np.where(DIED, np.where(TABLE["noise"] > 0, "A", "B"), "C"), {"positive": "A,B", "censored": "C"}),
        ("status", np.where(DIED, "left", "here"), {"censored": "here"}),
    ],
)
def test_any_coding_of_the_event_gives_the_clean_result(column, cells, options):
    result = overall(TABLE.drop(columns="died").assign(**{column: cells}), label=column, **options)
    assert values(result) == pytest.approx(clean())
    assert questions(result) == []


@pytest.mark.parametrize(
    ("column", "cells"), [("status", 2 - TABLE["died"]), ("cens", TABLE["died"]), ("status", 1 - TABLE["died"])]
)
def test_a_coding_that_goes_against_its_convention_is_asked_about(column, cells):
    result = overall(TABLE.assign(**{column: cells}), label=column)
    assert "event_coding" in questions(result) and result.verdict == "inconclusive"
    assert "--positive" in premise(result, "event_coding")["answer"]


def test_a_third_value_must_be_explained_and_a_competing_event_lowers_the_risk():
    table = TABLE.assign(died=np.where(~DIED & (TABLE["noise"] > 0), 2, TABLE["died"]))
    with pytest.raises(InputError, match="may be a competing event"):
        overall(table)
    with pytest.raises(InputError, match='nothing says what "2" stands for'):
        overall(table, positive=1)
    assert values(overall(table, censored=2)) == pytest.approx(clean())
    competing = one(overall(table, competing=2), "observed_risk")["value"]
    assert (DIED & (TABLE["days"] <= HORIZON)).mean() < competing < one(overall(TABLE), "observed_risk")["value"] - 0.01


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("surv_prob", 1 - TABLE["risk"], {}),
        ("p", 1 - TABLE["risk"], {"score_scale": "survival"}),
        ("p", 1 - TABLE["risk"], {"score_order": "lower"}),
        ("survival_pct", 100 - 100 * TABLE["risk"], {}),
        ("risk_score", 100 * TABLE["risk"], {}),
        ("p", 100 * TABLE["risk"], {"score_scale": "percent"}),
    ],
)
def test_any_scale_of_a_probability_gives_the_clean_result(column, cells, options):
    result = overall(TABLE.assign(**{column: cells}), score=column, **options)
    assert values(result) == pytest.approx(clean())
    assert questions(result) == [] and premise(result, "score_scale")["stated"]


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("lp", TABLE["marker"], {}),
        ("median_days", 1400 * np.exp(-TABLE["marker"]), {}),
        ("p", -TABLE["marker"], {"score_scale": "time"}),
        ("p", TABLE["risk"], {"score_scale": "points"}),
    ],
)
def test_a_ranking_or_a_time_has_the_concordance_and_no_calibration(column, cells, options):
    result = overall(TABLE.assign(**{column: cells}), score=column, **options)
    assert one(result, "concordance")["value"] == pytest.approx(one(overall(TABLE), "concordance")["value"])
    assert every(result, "observed_over_expected") == [] and questions(result) == []


@pytest.mark.parametrize(
    ("column", "cells", "options", "question"),
    [
        ("p", 1 - TABLE["risk"], {}, "score_direction"),
        ("p", 1400 * np.exp(-TABLE["marker"]), {}, "score_direction"),
        ("risk", np.exp(TABLE["marker"]), {}, "score_scale"),
        ("p", 100 * TABLE["risk"], {"policy": "clinical"}, "score_scale"),
        ("p", TABLE["risk"] / 20, {}, "score_scale"),
        ("p", TABLE["noise"], {}, "decides"),
        ("p", TABLE["risk"].mask(TABLE["noise"] > 1), {}, "missing_scores"),
        ("p", TABLE["marker"], {"horizon": 60}, "horizon"),
    ],
)
def test_a_doubtful_score_or_horizon_is_asked_about(column, cells, options, question):
    result = overall(TABLE.assign(**{column: cells}), score=column, **options)
    assert questions(result) == [question] and result.verdict == "inconclusive"


def test_a_horizon_in_years_beside_days_cannot_fail_until_the_unit_is_given():
    table = patients(4000)
    assert overall(table, horizon=10).verdict == "inconclusive"
    assert "horizon" in questions(overall(table, horizon=10))
    assert overall(table, horizon=10, duration_unit="days", score_scale="risk").verdict == "fail"


def test_a_threshold_on_percentages_may_be_in_percent():
    in_percent = TABLE.assign(risk=100 * TABLE["risk"])
    expected = values(audit(TABLE, threshold=0.4))
    assert values(audit(in_percent, threshold=40)) == pytest.approx(expected)


def test_placeholders_and_blanks_are_left_out_and_counted():
    spoilt = pd.concat([TABLE, TABLE[:3].assign(risk=-999), TABLE[:2].assign(days=np.nan), TABLE[:2].assign(died=None)])
    result = overall(spoilt.astype({"died": float}), score_scale="risk")
    assert values(result) == pytest.approx(clean())
    assert sorted(rows["count"] for rows in result.to_dict()["data"]["reading"]["left_out"])[-1] == 4


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"days": TABLE["days"] - 20}, {}, r"is negative in \d+ of its rows"),
        ({}, {"horizon": 50_000}, "nobody was followed to the horizon"),
        ({}, {"horizon": TABLE["days"].max() - 1}, "too few people were followed"),
        ({}, {"horizon": 0.5}, "nobody had the event by the horizon"),
        ({}, {"horizon": "5 years"}, "plain number in the units of the durations"),
        ({}, {"horizon": 0}, "greater than 0"),
        ({}, {"horizon": None}, r"needs the time by which the risk is stated \(--horizon\)"),
        ({"days": TABLE["days"].where(DIED)}, {}, "rows without the event, and leaving those out"),
        ({"days": TABLE["days"].where(DIED, 99999)}, {}, "holds 99999, far from its other values"),
        ({"days": pd.to_timedelta(TABLE["days"], "D")}, {}, "dates or time spans"),
        ({"days": "long"}, {}, "it must hold numbers"),
        ({"stop": TABLE["days"], "start": TABLE["days"] // 2}, {"duration": "stop"}, "ends of intervals"),
        ({"age_entry": np.floor(TABLE["days"] * TABLE["risk"])}, {}, '"age_entry" and "days" look like the ends'),
        ({"days": TABLE["days"].astype(str) + np.where(DIED, "", "+")}, {}, "marks the censored with a plus"),
        ({"days": TABLE["days"].astype(str) + " days"}, {}, "has its unit in the cells"),
        ({"days": TABLE["days"].clip(upper=365)}, {"horizon": 365.25}, "ends at 365;"),
        ({}, {"censoring": "none"}, "last seen before the horizon"),
        ({}, {"controls": "noise"}, "give the cut-off with --threshold or --top"),
        ({}, {"label": "days", "duration": "died"}, "give the times with --duration"),
        ({}, {"duration": "died"}, "has another role too"),
        ({"died": TABLE["died"].where(DIED)}, {}, "and blanks; write 0"),
        ({"died": 0}, {}, 'holds only "0"'),
        ({"died": np.where(DIED, "A", "B")}, {}, "say which is the event"),
        ({}, {"positive": 1, "censored": 1}, "named by two"),
        ({}, {"competing": 7}, r"\(--competing\) is no value of --label"),
        ({}, {"score": "marker", "score_scale": "risk"}, "does not lie between 0 and 1"),
        ({}, {"threshold": 20}, "give a threshold in that range"),
        ({}, {"decision": "noise"}, "--decision does not apply"),
    ],
)
def test_bad_input_is_refused_by_its_cause(changes, options, message):
    with pytest.raises(InputError, match=message):
        overall(TABLE.assign(**changes), **options)


def test_a_column_that_is_only_named_like_an_entry_is_left_alone():
    table = TABLE.assign(entry_year=2010 + DIED, entry=1 - TABLE["died"], chemo_start=TABLE["days"] // 2)
    assert values(overall(table)) == pytest.approx(clean())


def test_a_table_of_events_alone_is_asked_about_unless_its_risks_come_true():
    asked = overall(TABLE[DIED])
    assert questions(asked) == ["whole_cohort"] and asked.verdict == "inconclusive"
    assert overall(TABLE[DIED], censoring="none").verdict == "fail"
    assert overall(patients(stays=(1e12, 1e12))).verdict == "pass"


def test_files_frames_values_and_databases_agree(tmp_path):
    table = TABLE.assign(died=np.where(DIED, "Dead", "Alive"), risk=1 - TABLE["risk"])
    table.to_csv(tmp_path / "patients.csv", index=False, sep=";", decimal=",")
    with sqlite3.connect(tmp_path / "patients.db") as connection:
        table.to_sql("patients", connection, index=False)
    beside = {"label": TABLE["died"].to_numpy(), "duration": TABLE["days"].to_numpy()}
    for data, options in [
        (tmp_path / "patients.csv", {}),
        (pl.from_pandas(table), {}),
        (table[["risk"]], beside),
        (f"sqlite:///{tmp_path}/patients.db", {"table": "patients"}),
    ]:
        assert values(overall(data, score_scale="survival", **options)) == pytest.approx(clean())
