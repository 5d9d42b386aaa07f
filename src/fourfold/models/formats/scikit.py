"""scikit-learn's estimators and pipelines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.formats.lightgbm import refine_lightgbm
from fourfold.models.formats.scikit_survival import predicts_event_times, refine_scikit_survival
from fourfold.models.formats.xgboost import refine_xgboost
from fourfold.models.frames import as_numpy, as_pandas
from fourfold.models.pipeline import CUT_OFF_WRAPPERS, wrapped_by_cut_off
from fourfold.models.refit import cloning_fitter
from fourfold.models.registry import ModelFormat, ModelRequest, is_instance, library_of
from fourfold.models.thread_safety import is_reentrant
from fourfold.models.trees.forms import Linear, Trees
from fourfold.models.trees.scikit import READERS
from fourfold.record.audit import Output

_SCORERS: dict[str, Output | None] = {
    "predict_proba": "probability",
    "decision_function": "logit",
    "predict": None,
}
_LIBRARIES = ("sklearn.", "imblearn.", "xgboost.", "lightgbm.")
_HIGHEST_SCORE_WINS = (
    *("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "HistGradientBoosting", "AdaBoost", "Bagging"),
    *("LogisticRegression", "RidgeClassifier", "LinearSVC", "Perceptron", "LinearDiscriminantAnalysis"),
    *("GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB"),
    *("MLP", "KNeighbors", "CalibratedClassifierCV", "XGB", "LGBM"),
)
"""How the names of the classifiers begin whose `predict` is the highest of their scores."""


def is_estimator(model: Any) -> bool:
    return is_instance(model, "sklearn.base", "BaseEstimator")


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


def _adapt_to_table(model: Any, request: ModelRequest) -> Adapter:
    from sklearn.base import is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    steps = list(_steps(model))
    final = steps[-1]
    name = type(final).__name__
    if not hasattr(model, "predict") and not hasattr(model, "predict_proba"):
        raise InputError(f"the model is a {name}, which cannot predict; give a classifier or a regressor")
    try:
        if type(final).__module__.startswith(("sklearn.", "xgboost.", "lightgbm.")):
            check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"the {name} has not been fitted; call fit before auditing it") from None

    method = next(method for method in _SCORERS if hasattr(model, method))
    features = getattr(model, "feature_names_in_", None)
    classes = getattr(model, "classes_", None)
    several_labels = None
    if isinstance(classes, list) and classes and not isinstance(classes[0], str | int | float):
        several_labels = f"the {name} predicts several outcomes at once; give a function that returns one"
        classes = None
    width = None if features is not None else getattr(model, "n_features_in_", None)

    def caller(method: str) -> Callable[[Any], Any]:
        call: Callable[[Any], Any] = getattr(model, method)
        if width is not None:
            # Fitted on an array, it would warn about a frame's column names on every call.
            return lambda frame: call(as_numpy(frame))
        return call if _reads_polars() else lambda frame: call(as_pandas(frame))

    adapter = Adapter(
        name=name,
        kind=f"scikit-learn {'pipeline' if len(steps) > 1 else 'estimator'} ({name})",
        score=caller(method),
        decide=caller("predict") if method != "predict" and hasattr(model, "predict") else None,
        own_rule=not (name.startswith(_HIGHEST_SCORE_WINS) and is_stock(model)),
        output="value" if is_regressor(model) else _SCORERS[method],
        gives_margins=method == "decision_function",
        classes=None if classes is None else list(classes),
        several_labels=several_labels,
        features=None if features is None else list(features),
        width=width,
        vocabulary=dict(_vocabulary(model)),
        native=model,
        threaded=_can_share_threads(model, steps),
    )
    if predicts_event_times(final):
        return refine_scikit_survival(adapter, steps)
    if hasattr(final, "get_booster"):
        return refine_xgboost(adapter, steps)
    if hasattr(final, "booster_"):
        return refine_lightgbm(adapter, steps)
    if len(steps) == 1 and getattr(final, "is_categorical_", None) is not None:
        return _with_own_encoder(adapter, final)
    return adapter


def _can_share_threads(model: Any, steps: Sequence[Any]) -> bool:
    """Return whether the model is a forest, with no code of the user's, that can score chunks in several threads.

    A forest's own threads add its trees in no fixed order, so they are not turned on for it.
    """
    return (
        all(library_of(step) == "sklearn" for step in steps)
        and type(steps[-1]).__name__.startswith(("RandomForest", "ExtraTrees"))
        and steps[-1].n_jobs is None
        and is_reentrant(model)
    )


def _with_own_encoder(adapter: Adapter, boosting: Any) -> Adapter:
    """Return the adapter with the categories of histogram boosting, which encodes its columns itself."""
    coded = boosting.is_categorical_.nonzero()[0].tolist()
    categories = boosting._preprocessor.named_transformers_["encoder"].categories_
    names = [adapter.features[index] for index in coded] if adapter.features else []
    vocabulary = {name: values.tolist() for name, values in zip(names, categories, strict=False)}

    def prepare(frame: Any) -> Any:
        """Set the dtypes by which a refitted copy finds its categorical columns."""
        return frame.astype(dict.fromkeys(names, "category"))

    return replace(adapter, coded=coded, vocabulary=vocabulary, prepare=prepare)


def _reads_polars() -> bool:
    """Return whether scikit-learn can select a Polars frame's columns by name, as it can from 1.9 on."""
    import sklearn

    major, minor = sklearn.__version__.split(".")[:2]
    return (int(major), int(minor)) >= (1, 9)


def _steps(model: Any) -> Iterator[Any]:
    """Yield the steps inside pipelines and searches, in the order that a row meets them."""
    if hasattr(model, "best_estimator_"):
        yield from _steps(model.best_estimator_)
    elif hasattr(model, "steps"):
        for _, step in model.steps:
            if step is not None and not isinstance(step, str):
                yield from _steps(step)
    else:
        yield model


def _vocabulary(model: Any, columns: Sequence[str] | None = None) -> Iterator[tuple[str, list[Any]]]:
    """Yield the categories of the encoders that see the raw columns, or see them only after an imputer."""
    for step in _steps(model):
        if type(step).__name__ in CUT_OFF_WRAPPERS:
            yield from _vocabulary(wrapped_by_cut_off(step), columns)
        columns = getattr(step, "feature_names_in_", None) if columns is None else columns
        learnt = getattr(step, "categories_", None)
        if columns is not None and isinstance(learnt, list) and len(learnt) == len(columns):
            yield from ((name, categories.tolist()) for name, categories in zip(columns, learnt, strict=True))
        for _, transformer, _ in getattr(step, "transformers_", ()):
            yield from _vocabulary(transformer)
        if type(step).__name__ != "SimpleImputer":
            return


def _read_structure(estimator: Any, sample: Any) -> Trees | Linear | None:
    reader = READERS.get(type(estimator).__name__)
    return reader(estimator) if reader and library_of(estimator) == "sklearn" else None


FORMAT = ModelFormat(
    name="scikit",
    title="a scikit-learn estimator",
    accepts_object=is_estimator,
    adapters={"table": _adapt_to_table},
    read_structure=_read_structure,
    fitter=cloning_fitter,
)
