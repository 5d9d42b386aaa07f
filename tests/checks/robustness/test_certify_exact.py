"""Certificates against brute force: the library itself answers every valid row of every box."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from planted import check
from sklearn import ensemble, linear_model, svm, tree
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline, make_union

import fourfold
from fourfold.checks.robustness.exact import search

NUMBERS, STEPS = ["a", "b", "c"], (1, 2, 3)


def table(classes=2, gaps=True, seed=0, rows=400):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.integers(-12, 13, (rows, 3)), columns=NUMBERS)
    x["kind"] = pd.Categorical(rng.choice([*"pqrst"], rows))
    merit = np.sin(x["a"] / 4) + (x["b"] - x["c"]) / 12 + x["kind"].isin([*"qs"]) + rng.normal(0, 0.4, rows)
    if gaps:
        x["b"] = x["b"].where(rng.random(rows) > 0.15)
        x["kind"] = x["kind"].where(rng.random(rows) > 0.1)
    y = pd.qcut(merit, classes, labels=False)
    return x[:-60], y[:-60], x[-60:].reset_index(drop=True)


def certified(model, x, scale, steps=STEPS, threshold=None):
    """By budget and row, 1 for proven, 0 for broken and None for undecided."""
    options = {"robustness.certify": {"epsilon": list(steps), "scale": scale, "nodes": 10**7}}
    more = {} if threshold is None else {"threshold": threshold}
    run = check(
        fourfold.audit(x, model=model, only="robustness.certify", options=options, **more), "robustness.certify"
    )
    assert run["status"] == "done", run["reason"]
    return [outcome["values"] for outcome in run["outcomes"]]


def brute_force(decide, x, unit=None, steps=STEPS):
    unit = unit or dict.fromkeys(NUMBERS, 1)
    moves = np.array(list(itertools.product(range(-max(steps), max(steps) + 1), repeat=len(unit))))
    around = x.loc[x.index.repeat(len(moves))].reset_index(drop=True)
    for (name, step), move in zip(unit.items(), np.tile(moves, (len(x), 1)).T, strict=True):
        around[name] = (around[name] + step * move).clip(x[name].min(), x[name].max()).astype(x[name].dtype)
    same = np.asarray(decide(around)).reshape(len(x), -1) == np.asarray(decide(x))[:, None]
    held = [same[:, np.abs(moves).max(axis=1) <= step].all(axis=1).astype(float).tolist() for step in steps]
    assert 0 < np.mean(held) < 1, "the case must have both robust and brittle rows"
    return held


def agree(model, x, decide=None, threshold=None):
    if threshold is not None:
        decide = lambda rows: model.predict_proba(rows)[:, 1] >= threshold  # noqa: E731
    found = certified(model, x, dict.fromkeys(NUMBERS, 1), threshold=threshold)
    assert found == brute_force(decide or model.predict, x)


def piped(estimator, scaler=None, **options):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), scaler or pre.StandardScaler())
    words = pre.OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((words, ["kind"]), (numbers, NUMBERS), **options), estimator)


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1} | options)


def lgb(**options):
    small = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "learning_rate": 0.3}
    return lightgbm.LGBMClassifier(**small | options, verbose=-1, n_jobs=1)


def forest(**options):
    return ensemble.RandomForestClassifier(6, random_state=0, **options)


def hist():
    return ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5, learning_rate=0.3)


MODELS = {
    "tree": lambda: piped(tree.DecisionTreeClassifier(random_state=0)),
    "tied forest": lambda: piped(forest()),
    "shallow forest": lambda: piped(forest(max_depth=4, class_weight="balanced"), pre.PowerTransformer()),
    "forest with gaps": lambda: make_pipeline(make_column_transformer(("passthrough", NUMBERS)), forest()),
    "extra trees": lambda: piped(ensemble.ExtraTreesClassifier(6, random_state=0), pre.MinMaxScaler(clip=True)),
    "two columns a feature": lambda: piped(forest(), make_union(pre.RobustScaler(), pre.Binarizer())),
    "bagging": lambda: piped(ensemble.BaggingClassifier(n_estimators=6, max_features=0.8, random_state=0)),
    "adaboost": lambda: piped(ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=8)),
    "boosting": lambda: piped(ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0)),
    "histogram": hist,
    "xgboost": lambda: xgb(enable_categorical=True, max_cat_to_onehot=1),
    "xgboost dart": lambda: piped(xgb(booster="dart", rate_drop=0.4)),
    "xgboost sparse": lambda: piped(xgb(), pre.MaxAbsScaler(), sparse_threshold=1),
    "xgboost marker": lambda: xgb(enable_categorical=True, missing=-3, num_parallel_tree=2, subsample=0.8),
    "lightgbm": lgb,
    "lightgbm zeros": lambda: lgb(zero_as_missing=True, sigmoid=0.5),
    "lightgbm dart": lambda: piped(lgb(boosting_type="dart"), sparse_threshold=1),
    "lightgbm forest": lambda: lgb(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "logistic": lambda: piped(linear_model.LogisticRegression()),
    "own cut-off": lambda: FixedThresholdClassifier(piped(forest()), threshold=1 / 3, pos_label=0),
    "tuned cut-off": lambda: piped(TunedThresholdClassifierCV(linear_model.LogisticRegression(), scoring="f1", cv=2)),
    "ridge": lambda: piped(linear_model.RidgeClassifier()),
    "svm": lambda: piped(svm.LinearSVC(), pre.PowerTransformer()),
    "discriminant": lambda: piped(LinearDiscriminantAnalysis()),
}
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


SEVERAL = ["tied forest", "bagging", "adaboost", "boosting", "histogram", "xgboost", "lightgbm forest", "logistic"]


@pytest.mark.parametrize(("name", "classes"), [*((name, 2) for name in MODELS), *((name, 3) for name in SEVERAL)])
def test_certificates_equal_brute_force(name, classes):
    x, y, test = table(classes)
    agree(MODELS[name]().fit(x, y), test)


@pytest.mark.parametrize(
    ("name", "threshold"),
    [
        *(("tied forest", threshold) for threshold in (0.5, 1 / 3, 1.0)),
        *((name, 0.35) for name in ("shallow forest", "adaboost", "xgboost", "lightgbm zeros", "lightgbm forest")),
        *((name, 0.7) for name in ("boosting", "histogram", "logistic")),
    ],
)
def test_a_threshold_moves_the_line(name, threshold):
    x, y, test = table()
    agree(MODELS[name]().fit(x, y), test, threshold=threshold)


def test_a_threshold_that_is_exactly_a_score_counts_as_reached():
    x, y, test = table()
    model = MODELS["shallow forest"]().fit(x, y)
    agree(model, test, threshold=float(np.sort(model.predict_proba(test)[:, 1])[30]))


@pytest.mark.parametrize("branches", [0, 10_000], ids=["highs", "branch and bound"])
@pytest.mark.parametrize("name", ["tied forest", "xgboost sparse"])
def test_each_solver_is_exact_alone(name, branches, monkeypatch):
    for setting, value in {"MAX_CELLS": 1, "CLIMBS": 0, "FREE_BRANCHES": branches, "MAX_BRANCHES": 0}.items():
        monkeypatch.setattr(search, setting, value)
    x, y, test = table(3, seed=1)
    agree(MODELS[name]().fit(x, y), test[:30])


@pytest.mark.parametrize("name", ["histogram", "xgboost", "lightgbm"])
def test_gaps_and_an_order_of_categories_that_training_never_saw(name):
    x, y, _ = table(gaps=False)
    test = table(seed=2)[2]
    agree(MODELS[name]().fit(x, y), test.assign(kind=test["kind"].cat.reorder_categories([*"tsrqp"])))


def test_boosters_that_stopped_early():
    x, y, test = table()
    wrapper = xgb(n_estimators=40, learning_rate=0.9, early_stopping_rounds=5, enable_categorical=True)
    wrapper.fit(x[:250], y[:250], eval_set=[(x[250:], y[250:])], verbose=False)
    assert wrapper.best_iteration + 1 < wrapper.get_booster().num_boosted_rounds()
    agree(wrapper, test)
    agree(wrapper.get_booster(), test, wrapper.predict)

    train, held = lightgbm.Dataset(x[:250], y[:250]), lightgbm.Dataset(x[250:], y[250:])
    settings = {"objective": "binary", "learning_rate": 0.9, "early_stopping_round": 5, "verbose": -1, "n_jobs": 1}
    booster = lightgbm.train(settings, train, 40, [held], keep_training_booster=True)
    assert booster.best_iteration < booster.current_iteration()
    agree(booster, test, lambda rows: booster.predict(rows) > 0.5)


EDGES = {
    "forest": forest,
    "histogram": hist,
    "xgboost": xgb,
    "lightgbm": lgb,
}


def at_the_edge(model, x):
    """Rows within a few 64-bit roundings of where the model's decision turns, found by bisection on the model."""
    decisions = model.predict(x)
    low, high = (x[decisions == side].to_numpy()[:15] for side in (0, 1))
    for _ in range(45):
        middle = (low + high) / 2
        turned = model.predict(pd.DataFrame(middle, columns=NUMBERS))[:, None] == 1
        low, high = np.where(turned, low, middle), np.where(turned, middle, high)
    shifts = np.random.default_rng(0).integers(-4, 5, (4 * len(low), 3))
    return pd.DataFrame(low.repeat(4, axis=0) + shifts * np.spacing(1536.0), columns=NUMBERS)


@pytest.mark.parametrize("scaled", [False, True], ids=["raw", "scaled"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("name", EDGES)
def test_values_one_rounding_apart(name, dtype, scaled):
    """A step is the least that the type allows. The whole numbers are too large for 32 bits to tell apart."""
    x, y, test = table(gaps=False)
    start, unit = (2**26, 1) if dtype is np.int64 else (1536, float(np.spacing(np.float32(1536))))
    x, test = ((start + unit * part[NUMBERS]).astype(dtype) for part in (x, test))
    model = make_pipeline(pre.StandardScaler() if scaled else None, EDGES[name]()).fit(x, y)
    if dtype is np.float64:
        test, unit = at_the_edge(model, test), np.spacing(1536.0)
    units = dict.fromkeys(NUMBERS, unit)
    assert certified(model, test, units) == brute_force(model.predict, test, units)
