"""Training a model's recipe again, on other rows: with the user's trainer, or by cloning an estimator."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fourfold.data.target import Target
from fourfold.data.values import key, text
from fourfold.errors import InputError, brief, listing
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
    """The message says why, and what would enable it. It quotes no row."""


class _Overwritten(InputError):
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
    """What a new model trained on each subset of the rows answers to `asked`, in the audited model's class order.

    `outcomes` are class numbers or amounts. The rows are only ever indexed and decoded.
    """
    fit, cloned = fitter(model), model.adapter.trainer is None
    spelled = None if model.output == "value" else spelled_labels(model, cloned)
    labels = outcomes if spelled is None else spelled[outcomes.astype(np.int64)]

    def answers(piece: tuple[Ints, int]) -> Predictions:
        rows, seed = piece
        try:
            # The user cannot act on a warning about a model that they never see.
            with warnings.catch_warnings(record=True, action="ignore"):
                answered = _ask(model, fit(model.codec.decode(x[rows]), labels[rows], seed), spelled, asked)
        except (CannotRefit, _Overwritten):
            raise
        except (Exception, SystemExit) as error:
            # An exception's message can quote a row, so the reason names only its kind.
            who, fix = ("a copy of it", _FIX) if cloned else ("--trainer or its model", "mend the trainer")
            raise CannotRefit(f"{who} raised {brief(error).partition(':')[0]} on part of the rows; {fix}") from error
        advance(1)
        return answered

    seeds = rng.integers(2**31 - 1, size=len(subsets)).tolist()
    found = each(answers, list(zip(subsets, seeds, strict=True)), cloned and model.adapter.threaded)
    if len(found) > 1 and all(np.array_equal(found[0].scores, other.scores) for other in found[1:]):
        fix = _FIX if cloned else "make --trainer fit a new model to the rows that it is given"
        raise CannotRefit(f"models trained on different rows gave the very same answers; {fix}")
    return found


def fitter(model: Model) -> Fit:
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
        settings = recipe.get_params()
    except Exception as error:
        raise CannotRefit(f"it cannot be cloned ({type(error).__name__}); {_FIX}") from error
    parts = [part for part in (recipe, *settings.values()) if _can_be_cloned(part)]
    if any(map(_is_prefitted, parts)):
        raise CannotRefit(f"it wraps a frozen or prefitted model, which a copy would not train again; {_FIX}")
    # Cloning does not copy what is frozen, so that is still the user's own.
    shared = {id(own) for part in parts if _is_frozen(part) for own in (part, part.estimator)}
    for part in parts:
        if id(part) not in shared and type(part).__module__.startswith("sklearn."):
            _tame(part)
    seeded = [name for name in settings if name.rpartition("__")[2] == "random_state"]

    def fit(inputs: Any, labels: Any, seed: int) -> Any:
        from sklearn.base import clone

        if adapter.width is not None and hasattr(inputs, "columns"):
            inputs = as_numpy(inputs)
        seeds = np.random.default_rng(seed).integers(2**31 - 1, size=len(seeded)).tolist()
        fresh = clone(recipe).set_params(**dict(zip(seeded, seeds, strict=True)))
        fresh.fit(inputs, labels)
        return fresh

    return fit


def recipe_of(fitted: Any) -> Any:
    """An unfitted copy, with whatever its training chose (a search's winner, when to stop) kept as chosen."""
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
        stopped = getattr(fitted, "best_iteration", None)
        rounds = {} if stopped is None else {"n_estimators": stopped + 1}
        recipe.set_params(early_stopping_rounds=None, callbacks=None, **rounds)
    elif library == "lightgbm":
        stops = {name: 0 for name in recipe.get_params() if name.startswith(("early_stopping", "n_iter_no_change"))}
        recipe.set_params(verbose=-1, n_estimators=fitted.best_iteration_ or fitted.n_estimators, **stops)
    return recipe


def _tame(part: Any) -> None:
    """A copy prints nothing, caches nothing, and accepts a rare category that its share of the rows lacked."""
    name, own = type(part).__name__, part.get_params(deep=False)
    changes: dict[str, Any] = {k: off for k, off in (("verbose", 0), ("memory", None)) if own.get(k)}
    if own.get("handle_unknown") == "error" and name == "OneHotEncoder":
        changes["handle_unknown"] = "ignore"
    elif own.get("handle_unknown") == "error" and name == "OrdinalEncoder":
        changes |= {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    part.set_params(**changes)


def _can_be_cloned(value: Any) -> bool:
    return is_instance(value, "sklearn.base", "BaseEstimator")


def _is_frozen(part: Any) -> bool:
    return type(part).__name__ == "FrozenEstimator"


def _is_prefitted(part: Any) -> bool:
    """A frozen transformer, such as a pretrained embedding, is part of the recipe; a frozen predictor is not."""
    if _is_frozen(part):
        return hasattr(part, "predict")
    cv = getattr(part, "cv", None)
    return (isinstance(cv, str) and cv == "prefit") or getattr(part, "prefit", False) is True


def spelled_labels(model: Model, cloned: bool) -> Any:
    """Each class as a clone must get it (as the estimator learnt it), or a trainer (as the data has it)."""
    names = model.target.classes
    own = _own_classes(model)
    if own is not None and (cloned or [key(value) for value in own] == [key(name) for name in names]):
        return np.asarray(own)
    if {key(name) for name in names} == {"true", "false"}:
        return np.array([key(name) == "true" for name in names])
    for kind in (int, float):
        with suppress(ValueError):
            if [text(kind(name)) for name in names] == list(names):
                return np.array([kind(name) for name in names])
    return np.array(names, object)


def _own_classes(model: Model) -> Any:
    own = getattr(model.adapter.native, "classes_", None)
    return own if own is not None and len(own) == len(model.target.classes) else None


def _ask(model: Model, fitted: Any, spelled: Any, asked: Floats) -> Predictions:
    if fitted is None:
        raise CannotRefit("--trainer returned nothing; make it return the fitted model")
    if getattr(fitted, "__self__", fitted) is getattr(model.adapter.native, "__self__", model.adapter.native):
        raise _Overwritten("--trainer returned the audited model itself; make it build and fit a new one")
    adapter = replace((model.adapter.sibling or adapt)(fitted), decide=None)
    output = adapter.output or model.output
    if (output == "value") != (model.output == "value"):
        raise CannotRefit("one of the model and --trainer's predicts amounts, the other classes; use one recipe")
    copy = replace(model, adapter=adapter, output=output, threshold=None)
    if spelled is None or adapter.classes is None:
        return Engine(copy).ask(asked)
    places = class_places(model, spelled, adapter.classes)
    known = Target(tuple(str(text(value)) for value in adapter.classes))
    answers = Engine(replace(copy, target=known, lone=1)).ask(asked)
    # A class that its rows lacked gets no chance at all.
    scores = np.full((len(asked), len(spelled)), answers.scores.min() - 30 if output == "logit" else 0.0)
    scores[:, places] = answers.scores
    return Predictions(places[answers.decisions], scores, output)


def class_places(model: Model, spelled: Any, classes: Sequence[Any]) -> Ints:
    """Where each of a new model's classes stands among the audited model's. A trainer may have recoded them."""
    for names in (spelled, _own_classes(model), range(len(spelled))):
        if names is not None and (found := Target(tuple(map(str, names))).match(classes)):
            return np.array([found[key(value)] for value in classes])
    raise CannotRefit(
        f"--trainer's model has the classes {listing(classes, 5)}, not {listing(model.target.classes, 5)}; "
        "make it fit the labels that it is given"
    )
