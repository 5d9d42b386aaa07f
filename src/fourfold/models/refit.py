"""Training a model's recipe again, on other rows: with the user's trainer, or by cloning an estimator."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.data.target import Target
from fourfold.data.values import key, text
from fourfold.errors import InputError, listing
from fourfold.models.adapter import Adapter
from fourfold.models.engine import Engine
from fourfold.models.frames import as_numpy
from fourfold.models.load import adapt
from fourfold.models.model import Model
from fourfold.models.outputs import Predictions
from fourfold.models.registry import Fit, formats, is_instance, library_of
from fourfold.models.threads import parallel_map
from fourfold.stats.arrays import Floats, Ints

_FIX = "give a function that trains such a model with --trainer"
_NO_RECIPE = f"it does not say how it was trained; {_FIX}"


class CannotRefit(Exception):
    """The model cannot be trained again. The message says why and what would enable it, and quotes no row."""


class _AuditedModelReturned(InputError):
    """The trainer may have changed the audited model, which would spoil every later check."""


def refit(
    model: Model,
    x: Floats,
    outcomes: Floats | Ints,
    subsets: Sequence[Ints],
    asked: Floats,
    rng: np.random.Generator,
    advance: Callable[[int], object] = lambda models: None,
    each: Callable[[Callable[[Any], Predictions], Sequence[Any], bool], list[Predictions]] = parallel_map,
) -> list[Predictions]:
    """Train a new model on each subset of the rows, and return each one's predictions for `asked`.

    Scores are in the audited model's class order. `outcomes` are class indices or regression targets. The rows are only
    ever indexed and decoded.
    """
    fit = fitter(model)
    cloned = model.adapter.trainer is None
    spelled = spelled_labels(model, cloned) if model.target.has_classes else None
    labels = outcomes if spelled is None else spelled[outcomes.astype(np.int64)]

    def fit_and_predict(piece: tuple[Ints, int]) -> Predictions:
        rows, seed = piece
        try:
            # The user cannot act on a warning about a model that they never see.
            with warnings.catch_warnings(record=True, action="ignore"):
                predictions = _predict_with(model, fit(model.codec.decode(x[rows]), labels[rows], seed), spelled, asked)
        except (CannotRefit, _AuditedModelReturned):
            raise
        except (Exception, SystemExit) as error:
            # An exception's message can quote a row, so the reason names only its kind.
            culprit = "a copy of it" if cloned else "--trainer or its model"
            fix = _FIX if cloned else "mend the trainer"
            raise CannotRefit(f"{culprit} raised {type(error).__name__} on part of the rows; {fix}") from error
        advance(1)
        return predictions

    seeds = rng.integers(2**31 - 1, size=len(subsets)).tolist()
    by_subset = each(fit_and_predict, list(zip(subsets, seeds, strict=True)), cloned and model.adapter.threaded)
    if len(by_subset) > 1 and all(np.array_equal(by_subset[0].scores, other.scores) for other in by_subset[1:]):
        fix = _FIX if cloned else "make --trainer fit a new model to the rows that it is given"
        raise CannotRefit(f"models trained on different rows gave the very same answers; {fix}")
    return by_subset


def fitter(model: Model) -> Fit:
    """Return the user's trainer, or else the format's fitter. Raise `CannotRefit` if there is neither."""
    adapter = model.adapter
    if (trainer := adapter.trainer) is not None:
        return lambda inputs, labels, seed: trainer(inputs, labels)
    for model_format in formats():
        if model_format.fitter and model_format.accepts_object(adapter.native):
            return model_format.fitter(adapter)
    raise CannotRefit(_NO_RECIPE)


def cloning_fitter(adapter: Adapter) -> Fit:
    """Return a function that fits a newly seeded clone of a scikit-learn estimator."""
    if not hasattr(adapter.native, "fit"):
        raise CannotRefit(_NO_RECIPE)
    try:
        recipe = recipe_of(adapter.native)
        parameters = recipe.get_params()
    except Exception as error:
        raise CannotRefit(f"it cannot be cloned ({type(error).__name__}); {_FIX}") from error
    components = [component for component in (recipe, *parameters.values()) if _can_be_cloned(component)]
    if any(map(_is_prefitted, components)):
        raise CannotRefit(f"it wraps a frozen or prefitted model, which a copy would not train again; {_FIX}")
    # Cloning does not copy what is frozen, so that is still the user's own.
    frozen = [component for component in components if _is_frozen(component)]
    shared = {id(component) for component in frozen} | {id(component.estimator) for component in frozen}
    for component in components:
        if id(component) not in shared and type(component).__module__.startswith("sklearn."):
            _configure_for_refit(component)
    as_labels = adapter.event_times and adapter.event_times.as_labels
    seed_parameters = [name for name in parameters if name.rpartition("__")[2] == "random_state"]

    def fit(inputs: Any, labels: Any, seed: int) -> Any:
        from sklearn.base import clone

        if adapter.width is not None and hasattr(inputs, "columns"):
            inputs = as_numpy(inputs)
        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=len(seed_parameters)).tolist()
        estimator = clone(recipe).set_params(**dict(zip(seed_parameters, seeds, strict=True)))
        estimator.fit(inputs, as_labels(labels) if as_labels and labels.ndim == 2 else labels)
        return estimator

    return fit


def recipe_of(fitted: Any) -> Any:
    """Return an unfitted copy that keeps what training chose, such as a search's winner or the number of rounds."""
    from sklearn.base import clone

    if _is_frozen(fitted) or not _can_be_cloned(fitted):
        return fitted
    if hasattr(fitted, "best_estimator_"):
        return recipe_of(fitted.best_estimator_)
    recipe = clone(fitted)
    if hasattr(fitted, "steps"):
        recipe.steps = [(name, recipe_of(step)) for name, step in fitted.steps]
    library = library_of(fitted)
    if library == "xgboost":
        best_iteration = getattr(fitted, "best_iteration", None)
        rounds = {} if best_iteration is None else {"n_estimators": best_iteration + 1}
        recipe.set_params(early_stopping_rounds=None, callbacks=None, **rounds)
    elif library == "lightgbm":
        no_early_stopping = {
            name: 0 for name in recipe.get_params() if name.startswith(("early_stopping", "n_iter_no_change"))
        }
        recipe.set_params(verbose=-1, n_estimators=fitted.best_iteration_ or fitted.n_estimators, **no_early_stopping)
    return recipe


def _configure_for_refit(estimator: Any) -> None:
    """Make a copy print nothing, cache nothing, and accept a rare category that its share of the rows lacks."""
    name = type(estimator).__name__
    parameters = estimator.get_params(deep=False)
    changes: dict[str, Any] = {
        option: off for option, off in (("verbose", 0), ("memory", None)) if parameters.get(option)
    }
    if parameters.get("handle_unknown") == "error" and name == "OneHotEncoder":
        changes["handle_unknown"] = "ignore"
    elif parameters.get("handle_unknown") == "error" and name == "OrdinalEncoder":
        changes |= {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    estimator.set_params(**changes)


def _can_be_cloned(value: Any) -> bool:
    return is_instance(value, "sklearn.base", "BaseEstimator")


def _is_frozen(estimator: Any) -> bool:
    return type(estimator).__name__ == "FrozenEstimator"


def _is_prefitted(estimator: Any) -> bool:
    """Return whether it is or wraps a fitted predictor. A frozen transformer is just a part of the recipe."""
    if _is_frozen(estimator):
        return hasattr(estimator, "predict")
    cv = getattr(estimator, "cv", None)
    return (isinstance(cv, str) and cv == "prefit") or getattr(estimator, "prefit", False) is True


def spelled_labels(model: Model, cloned: bool) -> Any:
    """Return each class as the estimator learnt it, for a clone, or as the data has it, for a trainer."""
    names = model.target.classes
    learnt = _learnt_classes(model)
    if learnt is not None and (cloned or [key(value) for value in learnt] == [key(name) for name in names]):
        return np.asarray(learnt)
    if {key(name) for name in names} == {"true", "false"}:
        return np.array([key(name) == "true" for name in names])
    for number_type in (int, float):
        with suppress(ValueError):
            if [text(number_type(name)) for name in names] == list(names):
                return np.array([number_type(name) for name in names])
    return np.array(names, object)


def _learnt_classes(model: Model) -> Any:
    learnt = getattr(model.adapter.native, "classes_", None)
    return learnt if learnt is not None and len(learnt) == len(model.target.classes) else None


def _predict_with(model: Model, fitted: Any, spelled: Any, asked: Floats) -> Predictions:
    """Return a refitted model's predictions, with a column for each of the audited model's classes."""
    if fitted is None:
        raise CannotRefit("--trainer returned nothing; make it return the fitted model")
    if getattr(fitted, "__self__", fitted) is getattr(model.adapter.native, "__self__", model.adapter.native):
        raise _AuditedModelReturned("--trainer returned the audited model itself; make it build and fit a new one")
    adapter = replace((model.adapter.sibling or adapt)(fitted), decide=None)
    output = adapter.output or model.output
    if (output == "value") != (model.output == "value"):
        raise CannotRefit("one of the model and --trainer's predicts amounts, the other classes; use one recipe")
    copy = replace(model, adapter=adapter, output=output, threshold=None)
    if spelled is None or adapter.classes is None:
        return Engine(copy).ask(asked)
    indices = class_indices(model, spelled, adapter.classes)
    target = Target(tuple(str(text(value)) for value in adapter.classes))
    predictions = Engine(replace(copy, target=target, scored_class=1)).ask(asked)
    # A class that its rows lacked gets a probability of 0.
    absent = predictions.scores.min() - 30 if output == "logit" else 0.0
    scores = np.full((len(asked), len(spelled)), absent)
    scores[:, indices] = predictions.scores
    return Predictions(indices[predictions.decisions], scores, output)


def class_indices(model: Model, spelled: Any, classes: Sequence[Any]) -> Ints:
    """Return the index of each of a new model's classes among the audited model's. A trainer may have recoded them."""
    for names in (spelled, _learnt_classes(model), range(len(spelled))):
        if names is not None and (index_of := Target(tuple(map(str, names))).match(classes)):
            return np.array([index_of[key(value)] for value in classes])
    raise CannotRefit(
        f"--trainer's model has the classes {listing(classes, 5)}, not {listing(model.target.classes, 5)}; "
        "make it fit the labels that it is given"
    )
