"""Removing features from a row, to test its attributions against the model.

A feature is removed by drawing it from background rows. Putting the mean in its place makes rows that the model has
never met, and on real models the metrics then read as noise.
"""

from typing import NamedTuple

import numpy as np

from fourfold.checks.explainability import metrics
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.models.chunks import in_chunks
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats, Ints, Mask

_RANDOM_ATTRIBUTIONS = 16
_MAX_INSERTION_STEPS = 128
"""With more features than this, they are restored several at a time."""


def masked_scores(row: Floats, decision: int, masks: Mask, background: Floats) -> Search[Floats]:
    """Return the decision's mean probability under each mask, whose False features come from the background rows."""
    predictions = yield from in_chunks(
        len(masks), background.size, lambda some: np.where(masks[some, None, :], row, background).reshape(-1, len(row))
    )
    scores: Floats = predictions.probabilities[:, decision].reshape(len(masks), len(background)).mean(axis=1)
    return scores


def insertion_test(row: Floats, decision: int, attributions: Floats, background: Floats) -> Search[float]:
    """Return the attributions' monotonicity, or NaN where they are all equal and so give no order."""
    if not metrics.varies(attributions):
        return np.nan
    ranks = np.argsort(np.argsort(attributions, kind="stable"))
    steps = min(len(row), _MAX_INSERTION_STEPS)
    restored = np.arange(1, steps + 1) * len(row) // steps
    scores = yield from masked_scores(row, decision, ranks < restored[:, None], background)
    return metrics.monotonicity(scores)


class FeatureRemovals(NamedTuple):
    """Some rows' scores with each feature removed in turn, on which any of their attributions can be tested."""

    rows: Examples
    scores: Floats
    """They are by row and removed feature."""
    background: Ints
    """For each row, these are the indices of the examples that its removed features are drawn from."""
    random_attributions: Floats
    """They are by repetition, row and feature."""

    @classmethod
    def measure(cls, job: Job, rows: Examples, draws: int, rng: np.random.Generator) -> "FeatureRemovals":
        x = job.bench.examples.x
        random_attributions = rng.normal(size=(_RANDOM_ATTRIBUTIONS, *rows.x.shape))
        background = rng.integers(len(x), size=(len(rows), draws))
        leave_one_out = ~np.eye(x.shape[1], dtype=bool)
        searches = job.engine.run(
            masked_scores(row, decision, leave_one_out, x[indices])
            for row, decision, indices in zip(rows.x, rows.answers.decisions.tolist(), background, strict=True)
        )
        return cls(rows, np.array([search.result for search in searches]), background, random_attributions)

    def faithfulness(self, attributions: Floats) -> Floats:
        # A correlation ignores the score of the whole row, so a drop is just the negative of what is left.
        return metrics.faithfulness(attributions, -self.scores)

    def random_faithfulness(self) -> Floats:
        return np.asarray(np.mean([self.faithfulness(values) for values in self.random_attributions], axis=0))

    def monotonicity(self, job: Job, attributions: Floats) -> Floats:
        x = job.bench.examples.x
        cases = zip(self.rows.x, self.rows.answers.decisions.tolist(), attributions, self.background, strict=True)
        searches = job.engine.run(
            insertion_test(row, decision, values, x[indices]) for row, decision, values, indices in cases
        )
        return np.array([search.result for search in searches])
