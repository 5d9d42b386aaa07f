"""The same row with another protected value, and whether the model then answers otherwise (Galhotra et al. 2017)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.confirm import goals_for, verify
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.data.attributes import MAX_CODES
from fourfold.errors import InputError
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

UNSTEADY = "the model answers the same row differently from one call to the next, so a changed answer proves nothing"
_QUANTILES = np.linspace(0, 1, 9)


class People(NamedTuple):
    examples: Examples
    groups: list[Ints]
    """For each protected attribute."""


@dataclass(frozen=True)
class Swap:
    """A protected attribute that is one of the model's inputs. A one-hot set is one feature, so it moves as one."""

    name: str
    attribute: int
    place: int
    """Among the features."""
    values: Floats
    """Those to try, the commonest first."""
    complete: bool
    """They are all that the data holds."""

    def applied(self, x: Floats, values: Floats) -> Floats:
        twins = x.copy()
        twins[:, self.place] = values
        return twins


class Pairs(NamedTuple):
    """Inputs, each with a protected value under which it is answered otherwise."""

    origins: Ints
    """The rows that they are, or that a search reached them from."""
    x: Floats
    values: Floats

    def take(self, rows: Ints | Mask) -> "Pairs":
        return Pairs(self.origins[rows], self.x[rows], self.values[rows])


class Confirmed(NamedTuple):
    pairs: Pairs
    answers: list[tuple[Predictions, Predictions]]
    """To each input and to its twin."""
    lost: int
    """Pairs that did not hold when the model was asked again."""

    def unsteady(self, tried: int) -> bool:
        return is_unsteady(len(self.answers), self.lost, tried)


def is_unsteady(held: int, lost: int, tried: int) -> bool:
    """Return whether the changed answers are nearly all noise, and so many that no rate can be given.

    Short of that, those that did not hold are undecided, and raise the rate's upper limit.
    """
    return lost > max(10 * held, 0.05 * tried, 2)


def shuffled(job: Job, rows: int) -> People:
    """Random rows in random order, none twice, so that the first so many are a random sample too."""
    sample, examples = job.subject.data.sample(rows, job.rng), job.bench.examples
    order = job.rng.permutation(len(sample.numbers))
    places = np.searchsorted(examples.numbers, sample.numbers[order])
    return People(examples[places], [codes[order] for codes in sample.coded.groups])


def protected_inputs(job: Job, people: People) -> tuple[list[Swap], list[str]]:
    """The protected attributes that the model takes, and the names of the others."""
    space, swaps, others = job.bench.space, [], []
    for at, attribute in enumerate(job.subject.data.attributes):
        try:
            place = space.find(attribute.name, "--protected")
        except InputError:
            place = None
        if place is None or not space.protected[place]:
            others.append(attribute.name)
            continue
        column = job.bench.examples.x[:, place]
        values, counts = held_values(job, place)
        values = values[np.argsort(-counts, kind="stable")]
        complete = not space.features[place].numeric or len(values) <= MAX_CODES
        if not complete:
            values = _spread_over(column, people.examples.x[:, place], people.groups[at])
        swaps.append(Swap(attribute.name, at, place, values, complete))
    return swaps, others


def held_values(job: Job, place: int) -> tuple[Floats, Ints]:
    """A feature's values in the data, with their counts. A gap is no value, but a one-hot set's all-zero row is."""
    feature, column = job.bench.space.features[place], job.bench.examples.x[:, place]
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if feature.levels is None or any(group.name == feature.name for group in job.subject.data.roles.sets):
        return values, counts
    named = np.array([feature.levels[int(value)] is not None for value in values], bool)
    return values[named], counts[named]


def _spread_over(column: Floats, sampled: Floats, groups: Ints) -> Floats:
    """Real values from the lowest to the highest, with one in each group; the most central first."""
    known = column[np.isfinite(column)]
    values = set(np.quantile(known, _QUANTILES, method="nearest").tolist())
    for group in np.argsort(-np.bincount(groups), kind="stable")[: MAX_CODES - len(_QUANTILES)]:
        own = sampled[(groups == group) & np.isfinite(sampled)]
        if len(own) and not any(own.min() <= value <= own.max() for value in values):
            values.add(np.quantile(own, 0.5, method="nearest").item())
    middle = np.median(known)
    return np.array(sorted(values, key=lambda value: (abs(value - middle), value)))


def tolerance_for(answers: Predictions, given: float | None) -> float:
    """How far a predicted amount may move and still be the same answer."""
    if given is not None or answers.output != "value":
        return given or 0.0
    amounts = answers.scores[:, 0]
    return float(f"{max(0.1 * amounts.std(), 1e-6 * np.abs(amounts).max()):.2g}")


def differ(first: Predictions, second: Predictions, tolerance: float) -> Mask:
    if first.output == "value":
        return np.abs(first.scores[:, 0] - second.scores[:, 0]) > tolerance
    return np.not_equal(first.decisions, second.decisions)


def flip(engine: Engine, swap: Swap, x: Floats, answers: Predictions, tolerance: float) -> Confirmed:
    """Tries each row with every other value, until one changes its answer."""
    found, done = np.full(len(x), np.nan), 0
    while done < len(swap.values) and len(open_rows := np.flatnonzero(np.isnan(found))):
        values = swap.values[done : done + max(MAX_CELLS // 10 // (len(open_rows) * x.shape[1]), 1)]
        done += len(values)
        at, which = np.nonzero(x[open_rows, swap.place, None] != values)
        if len(rows := open_rows[at]):
            changed = differ(answers[rows], engine.ask(swap.applied(x[rows], values[which])), tolerance)
            hit, first = np.unique(rows[changed], return_index=True)
            found[hit] = values[which[changed][first]]
    hits = np.flatnonzero(~np.isnan(found))
    return confirmed(engine, swap, Pairs(hits, x[hits], found[hits]), tolerance)


def denied(job: Job, swap: Swap, rows: Examples, flipped: Mask) -> Mask:
    """Return which of the flipped rows miss every favorable class, and would get one with another protected value."""
    target = job.bench.model.target
    missed = flipped & ~np.isin(rows.answers.decisions, target.favored)
    if len(target.classes) - len(target.favored) == 1:
        return missed
    # A changed decision may be just another unfavorable one.
    gains = np.zeros(len(rows), bool)
    for value in swap.values:
        waiting = np.flatnonzero(missed & ~gains)
        if not len(waiting):
            break
        answers = job.engine.ask(swap.applied(rows.x[waiting], np.full(len(waiting), value)))
        gains[waiting] = np.isin(answers.decisions, target.favored)
    return gains


@dataclass(frozen=True)
class _Twins:
    """The rows that differ from one in nothing but a protected value that the data holds."""

    origin: Floats
    place: int
    values: frozenset[float]

    def holds(self, row: Floats) -> bool:
        restored = row.copy()
        restored[self.place] = self.origin[self.place]
        return row[self.place] in self.values and restored.tobytes() == self.origin.tobytes()


def confirmed(engine: Engine, swap: Swap, pairs: Pairs, tolerance: float) -> Confirmed:
    """The pairs that still differ when both halves are put to the model again."""
    if not len(pairs.x):
        return Confirmed(pairs, [], 0)
    before, values = engine.ask(pairs.x), frozenset(swap.values.tolist())
    twins = dict(enumerate(swap.applied(pairs.x, pairs.values)))
    allowed = {at: _Twins(row, swap.place, values) for at, row in enumerate(pairs.x)}
    after = verify(engine, twins, goals_for(before, tolerance), allowed)
    answers = [(before[at : at + 1], answer) for at, answer in after.items()]
    return Confirmed(pairs.take(np.array(list(after), np.int64)), answers, len(pairs.x) - len(after))
