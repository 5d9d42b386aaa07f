from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fourfold.data.encoding import Encoding
from fourfold.data.roles import Roles
from fourfold.errors import InputError
from fourfold.models.load import adapt, name_classes
from fourfold.models.model import infer_outputs
from fourfold.models.refit import CannotRefit, refit

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
Y = np.random.default_rng(1).integers(2, size=200)
HALVES = [np.arange(100), np.arange(100, 200)]


def again(fitted, x=X, y=Y, subsets=HALVES, seed=0, labels=None, classes=(), **changes):
    encoding = Encoding([x], "pandas", [], [])
    adapter, [matrix] = replace(name_classes(adapt(fitted), classes), **changes), encoding.matrices
    labels = labels or [str(name) for name in adapter.classes or ()]
    model = infer_outputs(adapter, encoding, matrix, labels, Roles(), None)
    return refit(model, matrix, y, subsets, matrix, np.random.default_rng(seed))


def memorises(answers, y=Y):
    right = [answered.decisions == y for answered in answers]
    return all(r[own].mean() > 0.9 > r[other].mean() for r, own, other in zip(right, HALVES, HALVES[::-1], strict=True))


@pytest.mark.parametrize(
    ("estimator", "method"), [(LogisticRegression(C=0.1), "predict_proba"), (Ridge(alpha=30), "predict")]
)
@pytest.mark.parametrize("as_array", [False, True])
def test_a_copy_equals_fitting_by_hand(estimator, method, as_array):
    fitted = clone(estimator).fit(X.to_numpy() if as_array else X, Y)
    for rows, answers in zip(HALVES, again(fitted), strict=True):
        expected = getattr(clone(estimator).fit(X.iloc[rows], Y[rows]), method)(X)
        assert answers.scores.ravel() == pytest.approx(expected.ravel())


def test_seeds_are_fresh_and_repeat_with_or_without_threads():
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)).fit(X, Y)
    same_rows = [HALVES[0]] * 2
    first, serial, other = (
        np.array([answers.scores for answers in again(forest, subsets=same_rows, **how)])
        for how in ({}, {"threaded": False}, {"seed": 1})
    )
    assert (first == serial).all() and (first != other).any() and (first[0] != first[1]).any()


def test_a_warm_start_begins_afresh_and_the_users_model_is_untouched():
    forest = RandomForestClassifier(20, warm_start=True, random_state=0).fit(X, Y)
    before = forest.predict_proba(X), forest.get_params()
    assert memorises(again(forest))
    assert (forest.predict_proba(X) == before[0]).all() and forest.get_params() == before[1]


@pytest.mark.parametrize("wrap", [lambda search: search, lambda search: make_pipeline(StandardScaler(), search)])
def test_a_search_is_not_run_again(wrap):
    scored = []
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 50]}, cv=2)
    search.scoring = lambda model, x, y: scored.append(1) or model.max_depth
    assert memorises(again(wrap(search).fit(X, Y))) and len(scored) == 4


def test_frozen_and_prefitted_predictors_are_refused_and_a_frozen_transformer_is_not():
    tree = DecisionTreeClassifier().fit(X, Y)
    for wrapper in (
        FrozenEstimator(tree),
        CalibratedClassifierCV(FrozenEstimator(tree)),
        StackingClassifier([("tree", tree)], cv="prefit"),
    ):
        with pytest.raises(CannotRefit, match=r"frozen or prefitted.*--trainer"):
            again(wrapper.fit(X, Y))
    encoder = OrdinalEncoder().fit(X)
    embedded = make_pipeline(FrozenEstimator(encoder), DecisionTreeClassifier())
    assert memorises(again(embedded.fit(X, Y))) and encoder.handle_unknown == "error"


def test_a_trainer_that_overwrites_the_audited_model_stops_the_audit():
    tree = DecisionTreeClassifier().fit(X, Y)
    with pytest.raises(InputError, match="the audited model itself"):
        again(tree, trainer=tree.fit)


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_a_class_missing_from_a_half_keeps_the_others_in_place(estimator):
    y = np.where(np.arange(200) < 20, 0, 1 + (X["a"] > 0))
    lacking = again(estimator.fit(X, np.array(["ant", "bee", "cat"])[y]), y=y)[1]
    assert lacking.probabilities[:, 0].max() < 1e-9 and (lacking.decisions == y)[20:].mean() > 0.9


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_a_category_missing_from_a_half(encoder):
    x = pd.DataFrame({"name": [f"n{row}" for row in range(200)]})
    pipeline = make_pipeline(encoder, DecisionTreeClassifier()).fit(x, Y)
    assert memorises(again(pipeline, x)) and encoder.handle_unknown == "error"


@pytest.mark.parametrize("names", [[" no", " yes"], [False, True], [-1.0, 1.0]])
def test_a_copy_gets_labels_as_the_model_learnt_them(names):
    tree = DecisionTreeClassifier(class_weight={names[1]: 2, names[0]: 1}).fit(X, np.array(names)[Y])
    assert memorises(again(tree)) and memorises(again(tree, classes=["low", "high"]))


@pytest.mark.parametrize(("labels", "given"), [(["0", "1"], [0, 1]), (["no", "yes"], ["no", "yes"])])
def test_a_trainer_gets_labels_as_the_data_has_them_and_may_recode_them(labels, given):
    def trainer(frame, y):
        assert sorted(set(y)) == given and list(frame) == ["a", "b"]
        return DecisionTreeClassifier().fit(frame, y == given[1])

    assert memorises(again(lambda frame: np.full(len(frame), 0.3), labels=labels, trainer=trainer))


@pytest.mark.parametrize(
    ("trainer", "said"),
    [
        (None, "--trainer"),
        (lambda frame, y: None, "returned nothing"),
        (lambda frame, y: int("a private value"), "raised ValueError on part of the rows; mend"),
        (lambda frame, y: DecisionTreeClassifier().fit(X, Y), "very same answers"),
        (lambda frame, y: Ridge().fit(frame, y), "amounts"),
        (lambda frame, y: DecisionTreeClassifier().fit(frame, y + 7), "has the classes"),
    ],
)
def test_what_cannot_be_refitted_says_why(trainer, said):
    with pytest.raises(CannotRefit, match=said):
        again(lambda frame: np.full(len(frame), 0.3), labels=["0", "1"], trainer=trainer)


def test_boosters_that_stopped_early_are_refitted_in_silence(capfd):
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    shared = {"n_estimators": 40, "learning_rate": 0.8, "early_stopping_rounds": 20, "n_jobs": 1}
    boosters = [
        xgboost.XGBClassifier(min_child_weight=0, **shared).fit(X, Y, eval_set=[(X, Y)]),
        lightgbm.LGBMClassifier(min_child_samples=2, **shared).fit(X, Y, eval_set=[(X, Y)]),
    ]
    capfd.readouterr()
    assert all(memorises(again(booster)) for booster in boosters) and capfd.readouterr().out == ""
