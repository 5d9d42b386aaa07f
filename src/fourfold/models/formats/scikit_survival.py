"""What scikit-survival's estimators can do beyond those of scikit-learn, whose format they share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.event_times import EventTimes
from fourfold.models.frames import as_numpy, as_pandas, with_categories
from fourfold.models.registry import is_instance
from fourfold.stats.arrays import Floats

_PROPORTIONAL_HAZARDS = (
    *("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis"),
    *("GradientBoostingSurvivalAnalysis", "ComponentwiseGradientBoostingSurvivalAnalysis"),
)
_FORESTS = ("RandomSurvivalForest", "ExtraSurvivalTrees")
_CURVES_AT_ONCE = 1000


def predicts_event_times(estimator: Any) -> bool:
    return is_instance(estimator, "sksurv.base", "SurvivalAnalysisMixin")


def refine_scikit_survival(adapter: Adapter, steps: Sequence[Any]) -> Adapter:
    """Return a scikit-learn adapter, whose last step is scikit-survival's, with its risk by any time."""
    *transformers, final = steps
    if not any(name.endswith("_") and not name.startswith("_") for name in vars(final)):
        raise InputError(f"the {adapter.name} has not been fitted; call fit before auditing it")

    def inputs(frame: Any) -> Any:
        rows = as_numpy(frame) if adapter.width is not None else frame
        for transformer in transformers:
            rows = transformer.transform(rows)
        return rows

    times = EventTimes(predicts_time=not getattr(final, "_predict_risk_score", True), as_labels=_as_labels)
    if risk_by := _risk_function(final):
        times = replace(
            times, risk_by=lambda frame, time: risk_by(inputs(frame), time), last_time=float(final.unique_times_[-1])
        )
    adapter = replace(adapter, kind=f"scikit-survival model ({adapter.name})", output="value", event_times=times)
    # Its own encoder takes only the library of frames that it was fitted on, and earlier releases only categories.
    if not is_instance(steps[0], "sksurv.preprocessing", "OneHotEncoder"):
        return adapter
    vocabulary = {name: list(values) for name, values in steps[0].categories_.items()}
    categories = {list(adapter.features or ()).index(name): values for name, values in vocabulary.items()}
    prepare = partial(with_categories, categories=categories, keep_unseen=True)
    return replace(adapter.after(lambda frame: prepare(as_pandas(frame))), vocabulary=vocabulary, prepare=prepare)


def _risk_function(estimator: Any) -> Callable[[Any, float], Floats] | None:
    """Return the risk by a time, or None for an estimator that was fitted with no curves.

    The library builds every row's whole curve, a thousand times the work, so its usual models are read directly.
    """
    has_curves = (
        hasattr(estimator, "predict_survival_function")
        and getattr(estimator, "loss", "coxph") == "coxph"
        and getattr(estimator, "fit_baseline_model", True)
        and not getattr(estimator, "low_memory", False)
    )
    if not has_curves or not hasattr(estimator, "unique_times_"):
        return None
    name = type(estimator).__name__ if type(estimator).__module__.startswith("sksurv.") else None
    if name in _PROPORTIONAL_HAZARDS:
        return partial(_from_proportional_hazards, estimator)
    return partial(_from_leaves if name in _FORESTS else _from_curves, estimator)


def _from_proportional_hazards(estimator: Any, rows: Any, time: float) -> Floats:
    log_hazards = estimator.predict(rows)
    [first] = estimator.predict_cumulative_hazard_function(rows[:1])
    step = _step_at(first.x, time)
    hazard = first(first.x[step]) if step >= 0 else 0.0
    risks: Floats = -np.expm1(-hazard * np.exp(np.minimum(log_hazards - log_hazards[0], 700)))
    return risks


def _from_leaves(forest: Any, rows: Any, time: float) -> Floats:
    """Return the risk of a forest, each of whose leaves holds a cumulative hazard and a survival curve."""
    if (step := _step_at(forest.unique_times_, time)) < 0:
        return np.zeros(rows.shape[0])
    leaves = forest.apply(rows).T
    survival = sum(tree.tree_.value[:, step, 1][own] for tree, own in zip(forest.estimators_, leaves, strict=True))
    risks: Floats = np.clip(1 - np.asarray(survival) / len(leaves), 0, 1)
    return risks


def _from_curves(estimator: Any, rows: Any, time: float) -> Floats:
    if (step := _step_at(estimator.unique_times_, time)) < 0:
        return np.zeros(rows.shape[0])
    chunks = (rows[start : start + _CURVES_AT_ONCE] for start in range(0, rows.shape[0], _CURVES_AT_ONCE))
    survival = [estimator.predict_survival_function(chunk, return_array=True)[:, step] for chunk in chunks]
    risks: Floats = 1 - np.concatenate(survival)
    return risks


def _step_at(times: Floats, time: float) -> int:
    """Return the index of the last of a curve's times that is not after this one, or -1."""
    return int(np.searchsorted(times, time, side="right")) - 1


def _as_labels(follow_up: Floats) -> Any:
    labels = np.empty(len(follow_up), [("event", bool), ("time", float)])
    labels["time"], labels["event"] = follow_up.T
    return labels
