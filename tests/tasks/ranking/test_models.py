import numpy as np
import pandas as pd
import pytest
from ranked_lists import audit, findings, interval, log, one
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import fourfold
from fourfold.runner import prepare

INPUTS = ["skill", "tenure", "is_woman"]
INDIVIDUAL = {"only": "fairness.individual", "protected": "is_woman"}


def applicants(queries, seed):
    table = log(queries, seed=seed)
    tenure = np.random.default_rng([seed, 1]).normal(size=len(table))
    table = table.assign(skill=table.score, tenure=tenure, is_woman=(table.sex == "F").astype(int))
    return table[["vacancy", "relevant", *INPUTS]]


TRAIN, TEST = applicants(60, 1), applicants(100, 2)


def fair(rows):
    return rows["skill"] + 0.1 * rows["tenure"]


def penalising(rows):
    return fair(rows) - 0.5 * rows["is_woman"]


def boosted(library, **options):
    if library == "lightgbm":
        model = pytest.importorskip("lightgbm").LGBMRanker(n_jobs=1, verbose=-1, **options)
    else:
        model = pytest.importorskip("xgboost").XGBRanker(n_jobs=1, **options)
    return model.fit(TRAIN[INPUTS], TRAIN.relevant, group=np.bincount(TRAIN.vacancy))


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "lightgbm file", "xgboost file", "proba", "margin", "value"])
def test_a_model_gives_what_a_log_of_its_scores_gives(kind, tmp_path):
    if kind in ("proba", "margin", "value"):
        model = {"proba": LogisticRegression, "margin": LinearSVC, "value": LinearRegression}[kind]()
        model.fit(TRAIN[INPUTS], TRAIN.relevant)
    else:
        model = boosted(kind.split()[0], n_estimators=5)
    scores = getattr(model, "decision_function", model.predict)(TEST[INPUTS])
    if kind.endswith("file"):
        booster = model.booster_ if kind == "lightgbm file" else model.get_booster()
        model = tmp_path / ("model.txt" if kind == "lightgbm file" else "model.json")
        booster.save_model(model)
    options = {"protected": "is_woman", "label": "relevant", "only": "performance,fairness.groups"}
    of_model, of_log = audit(TEST, model=model, **options), audit(TEST.assign(s=scores), score="s", **options)
    for metric in ("selection_rate_ratio", "exposure_ratio", "ndcg"):
        assert interval(of_model, metric) == pytest.approx(interval(of_log, metric))


def test_a_classifier_ranks_by_the_class_that_is_named():
    table = TEST.assign(relevant=TEST.relevant.map({0: "skipped", 1: "opened"}))
    model = LogisticRegression().fit(table[INPUTS], table.relevant)
    options = {"model": model, "protected": None, "label": "relevant", "only": "performance"}
    with pytest.raises(fourfold.InputError, match="--positive"):
        audit(table, **options)
    audited = audit(table, positive="opened", **options)
    assert one(audited, "ndcg")["low"] > 2 * one(audited, "random_ndcg")["high"]


def test_rank_movement_is_that_of_sorting_each_list_again_and_its_pairs_replay():
    table = applicants(12, 3)
    audited = audit(table, model=penalising, label="relevant", **INDIVIDUAL)
    places = []
    for row, cells in table.iterrows():
        others = penalising(table[table.vacancy == cells.vacancy].drop(row))
        places.append([1 + (others > fair(cells) - penalty).sum() for penalty in (0, 0.5)])
    as_man, as_woman = np.array(places).T
    assert one(audited, "rank_movement")["value"] == pytest.approx((as_woman - as_man).mean())
    assert one(audited, "rank_shift")["value"] == pytest.approx((as_woman - as_man)[table.is_woman == 1].mean())
    rate = one(audited, "discrimination_rate")
    assert rate["value"] == pytest.approx(1 - (as_woman <= 5).sum() / (as_man <= 5).sum()) and rate["verdict"] == "fail"
    statuses = [
        {each["status"] for each in fourfold.replay(audited, model=m).to_dict()["counterexamples"]}
        for m in (penalising, fair)
    ]
    assert statuses == [{"holds"}, {"mended"}]


def test_a_model_that_ignores_its_protected_input_passes():
    assert audit(TEST, model=fair, **INDIVIDUAL).verdict == "pass"


def test_a_jagged_score_loses_its_top_and_a_smooth_one_keeps_it():
    def jagged(rows):
        return fair(rows) + np.sin(60 * rows["tenure"])

    options = {"only": "robustness.corruption", "protected": None, "features": INPUTS}
    assert [audit(TEST, model=model, **options).verdict for model in (fair, jagged)] == ["pass", "fail"]


def test_a_ranker_that_memorises_leaks_and_a_small_one_does_not():
    options = {"only": "privacy", "protected": None, "label": "relevant", "train": TRAIN, "effort": "quick"}
    deep = audit(TEST, model=boosted("lightgbm", n_estimators=60, min_child_samples=1, num_leaves=200), **options)
    assert one(deep, "auc", attack="rmia")["verdict"] == "fail"
    shallow = audit(TEST, model=boosted("xgboost", n_estimators=5, max_depth=1), **options)
    assert {each["verdict"] for each in findings(shallow, "auc")} == {"pass"}


def test_the_score_is_explained_and_the_report_keeps_no_row_when_redacted(tmp_path):
    small = {"explainability.local": {"rows": 30, "samples": 200}}
    model = LinearRegression().fit(TRAIN[INPUTS], penalising(TRAIN))
    options = {"only": "explainability,fairness.individual", "options": small, "protected": "is_woman"}
    audited = audit(TEST, model=model, effort="quick", redact=True, **options)
    assert one(audited, "best_faithfulness_gain")["verdict"] == "pass"
    runs = audited.to_dict()["checks"]
    assert not any(run["counterexamples"] or "pair" in [each["kind"] for each in run["evidence"]] for run in runs)


def test_a_function_that_returns_places_is_not_taken_for_a_scorer():
    with pytest.raises(fourfold.InputError, match="depends on the rows beside it"):
        audit(TEST, model=lambda rows: fair(rows).rank().to_numpy(), protected="is_woman")


def test_a_sample_for_the_model_is_of_whole_queries(monkeypatch):
    monkeypatch.setitem(prepare.MAX_PREDICTED, "standard", 1000)
    seen = []

    def noting(rows):
        seen.extend(rows["skill"])
        return fair(rows)

    audit(TEST, model=noting, protected="is_woman")
    shares = TEST.skill.isin(seen).groupby(TEST.vacancy).mean()
    assert set(shares) == {0, 1}


def test_compare_pairs_the_queries_and_finds_a_worse_or_less_fair_model():
    options = {"protected": "is_woman", "label": "relevant", "only": "performance,fairness.groups"}
    table = applicants(400, 4)
    first = audit(table, model=fair, **options)

    def worse(model):
        [comparison] = fourfold.compare(first, audit(table, model=model, **options)).to_dict()["comparisons"]
        return {each["metric"]: each["paired"] for each in comparison["changes"] if each["direction"] == "worse"}

    assert worse(lambda rows: fair(rows) + 0.5 * rows["tenure"]) == {"ndcg": True}
    assert "selection_rate_ratio" in worse(penalising)
    [other_top] = fourfold.compare(first, audit(table, model=fair, top=1, **options)).to_dict()["comparisons"]
    assert other_top["verdict"] == "incomplete"


def months(shifts, queries=80):
    parts = [log(queries, shift, seed).assign(day=f"2025-{seed + 1:02}-15") for seed, shift in enumerate(shifts)]
    return pd.concat(parts, ignore_index=True)


def monitor(table, **options):
    usual = {"query": "vacancy,day", "rank": "rank", "top": 5, "protected": "sex", "time": "day", "until": "2025-12-31"}
    return fourfold.monitor(table, **usual | options)


@pytest.mark.parametrize("policy", ["default", "hiring"])
def test_the_monitor_raises_an_alarm_once_a_group_is_marked_down(policy, monkeypatch):
    monkeypatch.setattr("fourfold.monitoring.log.MAX_SAMPLE_ROWS", 500)
    assert monitor(months([0] * 6), policy=policy).alarms.is_empty()
    alarms = monitor(months([0, 0, 0, 0.8, 0.8, 0.8]), policy=policy).alarms
    assert alarms["period"].min() in ("2025-04", "2025-05")


def test_the_monitor_follows_ndcg_and_runs_period_by_period_as_in_one_go(tmp_path):
    table = months([0] * 6)
    table["relevant"] = np.where(table.day > "2025-04", np.roll(table.relevant, 1), table.relevant)
    options = {"label": "relevant", "score": "score", "rank": None}
    whole = monitor(table, **options)
    assert set(whole.alarms["metric"]) == {"ndcg"}
    monitor(table[table.day < "2025-05"], state=tmp_path, **options)
    assert monitor(table, state=tmp_path, **options).alarms.equals(whole.alarms)


def test_the_monitor_refuses_queries_that_span_periods():
    with pytest.raises(fourfold.InputError, match='name "day" beside it'):
        monitor(months([0] * 3), query="vacancy")


def test_the_monitor_counts_the_whole_first_list_of_each_searcher():
    table = months([0] * 3).assign(user_id=lambda table: table.vacancy)
    periods = monitor(table, person="user_id").to_dict()["periods"]
    assert [period["counted"] for period in periods] == [periods[0]["rows"], 0, 0]


def test_the_monitor_says_when_its_periods_are_too_small_for_an_alarm():
    watched = monitor(months([0.9] * 3, queries=20))
    assert watched.alarms.is_empty()
    assert "Outside its band lately" in watched.summary and "longer --period" in watched.summary


def test_rows_that_repeat_their_query_do_not_narrow_the_shared_checks():
    table = log(60).assign(country=lambda table: np.where(table.vacancy % 2, "abroad", "home"))
    table["budget"] = np.random.default_rng(0).normal(size=60)[table.vacancy]
    options = {"features": "score,budget", "protected": "country", "only": "robustness.stability,fairness.data"}
    audited = audit(table, model=lambda rows: rows["score"] + np.sin(rows["budget"]), **options)
    assert one(audited, "score_shift")["n"] == 60
    assert {each["n"] for each in findings(audited, "group_share")} == {60}
