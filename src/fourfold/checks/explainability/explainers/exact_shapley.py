"""Exact Shapley values: TreeSHAP (Lundberg et al. 2020) from a library, and the closed form of a linear model.

They are computed for the final estimator's own columns, and summed back to the feature that each column comes from.
No library is trusted: the values must add up to the model's predictions.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.pipeline import UnreadableModel, unpack
from fourfold.stats.arrays import Floats

SMALL_ENSEMBLE = 30_000
"""TreeSHAP always runs on an ensemble of up to this many nodes."""
MAX_WORK = 10_000_000
"""On a larger ensemble, TreeSHAP runs while nodes times rows stay within this."""
_TREE_CLASSES = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "HistGradientBoosting")
_LINEAR_MODULES = ("sklearn.linear_model", "sklearn.svm", "sklearn.discriminant_analysis")
_MAX_BACKGROUND_CELLS = 10_000_000


@dataclass(frozen=True)
class ExactValues:
    """The exact Shapley values of some rows."""

    values: Floats
    """They are by row and feature, and explain each row's own decision."""
    source: str
    """The name of what computed them."""
    unit: str
    """The name of what they add up to, such as "log-odds"."""


@dataclass(frozen=True)
class _Algorithm:
    """A way to compute the Shapley values of one estimator."""

    source: str
    nodes: int
    contributions: Callable[[Any], Floats]
    """From the estimator's inputs, it returns shape (rows, outputs, columns + 1). The last column is the base value."""


def exact_shapley(model: Model, rows: Floats, predictions: Predictions, background: Floats) -> ExactValues:
    """Return the rows' exact Shapley values. Raise `UnreadableModel` where they cannot be computed."""
    pipeline = unpack(model)
    estimator = pipeline.estimator
    library = type(estimator).__module__
    if library.startswith("xgboost"):
        algorithm = _xgboost(estimator)
    elif library.startswith("lightgbm"):
        algorithm = _lightgbm(estimator)
    elif library.startswith("sklearn.") and type(estimator).__name__.startswith(_TREE_CLASSES):
        algorithm = _scikit_trees(estimator)
    elif library.startswith(_LINEAR_MODULES) and hasattr(estimator, "coef_"):
        background = background[: _MAX_BACKGROUND_CELLS // len(pipeline.sources)]
        algorithm = _linear(estimator, _dense(pipeline.transform(background)).mean(axis=0))
    else:
        raise UnreadableModel(f"the {type(estimator).__name__} is neither trees nor a linear model")

    nodes = algorithm.nodes
    if nodes > SMALL_ENSEMBLE and nodes * len(rows) > MAX_WORK:
        hint = f"; it would for {MAX_WORK // nodes:,} rows" if nodes <= MAX_WORK else ""
        raise UnreadableModel(f"TreeSHAP is not run for {len(rows):,} rows on as many as {nodes:,} nodes{hint}")
    try:
        contributions = np.asarray(algorithm.contributions(pipeline.transform(rows)), np.float64)
    except UnreadableModel:
        raise
    except Exception as error:
        # Only its type is named, since the message could quote a row.
        raise UnreadableModel(f"{algorithm.source} raised {type(error).__name__} on this model") from error

    unit = _check_additivity(contributions.sum(axis=2), predictions, model.scored_class)
    if contributions.shape[1] == 1:
        output_favours_decision = (predictions.decisions == model.scored_class) | (predictions.output == "value")
        by_column = contributions[:, 0] * np.where(output_favours_decision, 1, -1)[:, None]
    else:
        by_column = contributions[np.arange(len(rows)), predictions.decisions]
    values = np.zeros(rows.shape)
    np.add.at(values.T, pipeline.sources, by_column[:, :-1].T)
    return ExactValues(values, algorithm.source, unit)


def _check_additivity(totals: Floats, predictions: Predictions, scored_class: int) -> str:
    """Return the values' unit, going by which link function turns their totals into the model's predictions.

    Raise `UnreadableModel` if none does, since the values then do not explain this model.
    """
    from scipy.special import expit, softmax

    with np.errstate(all="ignore"):
        if predictions.output == "value":
            expected = predictions.scores
            tolerance = 1e-3 * np.ptp(expected) + 1e-5 * np.abs(expected).max()
            by_unit = {"prediction": totals, "logarithm of the prediction": np.exp(totals)}
        elif totals.shape[1] == 1:
            expected = predictions.probabilities[:, [scored_class]]
            tolerance = 1e-3
            by_unit = {"probability": totals, "score" if predictions.output == "logit" else "log-odds": expit(totals)}
        else:
            expected = predictions.probabilities
            tolerance = 1e-3
            by_unit = {"probability": totals, "score": softmax(totals, axis=1)}
    for unit, linked in by_unit.items():
        if linked.shape == expected.shape and np.abs(linked - expected).max() <= tolerance:
            return unit
    raise UnreadableModel("the exact Shapley values do not add up to this model's answers")


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)


def _linear(estimator: Any, means: Floats) -> _Algorithm:
    coefficients = np.atleast_2d(_dense(estimator.coef_))
    base_values = coefficients @ means + estimator.intercept_

    def contributions(inputs: Any) -> Floats:
        return _with_base_values((_dense(inputs) - means)[:, None, :] * coefficients, base_values)

    return _Algorithm("the linear model's coefficients", 0, contributions)


def _with_base_values(values: Floats, base_values: Any) -> Floats:
    column = np.broadcast_to(np.reshape(base_values, (-1, 1)), (*values.shape[:2], 1))
    return np.concatenate([values, column], axis=2)


def _xgboost(estimator: Any) -> _Algorithm:
    import xgboost

    booster = estimator.get_booster() if hasattr(estimator, "get_booster") else estimator
    best_iteration = getattr(booster, "best_iteration", None)

    def contributions(inputs: Any) -> Floats:
        matrix = xgboost.DMatrix(inputs, missing=getattr(estimator, "missing", np.nan), enable_categorical=True)
        rounds = (0, 0 if best_iteration is None else best_iteration + 1)
        values = booster.predict(
            matrix, pred_contribs=True, iteration_range=rounds, strict_shape=True, validate_features=False
        )
        return np.asarray(values)

    nodes = sum(tree.count("\n") for tree in booster.get_dump())
    return _Algorithm("XGBoost's TreeSHAP", nodes, contributions)


def _lightgbm(estimator: Any) -> _Algorithm:
    booster = getattr(estimator, "booster_", estimator)

    def contributions(inputs: Any) -> Floats:
        values = booster.predict(_dense(inputs) if hasattr(inputs, "toarray") else inputs, pred_contrib=True)
        return np.asarray(values).reshape(len(values), -1, booster.num_feature() + 1)

    leaf_counts = re.findall(r"^num_leaves=(\d+)$", booster.model_to_string(), re.MULTILINE)
    nodes = sum(2 * int(leaves) - 1 for leaves in leaf_counts)
    return _Algorithm("LightGBM's TreeSHAP", nodes, contributions)


def _scikit_trees(estimator: Any) -> _Algorithm:
    if hasattr(estimator, "_predictors"):
        if estimator.is_categorical_ is not None:
            raise UnreadableModel("the shap package cannot read scikit-learn's splits on categories")
        nodes = sum(len(tree.nodes) for trees in estimator._predictors for tree in trees)
    else:
        trees = getattr(estimator, "estimators_", [estimator])
        nodes = sum(tree.tree_.node_count for tree in (trees.flat if isinstance(trees, np.ndarray) else trees))

    def contributions(inputs: Any) -> Floats:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                import shap
            except ImportError:
                raise UnreadableModel("TreeSHAP for these trees needs the shap package (pip install shap)") from None
            explainer = shap.TreeExplainer(estimator, feature_perturbation="tree_path_dependent")
            values = np.atleast_3d(explainer.shap_values(_dense(inputs), check_additivity=False)).transpose(0, 2, 1)
        return _with_base_values(values, explainer.expected_value)

    return _Algorithm("the shap package's TreeSHAP", nodes, contributions)
