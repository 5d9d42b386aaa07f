"""Principal reasons: can a person be given a few reasons that account for the score and hold for people like them?

A feature's effect on a row is how far the score drops when the feature is drawn from other rows. A row's principal
reasons are the four features with the largest effects, for or against. They come from the model's predictions alone, so
neither an explainer's sampling noise nor the decision threshold changes them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.metrics import ROUNDING
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.engine import Search
from fourfold.record.basis import Measured, Undefined, value_of
from fourfold.stats.arrays import Floats, Ints

REASON_COUNT = 4
BACKGROUND_ROWS = 8
LOOKALIKES = 2
LOOKALIKES_FOR_LABELS = 8
EPSILON = 0.05
"""How far a lookalike's numbers may lie from the row's, as a share of their spread."""
REPLACEMENT_PROBABILITY = 0.5
"""The probability that a lookalike has someone else's value of a feature that is not among the reasons."""
MIN_PROBABILITY = 1e-12


class ReasonEffects(NamedTuple):
    """What the principal reasons do to some rows' scores. The first axis of each array is that of the rows."""

    of_reasons: Floats
    """The summed size of the reasons' effects."""
    of_all: Floats
    """The same for all the features."""
    lookalike_scores: Floats


def measure(job: Job, rows: Examples, removal_scores: Floats, rng: np.random.Generator) -> ReasonEffects:
    """Return the effects of the rows' reasons. `removal_scores` are by row and removed feature."""
    pool = job.bench.examples
    decisions = rows.answers.decisions
    scores = rows.answers.probabilities[np.arange(len(rows)), decisions]
    effects = np.abs(scores[:, None] - removal_scores)
    effects[effects <= ROUNDING * np.abs(scores).max()] = 0
    reasons = np.argsort(-effects, axis=1, kind="stable")[:, :REASON_COUNT]
    people = np.stack([rows.x, *_lookalikes(job, rows.x, reasons, _gives_only_labels(job), rng)], axis=1)
    background = pool.x[rng.integers(len(pool), size=(len(rows), BACKGROUND_ROWS))]
    searches = job.engine.run(
        _remove_reasons(people[row], decisions[row], reasons[row], background[row]) for row in range(len(rows))
    )
    return ReasonEffects(
        of_reasons=np.take_along_axis(effects, reasons, axis=1).sum(axis=1),
        of_all=effects.sum(axis=1),
        lookalike_scores=np.array([search.result for search in searches]),
    )


def add_findings(job: Job, result: Result, batches: Sequence[ReasonEffects]) -> None:
    """Add `reason_coverage` and `reason_stability`, over the rows of all these batches."""
    of_reasons, of_all, lookalike_scores = map(np.concatenate, zip(*batches, strict=True))
    result.add("reason_coverage", *_ratio(of_reasons, of_all))
    links = _link_functions(job.bench.examples, lookalike_scores)
    by_link = [_stability(link(lookalike_scores)) for link in links]
    stability, count = max(by_link, key=lambda pair: value_of(pair[0]) or 0)
    result.add("reason_stability", stability, count, params={"output": "label"} if _gives_only_labels(job) else {})


def _gives_only_labels(job: Job) -> bool:
    answers = job.bench.examples.answers
    return answers.output != "value" and bool(np.isin(answers.probabilities, (0, 1)).all())


def nearby(job: Job, x: Floats, copies: int, rng: np.random.Generator) -> Floats:
    """Return copies of the rows with their numbers moved a little, by copy, row and feature."""
    space = job.bench.space
    radius = space.radius(space.spread("percentile", (), job.check), EPSILON)
    return space.box(x, radius).project(x + rng.uniform(-1, 1, (copies, *x.shape)) * radius)


def _lookalikes(job: Job, x: Floats, reasons: Ints, only_labels: bool, rng: np.random.Generator) -> Floats:
    """Return copies of the rows with their numbers moved a little, and some features beside the reasons replaced."""
    pool = job.bench.examples.x
    shape = (LOOKALIKES_FOR_LABELS if only_labels else LOOKALIKES, *x.shape)
    perturbed = nearby(job, x, shape[0], rng)
    if only_labels:
        # A label hides how near a row is to the boundary, so its effects change with every other fact about the row,
        # even under a linear model.
        return perturbed
    is_reason = (reasons[..., None] == np.arange(x.shape[1])).any(axis=1)
    other_rows = pool[rng.integers(len(pool), size=shape[:2])]
    is_replaced = (rng.random(shape) < REPLACEMENT_PROBABILITY) & ~is_reason
    return np.where(is_replaced, other_rows, perturbed)


def _remove_reasons(people: Floats, decision: int, reasons: Ints, background: Floats) -> Search[Floats]:
    """Return the scores of a row and its lookalikes, by person, removed reason and background row.

    At reason 0 nothing is removed. All of them use the same background rows, so that the sampling error cancels.
    """
    width = people.shape[1]
    is_removed = np.vstack([np.zeros(width, bool), reasons[:, None] == np.arange(width)])
    masked = np.where(is_removed[:, None, :], background, people[:, None, None, :])
    predictions = yield masked.reshape(-1, width)
    return predictions.probabilities[:, decision].reshape(masked.shape[:-1])


def _link_functions(rows: Examples, scores: Floats) -> list[Callable[[Floats], Floats]]:
    """Return the scales on which reasons may be stated. A model is judged on the one that suits it best."""
    if rows.answers.output != "value":
        return [np.asarray, log_odds]
    return [np.asarray, np.log] if scores.min() > 0 else [np.asarray]


def log_odds(probabilities: Floats) -> Floats:
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _stability(scores: Floats) -> tuple[Measured, int]:
    """Return the share of the reasons' effects that rows and their lookalikes have in common, and the rows counted."""
    effects = (scores[:, :, :1] - scores[:, :, 1:]).mean(axis=-1)
    effects[np.abs(effects) <= ROUNDING * np.abs(scores).max()] = 0
    row_effects = effects[:, :1]
    lookalike_effects = effects[:, 1:]
    sizes = (np.abs(row_effects) + np.abs(lookalike_effects)).sum(axis=(1, 2))
    differences = np.abs(row_effects - lookalike_effects).sum(axis=(1, 2))
    return _ratio(sizes - differences, sizes)


def _ratio(numerators: Floats, denominators: Floats) -> tuple[Measured, int]:
    """Return the ratio of the two sums, and how many rows have a denominator above 0."""
    is_counted = denominators > 0
    if not is_counted.any():
        return Undefined("removing a feature changes no answer"), 0
    numerators = numerators[is_counted]
    denominators = denominators[is_counted]
    ratio = numerators.sum() / denominators.sum()
    # These have the ratio as their mean, and by the delta method its variance too.
    linearized = ratio + (numerators - ratio * denominators) / denominators.mean()
    return scoring.gated_mean(linearized, (0, 1)), len(denominators)
