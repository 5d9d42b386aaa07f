"""Principal reasons: can a person be given a few reasons that account for the score and hold for people like them?

A feature's effect on a row is how far the score falls when the feature is drawn from other rows. A row's principal
reasons are the four features with the largest effects, for or against. They come from the model's answers alone, so
neither an explainer's sampling noise nor the cut-off has a say in them.
"""

from collections.abc import Callable

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.engine import Search
from fourfold.record.basis import Measured, Undefined, value_of
from fourfold.stats.arrays import Floats, Ints

REASONS = 4
DONORS = 8
LOOKALIKES = 2
LOOKALIKES_FOR_LABELS = 8
EPSILON = 0.05
"""How far a lookalike's numbers may lie from the row's, as a share of their spread."""
REPLACED = 0.5
"""The chance that a lookalike has someone else's value of a feature that is not among the reasons."""
MIN_PROBABILITY = 1e-12


def measure(job: Job, result: Result, rows: Examples, without: Floats, rng: np.random.Generator) -> None:
    """Add `reason_coverage` and `reason_stability`. `without` holds each row's score with each feature removed."""
    everyone = job.bench.examples
    decisions = rows.answers.decisions
    scores = rows.answers.probabilities[np.arange(len(rows)), decisions]
    effects = np.abs(scores[:, None] - without)
    effects[effects <= 1e-12 * np.abs(scores).max()] = 0
    reasons = np.argsort(-effects, axis=1, kind="stable")[:, :REASONS]
    coverage, count = _ratio(np.take_along_axis(effects, reasons, axis=1).sum(axis=1), effects.sum(axis=1))
    result.add("reason_coverage", coverage, count)

    only_labels = rows.answers.output != "value" and bool(np.isin(everyone.answers.probabilities, (0, 1)).all())
    people = np.stack([rows.x, *_lookalikes(job, rows.x, reasons, only_labels, rng)], axis=1)
    donors = everyone.x[rng.integers(len(everyone), size=(len(rows), DONORS))]
    ended = job.engine.run(
        _removals(people[row], decisions[row], reasons[row], donors[row]) for row in range(len(rows))
    )
    answers = np.array([end.result for end in ended])
    by_link = [_stability(link(answers)) for link in _links(rows, answers)]
    stability, count = max(by_link, key=lambda pair: value_of(pair[0]) or 0)
    result.add("reason_stability", stability, count, params={"output": "label"} if only_labels else {})


def _lookalikes(job: Job, x: Floats, reasons: Ints, only_labels: bool, rng: np.random.Generator) -> Floats:
    """Return copies of the rows with their numbers moved a little, and some features beside the reasons replaced."""
    space = job.bench.space
    everyone = job.bench.examples.x
    shape = (LOOKALIKES_FOR_LABELS if only_labels else LOOKALIKES, *x.shape)
    reach = space.reach(space.spread("percentile", (), job.check), EPSILON)
    moved = space.box(x, reach).snap(x + rng.uniform(-1, 1, shape) * reach)
    if only_labels:
        # A label hides how near a row is to the boundary, so its effects change with every other fact about the row,
        # even under a linear model.
        return moved
    is_reason = (reasons[..., None] == np.arange(x.shape[1])).any(axis=1)
    others = everyone[rng.integers(len(everyone), size=shape[:2])]
    return np.where((rng.random(shape) < REPLACED) & ~is_reason, others, moved)


def _removals(people: Floats, decision: int, reasons: Ints, donors: Floats) -> Search[Floats]:
    """Return the scores of a row and its lookalikes, by person, reason and donor. Reason 0 is with none removed.

    All of them use the same donors, so that the luck of the draw cancels.
    """
    width = people.shape[1]
    removed = np.vstack([np.zeros(width, bool), reasons[:, None] == np.arange(width)])
    candidates = np.where(removed[:, None, :], donors, people[:, None, None, :])
    answers = yield candidates.reshape(-1, width)
    return answers.probabilities[:, decision].reshape(candidates.shape[:-1])


def _links(rows: Examples, answers: Floats) -> list[Callable[[Floats], Floats]]:
    """Return the scales on which reasons may be stated. A model is judged on the one that suits it best."""
    if rows.answers.output != "value":
        return [np.asarray, _log_odds]
    return [np.asarray, np.log] if answers.min() > 0 else [np.asarray]


def _log_odds(probabilities: Floats) -> Floats:
    clipped = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _stability(scores: Floats) -> tuple[Measured, int]:
    """Return the share of the reasons' effects that rows and their lookalikes have in common, and the rows counted."""
    effects = (scores[:, :, :1] - scores[:, :, 1:]).mean(axis=-1)
    effects[np.abs(effects) <= 1e-12 * np.abs(scores).max()] = 0
    own = effects[:, :1]
    theirs = effects[:, 1:]
    sizes = (np.abs(own) + np.abs(theirs)).sum(axis=(1, 2))
    return _ratio(sizes - np.abs(own - theirs).sum(axis=(1, 2)), sizes)


def _ratio(parts: Floats, wholes: Floats) -> tuple[Measured, int]:
    """Return the sum of the parts over that of the wholes, and how many rows have a whole."""
    counted = wholes > 0
    if not counted.any():
        return Undefined("removing a feature changes no answer"), 0
    parts = parts[counted]
    wholes = wholes[counted]
    ratio = parts.sum() / wholes.sum()
    # These have the ratio as their mean, and by the delta method its variance too.
    linearized = ratio + (parts - ratio * wholes) / wholes.mean()
    return scoring.decisive_mean(linearized, (0, 1)), len(wholes)
