"""Exact Shapley values: TreeSHAP (Lundberg et al. 2020) from a library, and the closed form of a linear model.

They are worked out for the final estimator's own columns, and summed back to the feature that each comes from.
No library is taken at its word: the values must add up to what the model answered.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.pipeline import Opaque, unpack
from fourfold.stats.arrays import Floats

SMALL_ENSEMBLE, MAX_WORK = 30_000, 10_000_000
"""TreeSHAP runs on up to this many nodes, and on more while nodes times rows stay within the second number."""
_TREES = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "HistGradientBoosting")
_LINEAR = ("sklearn.linear_model", "sklearn.svm", "sklearn.discriminant_analysis")
_MAX_BACKGROUND_CELLS = 10_000_000

Parts = Callable[[Any], Floats]
"""From the estimator's inputs to shape (rows, outputs, columns + 1). The last column is the base value."""


@dataclass(frozen=True)
class Exact:
    values: Floats
    """By row and feature, for the row's own decision."""
    source: str
    unit: str


def explain(model: Model, rows: Floats, answers: Predictions, background: Floats) -> Exact:
    """Raises `Opaque`, with the reason, where they cannot be had."""
    inside = unpack(model)
    estimator, library = inside.estimator, type(inside.estimator).__module__
    if library.startswith("xgboost"):
        source, (nodes, parts) = "XGBoost's TreeSHAP", _xgboost(estimator)
    elif library.startswith("lightgbm"):
        source, (nodes, parts) = "LightGBM's TreeSHAP", _lightgbm(estimator)
    elif library.startswith("sklearn.") and type(estimator).__name__.startswith(_TREES):
        source, (nodes, parts) = "the shap package's TreeSHAP", _scikit(estimator)
    elif library.startswith(_LINEAR) and hasattr(estimator, "coef_"):
        means = _dense(inside.transform(background[: _MAX_BACKGROUND_CELLS // len(inside.sources)])).mean(axis=0)
        source, nodes, parts = "the linear model's coefficients", 0, _linear(estimator, means)
    else:
        raise Opaque(f"the {type(estimator).__name__} is neither trees nor a linear model")
    if nodes > SMALL_ENSEMBLE and nodes * len(rows) > MAX_WORK:
        fewer = f"; it would for {MAX_WORK // nodes:,} rows" if nodes <= MAX_WORK else ""
        raise Opaque(f"TreeSHAP is not run for {len(rows):,} rows on as many as {nodes:,} nodes{fewer}")
    try:
        found = np.asarray(parts(inside.transform(rows)), np.float64)
    except Opaque:
        raise
    except Exception as error:
        # Only its kind: the message could quote a row.
        raise Opaque(f"{source} raised {type(error).__name__} on this model") from error
    unit = _unit(found.sum(axis=2), answers, model.lone)
    if found.shape[1] == 1:
        own = found[:, 0] * np.where((answers.decisions == model.lone) | (answers.output == "value"), 1, -1)[:, None]
    else:
        own = found[np.arange(len(rows)), answers.decisions]
    values = np.zeros(rows.shape)
    np.add.at(values.T, inside.sources, own[:, :-1].T)
    return Exact(values, source, unit)


def _unit(totals: Floats, answers: Predictions, lone: int) -> str:
    """What the values are parts of, by which link turns their totals into the model's answers."""
    from scipy.special import expit, softmax

    with np.errstate(all="ignore"):
        if answers.output == "value":
            wanted, links = answers.scores, {"prediction": totals, "logarithm of the prediction": np.exp(totals)}
            tolerance = 1e-3 * np.ptp(wanted) + 1e-5 * np.abs(wanted).max()
        else:
            single, tolerance = totals.shape[1] == 1, 1e-3
            wanted = answers.probabilities[:, [lone]] if single else answers.probabilities
            logistic = expit(totals) if single else softmax(totals, axis=1)
            links = {"probability": totals, "log-odds" if single and answers.output != "logit" else "score": logistic}
    for unit, linked in links.items():
        if linked.shape == wanted.shape and np.abs(linked - wanted).max() <= tolerance:
            return unit
    raise Opaque("exact ones do not add up to this model's answers")


def _dense(z: Any) -> Floats:
    return np.asarray(z.toarray() if hasattr(z, "toarray") else z, np.float64)


def _linear(estimator: Any, means: Floats) -> Parts:
    weights = np.atleast_2d(_dense(estimator.coef_))
    base = weights @ means + estimator.intercept_

    def parts(z: Any) -> Floats:
        values = (_dense(z) - means)[:, None, :] * weights
        return np.concatenate([values, np.broadcast_to(base[:, None], (len(values), len(base), 1))], axis=2)

    return parts


def _xgboost(estimator: Any) -> tuple[int, Parts]:
    import xgboost

    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    best = getattr(booster, "best_iteration", None)

    def parts(z: Any) -> Floats:
        missing = getattr(estimator, "missing", np.nan)
        matrix = xgboost.DMatrix(z, missing=missing, enable_categorical=True)
        rounds = (0, 0 if best is None else best + 1)
        found = booster.predict(
            matrix, pred_contribs=True, iteration_range=rounds, strict_shape=True, validate_features=False
        )
        return np.asarray(found)

    return sum(tree.count("\n") for tree in booster.get_dump()), parts


def _lightgbm(estimator: Any) -> tuple[int, Parts]:
    booster = getattr(estimator, "booster_", estimator)
    leaves = re.findall(r"^num_leaves=(\d+)$", booster.model_to_string(), re.MULTILINE)

    def parts(z: Any) -> Floats:
        found = booster.predict(_dense(z) if hasattr(z, "toarray") else z, pred_contrib=True)
        return np.asarray(found).reshape(len(found), -1, booster.num_feature() + 1)

    return sum(2 * int(count) - 1 for count in leaves), parts


def _scikit(estimator: Any) -> tuple[int, Parts]:
    if hasattr(estimator, "_predictors"):
        if estimator.is_categorical_ is not None:
            raise Opaque("the shap package cannot read scikit-learn's splits on categories")
        nodes = sum(len(tree.nodes) for trees in estimator._predictors for tree in trees)
    else:
        trees = getattr(estimator, "estimators_", [estimator])
        nodes = sum(tree.tree_.node_count for tree in (trees.flat if isinstance(trees, np.ndarray) else trees))

    def parts(z: Any) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                import shap
            except ImportError:
                raise Opaque("exact ones for these trees need the shap package (pip install shap)") from None
            explainer = shap.TreeExplainer(estimator, feature_perturbation="tree_path_dependent")
            values = np.atleast_3d(explainer.shap_values(_dense(z), check_additivity=False)).transpose(0, 2, 1)
        base = np.broadcast_to(np.reshape(explainer.expected_value, (-1, 1)), (*values.shape[:2], 1))
        return np.concatenate([values, base], axis=2)

    return nodes, parts
