"""Which columns does the model depend on, directly or through proxies?"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.explainability import influence_charts, projection
from fourfold.checks.explainability.obscuring import Obscured, Obscurer
from fourfold.checks.explainability.probe import MIN_ROWS, Column, Probe, prepare, shuffled
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result
from fourfold.record.base import Scalar
from fourfold.record.basis import Estimate
from fourfold.record.finding import Finding, Metric

Method = Literal["permutation", "fairml", "gfa"]
_SHUFFLES = 2
_NONE = Estimate(estimate=0, below=0, above=0)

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
    methods: Annotated[Several[Method], Field(min_length=1)] = ["permutation", "fairml", "gfa"]
    """Permutation importance, FairML's projection, and Gradient Feature Auditing."""
    features: Annotated[int, Field(ge=1)] = 20
    """How many features to audit at most. Protected columns are audited besides."""
    levels: Several[Annotated[float, Field(ge=0, le=1)]] = [0.25, 0.5, 0.75]
    """How far Gradient Feature Auditing obscures a column, between 0 and 1, which are always measured."""
    centred: bool = True
    """Whether FairML centres the columns. False gives the original's form, which sees proxies where there are none."""


def run(job: Job, options: InfluenceOptions) -> Result:
    probe, result = prepare(job, options.rows, options.features), Result(job.check)
    # A stream for each method, so that leaving one out changes no other.
    shuffling, repairing = job.rng.spawn(2)
    obscurer, levels = Obscurer(probe, repairing), sorted({0.0, *options.levels, 1.0})
    advance, count = job.progress(len(probe.columns)), len(probe.columns)

    def measure(piece: tuple[int, np.random.Generator, np.random.Generator]) -> tuple[list[Finding], float | None]:
        column, own = probe.columns[piece[0]], Result(job.check)
        if "permutation" in options.methods:
            _permute(own, probe, column, piece[1])
        if "fairml" in options.methods:
            both = projection.influences(probe, column, options.centred)
            for method, measured in zip(("fairml_direct", "fairml_total"), both, strict=True):
                own.add("influence", measured, len(probe.rows), params=_about(method, column))
        chance = (
            _obscure(own, probe, column, obscurer.audit(column, levels, piece[2])) if "gfa" in options.methods else None
        )
        advance(1)
        return own.findings, chance

    pieces = list(zip(range(count), shuffling.spawn(count), repairing.spawn(count), strict=True))
    signs, chances = {}, {}
    for column, (findings, chance) in zip(probe.columns, job.each(measure, pieces), strict=True):
        result.findings += findings
        if "fairml" in options.methods:
            signs[column.name] = projection.sign(probe, column)
        if chance is not None:
            chances[column.name] = chance
    result.notes.append(f"Measured on {len(probe.rows):,} random rows.")
    if not probe.known.any():
        result.notes.append("Without enough true outcomes, influence is measured against the model's own answers.")
    result.notes += probe.notes + influence_charts.proxy_notes(probe, result.findings)
    result.evidence += influence_charts.draw(probe, result.findings, signs, chances)
    return result


def _about(method: str, column: Column, **more: Scalar) -> dict[str, Scalar]:
    return {"method": method, "feature": column.name, **more}


def _permute(result: Result, probe: Probe, column: Column, rng: np.random.Generator) -> None:
    influence, direct, note = _NONE, _NONE, "It is no input of the model."
    if column.place is not None:
        answers = probe.ask([shuffled(probe.rows.x, column.place, probe.pool, rng) for _ in range(_SHUFFLES)])
        direct, note = probe.mean(np.mean([probe.changes(one) for one in answers], axis=0), floor=0), ""
        influence = probe.mean(np.mean([probe.losses(one) for one in answers], axis=0)) if probe.known.any() else direct
    about = {"params": _about("permutation", column), "note": note or None}
    result.add("influence", influence, int(probe.known.sum()) or len(probe.rows), **about)
    result.add("direct_influence", direct, len(probe.rows), **about)


def _obscure(result: Result, probe: Probe, column: Column, obscured: Obscured) -> float:
    """Returns the balanced error of guessing."""
    rows, known = len(probe.rows), int(probe.known.sum())
    result.add("influence", obscured.influence, known or rows, params=_about("gfa", column))
    result.add("indirect_influence", obscured.indirect, rows, params=_about("gfa", column))
    for level, answers in obscured.answers.items():
        about = _about("gfa", column, level=level)
        result.add("obscured_consistency", probe.kept(probe.changes(answers)), rows, params=about)
        if known:
            result.add("obscured_accuracy", probe.kept(probe.errors(answers)), known, params=about)
    for level, error in zip((0.0, 1.0), obscured.balanced_errors, strict=True):
        about, note = _about("gfa", column, level=level), f"Guessing has {obscured.chance:.0%}."
        result.add("balanced_error", error, obscured.guessed, params=about, note=note)
    return obscured.chance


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
