"""Does the score change calmly as a row's numbers change?

An attack counts the decisions that a small change turns, which mostly counts the rows near the cut-off. This check
measures how far the score itself moves, in units of the mean difference between two people's scores. That ratio is
also the number of decisions that the change turns over the number that swapping two people would turn, each summed
over every possible cut-off. So it means the same for a classifier, a regressor and a model that gives only labels.
"""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.checks.robustness.sample import sample
from fourfold.core.check import Check, Options, Several
from fourfold.core.job import Job, Result, Skip
from fourfold.record.base import LARGEST
from fourfold.record.basis import Estimate, Measured, Undefined
from fourfold.record.evidence import Bars, ChartBar, View
from fourfold.record.finding import Metric
from fourfold.stats.arrays import Floats, Ints, batches
from fourfold.stats.sampling import MIN_EXAMPLES

SHIFT_EPSILON = 0.05
SLIDE_EPSILON = 0.15
MAX_SPREAD = 4
"""A column's spread is at most this many mean differences, as a normal column's is. A long tail would inflate it."""
DIRECTIONS = 4
DIRECTIONS_FOR_LABELS = 16
ROW_FACTOR_FOR_LABELS = 3
"""A label seldom changes, so it takes more moves and more rows to measure how often."""
FEATURES_PER_ROW = 4
MIN_SLIDES = 8
"""How often each feature slides on average, so that the one jagged column of a wide table is not passed over."""
POINTS_PER_SLIDE = 16
REPEATS = 4
MAX_BARS = 10
MAX_CELLS = 2_000_000

METRICS = {
    "score_shift": Metric(
        title="Score shift",
        meaning="How far a small random change of every numeric feature moves the score, as a share of the mean "
        "difference between two people's scores.",
        sentence="Over $n rows, changes the size of a measuring error move the score by $value of the usual difference "
        "between two people.",
    ),
    "backtracking": Metric(
        title="Backtracking",
        meaning="How far the score moves and then comes back as each numeric feature in turn slides through nearby "
        "values, as a share of the mean difference between two people's scores. A monotone model has 0.",
        sentence="As a row's numbers slide through nearby values, the score goes back and forth by $value of the usual "
        "difference between two people, over $n rows.",
    ),
}


class StabilityOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 1000
    """How many rows to try. Unless it is set, a model that gives only labels gets three times as many."""
    scale: Literal["percentile", "range"] | dict[str, Annotated[float, Field(ge=0, le=LARGEST)]] = "percentile"
    """The spread: the 1st to 99th percentile, the whole range, or your own by column."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns to leave alone, as protected ones are."""


def run(job: Job, options: StabilityOptions) -> Result:
    space = job.bench.space
    spread = _spread(job, options)
    shift_radius = space.radius(spread, SHIFT_EPSILON)
    slide_radius = space.radius(spread, SLIDE_EPSILON)
    if not slide_radius.any():
        raise Skip("it needs a numeric input that has many values and is neither protected nor immutable")
    needs_more_rows = job.bench.model.output == "label" and "rows" not in job.given
    rows = sample(job, options.rows * ROW_FACTOR_FOR_LABELS if needs_more_rows else options.rows).x
    if not len(rows):
        raise Skip("it needs a row with a known outcome")
    scores = job.bench.examples.answers.probabilities
    result = Result(job.check)

    queries_per_row = FEATURES_PER_ROW * (POINTS_PER_SLIDE + 1)
    cells_per_row = queries_per_row * max(rows.shape[1], scores.shape[1])
    chunks = [rows[indices] for indices in batches(np.arange(len(rows)), max(MAX_CELLS // cells_per_row, 1))]
    slides_per_pass = FEATURES_PER_ROW * max(len(rows), MIN_EXAMPLES)
    passes = math.ceil(MIN_SLIDES * np.count_nonzero(slide_radius) / slides_per_pass)
    advance = job.progress(len(rows))
    shifts = []
    slides = []
    for chunk in chunks:
        shifts.append(_shifts(job, chunk, shift_radius))
        slides.append(np.mean([_backtracking(job, chunk, slide_radius) for _ in range(passes)], axis=0))
        advance(len(chunk))
    by_feature = np.concatenate(slides)

    noise = _noise(job, rows)
    if shift_radius.any():
        result.add("score_shift", relative_movement(np.concatenate(shifts), scores, noise / 2), len(rows))
    else:
        result.notes.append("No feature can move by a whole step within a measuring error, so there is no score shift.")
    slide_noise = noise / 2 * POINTS_PER_SLIDE * np.count_nonzero(slide_radius)
    result.add("backtracking", relative_movement(by_feature.sum(axis=1), scores, slide_noise), len(rows))
    result.notes.append(
        f"{len(rows):,} random rows were tried. For the shift, every numeric feature moves at random by up to "
        f"{SHIFT_EPSILON:.0%} of its spread. For backtracking, one at a time slides by up to {SLIDE_EPSILON:.0%} of it "
        "each way. Categories and protected columns stay as they are."
    )
    if job.bench.model.output == "label":
        result.notes.append("The model gives only labels, so its score is 1 for the label given and 0 for the others.")
    result.evidence.append(View(title="How far the score moves", style="table", metrics=list(METRICS)))
    result.evidence += _jagged_features(job, by_feature, scores)
    return result


def mean_differences(values: Floats) -> Floats:
    """Return each value's mean absolute difference from all the values. Their mean is Gini's mean difference."""
    order = np.argsort(values, kind="stable")
    ascending = values[order] - values[order[0]]
    count = len(values)
    sums_below = np.cumsum(ascending) - ascending
    differences = np.empty(count)
    differences[order] = (ascending * (2 * np.arange(count) - count) + ascending.sum() - 2 * sums_below) / count
    return differences


def relative_movement(movements: Floats, scores: Floats, noise: float = 0) -> Measured:
    """Return the mean of the rows' movements over the mean difference between the scores of two audited rows.

    `scores` has a row for each audited row and a column for each class, and distances are summed over the classes.
    `noise` is the movement that a random model would show if no input changed. It lowers the interval's lower end.
    """
    count = len(movements)
    if count < MIN_EXAMPLES:
        return Undefined(f"it takes at least {MIN_EXAMPLES} rows, and {count} could be tried")
    differences = np.sum([mean_differences(column) for column in scores.T], axis=0)
    unit = float(differences.mean())
    if unit <= 1e-12 * np.abs(scores).max():
        return Undefined("the model gives every row the same score")
    ratio = float(movements.mean()) / unit
    # Large movements may be too rare for the sample to hold one, so the variance allows for one more. Its size is
    # that of a difference between two people, weighted by size: for labels, one changed decision.
    unseen_movement = 2 * float((scores / unit).std(axis=0).sum()) ** 2
    movement_variance = (movements / unit).var(ddof=1) / count + (unseen_movement / count) ** 2
    # A mean over pairs is a U-statistic, with four times the variance of its rows' own means (Hoeffding 1948).
    unit_variance = 4 * (differences / unit).var() / len(scores)
    error = float(np.sqrt(movement_variance + ratio**2 * unit_variance))
    return Estimate(estimate=ratio, below=error + noise / unit, above=error, dof=count - 1, floor=0)


def _spread(job: Job, options: StabilityOptions) -> Floats:
    """Return the unit of each feature's moves, which is 0 for those that stay as they are."""
    space = job.bench.space
    spread = space.spread(options.scale, options.immutable, job.check)
    if options.scale == "range":
        return spread
    given = [] if isinstance(options.scale, str) else [space.find(name, job.check) for name in options.scale]
    for feature in np.setdiff1d(np.flatnonzero(spread), given):
        column = job.bench.examples.x[:, feature]
        mean_difference = mean_differences(column[np.isfinite(column)]).mean()
        spread[feature] = min(spread[feature], MAX_SPREAD * mean_difference)
    return spread


def _noise(job: Job, rows: Floats) -> float:
    """Return the mean distance between two predictions for one row, which is 0 unless the model is random."""
    if not job.bench.model.random:
        return 0.0
    repeats = np.stack([job.engine.ask(rows).probabilities for _ in range(REPEATS)])
    return float(np.abs(np.diff(repeats, axis=0)).sum(axis=-1).mean())


def _scores(job: Job, rows: Floats, radius: Floats, moves: Floats) -> Floats:
    """Return the scores of the valid rows nearest to `rows + moves * radius`. The last axis is that of the classes."""
    moved = job.bench.space.box(rows, radius).project(rows + moves * radius)
    predictions = job.engine.ask(moved.reshape(-1, rows.shape[1]))
    return predictions.probabilities.reshape(*moved.shape[:-1], -1)


def _shifts(job: Job, rows: Floats, radius: Floats) -> Floats:
    """Return, for each row, half the mean distance between its scores after a random move and after the opposite."""
    directions = DIRECTIONS_FOR_LABELS if job.bench.model.output == "label" else DIRECTIONS
    moves = job.rng.uniform(-1, 1, (directions, *rows.shape))
    forward, backward = _scores(job, rows, radius, np.stack([moves, -moves]))
    shifts: Floats = np.abs(forward - backward).sum(axis=-1).mean(axis=0) / 2
    return shifts


def _backtracking(job: Job, rows: Floats, radius: Floats) -> Floats:
    """Return, by row and feature, how far the score moves and comes back while that feature slides.

    Each row slides a few random features, which are weighted up to stand for all that can move.
    """
    count, width = rows.shape
    movable = np.flatnonzero(radius)
    chosen: Ints = job.rng.permuted(np.tile(movable, (count, 1)), axis=1)[:, :FEATURES_PER_ROW].T
    # Random stops cannot fall in step with a model's pattern, as a grid could. The row itself is one more stop.
    stops = job.rng.uniform(-1, 1, (POINTS_PER_SLIDE + 1, *chosen.shape))
    stops[0] = 0
    stops.sort(axis=0)
    slides = chosen[..., None] == np.arange(width)
    steps = np.diff(_scores(job, rows, radius, stops[..., None] * slides), axis=0)
    rises = np.maximum(steps, 0).sum(axis=0)
    falls = np.maximum(-steps, 0).sum(axis=0)
    undone = np.minimum(rises, falls).sum(axis=-1)
    by_feature: Floats = (undone[..., None] * slides).sum(axis=0) * len(movable) / len(chosen)
    return by_feature


def _jagged_features(job: Job, by_feature: Floats, scores: Floats) -> list[Bars]:
    """Return a chart of the features that add most to the backtracking, where any adds a thousandth."""
    means = by_feature.mean(axis=0)
    total = relative_movement(by_feature.sum(axis=1), scores)
    if not isinstance(total, Estimate) or not total.estimate:
        return []
    parts = total.estimate * means / means.sum()
    bars = [
        ChartBar(label=job.bench.space.features[feature].name, value=parts[feature])
        for feature in np.argsort(-parts, kind="stable")[:MAX_BARS]
        if parts[feature] >= 0.001
    ]
    caption = "Each feature's part of the backtracking."
    return [Bars(title="Where the score is jagged", caption=caption, unit="percent", bars=bars)] if bars else []


CHECK = Check(
    id="robustness.stability",
    title="Score stability",
    question="Does the score change calmly as a row's numbers change, wherever the cut-off lies?",
    needs=["model"],
    options=StabilityOptions,
    metrics=METRICS,
    run=run,
    is_dependable=True,
    efforts={"quick": {"rows": 300}, "thorough": {"rows": 5000}},
    borrows={"robustness.attack": ["scale", "immutable"]},
)
