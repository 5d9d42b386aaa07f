"""LIME and Shapley values for the rows of a table, with one form for what they return."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from fourfold.checks.explainability.explainers import lime
from fourfold.checks.explainability.explainers.exact_shapley import exact_shapley
from fourfold.checks.explainability.explainers.sampled_shapley import sample_shapley
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.models.pipeline import UnreadableModel
from fourfold.stats.arrays import Floats, Ints

_MAX_BACKGROUND_ROWS = 50_000
_MAX_CELLS_PER_ROW = 4_000_000

SampleSets = dict[int, tuple[np.random.Generator, Floats]]
"""By number, the generator that draws a set of LIME's samples again, and the model's scores for them."""


@dataclass(frozen=True)
class FeatureAttributions:
    """One explainer's attributions for some rows."""

    values: Floats
    """They are by row and feature."""
    unit: str
    """The name of what the attributions are parts of, such as "probability"."""
    label: Callable[[int, float], str]
    """From a feature's index and value, it returns the fact that the attribution is about."""
    note: str | None = None
    fits: Floats | None = None
    """The R² of each row's surrogate model."""
    standard_errors: Floats | None = None
    is_exact: bool = False
    clusters: Ints | None = None
    """Rows with the same number were explained from one random sample, and so share its sampling error."""


def _output_unit(rows: Examples) -> str:
    return {"value": "prediction", "label": "chance of that answer"}.get(rows.answers.output, "probability")


class LimeExplainer:
    """LIME, with its bins learnt from the audited rows."""

    def __init__(self, job: Job, sample_size: int, max_features: int) -> None:
        self._job = job
        self._sample_size = sample_size
        self._max_features = max_features
        self._discretiser = lime.Discretiser(job.bench.space.features, job.bench.examples.x)

    def __call__(
        self, rows: Examples, rng: np.random.Generator, sample_sets: int = 1, drawn: SampleSets | None = None
    ) -> FeatureAttributions:
        """Return the rows' attributions. The rows are divided among this many independent sets of samples.

        The sets in `drawn` are used again without asking the model, and new ones are added to it.
        """
        drawn = {} if drawn is None else drawn
        clusters = np.arange(len(rows)) % sample_sets
        values = np.empty(rows.x.shape)
        fits = np.empty(len(rows))
        for cluster in np.unique(clusters).tolist():
            members = clusters == cluster
            samples, scores = self._sample_set(cluster, rng, drawn)
            surrogates = lime.explain_rows(
                self._discretiser, samples, scores, rows.x[members], rows.answers[members], self._max_features
            )
            values[members] = [surrogate.weights for surrogate in surrogates]
            fits[members] = np.array([surrogate.fit for surrogate in surrogates], np.float64)
        return FeatureAttributions(values, _output_unit(rows), self._discretiser.describe, fits=fits, clusters=clusters)

    def _sample_set(self, number: int, rng: np.random.Generator, drawn: SampleSets) -> tuple[Floats, Floats]:
        """Return one set's samples and their scores. The samples of a wide table are too large to keep."""
        x = self._job.bench.examples.x
        if number in drawn:
            state, scores = drawn[number]
            return lime.draw_samples(x, self._sample_size, deepcopy(state)), scores
        state = deepcopy(rng)
        samples = lime.draw_samples(x, self._sample_size, rng)
        scores = self._job.engine.ask(samples).probabilities
        drawn[number] = (state, scores)
        return samples, scores


class ShapleyExplainer:
    """Shapley values, exact where that is possible.

    Once exact values have failed, it keeps to sampling, so that like is compared with like.
    """

    def __init__(self, job: Job, permutations: int, rng: np.random.Generator) -> None:
        examples = job.bench.examples
        self._job = job
        self._antithetic_pairs = (permutations + 1) // 2
        self._background = examples.x[rng.permutation(len(examples))[:_MAX_BACKGROUND_ROWS]]
        self._why_not_exact: str | None = None

    def multiply_permutations(self, factor: int) -> None:
        """Sample this many times as much from now on, as far as one row's permutations fit in memory."""
        max_pairs = _MAX_CELLS_PER_ROW // (2 * len(self._job.bench.space.features) ** 2)
        self._antithetic_pairs = max(min(self._antithetic_pairs * factor, max_pairs), self._antithetic_pairs)

    def __call__(self, rows: Examples, rng: np.random.Generator) -> FeatureAttributions:
        if self._why_not_exact is None:
            try:
                exact = exact_shapley(self._job.bench.model, rows.x, rows.answers, self._background)
            except UnreadableModel as obstacle:
                self._why_not_exact = str(obstacle)
            else:
                note = f"Shapley values are exact, from {exact.source}, and are parts of the {exact.unit}."
                return FeatureAttributions(exact.values, exact.unit, self._label, note, is_exact=True)
        x = self._job.bench.examples.x
        searches = self._job.engine.run(
            sample_shapley(row, decision, x[row_rng.integers(len(x), size=self._antithetic_pairs)], row_rng)
            for row, decision, row_rng in zip(rows.x, rows.answers.decisions, rng.spawn(len(rows)), strict=True)
        )
        values, errors = np.array([search.result for search in searches]).transpose(1, 0, 2)
        permutations = 2 * self._antithetic_pairs
        note = f"Shapley values are sampled, over {permutations} orders a row, since {self._why_not_exact}."
        return FeatureAttributions(values, _output_unit(rows), self._label, note, standard_errors=errors)

    def _label(self, column: int, value: float) -> str:
        feature = self._job.bench.space.features[column]
        return f"{feature.name} = {feature.show(value, 4)}"
