"""No proven row of a random pipeline can be broken. Set FOURFOLD_PIPELINES to draw more of them.

The training rows take few distinct values, and a tree splits between two of them. So a grid of those values, the box's
edges and the points where a transform ends or turns reaches every leaf that the box does.
"""

import itertools
import os

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from planted import check
from sklearn import ensemble, linear_model, svm, tree
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union

import fourfold

ID = "robustness.certify"
NUMBERS = ["whole", "double", "single"]
EPSILONS = [1, 2.5]
SPECIAL = [point + step for point in (-1, 0, 1) for step in (-1e-6, 0, 1e-6)]
pytestmark = pytest.mark.filterwarnings("ignore")


def applying(function, **arguments):
    return lambda: pre.FunctionTransformer(function, kw_args=arguments or None)


LIMITED = [*map(applying, (np.log, np.log1p, np.sqrt, np.log10)), lambda: pre.PowerTransformer("box-cox")]
RISING = [
    *map(applying, (np.tanh, np.arcsinh, np.cbrt, np.expm1)),
    applying(np.clip, a_min=2, a_max=9),
    pre.StandardScaler,
    pre.RobustScaler,
    pre.MaxAbsScaler,
    pre.PowerTransformer,
    VarianceThreshold,
    lambda: pre.MinMaxScaler(clip=True),
    lambda: pre.Binarizer(threshold=3),
    lambda: pre.QuantileTransformer(n_quantiles=9, output_distribution="normal"),
    lambda: pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
]
IMPUTERS = [
    SimpleImputer,
    lambda: SimpleImputer(strategy="median", add_indicator=True),
    lambda: SimpleImputer(strategy="constant", fill_value=-9),
]
TURNING = [
    *map(applying, (np.abs, np.sin, np.square, np.negative)),
    lambda: SimpleImputer(missing_values=3),
    lambda: pre.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
    lambda: pre.SplineTransformer(3),
]
ENCODERS = [
    lambda: pre.OneHotEncoder(handle_unknown="ignore"),
    lambda: pre.OrdinalEncoder(encoded_missing_value=-1),
]
XGBOOST = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 6, "min_child_samples": 3, "learning_rate": 0.4, "verbose": -1, "n_jobs": 1}
ESTIMATORS = [
    lambda: tree.DecisionTreeClassifier(random_state=0),
    lambda: ensemble.RandomForestClassifier(4, random_state=0),
    lambda: ensemble.ExtraTreesClassifier(4, max_depth=5, random_state=0),
    lambda: ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, random_state=0),
    lambda: ensemble.HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=3, learning_rate=0.4),
    lambda: ensemble.AdaBoostClassifier(n_estimators=6, random_state=0),
    lambda: xgboost.XGBClassifier(**XGBOOST),
    lambda: xgboost.XGBClassifier(**XGBOOST, booster="dart", rate_drop=0.4),
    lambda: lightgbm.LGBMClassifier(**LIGHTGBM),
    lambda: lightgbm.LGBMClassifier(**LIGHTGBM, zero_as_missing=True),
    linear_model.LogisticRegression,
    linear_model.RidgeClassifier,
    lambda: svm.LinearSVC(random_state=0),
]


def pick(rng, makers):
    return makers[rng.integers(len(makers))]()


def draw_steps(rng):
    kinds = [LIMITED, RISING, IMPUTERS, TURNING]
    steps = [pick(rng, kinds[kind]) for kind in rng.choice(4, rng.integers(1, 4), p=[0.32, 0.36, 0.28, 0.04])]
    return make_union(make_pipeline(*steps), pick(rng, RISING)) if rng.random() < 0.1 else make_pipeline(*steps)


def draw_rows(rng, count, lowest, gaps):
    rows = pd.DataFrame(rng.integers(lowest, 14, (count, 3)), columns=NUMBERS).astype(float)
    rows["kind"] = rng.choice([*"pqr"], count)
    rows[gaps] = rows[gaps].mask(rng.random((count, len(gaps))) < 0.1)
    return rows.astype({"single": "float32"})


def draw_case(rng):
    """Return a fitted model and rows to audit, which may lie lower than any that it was trained on."""
    gaps = [name for name in [*NUMBERS, "kind"] if rng.random() < 0.2]
    lowest = rng.choice([-3, 0, 1, 2], 3, p=[0.1, 0.2, 0.3, 0.4])
    train = draw_rows(rng, 200, lowest, gaps)
    audited = draw_rows(rng, 30, lowest - 4 * (rng.random(3) < 0.2), gaps)
    audited[["double", "single"]] += rng.random((30, 2)).astype("float32")
    known = train[NUMBERS].fillna(5)
    merit = np.sin(known["whole"] / 2) + (known["double"] - known["single"]) / 6 + (train["kind"] == "q")
    classes = rng.choice([2, 2, 3])
    outcome = pd.qcut(merit + rng.normal(0, 0.3, len(train)), classes, labels=False)

    parts = [(pick(rng, ENCODERS), ["kind"]), *((draw_steps(rng), [name]) for name in NUMBERS)]
    steps = [make_column_transformer(*parts, sparse_threshold=rng.choice([0, 0, 1]))]
    steps += [pick(rng, RISING + IMPUTERS)] if rng.random() < 0.3 else []
    model = make_pipeline(*steps, pick(rng, ESTIMATORS))
    if classes == 2 and rng.random() < 0.4:
        model = FixedThresholdClassifier(model, threshold=rng.choice([0.25, 0.4, 0.7]), pos_label=rng.choice([0, 1]))
    model.fit(train, outcome)
    model.predict(audited)
    return FrozenEstimator(model) if rng.random() < 0.2 else model, audited


def usable_case(seed):
    """Many pipelines cannot be fitted, or refuse the audited rows, as for a logarithm of a negative number."""
    rng = np.random.default_rng(seed)
    while True:
        try:
            return draw_case(rng)
        except (ValueError, TypeError, AttributeError, xgboost.core.XGBoostError):
            continue


def values_to_try(column, value, epsilon):
    if np.isnan(value):
        return [value]
    reach = np.floor(epsilon) if column.name == "whole" else epsilon
    low, high = max(value - reach, column.min()), min(value + reach, column.max())
    tried = np.arange(np.ceil(low), np.floor(high) + 1)
    if column.name != "whole":
        tried = np.array([*tried, *SPECIAL, value, low, high, low + 1e-5, high - 1e-5], column.dtype).astype(float)
    return np.unique(tried[(tried >= low) & (tried <= high)])


def can_be_broken(model, rows, epsilon):
    """Return, for each row, whether the model itself decides some row of its grid otherwise."""
    grids = [
        list(itertools.product(*(values_to_try(rows[name], float(row[name]), epsilon) for name in NUMBERS)))
        for _, row in rows.iterrows()
    ]
    owners = np.repeat(np.arange(len(rows)), [len(grid) for grid in grids])
    around = rows.iloc[owners].reset_index(drop=True)
    around[NUMBERS] = np.concatenate(grids)
    changed = model.predict(around.astype(rows.dtypes)) != model.predict(rows)[owners]
    return np.bincount(owners, changed) > 0


def certify(model, rows):
    options = {ID: {"epsilon": EPSILONS, "scale": dict.fromkeys(NUMBERS, 1)}}
    return check(fourfold.audit(rows, model=model, only=ID, options=options), ID)


def test_no_proven_row_can_be_broken():
    pipelines = int(os.environ.get("FOURFOLD_PIPELINES", 40))
    proven_rows = 0
    certified = 0
    for seed in range(pipelines):
        model, rows = usable_case(seed)
        run = certify(model, rows)
        if "the model raised" in (run["reason"] or ""):
            continue
        assert run["status"] in ("done", "skipped"), (seed, run["reason"])
        # The certifier's own trial of its proofs is a last resort, and must not be what saves it.
        assert "changed an answer" not in (run["reason"] or ""), seed
        certified += run["status"] == "done"
        for epsilon, outcome in zip(EPSILONS, run["outcomes"], strict=False):
            proven = np.array(outcome["rows"])[np.array(outcome["values"]) == 1] - 1
            assert not can_be_broken(model, rows, epsilon)[proven].any(), seed
            proven_rows += len(proven)
    assert certified >= pipelines / 3
    assert proven_rows >= 10 * certified
