"""scikit-learn's estimators and pipelines."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.formats.lightgbm import refine_lightgbm
from fourfold.models.formats.xgboost import refine_xgboost
from fourfold.models.frames import as_pandas
from fourfold.record.audit import Output

_SCORERS: dict[str, Output | None] = {
    "predict_proba": "probability",
    "decision_function": "logit",
    "predict": None,
}
_LIBRARIES = ("sklearn.", "imblearn.", "xgboost.", "lightgbm.")
CUT_OFF_WRAPPERS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")
_HIGHEST_SCORE_WINS = (
    *("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "HistGradientBoosting", "AdaBoost", "Bagging"),
    *("LogisticRegression", "RidgeClassifier", "LinearSVC", "Perceptron", "LinearDiscriminantAnalysis"),
    *("GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB"),
    *("MLP", "KNeighbors", "CalibratedClassifierCV", "XGB", "LGBM"),
)
"""How the names of the classifiers begin whose `predict` is the highest of their scores."""


def is_estimator(model: Any) -> bool:
    # A model can only be one of scikit-learn's if that has been imported, which takes a second or two.
    return "sklearn.base" in sys.modules and isinstance(model, sys.modules["sklearn.base"].BaseEstimator)


def is_stock(model: Any) -> bool:
    """Return whether it predicts by its library's own code alone. A subclass or a patched method may do anything."""
    if not type(model).__module__.startswith(_LIBRARIES) or not vars(model).keys().isdisjoint(_SCORERS):
        return False
    if type(model).__name__ == "FrozenEstimator":
        return is_stock(model.estimator)
    if type(model).__name__ in CUT_OFF_WRAPPERS:
        return is_stock(wrapped_by_cut_off(model))
    if hasattr(model, "best_estimator_"):
        return is_stock(model.best_estimator_)
    return is_stock(model.steps[-1][1]) if hasattr(model, "steps") else True


def wrapped_by_cut_off(wrapper: Any) -> Any:
    """Return the fitted classifier inside one of `CUT_OFF_WRAPPERS`, which may have been handed it fitted."""
    return getattr(wrapper, "estimator_", wrapper.estimator)


def adapt_estimator(model: Any) -> Adapter:
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    steps = list(_steps(model))
    final, name = steps[-1], type(steps[-1]).__name__
    if not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
        raise InputError(f"the model is a {name}, which cannot predict; give a classifier or a regressor")
    try:
        if type(final).__module__.startswith(("sklearn.", "xgboost.", "lightgbm.")):
            check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"the {name} has not been fitted; call fit before auditing it") from None

    method = next(method for method in _SCORERS if hasattr(model, method))
    features, classes = getattr(model, "feature_names_in_", None), getattr(model, "classes_", None)
    if isinstance(classes, list) and classes and not isinstance(classes[0], str | int | float):
        raise InputError(f"the {name} predicts several outcomes at once; give a function that returns one")
    width = None if features is not None else getattr(model, "n_features_in_", None)

    def ask(method: str) -> Callable[[Any], Any]:
        call: Callable[[Any], Any] = getattr(model, method)
        if width is not None:
            # Fitted on an array, it would warn about a frame's column names on every call.
            return lambda frame: call(_array(frame))
        return call if _reads_polars() else lambda frame: call(as_pandas(frame))

    adapter = Adapter(
        name=name,
        kind=f"scikit-learn {'pipeline' if len(steps) > 1 else 'estimator'} ({name})",
        score=ask(method),
        decide=ask("predict") if method != "predict" and hasattr(model, "predict") else None,
        own_rule=not (name.startswith(_HIGHEST_SCORE_WINS) and is_stock(model)),
        output="value" if is_regressor(model) else _SCORERS[method],
        classes=None if classes is None else list(classes),
        features=None if features is None else list(features),
        width=width,
        vocabulary=dict(_vocabulary(model)),
        native=model,
        # A forest's own threads add its trees in no fixed order, so they are not turned on for it.
        threaded=all(type(step).__module__.startswith("sklearn.") for step in steps)
        and name.startswith(("RandomForest", "ExtraTrees"))
        and final.n_jobs is None
        and "FunctionTransformer" not in str(getattr(model, "get_params", dict)()),
    )
    if hasattr(final, "get_booster"):
        return refine_xgboost(adapter, steps)
    if hasattr(final, "booster_"):
        return refine_lightgbm(adapter, steps)
    if len(steps) == 1 and getattr(final, "is_categorical_", None) is not None:
        return _with_own_encoder(adapter, final)
    return adapter


def _with_own_encoder(adapter: Adapter, boosting: Any) -> Adapter:
    """Histogram boosting encodes its categorical columns itself."""
    coded = boosting.is_categorical_.nonzero()[0].tolist()
    known = boosting._preprocessor.named_transformers_["encoder"].categories_
    names = [adapter.features[place] for place in coded] if adapter.features else []
    vocabulary = {name: values.tolist() for name, values in zip(names, known, strict=False)}

    def prepare(frame: Any) -> Any:
        """Fitted again, it would find its categorical columns by their dtype."""
        return frame.astype(dict.fromkeys(names, "category"))

    return replace(adapter, coded=coded, vocabulary=vocabulary, prepare=prepare)


def _reads_polars() -> bool:
    """Return whether scikit-learn can select a Polars frame's columns by name, as it can from 1.9 on."""
    import sklearn

    major, minor = sklearn.__version__.split(".")[:2]
    return (int(major), int(minor)) >= (1, 9)


def _array(frame: Any) -> Any:
    return (frame if hasattr(frame, "to_numpy") else frame.to_pandas()).to_numpy()


def _steps(model: Any) -> Iterator[Any]:
    """Through pipelines and searches, in the order that a row meets them."""
    if hasattr(model, "best_estimator_"):
        yield from _steps(model.best_estimator_)
    elif hasattr(model, "steps"):
        for _, step in model.steps:
            if step is not None and not isinstance(step, str):
                yield from _steps(step)
    else:
        yield model


def _vocabulary(model: Any, columns: Sequence[str] | None = None) -> Iterator[tuple[str, list[Any]]]:
    """The categories of the encoders that see the raw columns, or see them only after an imputer."""
    for step in _steps(model):
        if type(step).__name__ in CUT_OFF_WRAPPERS:
            yield from _vocabulary(wrapped_by_cut_off(step), columns)
        columns = getattr(step, "feature_names_in_", None) if columns is None else columns
        if columns is not None and len(getattr(step, "categories_", ())) == len(columns):
            yield from ((name, known.tolist()) for name, known in zip(columns, step.categories_, strict=True))
        for _, part, _ in getattr(step, "transformers_", ()):
            yield from _vocabulary(part)
        if type(step).__name__ != "SimpleImputer":
            return
