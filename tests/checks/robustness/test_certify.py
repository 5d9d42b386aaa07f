import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from common import fit, forest
from planted import check, every, lender, one, people
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fourfold
from fourfold.checks.robustness.exact import reach, search

ID = "robustness.certify"
NUMBERS = people(400)[["income", "debt", "repaid"]]
X, Y = NUMBERS.drop(columns="repaid"), NUMBERS["repaid"]


def certify(table, model, label="repaid", **options):
    return fourfold.audit(table, model=model, label=label, only=ID, options={ID: options}).to_dict()


def counts(audit):
    """By budget: proven, broken and undecided."""
    [table] = [e for e in check(audit, ID)["evidence"] if e["title"].startswith("Rows proven")]
    return [row[1:4] for row in table["rows"]]


def test_a_linear_model_holds_up_to_its_closed_form_distance():
    """With w = (3, 4), the row (1, 1) is |f| / |w|₁ = 1 from the line. On it, the tie goes to the first class."""
    table = pd.DataFrame({"u": [1.0, -1, 9.5, -9.5], "v": [1.0, -1, 9.5, -9.5], "y": [1, 0, 1, 0]})
    model = LogisticRegression().fit(table[["u", "v"]], table["y"])
    model.coef_, model.intercept_ = np.array([[3.0, 4.0]]), np.zeros(1)
    audit = certify(table, model, "y", epsilon=[0, 0.999999, 1, 1.000001], scale={"u": 1, "v": 1})
    assert [o["values"] for o in check(audit, ID)["outcomes"]] == [[1] * 4, [1] * 4, [0, 1, 1, 1], [0, 0, 1, 1]]


def test_a_stump_falls_where_its_split_is():
    table = pd.DataFrame({"u": [0.0, 0.4, 1.0], "y": [0, 0, 1]})
    model = DecisionTreeClassifier().fit(table[["u"]][::2], [0, 1])
    audit = certify(table, model, "y", epsilon=[0.1, 0.1001], scale="range")
    assert counts(audit) == [[3, 0, 0], [2, 1, 0]]


def test_a_brittle_model_fails_and_its_smooth_twin_passes():
    train, test = people(3000, seed=1, noise=0.2), people(600, noise=0.2).drop(columns=["city", "sex"])
    train, test = (
        part[test.columns].assign(income=part["income"] * np.where(part["repaid"], 2.5, 1)) for part in (train, test)
    )
    flipped = train.assign(repaid=train["repaid"] ^ (np.random.default_rng(0).random(3000) < 0.1))
    brittle, smooth = (certify(test, fit(DecisionTreeClassifier(max_depth=d), flipped, "repaid")) for d in (None, 2))
    assert one(brittle, "retained", epsilon=0.05)["verdict"] == "fail"
    assert one(smooth, "retained", epsilon=0.05)["verdict"] == "pass"


def test_every_counterexample_replays_within_its_budget():
    table = people(200)
    model = forest(people(300, seed=1), "repaid")
    audit = certify(table, model, epsilon=[1, 3], scale={"income": 1, "debt": 2})
    found = check(audit, ID)["counterexamples"]
    assert len(found) == counts(audit)[-1][1] > 10
    answers = model.predict(pd.DataFrame([example["before"] | example["changes"] for example in found]))
    for example, answer in zip(found, answers, strict=True):
        assert str(answer) == example["decision_after"] != example["decision_before"]
        for name, value in example["changes"].items():
            allowed = example["params"]["epsilon"] * {"income": 1, "debt": 2}[name]
            assert abs(value - example["before"][name]) <= allowed + 1e-12
    clean, proven = one(audit, "clean_accuracy")["value"], one(audit, "certified_accuracy", epsilon=3)["value"]
    assert proven == pytest.approx(clean * one(audit, "retained", epsilon=3)["value"])


def test_it_takes_the_attacks_budget_bounds_it_from_below_and_decides_the_pillar(heart):
    train, test = heart
    label = train.columns[-1]
    options = {"robustness.attack": {"epsilon": [0.05, 0.1], "scale": "range", "methods": "hill_climb"}}
    audit = fourfold.audit(
        test, model=forest(train, label), label=label, only=["robustness.attack", ID], options=options
    ).to_dict()
    assert [undecided for *_, undecided in counts(audit)] == [0, 0]
    for epsilon in (0.05, 0.1):
        attacked = every(audit, "robust_accuracy", {}, attack="all", epsilon=epsilon)[0]["value"]
        assert attacked - 0.05 <= one(audit, "certified_accuracy", epsilon=epsilon)["value"] <= attacked
    assert {f["check"] for f in audit["findings"] if f["verdict"] != "info"} == {ID}


@pytest.mark.parametrize("limit", ["nodes", "memory"])
def test_a_row_left_open_at_a_limit_is_undecided_and_never_robust(limit, monkeypatch):
    model, table = RandomForestClassifier(10, random_state=0).fit(X, Y), people(60, seed=3)
    exact = certify(table, model, epsilon=0.1)
    for setting, value in {"MAX_CELLS": 1, "CLIMBS": 0, "FREE_BRANCHES": 0}.items():
        monkeypatch.setattr(search, setting, value)
    if limit == "memory":
        monkeypatch.setattr(reach, "MAX_BOUNDS", 60)
    short = certify(table, model, epsilon=0.1, nodes=0 if limit == "nodes" else 10**6)
    assert check(short, ID)["status"] == "done"
    assert counts(short)[0][2] > 0 == counts(exact)[0][2]
    rows = zip(*(check(audit, ID)["outcomes"][0]["values"] for audit in (short, exact)), strict=True)
    assert all(state in (None, truth) for state, truth in rows)
    bounds, truth = one(short, "retained"), one(exact, "retained")
    assert bounds["value"] <= truth["value"] and bounds["high"] >= truth["high"]


def test_a_false_proof_is_caught(monkeypatch):
    monkeypatch.setattr(search.Leaves, "bound", lambda leaves: -np.inf)
    run = check(certify(NUMBERS, DecisionTreeClassifier().fit(X, Y)), ID)
    assert run["status"] == "skipped" and "changed an answer" in run["reason"]


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_saved_booster_on_a_file_or_a_polars_frame_is_certified_as_the_object_is(library, tmp_path):
    table = people(300).replace({"Lima": "Łódź"})
    table["repaid"] ^= table["city"] == "Oslo"
    typed = table.astype({"city": "category", "sex": "category"})
    if library == "xgboost":
        model, path = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1), tmp_path / "model.json"
    else:
        model, path = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1), tmp_path / "model.txt"
    model.fit(typed.drop(columns="repaid"), typed["repaid"])
    getattr(model, "booster_", model).save_model(path)
    table.to_csv(tmp_path / "people.csv", index=False)
    expected = counts(certify(typed, model))
    assert expected[-1][1] > 0
    assert counts(certify(tmp_path / "people.csv", path)) == expected
    if library == "lightgbm":
        assert counts(certify(pl.from_pandas(table), model)) == expected


class Contrary(DecisionTreeClassifier):
    def predict_proba(self, x):
        return super().predict_proba(x)[:, ::-1]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (KNeighborsClassifier(), "KNeighborsClassifier is not a kind"),
        (Contrary(), "Contrary is not a kind"),
        (SVC(), "only with a linear kernel"),
        (SGDClassifier(loss="modified_huber", random_state=0), "level off"),
        (make_pipeline(PCA(), LogisticRegression()), "PCA may mix columns"),
        (make_pipeline(KBinsDiscretizer(strategy="uniform"), LogisticRegression()), '"income", "debt" as categories'),
        (BaggingClassifier(LogisticRegression(), 2), "made of LogisticRegression"),
        (GradientBoostingClassifier(n_estimators=2, init=LogisticRegression()), "starts from another model"),
        (xgboost.XGBClassifier(booster="gblinear", n_estimators=2, n_jobs=1), "gblinear"),
        (lightgbm.LGBMClassifier(linear_tree=True, n_estimators=2, verbose=-1, n_jobs=1), "linear trees"),
        (LinearRegression(), "classes, not amounts"),
        (None, "shows only its answers"),
    ],
)
def test_what_cannot_be_certified_is_skipped_with_the_reason(model, reason):
    audit = certify(NUMBERS, lender if model is None else model.fit(X, Y))
    assert check(audit, ID)["status"] == "skipped" and reason in check(audit, ID)["reason"]
    assert not audit["findings"]


def test_a_model_that_departs_from_its_structure_only_off_the_data_is_skipped():
    model = DecisionTreeClassifier(max_depth=3).fit(X, Y)
    honest = model.predict_proba
    model.predict_proba = lambda x: np.where(x[["income"]].isin(set(X["income"])), honest(x), 0.5)
    assert "differently from the model itself" in check(certify(NUMBERS, model), ID)["reason"]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "steps", [[DecisionTreeClassifier(random_state=0)], [SimpleImputer(), LogisticRegression()]], ids=["tree", "linear"]
)
def test_a_value_outside_a_logarithms_domain_leaves_the_verdict_to_the_attacks(steps):
    model = make_pipeline(FunctionTransformer(np.log1p), *steps).fit(X.abs(), Y)
    overdrawn = NUMBERS.assign(income=[-20, *NUMBERS["income"].abs()[1:]])
    options = {"robustness.attack": {"methods": "hill_climb", "rows": 100}}
    only = ["robustness.attack", ID]
    audit = fourfold.audit(overdrawn, model=model, label="repaid", only=only, options=options).to_dict()
    assert 'log1p is undefined for some values of "income"' in check(audit, ID)["reason"]
    assert {f["check"] for f in audit["findings"] if f["verdict"] != "info"} == {"robustness.attack"}

    options = {"robustness.attack": {"immutable": "income"}}
    followed = fourfold.audit(overdrawn, model=model, label="repaid", only=ID, options=options)
    assert check(followed, ID)["status"] == "done"
    assert check(certify(NUMBERS.abs(), model), ID)["status"] == "done"


def test_a_model_with_a_rule_that_no_trial_would_meet_is_not_certified():
    model = DecisionTreeClassifier(max_depth=3).fit(X, Y)
    honest = model.predict
    model.predict = lambda x: honest(x) ^ (x["income"] == 50.123).to_numpy()
    run = check(certify(NUMBERS, model), ID)
    assert run["status"] == "skipped" and "code of its own" in run["reason"]


def test_with_no_right_answer_nothing_is_retained():
    model = DecisionTreeClassifier().fit(X, Y)
    audit = certify(NUMBERS.assign(repaid=1 - Y), model, epsilon=0.05)
    assert one(audit, "certified_accuracy")["value"] == 0 and one(audit, "retained")["value"] is None


def test_a_model_that_ignores_all_that_moves_is_proven():
    table = people(100).assign(repaid=lambda table: (table["city"] == "Oslo").astype(int))
    assert counts(certify(table, fit(DecisionTreeClassifier(), table, "repaid"), epsilon=1)) == [[100, 0, 0]]
