"""Faults of a regression."""

from functools import cache

import numpy as np
import polars as pl

import fourfold

from .fairness_groups import B, pair, planted
from .fairness_tables import communities, law_school
from .fairness_truth import GROUPS, compared, counted, gap_past, mean, ratio_past, sample
from .fault import Trial, Which

PREDICTED, ERROR = pl.col("predicted"), pl.col("predicted") - pl.col("truth")
STANDARDIZED = "standardized_prediction_difference"


def _means(people):
    columns = {"mean_prediction": PREDICTED, "mean_outcome": "truth", "mae": ERROR.abs(), "rmse": ERROR**2}
    return {name: mean(values) for name, values in people.select(**columns, bias=ERROR).to_dict().items()}


def _audit(groups, seed):
    table = sample(groups, np.random.default_rng(seed)).select("truth", "predicted", "group")
    roles = {"label": "truth", "decision": "predicted", "protected": "group", "task": "regression"}
    values = [(who, {name: own.value for name, own in _means(people).items()}) for who, _, people in groups]
    truths = compared([(who, own | {"rmse": own["rmse"] ** 0.5}) for who, own in values])
    # The ratio of two means that are near 0 has no true value worth the name.
    truths = [each for each in truths if not (each[0].metric.startswith("mean_") and "ratio" in each[0].metric)]
    return fourfold.audit(table, only=GROUPS, seed=seed, **roles), truths


@cache
def _shifted(strength):
    usual = counted(law_school())
    # The gap is in deviations of everyone's predictions, which the shift itself widens. The group is 0.4 of all.
    deviation = usual["predicted"].std(ddof=0) / np.sqrt(1 - 0.4 * 0.6 * strength**2)
    return usual, usual.with_columns(PREDICTED - strength * deviation), deviation


def underrated(strength, size, seed):
    usual, wronged, deviation = _shifted(strength)
    audit, truths = _audit(groups := pair(usual, wronged, size), seed)
    sides = [part for _, rows, people in groups for part in (_means(people)["mean_prediction"], rows)]
    truths.append((Which(GROUPS, STANDARDIZED, B), -strength))
    return Trial(audit, truths, past_edge=gap_past(0.25 * deviation, *sides))


def imprecise(strength, size, seed):
    usual = counted(communities())
    groups = pair(usual, usual.with_columns(predicted=pl.col("truth") + ERROR / (1 - strength)), size)
    sides = [part for _, rows, people in groups for part in (_means(people)["mae"], rows)]
    return Trial(*_audit(groups, seed), past_edge=ratio_past(*sides))


FAULTS = [
    planted(
        "underrated",
        underrated,
        STANDARDIZED,
        "Law school grades, least squares: a group's predictions are this many deviations lower.",
        strengths=(0, 0.3125, 0.4375, 0.75),
        clear=0.4375,
        sizes=(50, 500, 2000),
        peer=None,
    ),
    planted(
        "imprecise",
        imprecise,
        "mae_ratio",
        "Communities and Crime, least squares: the others' errors are this share smaller than a group's.",
        sizes=(50, 500, 2000),
        peer=None,
    ),
]
