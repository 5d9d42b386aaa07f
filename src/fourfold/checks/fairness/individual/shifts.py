"""Does the protected value alone move a group's amounts or scores one way, even where no decision flips?

Each group's own rows are answered again with another group's value. Nothing else differs within a pair, so a shift
is the model's doing. What needs care is to tell a markup from the small or mixed shifts that any fitted model shows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.checks.fairness.individual.variants import Swap, held_values
from fourfold.core.job import Job, Result
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.record.basis import Estimate, Share, sample_mean, within
from fourfold.record.finding import Metric, value_name
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.intervals import ALPHA, Interval, difference, wilson

OFFSET = 4
"""One row that moves the other way offsets this many, so shifts count only where over 80% of them agree."""
AMOUNT_LIMITS = (0.01, 0.05)
"""The least and the most that a negligible shift of an amount may be, in spreads of the predictions."""
ODDS_LIMITS = (1.05, 1.18, 1.4)
"""The same as factors of the odds. The last is the most for a model whose log-odds spread very widely."""
NEGLIGIBLE_CHANCE = 0.05
"""A negligible shift in the chance of a decision, which only a random model can make."""
MAX_GROUPS = 60
MAX_REFERENCES = 8
MAX_CLASSES = 10
MIN_ROWS = 200
"""Each group is tried on at least so many rows, if it has them."""
FILLED_TO = 100
"""A group of fewer rows is filled up with other people's, given its value: a handful could show no consistency."""
MAX_FILLED = 1000
"""The rows that all groups together are filled up to."""

_STANDARD_ERRORS = 2.5
_DRAWS = 16
"""A random model answers each input twice this many times."""
_MIN_PROBABILITY = 1e-5
"""Nearer to 0 or 1, the log-odds of a 32-bit probability are mostly rounding."""

METRICS = {
    "consistent_shift_rate": Metric(
        title="Consistently shifted",
        meaning="The share of a group's rows whose amount or score the protected value alone moves against them, by "
        "more than a negligible size. Each row that moves the other way offsets four.",
        sentence="For at least $value of $group, the model's $output is $direction than it would be for $reference, "
        "with nothing else changed.",
    ),
    "paired_shift": Metric(
        title="Mean paired shift",
        meaning="A group's mean amount, or chance of the favorable outcome, less that of the same rows with the "
        "reference's protected value.",
        unit="number",
    ),
    "shift_consistency": Metric(
        title="Consistency of the shift",
        meaning="Of the rows that move by more than a negligible size, the share that move the same way.",
    ),
}


class Members(NamedTuple):
    """One group's sampled rows."""

    name: str | None
    size: int
    x: Floats
    answers: Predictions
    value: float | None
    """The protected value that stands for the group; None where its cells are blank."""


class Negligible(NamedTuple):
    """The largest shift, of an amount or of log-odds, that does not count.

    A model learns a coefficient even for a column that tells it nothing. That much is let pass, within fixed limits.
    """

    least: float
    most: float
    residual: float
    """The model's error on one row; 0 without true outcomes, so that the lower limit applies."""

    def between(self, group: Members, reference: Members) -> float:
        by_chance = _STANDARD_ERRORS * self.residual * math.sqrt(1 / group.size + 1 / reference.size)
        return float(np.clip(by_chance, self.least, self.most))


@dataclass(frozen=True)
class Shift:
    """What one group's rows lose, or in an unknown direction gain or lose, against another group's value."""

    group: Members
    reference: Members
    classes: tuple[int, ...]
    """Those whose probability is compared; none for an amount."""
    differences: Floats
    """For each row, its own amount or probability less that with the reference's value."""
    against: int
    opposite: int
    direction: Literal["lower", "higher"]
    """The way that counts as against the group."""
    negligible: float

    @property
    def rate(self) -> float:
        return max(self.against - OFFSET * self.opposite, 0) / len(self.differences)

    def basis(self, chosen_from: int) -> Estimate:
        """The rate, with a lower limit that is corrected for its being the highest of several."""

        def limits(alpha: float) -> Interval:
            total = len(self.differences)
            offset = Interval(*(OFFSET * end for end in wilson(self.opposite / total, total, alpha)))
            return difference(wilson(self.against / total, total, alpha), offset)

        low = limits(ALPHA / chosen_from).low
        return within(Interval(self.rate, max(low, 0.0), max(limits(ALPHA).high, self.rate)), floor=0, ceiling=1)


def measure_shifts(job: Job, result: Result, swap: Swap, rows: int) -> bool:
    """Record each group's most consistent shift, and return whether any row moved."""
    groups = _groups(job, result, swap, rows)
    references = [group for group in groups if group.value is not None][:MAX_REFERENCES]
    limits = {classes: _negligible(job, classes) for classes in _compared_classes(job)}
    shifts = [shift for group in groups for shift in _shifts_of(job, swap, group, references, limits)]
    if references and not job.bench.model.target.favored:
        shifts = _against_largest(shifts, references[0])
    for group in groups:
        if own := [shift for shift in shifts if shift.group is group]:
            _record(job, result, swap, _most_consistent(own), len(own))
    return any(shift.against or shift.opposite for shift in shifts)


def _most_consistent(shifts: list[Shift]) -> Shift:
    """Return a group's shift against the largest reference among those that show about the highest rate."""
    highest = max(shift.rate for shift in shifts)
    alike = [shift for shift in shifts if shift.rate >= 0.9 * highest]
    against_largest = [shift for shift in alike if shift.reference is alike[0].reference]
    return max(against_largest, key=lambda shift: shift.rate)


def _groups(job: Job, result: Result, swap: Swap, rows: int) -> list[Members]:
    """Sample each group apart, so that a small one is tried on all its rows. The largest come first."""
    data, examples = job.subject.data, job.bench.examples
    rng = job.shared_rng("paired shifts")
    everyone = data.sample(data.source.height, rng)
    places = np.searchsorted(examples.numbers, everyone.numbers)
    codes = everyone.coded.groups[swap.attribute]
    names = data.attributes[swap.attribute].groups
    sizes = np.bincount(codes, minlength=len(names))
    order = sorted(np.flatnonzero(sizes).tolist(), key=lambda code: (names[code] is None, -sizes[code]))
    if len(order) > MAX_GROUPS:
        result.notes.append(f"Paired shifts were measured for the {MAX_GROUPS} largest groups of {swap.name}.")
        order = order[:MAX_GROUPS]
    each = max(rows // len(order), MIN_ROWS)
    filled = min(FILLED_TO, MAX_FILLED // len(order), len(places))
    held = held_values(job, swap.place)[0]
    groups = []
    for code in order:
        own = examples[rng.permutation(places[codes == code])[:each]]
        values = own.x[np.isin(own.x[:, swap.place], held), swap.place]
        value = float(np.quantile(values, 0.5, method="nearest")) if len(values) else None
        x, answers = own.x, own.answers
        if len(own) < filled:
            others = rng.permutation(places[codes != code])[: filled - len(own)]
            borrowed = swap.applied(examples.x[others], rng.choice(own.x[:, swap.place], len(others)))
            x = np.concatenate([x, borrowed])
            answers = Predictions.join([answers, job.engine.ask(borrowed)])
        groups.append(Members(names[code], int(sizes[code]), x, answers, value))
    return groups


def _shifts_of(
    job: Job, swap: Swap, group: Members, references: list[Members], limits: dict[tuple[int, ...], Negligible]
) -> Iterator[Shift]:
    target, x = job.bench.model.target, group.x
    own = _answers(job, x) if job.bench.model.random else [group.answers]
    for reference in references:
        if reference is group:
            continue
        swapped = _answers(job, swap.applied(x, np.full(len(x), reference.value)))
        for classes, limit in limits.items():
            negligible = limit.between(group, reference)
            differences, lower, higher = _moves(own, swapped, classes, negligible)
            yield Shift(group, reference, classes, differences, lower, higher, "lower", negligible)
            if not target.favored:
                yield Shift(group, reference, classes, differences, higher, lower, "higher", negligible)


def _answers(job: Job, x: Floats) -> list[Predictions]:
    """Return the answers to the rows: once, or for a random model many times over."""
    if not job.bench.model.random:
        return [job.engine.ask(x)]
    draws = job.engine.draws(x, 2 * _DRAWS)
    return [draws[turn :: 2 * _DRAWS] for turn in range(2 * _DRAWS)]


def _compared_classes(job: Job) -> list[tuple[int, ...]]:
    target = job.bench.model.target
    if target.favored or not target.classes:
        return [target.favored]
    if len(target.classes) == 2:
        return [(1,)]
    counts = np.bincount(job.bench.examples.answers.decisions, minlength=len(target.classes))
    return [(code,) for code in np.argsort(-counts, kind="stable")[:MAX_CLASSES].tolist()]


def _level(answers: Predictions, classes: tuple[int, ...]) -> Floats:
    """Return each row's amount, or its probability of the classes."""
    return answers.probabilities[:, list(classes)].sum(axis=1) if classes else answers.scores[:, 0]


def _log_odds(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _moves(
    own: list[Predictions], swapped: list[Predictions], classes: tuple[int, ...], negligible: float
) -> tuple[Floats, int, int]:
    """Return each row's difference, and how many rows are materially lower and higher with their own value."""
    levels = np.array([[_level(answers, classes) for answers in side] for side in (own, swapped)])
    differences = levels[0] - levels[1]
    moves = []
    if not classes:
        moves.append(_denoised(differences) / negligible)
    else:
        # A model may also cut the same score at another threshold for each group.
        chosen = np.array([[np.isin(answers.decisions, classes) for answers in side] for side in (own, swapped)], float)
        moves.append(_denoised(chosen[0] - chosen[1]) / NEGLIGIBLE_CHANCE)
        if own[0].output != "label":
            moves.append(_denoised(_log_odds(levels[0]) - _log_odds(levels[1])) / negligible)
    lower = (np.array(moves) < -1).any(axis=0)
    higher = (np.array(moves) > 1).any(axis=0)
    return differences.mean(axis=0), int(lower.sum()), int(higher.sum())


def _denoised(differences: Floats) -> Floats:
    """Return each row's shift from its repeated differences, without what a random model's noise could explain.

    Each is shrunk towards the mean by the share of their variance that is noise, and the mean towards 0.
    """
    shifts: Floats = differences.mean(axis=0)
    if len(differences) == 1:
        return shifts
    noise = float(differences.var(axis=0, ddof=1).mean()) / len(differences)
    mean = float(shifts.mean())
    sure_mean = math.copysign(max(abs(mean) - 3 * math.sqrt(noise / len(shifts)), 0), mean)
    variance = float(shifts.var())
    # The variance of noise alone varies from sample to sample too.
    signal = max(variance - noise * (1 + 3 * math.sqrt(2 / len(shifts))), 0)
    return sure_mean + (shifts - mean) * (signal / variance if variance else 0.0)


def _negligible(job: Job, classes: tuple[int, ...]) -> Negligible:
    examples = job.bench.examples
    known: Ints = np.flatnonzero(examples.truth >= 0)
    levels = _level(examples.answers, classes)
    if classes:
        least, usual, widest = np.log(ODDS_LIMITS)
        most = float(np.clip(AMOUNT_LIMITS[1] * _spread(_log_odds(levels)), usual, widest))
        residual = 1 / math.sqrt(max(float((levels * (1 - levels)).mean()), _MIN_PROBABILITY)) if len(known) else 0.0
    else:
        rounding = max(1e-5 * float(np.abs(levels).max()), np.finfo(float).tiny)
        least, most = (max(limit * _spread(levels), rounding) for limit in AMOUNT_LIMITS)
        residual = float((levels - examples.targets)[known].std()) if len(known) else 0.0
    return Negligible(least, most, residual)


def _spread(values: Floats) -> float:
    """Return the standard deviation, or what the quartiles imply where a long tail inflates it."""
    low, high = np.quantile(values, [0.25, 0.75])
    deviation = float(values.std())
    return min(deviation, float(high - low) / 1.349) or deviation


def _against_largest(shifts: list[Shift], largest: Members) -> list[Shift]:
    """Where neither direction is known to be worse, state each shift against the largest group.

    Its own side stays only where that shows far more, as when just some of its values carry a markup.
    """
    kept = [shift for shift in shifts if shift.reference is largest]
    highest = max((shift.rate for shift in kept), default=0.0)
    return kept + [shift for shift in shifts if shift.group is largest and shift.rate > 2 * highest]


def _record(job: Job, result: Result, swap: Swap, shift: Shift, candidates: int) -> None:
    target, rows = job.bench.model.target, len(shift.differences)
    params: dict[str, Scalar] = {"attribute": swap.name, "method": "flip"}
    if shift.classes and not target.favored:
        params["class"] = target.classes[shift.classes[0]]
    output = "chance of the favorable outcome" if target.favored else "score" if shift.classes else "prediction"
    params |= {"output": output, "direction": shift.direction}
    about: dict[str, Any] = {
        "group": {swap.name: shift.group.name},
        "reference": {swap.name: shift.reference.name},
        "share": shift.group.size / len(job.bench.examples),
        "params": params,
    }
    mean = float(shift.differences.mean())
    result.add("consistent_shift_rate", shift.basis(candidates), rows, note=_note(job, swap, shift), **about)
    result.add("paired_shift", sample_mean(mean, float(shift.differences.var()), rows), rows, **about)
    if moved := shift.against + shift.opposite:
        result.add("shift_consistency", Share(hits=max(shift.against, shift.opposite), total=moved), moved, **about)


def _note(job: Job, swap: Swap, shift: Shift) -> str | None:
    if not shift.rate:
        return None
    model, mean = job.bench.model, float(shift.differences.mean())
    counted = f"Of {len(shift.differences):,} rows, {shift.against:,} move that way and {shift.opposite:,} the other."
    way = "higher" if mean > 0 else "lower"
    than = f"on average than with {swap.name} = {value_name(shift.reference.name)}"
    if not shift.classes:
        size = f"The prediction is {abs(mean):.3g} {way} {than}."
        return f"{counted} {size} Shifts under {shift.negligible:.2g} are not counted."
    names = " or ".join(f"“{model.target.name(code)}”" for code in shift.classes)
    note = f"{counted} The chance of {names} is {100 * abs(mean):.2g} points {way} {than}."
    if model.output == "label":
        return note
    return f"{note} Shifts of the odds by a factor under {math.exp(shift.negligible):.2f} are not counted."
