import sys
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from common import fit
from planted import check, every, one, people
from sklearn import ensemble, linear_model, tree

import fourfold
from fourfold.checks.explainability.explainers import exact_shapley
from fourfold.checks.explainability.explainers.sampled_shapley import sample_shapley
from fourfold.models.outputs import Predictions

ID = "explainability.local"
TABLE = people(300)


def audit(table, model, **settings):
    options = {"methods": "shapley", "rows": 30, "draws": 4, "explain": 5}
    found = fourfold.audit(table, model=model, only=ID, options={ID: options}, **settings).to_dict()
    assert check(found, ID)["status"] == "done", check(found, ID)["reason"]
    return found


def note(found):
    return next(note for note in check(found, ID)["notes"] if note.startswith("Shapley values are"))


def values(found):
    bars = next(shown["bars"] for shown in check(found, ID)["evidence"] if "why row 5" in shown["title"])
    return {bar["label"].partition(" = ")[0]: bar["value"] for bar in bars}


def test_sampled_values_and_their_errors_match_the_definition():
    def model(x):
        return x[:, 0] * x[:, 1] * x[:, 2] + np.abs(x[:, 0] - x[:, 3])

    rng = np.random.default_rng(0)
    others, row, true = rng.normal(size=(50, 5)), np.array([1.0, 2, -1, 0.5, 3]), np.zeros(5)
    for order in map(list, permutations(range(5))):
        worth = [model(np.where(np.isin(range(5), order[:count]), row, others)).mean() for count in range(6)]
        true[order] += np.diff(worth) / 120
    runs = []
    for _ in range(1000):
        search = sample_shapley(row, 0, others[rng.integers(50, size=100)], rng)
        asked = next(search)
        with pytest.raises(StopIteration) as ended:
            search.send(Predictions(np.zeros(len(asked), int), model(asked)[:, None], "value"))
        runs.append(ended.value.value)
    found, errors = np.array(runs).transpose(1, 0, 2)
    assert (np.abs(found.mean(axis=0) - true) <= 3.5 * found.std(axis=0) / 1000**0.5).all() and not found[:, 4].any()
    assert 0.91 < (np.abs(found - true) <= 1.96 * errors)[:, :4].mean() < 0.98


def estimator(name):
    if name.startswith(("XGB", "LGBM")):
        library = pytest.importorskip("xgboost" if name.startswith("XGB") else "lightgbm")
        return getattr(library, name)(n_estimators=8, n_jobs=1, verbosity=0 if name.startswith("XGB") else -1)
    if hasattr(linear_model, name):
        return getattr(linear_model, name)()
    pytest.importorskip("shap")
    made = getattr(ensemble if hasattr(ensemble, name) else tree, name)(max_depth=4, random_state=0)
    return made.set_params(**{size: 8 for size in ("n_estimators", "max_iter") if size in made.get_params()})


OUTCOMES = {
    "two": TABLE["repaid"],
    "three": np.digitize(TABLE["income"] - TABLE["debt"] / 7, [28, 42]),
    "amount": TABLE["income"] - TABLE["debt"] / 7 + 100,
}


@pytest.mark.parametrize(
    ("name", "outcome", "unit"),
    [
        ("DecisionTreeClassifier", "three", "probability"),
        ("RandomForestClassifier", "two", "probability"),
        ("ExtraTreesRegressor", "amount", "prediction"),
        ("GradientBoostingClassifier", "two", "log-odds"),
        ("HistGradientBoostingClassifier", "three", "score"),
        ("XGBClassifier", "two", "log-odds"),
        ("XGBClassifier", "three", "score"),
        ("LGBMClassifier", "three", "score"),
        ("LGBMRegressor", "amount", "prediction"),
        ("LogisticRegression", "three", "score"),
        ("PoissonRegressor", "amount", "logarithm of the prediction"),
    ],
)
def test_trees_and_linear_models_get_exact_values_by_feature(name, outcome, unit):
    table = TABLE.assign(repaid=OUTCOMES[outcome])
    found = audit(table, fit(estimator(name), table, "repaid"), label="repaid")
    assert "are exact" in note(found) and note(found).endswith(f"parts of the {unit}.")
    # A middle class's own linear score says less of its probability, which falls off on both sides.
    least = 0.3 if name == "LogisticRegression" else 0.6
    assert one(found, "faithfulness", method="shapley")["low"] > least and one(found, "stability")["low"] == 1
    assert {"income", "debt"} <= values(found).keys() <= set(table) and not every(found, "sampling_error")


@pytest.mark.parametrize("name", ["LogisticRegression", "RandomForestClassifier"])
def test_exact_values_are_the_shap_package_s_with_one_hot_columns_summed(name):
    shap = pytest.importorskip("shap")
    model = fit(estimator(name), TABLE, "repaid")
    z, decision = model[0].transform(TABLE), model.predict(TABLE)[4]
    if name == "LogisticRegression":
        peer = shap.LinearExplainer(model[-1], shap.maskers.Independent(z, 300)).shap_values(z)[4] * (2 * decision - 1)
    else:
        peer = shap.TreeExplainer(model[-1]).shap_values(z)[4, :, decision]
    wanted = {"city": peer[:3].sum(), "sex": peer[3:5].sum(), "income": peer[5], "debt": peer[6]}
    assert values(audit(TABLE, model, label="repaid")) == pytest.approx(wanted)


@pytest.mark.parametrize("name", ["XGBClassifier", "LGBMClassifier"])
@pytest.mark.parametrize("from_file", [False, True])
def test_a_bare_booster_with_categories_gets_exact_values(name, from_file, tmp_path):
    x = TABLE.drop(columns="repaid").astype({"city": "category", "sex": "category"})
    model = estimator(name).set_params(**{"enable_categorical": True} if name.startswith("XGB") else {})
    model.fit(x, (x["city"] == "Oslo") ^ (x["income"] > 60))
    x.to_csv(tmp_path / "x.csv", index=False)
    found = audit(tmp_path / "x.csv" if from_file else x, getattr(model, "booster_", None) or model.get_booster())
    assert "are exact" in note(found) and "city" in values(found)


def test_values_are_sampled_with_the_reason_where_exact_ones_cannot_be_had(monkeypatch):
    forest = fit(ensemble.RandomForestClassifier(3, random_state=0), TABLE, "repaid")
    liar = fit(linear_model.LogisticRegression(), TABLE, "repaid")
    liar[-1].decision_function = lambda z: z[:, -1] ** 3
    assert "do not add up" in note(audit(TABLE, liar, label="repaid"))
    monkeypatch.setitem(sys.modules, "shap", None)
    found = audit(TABLE, forest, label="repaid")
    assert (
        "are sampled" in note(found) and "pip install shap" in note(found) and one(found, "sampling_error")["low"] > 0
    )
    monkeypatch.setattr(exact_shapley, "SMALL_ENSEMBLE", 10)
    monkeypatch.setattr(exact_shapley, "MAX_WORK", 1000)
    nodes = sum(own.tree_.node_count for own in forest[-1])
    assert f"30 rows on as many as {nodes} nodes" in note(audit(TABLE, forest, label="repaid"))


def test_amounts_in_a_tiny_unit_are_explained_as_any_others():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4)))
    found = [
        audit(table, lambda frame, unit=unit: unit * frame.to_numpy() @ [3, 2, 1, 0], task="regression")
        for unit in (1, 1e-15)
    ]
    usual, tiny = (one(own, "faithfulness", method="shapley")["value"] for own in found)
    assert usual > 0.6 and tiny == pytest.approx(usual)
