"""How often is the model right? This is context for the pillars, since a useless model can pass all four."""

from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from fourfold.checks.performance import validation
from fourfold.checks.performance.estimated_validation import validate_estimated
from fourfold.checks.performance.score_scale import ScaleName
from fourfold.core.check import Check, Options
from fourfold.core.job import Job, Result
from fourfold.data.dataset import Dataset
from fourfold.data.parts import is_small_stratum, part_keys, parts
from fourfold.data.tally import UNKNOWN, Counted
from fourfold.record.basis import Estimate, Undefined
from fourfold.record.evidence import Matrix, View
from fourfold.record.finding import Metric

_MAX_SPREAD_ROWS = 100_000
_MAX_DRAWN_CLASSES = 25

METRICS = {
    "accuracy": Metric(title="Accuracy", meaning="Of all rows, the share decided rightly.", direction="higher"),
    "balanced_accuracy": Metric(
        title="Balanced accuracy", meaning="The mean of the classes' recalls.", direction="higher"
    ),
    **validation.METRICS,
    "precision": Metric(
        title="Precision", meaning="Of the rows given a class, the share that belong to it.", direction="higher"
    ),
    "recall": Metric(
        title="Recall", meaning="Of the rows that belong to a class, the share given it.", direction="higher"
    ),
    "f1": Metric(title="F1", meaning="The harmonic mean of precision and recall.", direction="higher"),
    "mae": Metric(title="Mean absolute error", unit="number", direction="lower"),
    "rmse": Metric(title="Root mean squared error", unit="number", direction="lower"),
    "bias": Metric(title="Bias", meaning="The mean of prediction less truth.", unit="number", direction=0.0),
    "r_squared": Metric(
        title="R²", meaning="The share of the outcome's variance that is explained.", unit="number", direction="higher"
    ),
}


class OverallOptions(Options):
    rows: Annotated[int, Field(ge=100)] = 1_000_000
    """The most rows for what needs more than counts: how alike a person's rows are, and groups known by probability."""
    scores: ScaleName = "auto"
    """Whether the scores are probabilities, risks in percent, or mere points. By default their range tells."""


def run(job: Job, options: OverallOptions) -> Result:
    data = job.subject.data
    result = Result(job.check)
    if not data.target.has_classes:
        _add_regression_metrics(result, data, job.rng)
        result.evidence.append(View(title="Errors", style="table", metrics=["mae", "rmse", "bias", "r_squared"]))
        _add_strata(result, data)
        return result

    has_binary_scores = job.subject.has_scores and len(data.target.classes) == 2
    if data.has_decisions:
        _add_classification_metrics(result, data)
        result.evidence += [
            View(title="Overall", style="table", metrics=["accuracy", "balanced_accuracy"]),
            View(title="By class", style="table", metrics=["precision", "recall", "f1"]),
            _confusion_matrix(data),
        ]
        _add_strata(result, data)
    if has_binary_scores and (plan := validation.validate(job, result, options.scores, options.rows)):
        validate_estimated(job, result, plan, options.rows)
    return result


def _add_classification_metrics(result: Result, data: Dataset) -> None:
    """Add the metrics that come from counts, at each decision threshold."""
    overall = data.tally.split()
    for cut_index, decisions in enumerate(data.tally.decided):
        cut_params = data.cuts[cut_index].params if data.cuts else {}
        result.add("accuracy", *overall.accuracies(decisions)[0], params=cut_params)
        result.add("balanced_accuracy", *overall.balanced_accuracies(decisions)[0], params=cut_params)
        for class_index in data.classes_seen():
            [confusion] = overall.confusions(decisions, class_index)
            params = cut_params | {"class": data.target.classes[class_index]}
            result.add("precision", *confusion.rate(["tp"], ["tp", "fp"], "no row was given this class"), params=params)
            result.add("recall", *confusion.rate(["tp"], ["tp", "fn"], "no row belongs to this class"), params=params)
            result.add("f1", *confusion.f1(), params=params)


def _add_regression_metrics(result: Result, data: Dataset, rng: np.random.Generator) -> None:
    for metric, [counted] in data.tally.split().errors().items():
        result.add(metric, *counted)
    result.add("r_squared", *_r_squared(data, rng))


def _add_strata(result: Result, data: Dataset) -> None:
    """Add and draw the accuracy, or the errors, in each stratum of --by."""
    if data.strata is None:
        return
    for part in parts(data, *data.count_with(*part_keys(data))):
        if list(part.params) != ["stratum"]:
            continue
        split = part.tally.split()
        about: dict[str, Any] = {
            "share": part.share,
            "exploratory": is_small_stratum(part.tally.rows.sum(), part.share),
        }
        if not data.target.has_classes:
            for metric, [counted] in split.errors().items():
                result.add(metric, *counted, params=part.params, **about)
            continue
        for cut_index, decisions in enumerate(part.tally.decided):
            params = (data.cuts[cut_index].params if data.cuts else {}) | part.params
            result.add("accuracy", *split.accuracies(decisions)[0], params=params, **about)
            result.add("balanced_accuracy", *split.balanced_accuracies(decisions)[0], params=params, **about)
    title = f"{'Accuracy' if data.target.has_classes else 'Errors'} by {data.strata.column}"
    metrics = ["accuracy", "balanced_accuracy", "mae", "rmse", "bias"]
    result.evidence.append(View(title=title, style="table", metrics=metrics, by_stratum=True))


def _r_squared(data: Dataset, rng: np.random.Generator) -> Counted:
    """Return R², with the standard error of a ratio of two means by the delta method."""
    tally = data.tally
    overall = tally.split()
    has_both = (tally.decided[0] != UNKNOWN) & (tally.truth != UNKNOWN)
    [(squared_error, rows)] = overall.means("squared", has_both)
    variance = float(overall.variances("actual", has_both)[0])
    if not isinstance(squared_error, Estimate) or variance <= 0:
        return Undefined("the true outcomes do not vary"), rows
    unexplained = squared_error.estimate / variance
    error = _relative_spread(data, unexplained, rng) * squared_error.below / variance
    return Estimate(estimate=1 - unexplained, below=error, above=error, dof=squared_error.dof, ceiling=1), rows


def _relative_spread(data: Dataset, unexplained: float, rng: np.random.Generator) -> float:
    """Return the spread of the rows' influence on R² over that of their squared errors, which the count table lacks."""
    frame = data.sample(_MAX_SPREAD_ROWS, rng).frame
    columns = [str(data.roles.label), str(data.roles.decision or data.roles.score)]
    actual, predicted = (frame[name].cast(pl.Float64).to_numpy() for name in columns)
    has_both = np.isfinite(actual) & np.isfinite(predicted)
    squared_errors = (predicted - actual)[has_both] ** 2
    if not has_both.any() or not squared_errors.std():
        return 1.0
    deviations = (actual[has_both] - actual[has_both].mean()) ** 2
    return float((squared_errors - unexplained * deviations).std() / squared_errors.std())


def _confusion_matrix(data: Dataset) -> Matrix:
    tally = data.tally
    classes = len(data.target.classes)
    has_both = (tally.truth != UNKNOWN) & (tally.decided[0] != UNKNOWN)
    cells = tally.truth[has_both] * classes + tally.decided[0][has_both]
    counts = np.bincount(cells, tally.rows[has_both], classes**2).reshape(classes, classes).astype(int)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MAX_DRAWN_CLASSES])
    caption = "Rows on the diagonal were decided rightly."
    if classes > _MAX_DRAWN_CLASSES:
        caption += f" These are the {_MAX_DRAWN_CLASSES} commonest classes."
    if len(data.cuts) > 1:
        caption += " At the first cut-off."
    if data.roles.weight:
        caption += " The counts are not weighted."
    return Matrix(
        title="Confusion matrix",
        caption=caption,
        row_title="True outcome",
        column_title="Decision",
        labels=[data.target.name(index) for index in shown],
        counts=counts[np.ix_(shown, shown)].tolist(),
    )


CHECK = Check(
    id="performance.overall",
    title="Performance",
    question="How often are the decisions right, and how good are the scores?",
    needs=["predictions", "label"],
    options=OverallOptions,
    metrics=METRICS,
    run=run,
    modalities=("table", "image", "text"),
    efforts={"quick": {"rows": 100_000}, "thorough": {"rows": 5_000_000}},
    weighted=True,
    clustered=True,
)
