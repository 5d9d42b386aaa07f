"""lifelines' regression models, such as CoxPHFitter and WeibullAFTFitter."""

from copy import copy
from typing import Any

import numpy as np

from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.event_times import EventTimes
from fourfold.models.frames import as_pandas
from fourfold.models.registry import Fit, ModelFormat, ModelRequest, is_instance
from fourfold.stats.arrays import Floats

_DURATION = "the duration"
_EVENT = "the event"


def _adapt_to_table(model: Any, request: ModelRequest) -> Adapter:
    name = type(model).__name__
    if not hasattr(model, "regressors"):
        raise InputError(f"the {name} has not been fitted; call fit before auditing it")
    features, categorical = _inputs(model)
    has_hazards = hasattr(model, "predict_partial_hazard")
    predict = model.predict_partial_hazard if has_hazards else model.predict_median

    def risk_by(batch: Any, time: float) -> Floats:
        frame = _numbered(batch)
        # A stratified model returns the rows stratum by stratum, and Aalen's model returns all its times.
        curves = model.predict_survival_function(frame, times=[time]).reindex(columns=frame.index).loc[:time]
        return np.clip(1 - curves.to_numpy(float)[-1], 0, 1) if len(curves) else np.zeros(len(frame))

    is_parametric = is_instance(getattr(model, "_model", model), "lifelines.fitters", "ParametricRegressionFitter")
    has_curves = hasattr(model, "predict_survival_function")
    times = EventTimes(
        risk_by=risk_by if has_curves else None,
        predicts_time=not has_hazards,
        last_time=float(np.max(model.durations)) if has_curves and not is_parametric else None,
    )
    return Adapter(
        name=name,
        kind=f"lifelines model ({name})",
        score=lambda batch: predict(_numbered(batch)),
        output="value",
        features=features,
        coded=[index for index, feature in enumerate(features) if feature in categorical],
        native=model,
        event_times=times,
    )


def _numbered(batch: Any) -> Any:
    return as_pandas(batch).reset_index(drop=True)


def _inputs(model: Any) -> tuple[list[str], set[str]]:
    """Return the columns that the model takes, and those of them that it treats as categories."""
    strata = getattr(model, "strata", None) or []
    strata = [strata] if isinstance(strata, str) else list(strata)
    features: list[str] = []
    categorical = set(strata)
    for mapping in model.regressors.mappings.values():
        if isinstance(mapping, list):
            features += [name for name in mapping if name != model.regressors.INTERCEPT_COL]
            continue
        features += sorted(map(str, mapping.required_variables))
        for factor in mapping.factor_contrasts:
            categorical.update(map(str, mapping.factor_variables[factor]))
    return list(dict.fromkeys([*features, *strata])), categorical


def _fitter(adapter: Adapter) -> Fit:
    """Return a function that fits a Cox model again. The others do not keep all that `fit` was given."""
    from fourfold.models.refit import CannotRefit

    model = adapter.native
    if type(model).__name__ != "CoxPHFitter":
        raise CannotRefit("it does not say how it was trained; give a function that trains such a model with --trainer")

    def fit(inputs: Any, follow_up: Floats, seed: int) -> Any:
        frame = _numbered(inputs).assign(**{_DURATION: follow_up[:, 0], _EVENT: follow_up[:, 1]})
        return copy(model).fit(frame, _DURATION, _EVENT, formula=model.formula)

    return fit


FORMAT = ModelFormat(
    name="lifelines",
    title="a lifelines model",
    accepts_object=lambda model: is_instance(model, "lifelines.fitters", "RegressionFitter"),
    adapters={"table": _adapt_to_table},
    fitter=_fitter,
)
