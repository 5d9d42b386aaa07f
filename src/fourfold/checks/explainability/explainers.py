"""The explainers of a table's rows, behind one shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fourfold.checks.explainability import exact, lime, shapley
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.models.pipeline import Opaque
from fourfold.stats.arrays import Floats, Ints

_MAX_CELLS_A_ROW = 4_000_000


@dataclass(frozen=True)
class Explained:
    weights: Floats
    """By row and feature."""
    unit: str
    """What the weights are parts of."""
    label: Callable[[int, float], str]
    """From a feature's place and value to the fact that its weight is about."""
    note: str | None = None
    fits: Floats | None = None
    errors: Floats | None = None
    """The weights' standard errors."""
    exact: bool = False
    batches: Ints | None = None
    """Rows with the same number were explained from one random sample, and share its luck."""


Explainer = Callable[[Examples, np.random.Generator], Explained]


def _unit(rows: Examples) -> str:
    return {"value": "prediction", "label": "chance of that answer"}.get(rows.answers.output, "probability")


def lime_explainer(job: Job, samples: int, keep: int, count: int = 1) -> Explainer:
    """The rows are dealt among `count` samples."""
    x = job.bench.examples.x
    discretiser = lime.Discretiser(job.bench.space.features, x)

    def explain(rows: Examples, rng: np.random.Generator) -> Explained:
        batches, weights, fits = np.arange(len(rows)) % count, np.empty(rows.x.shape), np.empty(len(rows))
        for own in (batches == batch for batch in np.unique(batches)):
            drawn = lime.draw_samples(x, samples, rng)
            found = lime.explain_rows(job.engine, discretiser, drawn, rows.x[own], rows.answers[own], keep)
            weights[own], fits[own] = [one.weights for one in found], np.array([one.fit for one in found], np.float64)
        return Explained(weights, _unit(rows), discretiser.condition, fits=fits, batches=batches)

    return explain


class ShapleyExplainer:
    """Exact where that can be had. Once it cannot, it stays with sampling, so that like is compared with like."""

    def __init__(self, job: Job, walks: int, rng: np.random.Generator) -> None:
        self._job, self._donors = job, (walks + 1) // 2
        self._background = job.bench.examples.x[rng.permutation(len(job.bench.examples))[:50_000]]
        self._why_not: str | None = None

    def sharpen(self, times: int) -> None:
        """Samples that many times as much from now on, as far as one row's walks fit in memory."""
        room = _MAX_CELLS_A_ROW // (2 * len(self._job.bench.space.features) ** 2)
        self._donors = max(min(self._donors * times, room), self._donors)

    def __call__(self, rows: Examples, rng: np.random.Generator) -> Explained:
        if self._why_not is None:
            try:
                found = exact.explain(self._job.bench.model, rows.x, rows.answers, self._background)
            except Opaque as opaque:
                self._why_not = str(opaque)
            else:
                note = f"Shapley values are exact, from {found.source}, and are parts of the {found.unit}."
                return Explained(found.values, found.unit, self._label, note, exact=True)
        x = self._job.bench.examples.x
        ended = self._job.engine.run(
            shapley.sample(row, decision, x[own.integers(len(x), size=self._donors)], own)
            for row, decision, own in zip(rows.x, rows.answers.decisions, rng.spawn(len(rows)), strict=True)
        )
        values, errors = np.array([end.result for end in ended]).transpose(1, 0, 2)
        note = f"Shapley values are sampled, over {2 * self._donors} orders a row, since {self._why_not}."
        return Explained(values, _unit(rows), self._label, note, errors=errors)

    def _label(self, place: int, value: float) -> str:
        feature = self._job.bench.space.features[place]
        return f"{feature.name} = {feature.show(value, 4)}"
