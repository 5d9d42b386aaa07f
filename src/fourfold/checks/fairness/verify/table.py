"""Draws for a table: its own rows, or inputs spread evenly over their domain."""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.fairness.individual.variants import UNSTEADY, People, flip, held_values, protected_inputs
from fourfold.checks.fairness.verify import chain, neurons
from fourfold.checks.fairness.verify.draws import Column, Draws
from fourfold.core.job import Job
from fourfold.data.encoding import Feature
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Mask

_MAX_CELLS = 10_000_000
_MAX_HEARD = 8000


class Rows:
    """The data's rows in random order. None comes twice: a second look at a row tells nothing new of people."""

    name = "data"
    words = "people like those in the data, taking its rows for a random sample"

    def __init__(self, job: Job, people: People, tolerance: float, budget: int) -> None:
        rows = people.examples
        self._job, self._tolerance, self._budget = job, tolerance, budget
        self._swaps = {swap.attribute: swap for swap in protected_inputs(job, people)[0]}
        truth = rows.truth if job.subject.data.roles.label else None
        self._draws = Draws(rows.x, rows.answers, truth, dict(enumerate(people.groups)))
        self.columns: Sequence[Column] = [Column(each.name, each.groups) for each in job.subject.data.attributes]
        self.most = self.at_hand = len(rows)
        self.more = "audit more rows" if len(rows) == len(job.bench.examples) else "raise rows"

    def take(self, count: int) -> Draws:
        return self._draws.first(count)

    def sizes(self, attribute: int) -> Floats | None:
        return np.bincount(self._draws.groups[attribute]).astype(np.float64)

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        if (swap := self._swaps.get(attribute)) is None:
            return "it is no input of the model"
        if len(swap.values) < 2:
            return "the data holds no second value"
        if (stop := min(stop, max(self._budget // (len(swap.values) - 1), 1))) <= start:
            return np.zeros(0, bool)
        draws = self.take(stop)
        found = flip(self._job.engine, swap, draws.x[start:], draws.answers[start:], self._tolerance)
        return UNSTEADY if found.unsteady(stop - start) else np.isin(np.arange(stop - start), found.pairs.origins)

    def splits(self, x: Floats, favored: Mask) -> dict[str, Mask]:
        space = self._job.bench.space
        return {
            feature.name: _upper(feature, column, favored)
            for feature, column, protected in zip(space.features, x.T, space.protected, strict=True)
            if not protected
        }

    def neurons(self, x: Floats) -> dict[str, Floats] | None:
        if not neurons.is_module(self._job.bench.model.adapter.native):
            return None
        return neurons.activations(self._job.engine, x[:_MAX_HEARD], self._job.rng)


def _upper(feature: Feature, column: Floats, favored: Mask) -> Mask:
    """Which of two clusters each value is in, by the first half. A category stands for its rate of favor."""
    half = len(column) // 2
    if feature.levels is not None:
        codes, size = column.astype(np.int64), len(feature.levels)
        hits, totals = np.bincount(codes[:half], favored[:half], size), np.bincount(codes[:half], minlength=size)
        column = ((hits + favored[:half].mean()) / (totals + 1))[codes]
    return column > chain.two_means(column[:half])


class Uniform(Rows):
    """Each input on its own: a number anywhere in its range, and any of the data's categories or protected values."""

    name = "uniform"
    words = "inputs spread evenly over each column's range, most of which are like no real person"

    def __init__(self, job: Job, people: People, tolerance: float, budget: int) -> None:
        super().__init__(job, people, tolerance, budget)
        space, x = job.bench.space, people.examples.x
        self.most, self.at_hand, self.more = min(budget, _MAX_CELLS // x.shape[1]), 0, "raise rows"
        self._template, self._drawn = x[0], False
        self._values = {at: held_values(job, at)[0] for at in np.flatnonzero(~space.numeric).tolist()}
        self._groups = {}
        for attribute, swap in self._swaps.items():
            values, first = np.unique(x[:, swap.place], return_index=True)
            held = np.isin(values, held_values(job, swap.place)[0])
            self._values[swap.place] = values[held]
            if held.any():
                self._groups[attribute] = people.groups[attribute][first[held]]
        self._rng = job.rng.spawn(1)[0]

    def _inputs(self, count: int) -> Floats:
        space = self._job.bench.space
        luck, whole = self._rng.random((count, len(space.features))), np.array([f.whole for f in space.features])
        x = space.lowest * (1 - luck) + (space.highest + whole) * luck
        # A column with nothing but gaps has no range, and keeps its gaps.
        empty = ~np.isfinite(self._job.bench.examples.x).any(axis=0)
        origin = np.where(empty, self._template, space.lowest)
        x = space.box(origin, np.where(space.numeric, np.inf, 0.0)).snap(np.where(whole, np.floor(x), x))
        for at, values in self._values.items():
            x[:, at] = values[(luck[:, at] * len(values)).astype(np.int64)] if len(values) else self._template[at]
        return x

    def take(self, count: int) -> Draws:
        old = self._draws if self._drawn else None
        if (wanted := min(count, self.most) - (len(old.x) if old else 0)) > 0:
            x = self._inputs(wanted)
            answers = self._job.engine.ask(x)
            if old:
                x, answers = np.concatenate([old.x, x]), Predictions.join([old.answers, answers])
            places = {attribute: self._swaps[attribute].place for attribute in self._groups}
            groups = {a: self._groups[a][np.searchsorted(self._values[at], x[:, at])] for a, at in places.items()}
            self._draws, self._drawn = Draws(x, answers, None, groups), True
        return self._draws.first(count)

    def sizes(self, attribute: int) -> Floats | None:
        if (groups := self._groups.get(attribute)) is None:
            return None
        return np.bincount(groups) / len(groups) * self.most

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        return super().flips(attribute, start, min(stop, self.most))
