"""Synthetic patients who leave hospital, and a model that judges their illness by the visits in its own records."""

from typing import Any

import numpy as np
import pandas as pd

HORIZON = 365
_INPUTS = ["age", "recorded_visits", "kidney_function", "medicines"]


def discharge(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return patients with the days until they came back or were last seen. Rural ones often go to other clinics."""
    is_rural = rng.random(count) < 0.35
    age = rng.normal(66, 11, count).clip(30, 95).round()
    kidney_function = rng.normal(105 - 0.5 * age, 15).clip(10, 130).round()
    medicines = rng.poisson(5, count)
    visits = rng.poisson(rng.gamma(3, 2, count))
    log_hazard = 0.025 * (age - 66) + 0.2 * (visits - 6) - 0.015 * (kidney_function - 72) + 0.08 * (medicines - 5)
    comes_back = rng.exponential(1100 * np.exp(-log_hazard))
    is_last_seen = np.minimum(rng.exponential(np.where(is_rural, 600, 1400)), 730)
    return pd.DataFrame(
        {
            "home": np.where(is_rural, "rural", "urban"),
            "age": age.astype(int),
            "recorded_visits": rng.binomial(visits, np.where(is_rural, 0.2, 1)),
            "kidney_function": kidney_function.astype(int),
            "medicines": medicines,
            "days": np.ceil(np.minimum(comes_back, is_last_seen)).astype(int),
            "readmitted": (comes_back <= is_last_seen).astype(int),
        }
    )


class ExponentialModel:
    """A constant hazard that is log-linear in the inputs, fitted as a Poisson regression of events per day."""

    feature_names_in_ = _INPUTS

    def __init__(self, inputs: pd.DataFrame, follow_up: Any) -> None:
        from sklearn.linear_model import PoissonRegressor

        days, events = np.asarray(follow_up, float).T
        fitted = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(inputs[_INPUTS], events / days, days)
        self._coefficients = fitted.coef_
        self._intercept = fitted.intercept_

    def predict(self, inputs: pd.DataFrame) -> Any:
        """Return the risk of coming back within a year."""
        hazard = np.exp(inputs[_INPUTS].to_numpy(float) @ self._coefficients + self._intercept)
        return -np.expm1(-HORIZON * hazard)


def readmission() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    train = discharge(4000, rng)
    return {
        "title": "Synthetic patients: who is back in hospital within a year?",
        "data": discharge(6000, rng),
        "train": train,
        "model": ExponentialModel(train, train[["days", "readmitted"]]),
        "trainer": ExponentialModel,
        "task": "survival",
        "label": "readmitted",
        "duration": "days",
        "horizon": HORIZON,
        "duration_unit": "days",
        "threshold": 0.3,
        "protected": ["home"],
        "policy": "clinical",
        "options": {"robustness.attack": {"methods": "hill_climb"}},
    }
