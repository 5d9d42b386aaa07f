"""Can single decisions be explained, and do the explanations tell the truth about the model?"""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.check import Check, Examples, Job, Options, Result, Several
from fourfold.explainability import lime
from fourfold.explainability.metrics import faithfulness, monotonicity, removals
from fourfold.record.audit import RowOutcomes
from fourfold.record.basis import Measured, Share, Undefined, sample_mean
from fourfold.record.evidence import Bar, Bars, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import draw

Method = Literal["lime"]
_SHOWN, _MOST_BARS, _RANDOM_DRAWS = 3, 10, 16

METRICS = {
    "faithfulness": Metric(
        title="Faithfulness",
        meaning="How well the weights match what removing each feature really does: a correlation, 1 at best.",
        unit="number",
    ),
    "faithfulness_gain": Metric(
        title="Faithfulness gain",
        meaning="The explainer's faithfulness less that of random weights on the same rows.",
        unit="number",
    ),
    "best_faithfulness_gain": Metric(
        title="Best explainer's gain",
        meaning="The faithfulness gain of the best explainer.",
        unit="number",
        sentence="Over $n rows, the faithfulness of $method explanations exceeds that of random ones by $value, "
        "on a scale where 1 is a perfect match with the model.",
    ),
    "fit": Metric(
        title="Fit (R²)",
        meaning="How much of the model's behaviour near a row LIME's simple model captures.",
        unit="number",
    ),
    "monotonicity": Metric(
        title="Monotonicity",
        meaning="The share of rows where restoring features in the explanation's order never lowers the "
        "probability. Low values are normal, so it is not scored.",
    ),
}


class LocalOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 300
    """How many rows to explain."""
    methods: Annotated[Several[Method], Field(min_length=1)] = ["lime"]
    """Which explainers. Random weights are always measured beside them."""
    samples: Annotated[int, Field(ge=100)] = 5000
    """How many perturbed rows LIME learns from."""
    features: Annotated[int, Field(ge=1)] = 10
    """How many features a LIME explanation keeps."""
    draws: Annotated[int, Field(ge=1)] = 16
    """How many other rows a removed feature is drawn from."""


def run(job: Job, options: LocalOptions) -> Result:
    bench, result, rng = job.bench, Result(job.check), job.rng
    x = bench.examples.x
    rows = bench.examples[draw(len(x), options.rows, rng)]
    decisions = rows.answers.decisions.tolist()
    advance = job.progress(4 * len(rows))

    discretiser = lime.Discretiser(bench.space.features, x)
    samples = lime.draw_samples(x, options.samples, rng)
    sample_bins, sample_answers = discretiser.bins(samples), job.engine.ask(samples).probabilities
    explanations = []
    for bins, answers, decision in zip(discretiser.bins(rows.x), rows.answers.probabilities, decisions, strict=True):
        explanations.append(
            lime.explain(bins, answers[decision], sample_bins, sample_answers[:, decision], options.features)
        )
        advance(1)
    attributions = {"lime": np.array([explanation.weights for explanation in explanations])}
    noise = rng.normal(size=(_RANDOM_DRAWS, *rows.x.shape))

    donors = rng.integers(len(x), size=(len(rows), options.draws))
    ended = job.engine.run(
        (removals(rows.x[at], decisions[at], x[donors[at]]) for at in range(len(rows))), None, advance
    )
    without = [end.result for end in ended if end.result is not None]
    chance = [_mean([faithfulness(a, lost) for a in noise[:, at]]) for at, lost in enumerate(without)]

    _add_mean(result, "fit", "lime", [explanation.fit for explanation in explanations], (0, 1))
    for method, weights in attributions.items():
        faithful = [faithfulness(a, lost) for a, lost in zip(weights, without, strict=True)]
        gains = [
            None if own is None or base is None else own - base for own, base in zip(faithful, chance, strict=True)
        ]
        _add_mean(result, "faithfulness", method, faithful, (-1, 1))
        _add_mean(result, "faithfulness_gain", method, gains, (-2, 2))
        _add_mean(result, "best_faithfulness_gain", method, gains, (-2, 2))
        rounded = [None if value is None else round(value, 5) for value in faithful]
        result.outcomes.append(
            RowOutcomes(metric="faithfulness", params={"method": method}, rows=rows.numbers.tolist(), values=rounded)
        )
    _add_mean(result, "faithfulness", "random", chance, (-1, 1))
    for method, weights in (attributions | {"random": noise[0]}).items():
        tests = (monotonicity(rows.x[at], decisions[at], weights[at], x[donors[at]]) for at in range(len(rows)))
        known = [end.result for end in job.engine.run(tests, None, advance) if end.result is not None]
        share = Share(hits=sum(known), total=len(known)) if known else _NEVER_VARIES
        result.add(
            "monotonicity",
            share,
            len(known),
            params={"method": method},
            note=_left_out(len(known), len(rows)),
        )

    result.notes.append(
        f"{len(rows):,} random rows were explained. A feature is removed by drawing it from other rows."
    )
    result.evidence.append(View(title="The explainer against random weights", style="table", metrics=list(METRICS)))
    result.evidence += _pictures(job, rows, explanations, discretiser, attributions["lime"])
    return result


_NEVER_VARIES = Undefined("the weights, or the effects of removing features, are all the same in every row")


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _add_mean(
    result: Result, metric: str, method: str, values: Sequence[float | None], limits: tuple[float, float]
) -> None:
    known = np.array([value for value in values if value is not None])
    mean: Measured = sample_mean(known.mean(), known.var(), len(known), *limits) if len(known) else _NEVER_VARIES
    result.add(metric, mean, len(known), params={"method": method}, note=_left_out(len(known), len(values)))


def _left_out(known: int, rows: int) -> str | None:
    return f"Undefined, and left out, for {rows - known:,} of {rows:,} rows." if known < rows else None


def _pictures(
    job: Job,
    rows: Examples,
    explanations: Sequence[lime.Explanation],
    discretiser: lime.Discretiser,
    weights: Floats,
) -> list[Bars]:
    features, target = job.bench.space.features, job.bench.model.target
    sizes = np.abs(weights)
    if not sizes.any():
        return []
    bars = []
    for at in np.argsort(-sizes.mean(axis=0), kind="stable")[:_MOST_BARS]:
        mean = sample_mean(sizes[:, at].mean(), sizes[:, at].var(), len(sizes), floor=0)
        limits = (None, None) if isinstance(mean, Undefined) else mean.interval(0.05)[1:]
        bars.append(Bar(label=features[at].name, value=sizes[:, at].mean(), low=limits[0], high=limits[1]))
    pictures = [
        Bars(
            title="What the explanations lean on",
            caption="The mean size of each feature's LIME weight.",
            bars=bars,
        )
    ]
    # One row of each decision before a second of any.
    decisions = rows.answers.decisions
    order = job.rng.permutation(len(rows)).tolist()
    firsts = list({decisions[at]: at for at in reversed(order)}.values())
    for row in list(dict.fromkeys(firsts + order))[:_SHOWN]:
        name, chance = target.name(decisions[row]), rows.answers.probabilities[row, decisions[row]]
        pictures.append(
            Bars(
                title=f"Why row {rows.numbers[row]:,} got “{name}”",
                caption=f"The model gives it {chance:.0%}, and LIME's fit is {explanations[row].fit or 0:.2f}. "
                "Each bar is how much that fact adds to the probability.",
                sides=("against", "for"),
                row_level=True,
                bars=[
                    Bar(label=discretiser.condition(at, rows.x[row, at]), value=weights[row, at])
                    for at in np.argsort(-sizes[row], kind="stable")[:_MOST_BARS]
                    if weights[row, at]
                ],
            )
        )
    return pictures


CHECK = Check(
    id="explainability.local",
    title="Local explanations",
    question="Can single decisions be explained, and are the explanations true to the model?",
    needs=["model", "classes"],
    options=LocalOptions,
    metrics=METRICS,
    run=run,
    terms={"lime": "LIME", "random": "random weights"},
    efforts={"quick": {"rows": 100, "draws": 8}, "thorough": {"rows": 1000, "draws": 32, "samples": 20_000}},
)
