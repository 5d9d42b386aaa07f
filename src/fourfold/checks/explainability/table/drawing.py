"""Drawing a table's explanations: why each row got its outcome, and what would have changed it."""

from collections.abc import Mapping

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.table.attributions import FeatureAttributions
from fourfold.checks.explainability.table.counterfactual import find_counterfactuals
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bars, Change, ChartBar, Pair
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import ALPHA, critical_value
from fourfold.stats.sampling import sample_indices

_MAX_BARS = 10
_MAX_REAL_ROWS = 5000
"""The most audited rows that the search for counterfactuals draws on."""


def global_importance(job: Job, attributions: FeatureAttributions, explainer_title: str) -> list[Bars]:
    """Return a chart of the features' mean absolute attributions, or none where they are all 0."""
    sizes = np.abs(attributions.values)
    if not sizes.any():
        return []
    bars = []
    for column in np.argsort(-sizes.mean(axis=0), kind="stable")[:_MAX_BARS]:
        mean = scoring.mean(sizes[:, column], (0, None))
        low, high = (None, None) if isinstance(mean, Undefined) else mean.interval(ALPHA)[1:]
        bars.append(
            ChartBar(label=job.bench.space.features[column].name, value=sizes[:, column].mean(), low=low, high=high)
        )
    caption = f"How far each feature moves the {attributions.unit} in the average row, by {explainer_title}."
    return [Bars(title="What the explanations lean on", caption=caption, bars=bars)]


def draw_rows(
    job: Job,
    result: Result,
    rows: Examples,
    attributions: Mapping[str, FeatureAttributions],
    immutable: Mask,
    unfolded: int,
    rng: np.random.Generator,
) -> None:
    """Add each row's attributions and its counterfactual to the result.

    `attributions` is by the explainer's title, with the best first. Rows after the first `unfolded` are folded away.
    """
    real_rows = sample_indices(len(job.bench.examples), _MAX_REAL_ROWS, rng)
    counterfactuals = find_counterfactuals(job.engine, job.bench, rows, immutable, real_rows)
    for index, counterfactual in enumerate(counterfactuals):
        fold = None if index < unfolded else "More rows"
        number = f"{rows.numbers[index]:,}"
        best, *others = (_attribution_chart(job, rows, index, *entry) for entry in attributions.items())
        if best.bars:
            result.evidence.append(best.model_copy(update={"fold": fold}))
        else:
            result.notes.append(f"No feature has any weight in the explanation of row {number}.")
        if isinstance(counterfactual, str):
            result.notes.append(f"No row near row {number} was found with another outcome: {counterfactual}.")
        else:
            result.evidence.append(_counterfactual_pair(job, rows[[index]], counterfactual, fold))
        result.evidence += [
            chart.model_copy(update={"fold": "By the other explainer"}) for chart in others if chart.bars
        ]


def _counterfactual_pair(job: Job, row: Examples, counterfactual: Floats, fold: str | None) -> Pair:
    is_regression = row.answers.output == "value"
    goal = "a prediction on the other side of the median" if is_regression else "another decision"
    return Pair(
        title=f"What would change the outcome of row {row.numbers[0]:,}",
        caption=f"The fewest changes found that give {goal}, confirmed on the model. Protected and immutable columns "
        "stay as they are. It describes the model, and is no advice.",
        fields=job.bench.space.changes(row.x[0], counterfactual),
        outcome=Change(
            name="Prediction" if is_regression else "Decision",
            before=_outcome(job, row.answers),
            after=_outcome(job, job.engine.ask(counterfactual[None])),
        ),
        fold=fold,
    )


def _outcome(job: Job, prediction: Predictions) -> str:
    if prediction.output == "value":
        return f"{prediction.scores[0, 0]:,.6g}"
    return job.bench.model.target.name(prediction.decisions[0])


def _attribution_chart(
    job: Job, rows: Examples, index: int, explainer_title: str, attributions: FeatureAttributions
) -> Bars:
    values = attributions.values[index]
    bars = []
    for column in np.argsort(-np.abs(values), kind="stable")[:_MAX_BARS]:
        bar = ChartBar(label=attributions.label(column, rows.x[index, column]), value=values[column])
        if attributions.standard_errors is not None:
            half_width = critical_value(ALPHA) * float(attributions.standard_errors[index, column])
            bar = bar.model_copy(update={"low": bar.value - half_width, "high": bar.value + half_width})
        if bar.value:
            bars.append(bar)

    prediction = rows.answers[[index]]
    sentences = []
    if prediction.output in ("probability", "logit"):
        sentences.append(f"The model gives it {prediction.probabilities[0, prediction.decisions[0]]:.0%}.")
    sentences.append(f"Each bar is how much that fact adds to the {attributions.unit}.")
    if attributions.fits is not None:
        sentences.append(f"The fit is {np.nan_to_num(attributions.fits[index]):.2f}.")
    if attributions.standard_errors is not None:
        sentences.append("Lines are the 95% intervals of the sampling.")
    is_regression = prediction.output == "value"
    outcome = _outcome(job, prediction) if is_regression else f"“{_outcome(job, prediction)}”"
    return Bars(
        title=f"By {explainer_title}, why row {rows.numbers[index]:,} got {outcome}",
        caption=" ".join(sentences),
        sides=("lowers", "raises") if is_regression else ("against", "for"),
        row_level=True,
        bars=bars,
    )
