"""Which columns does the model depend on, directly or through proxies?"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.explainability.influence import drawing, fairml
from fourfold.checks.explainability.influence.gradient_feature_auditing import ObscuredColumn, Obscurer
from fourfold.checks.explainability.influence.sample import (
    MIN_ROWS,
    AuditedColumn,
    InfluenceSample,
    draw_sample,
    permute_feature,
)
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Estimate
from fourfold.record.finding import Finding, Metric

InfluenceMethod = Literal["permutation", "fairml", "gfa"]
_PERMUTATIONS = 2
_ZERO = Estimate(estimate=0, below=0, above=0)

METRICS = {
    "influence": Metric(
        title="Influence",
        meaning="For permutation and obscuring, the fall in accuracy (R² for amounts), or without true outcomes in "
        "consistency. For FairML, the mean squared change in the score.",
        unit="number",
    ),
    "direct_influence": Metric(
        title="Direct influence",
        meaning="The share of decisions that change when the column alone is shuffled. For amounts, the mean squared "
        "change over their variance.",
        unit="number",
    ),
    "indirect_influence": Metric(
        title="Indirect influence",
        meaning="The same when the column stays and its traces are taken out of the others, beyond what chance gives.",
        unit="number",
    ),
    "obscured_accuracy": Metric(
        title="Accuracy when obscured",
        meaning="Accuracy (R² for amounts) with the column obscured to some level.",
        unit="number",
    ),
    "obscured_consistency": Metric(
        title="Consistency when obscured",
        meaning="The same against the model's own answers to the untouched rows.",
        unit="number",
    ),
    "balanced_error": Metric(
        title="Balanced error rate",
        meaning="How badly the other columns tell the column's groups. At guessing's rate, it is obscured.",
    ),
}


class InfluenceOptions(Options):
    rows: Annotated[int, Field(ge=MIN_ROWS)] = 2000
    """How many rows to measure on."""
    methods: Annotated[Several[InfluenceMethod], Field(min_length=1)] = ["permutation", "fairml", "gfa"]
    """Permutation importance, FairML's projection, and Gradient Feature Auditing."""
    features: Annotated[int, Field(ge=1)] = 20
    """How many features to audit at most. Protected columns are audited besides."""
    levels: Several[Annotated[float, Field(ge=0, le=1)]] = [0.25, 0.5, 0.75]
    """How far Gradient Feature Auditing obscures a column, between 0 and 1, which are always measured."""
    centred: bool = True
    """Whether FairML centres the columns. False gives the original's form, which sees proxies where there are none."""


def run(job: Job, options: InfluenceOptions) -> Result:
    result = Result(job.check)
    sample = draw_sample(job, options.rows, options.features)
    # Each method has its own stream, so that leaving one out changes no other.
    permutation_rng, repair_rng = job.rng.spawn(2)
    obscurer = Obscurer(sample, repair_rng)
    levels = sorted({0.0, *options.levels, 1.0})
    count = len(sample.columns)
    advance = job.progress(count)

    def measure(piece: tuple[int, np.random.Generator, np.random.Generator]) -> tuple[list[Finding], float | None]:
        """Return one column's findings, and the balanced error rate of guessing its groups if it was obscured."""
        index, column_permutation_rng, column_repair_rng = piece
        column = sample.columns[index]
        column_result = Result(job.check)
        chance_error = None
        if "permutation" in options.methods:
            _permutation_importance(column_result, sample, column, column_permutation_rng)
        if "fairml" in options.methods:
            direct, total = fairml.influences(sample, column, options.centred)
            column_result.add("influence", direct, len(sample.rows), params=_params("fairml_direct", column))
            column_result.add("influence", total, len(sample.rows), params=_params("fairml_total", column))
        if "gfa" in options.methods:
            obscured = obscurer.obscure(column, levels, column_repair_rng)
            _record_obscured(column_result, sample, column, obscured)
            chance_error = obscured.chance_error
        advance(1)
        return column_result.findings, chance_error

    pieces = list(zip(range(count), permutation_rng.spawn(count), repair_rng.spawn(count), strict=True))
    signs = {}
    chance_errors = {}
    for column, (findings, chance_error) in zip(sample.columns, job.each(measure, pieces), strict=True):
        result.findings += findings
        if "fairml" in options.methods:
            signs[column.name] = fairml.sign(sample, column)
        if chance_error is not None:
            chance_errors[column.name] = chance_error
    result.notes.append(f"Measured on {len(sample.rows):,} random rows.")
    if not sample.labelled.any():
        result.notes.append("Without enough true outcomes, influence is measured against the model's own answers.")
    result.notes += sample.notes + drawing.proxy_notes(sample, result.findings)
    result.evidence += drawing.charts(sample, result.findings, signs, chance_errors)
    return result


def _params(method: str, column: AuditedColumn, **more: Scalar) -> dict[str, Scalar]:
    return {"method": method, "feature": column.name, **more}


def _permutation_importance(
    result: Result, sample: InfluenceSample, column: AuditedColumn, rng: np.random.Generator
) -> None:
    if column.feature_index is None:
        influence = direct = _ZERO
        note = "It is no input of the model."
    else:
        copies = [permute_feature(sample.rows.x, column.feature_index, sample.pool, rng) for _ in range(_PERMUTATIONS)]
        predictions = sample.predict(copies)
        influence = direct = sample.mean(np.mean(list(map(sample.changes, predictions)), axis=0), floor=0)
        if sample.labelled.any():
            influence = sample.mean(np.mean(list(map(sample.losses, predictions)), axis=0))
        note = None
    params = _params("permutation", column)
    result.add("influence", influence, int(sample.labelled.sum()) or len(sample.rows), params=params, note=note)
    result.add("direct_influence", direct, len(sample.rows), params=params, note=note)


def _record_obscured(result: Result, sample: InfluenceSample, column: AuditedColumn, obscured: ObscuredColumn) -> None:
    rows = len(sample.rows)
    labelled = int(sample.labelled.sum())
    result.add("influence", obscured.influence, labelled or rows, params=_params("gfa", column))
    result.add("indirect_influence", obscured.indirect_influence, rows, params=_params("gfa", column))
    for level, predictions in obscured.predictions_by_level.items():
        params = _params("gfa", column, level=level)
        result.add("obscured_consistency", sample.one_minus_mean(sample.changes(predictions)), rows, params=params)
        if labelled:
            result.add("obscured_accuracy", sample.one_minus_mean(sample.errors(predictions)), labelled, params=params)
    note = f"Guessing has {obscured.chance_error:.0%}."
    for level, error in zip((0.0, 1.0), obscured.balanced_errors, strict=True):
        result.add("balanced_error", error, obscured.test_rows, params=_params("gfa", column, level=level), note=note)


CHECK = Check(
    id="explainability.influence",
    title="Influence of each column",
    question="Which columns does the model depend on, directly or through proxies?",
    needs=["model"],
    options=InfluenceOptions,
    metrics=METRICS,
    run=run,
    portable=False,
    terms={"gfa": "obscuring", "fairml_direct": "FairML direct", "fairml_total": "FairML total"},
    efforts={
        "quick": {"rows": 500, "features": 12, "levels": [0.5]},
        "thorough": {"rows": 8000, "features": 60, "levels": [step / 10 for step in range(1, 10)]},
    },
)
