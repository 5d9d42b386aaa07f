"""scikit-learn's trees, ensembles and linear classifiers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fourfold.models.pipeline import UnreadableModel
from fourfold.models.trees.forms import (
    DOUBLE,
    SINGLE,
    Linear,
    Tree,
    Trees,
    class_of_output,
    dense,
    for_class,
    set_bits,
    single_at_most,
)
from fourfold.stats.arrays import Floats

_TREES = ("DecisionTreeClassifier", "ExtraTreeClassifier")


def _tree(estimator: Any, value: Floats, columns: Any = None) -> Tree:
    nodes = estimator.tree_
    column = nodes.feature if columns is None else columns[nodes.feature.clip(0)]
    threshold = single_at_most(nodes.threshold)
    return Tree(nodes.children_left, nodes.children_right, column, threshold, nodes.missing_go_to_left, value)


def _members(ensemble: Any) -> list[Any]:
    if (name := type(ensemble.estimators_[0]).__name__) not in _TREES:
        raise UnreadableModel(f"the {type(ensemble).__name__} is made of {name}, not of decision trees")
    return list(ensemble.estimators_)


def _forest(model: Any) -> Trees:
    members = _members(model) if hasattr(model, "estimators_") else [model]
    is_bagging = hasattr(model, "estimators_features_")
    classes = len(model.classes_)
    trees = []
    for index, member in enumerate(members):
        # A bag may have drawn no row of some class.
        probabilities = np.zeros((member.tree_.node_count, classes))
        probabilities[:, member.classes_ if is_bagging else slice(None)] = member.tree_.value[:, 0]
        trees.append(_tree(member, probabilities, model.estimators_features_[index] if is_bagging else None))
    return Trees(trees, np.zeros(classes), "probability", divisor=len(trees))


def _adaboost(model: Any) -> Trees:
    classes = len(model.classes_)
    trees = []
    for member, weight in zip(_members(model), model.estimator_weights_, strict=False):
        votes = member.classes_[member.tree_.value[:, 0].argmax(axis=1)][:, None] == model.classes_
        trees.append(_tree(member, np.where(votes, weight, -weight / (classes - 1))))
    return Trees(trees, np.zeros(classes), "logit", divisor=model.estimator_weights_.sum() * (classes - 1))


def _offset(baseline: Any) -> Floats:
    """Return the starting score of each class. Two classes share one score, which counts for the second."""
    scores = np.ravel(baseline).astype(np.float64)
    return scores if len(scores) > 1 else np.array([0, scores[0]])


def _boosting(model: Any) -> Trees:
    if model.init not in (None, "zero"):
        raise UnreadableModel(f"the GradientBoostingClassifier starts from another model ({type(model.init).__name__})")
    classes = len(model.classes_)
    trees = []
    for stage in model.estimators_:
        for index, member in enumerate(stage):
            values = model.learning_rate * member.tree_.value[:, 0, 0]
            trees.append(_tree(member, for_class(values, class_of_output(index, len(stage)), classes)))
    offset = _offset(model._raw_predict_init(np.zeros((1, model.n_features_in_))))
    return Trees(trees, offset, "logit", divisor=0.5 if model.loss == "exponential" else 1)


def _histogram_boosting(model: Any) -> Trees:
    classes = len(model.classes_)
    trees = []
    for stage in model._predictors:
        for index, member in enumerate(stage):
            nodes = member.nodes
            bitsets = member.raw_left_cat_bitsets
            categorical_splits = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"].astype(bool))
            trees.append(
                Tree(
                    np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
                    nodes["right"],
                    nodes["feature_idx"],
                    nodes["num_threshold"],
                    nodes["missing_go_to_left"],
                    for_class(nodes["value"], class_of_output(index, len(stage)), classes),
                    {int(node): set_bits(bitsets[nodes["bitset_idx"][node]]) for node in categorical_splits},
                )
            )
    offset = _offset(model._baseline_prediction)
    if model._preprocessor is None:
        return Trees(trees, offset, "logit")
    # Its own encoder numbers the categories, and puts their columns first.
    order = np.argsort(~model.is_categorical_, kind="stable")
    return Trees(trees, offset, "logit", inputs=lambda batch: dense(model._preprocessor.transform(batch)), order=order)


def _linear(model: Any) -> Linear:
    name = type(model).__name__
    is_multiclass = len(model.classes_) > 2
    if name in ("SVC", "NuSVC") and (model.kernel != "linear" or is_multiclass or hasattr(model, "predict_proba")):
        raise UnreadableModel(f"an {name} is linear only with a linear kernel, two classes and no probabilities")
    if name == "SGDClassifier" and (model.loss == "modified_huber" or (is_multiclass and model.loss == "log_loss")):
        raise UnreadableModel(
            f"the SGDClassifier's probabilities ({model.loss}) level off, so its classes can tie anywhere"
        )
    weights = np.atleast_2d(dense(model.coef_)).T
    offset = _offset(np.broadcast_to(model.intercept_, weights.shape[1]))
    precision = SINGLE if model.coef_.dtype == np.float32 else DOUBLE
    return Linear(weights if is_multiclass else for_class(weights[:, 0], 1, 2), offset, precision)


READERS: dict[str, Callable[[Any], Trees | Linear]] = {
    **dict.fromkeys([*_TREES, "RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier"], _forest),
    "AdaBoostClassifier": _adaboost,
    "GradientBoostingClassifier": _boosting,
    "HistGradientBoostingClassifier": _histogram_boosting,
    **dict.fromkeys(["LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis"], _linear),
    **dict.fromkeys(["RidgeClassifier", "RidgeClassifierCV", "LinearSVC", "SVC", "NuSVC"], _linear),
    **dict.fromkeys(["SGDClassifier", "Perceptron", "PassiveAggressiveClassifier"], _linear),
}
