"""Statistical verification for tables, on the data's own rows or on inputs spread evenly over their domain."""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.fairness.individual.counterfactuals import (
    ShuffledRows,
    find_flips,
    observed_values,
    protected_features,
    shuffle_rows,
)
from fourfold.checks.fairness.individual.trial import UNSTEADY, tolerance_for
from fourfold.checks.fairness.verify import chain, neurons
from fourfold.checks.fairness.verify.distributions import NOT_AN_INPUT, AttributeGroups, Draws
from fourfold.checks.fairness.verify.options import VerifyOptions
from fourfold.checks.fairness.verify.procedure import METRICS, TERMS, Cases, verify
from fourfold.core.check import Check
from fourfold.core.job import Job, Result
from fourfold.data.encoding import Feature
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Mask

_FOLDS = {"data": "The same on the data's rows", "uniform": "The same on inputs spread evenly over their ranges"}
_MAX_CELLS = 10_000_000
_MAX_ACTIVATION_ROWS = 8000


class RowDistribution:
    """The data's rows in random order. None comes twice: a second look at a row tells nothing new of people."""

    name = "data"
    description = "people like those in the data, taking its rows for a random sample"

    def __init__(self, job: Job, rows: ShuffledRows, tolerance: float, budget: int) -> None:
        examples = rows.examples
        data = job.subject.data
        self._job = job
        self._tolerance = tolerance
        self._budget = budget
        self._features = {feature.attribute: feature for feature in protected_features(job, rows)[0]}
        truth = examples.truth if data.roles.label else None
        self._draws = Draws(examples.x, examples.answers, truth, dict(enumerate(rows.groups)))
        self.attributes: Sequence[AttributeGroups] = [
            AttributeGroups(attribute.name, attribute.groups) for attribute in data.attributes
        ]
        self.max_draws = self.free_draws = len(examples)
        self.how_to_get_more = "audit more rows" if len(examples) == len(job.bench.examples) else "raise rows"

    def take(self, count: int) -> Draws:
        return self._draws.first(count)

    def group_sizes(self, attribute: int) -> Floats | None:
        return np.bincount(self._draws.groups[attribute]).astype(np.float64)

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        feature = self._features.get(attribute)
        if feature is None:
            return NOT_AN_INPUT
        if len(feature.values) < 2:
            return "the data holds no second value"
        affordable = max(self._budget // (len(feature.values) - 1), 1)
        stop = min(stop, affordable)
        if stop <= start:
            return np.zeros(0, bool)
        draws = self.take(stop)
        flips = find_flips(self._job.engine, feature, draws.x[start:], draws.predictions[start:], self._tolerance)
        return UNSTEADY if flips.is_unsteady(stop - start) else flips.mask(stop - start)

    def feature_clusters(self, x: Floats, favored: Mask) -> dict[str, Mask]:
        space = self._job.bench.space
        return {
            feature.name: _in_upper_cluster(feature, column, favored)
            for feature, column, protected in zip(space.features, x.T, space.protected, strict=True)
            if not protected
        }

    def activations(self, x: Floats) -> dict[str, Floats] | None:
        if not neurons.is_module(self._job.bench.model.adapter.native):
            return None
        return neurons.activations(self._job.engine, x[:_MAX_ACTIVATION_ROWS], self._job.rng)


def _in_upper_cluster(feature: Feature, column: Floats, favored: Mask) -> Mask:
    """Return which values are in the upper of two clusters, which are fitted on the first half.

    A category stands for its rate of favorable decisions.
    """
    half = len(column) // 2
    if feature.levels is not None:
        codes = column.astype(np.int64)
        hits = np.bincount(codes[:half], favored[:half], len(feature.levels))
        totals = np.bincount(codes[:half], minlength=len(feature.levels))
        column = ((hits + favored[:half].mean()) / (totals + 1))[codes]
    return column > chain.two_means(column[:half])


class UniformDistribution(RowDistribution):
    """Independent features: a number anywhere in its range, and any of the data's categories or protected values."""

    name = "uniform"
    description = "inputs spread evenly over each column's range, most of which are like no real person"

    def __init__(self, job: Job, rows: ShuffledRows, tolerance: float, budget: int) -> None:
        super().__init__(job, rows, tolerance, budget)
        x = rows.examples.x
        self.max_draws = min(budget, _MAX_CELLS // x.shape[1])
        self.free_draws = 0
        self.how_to_get_more = "raise rows"
        self._template = x[0]
        self._has_drawn = False
        categorical = np.flatnonzero(~job.bench.space.numeric).tolist()
        self._values = {column: observed_values(job, column)[0] for column in categorical}
        self._group_of_value = {}
        for attribute, feature in self._features.items():
            values, first_rows = np.unique(x[:, feature.column], return_index=True)
            observed = np.isin(values, observed_values(job, feature.column)[0])
            self._values[feature.column] = values[observed]
            if observed.any():
                self._group_of_value[attribute] = rows.groups[attribute][first_rows[observed]]
        self._rng = job.rng.spawn(1)[0]

    def _sample(self, count: int) -> Floats:
        space = self._job.bench.space
        uniform = self._rng.random((count, len(space.features)))
        whole = np.array([feature.whole for feature in space.features])
        x = space.lowest * (1 - uniform) + (space.highest + whole) * uniform
        # A column with nothing but missing values has no range, and stays missing.
        empty = ~np.isfinite(self._job.bench.examples.x).any(axis=0)
        origin = np.where(empty, self._template, space.lowest)
        x = space.box(origin, np.where(space.numeric, np.inf, 0.0)).project(np.where(whole, np.floor(x), x))
        for column, values in self._values.items():
            if len(values):
                x[:, column] = values[(uniform[:, column] * len(values)).astype(np.int64)]
            else:
                x[:, column] = self._template[column]
        return x

    def take(self, count: int) -> Draws:
        drawn = len(self._draws.x) if self._has_drawn else 0
        lacking = min(count, self.max_draws) - drawn
        if lacking > 0:
            x = self._sample(lacking)
            predictions = self._job.engine.ask(x)
            if self._has_drawn:
                x = np.concatenate([self._draws.x, x])
                predictions = Predictions.join([self._draws.predictions, predictions])
            groups = {}
            for attribute, group_of_value in self._group_of_value.items():
                column = self._features[attribute].column
                groups[attribute] = group_of_value[np.searchsorted(self._values[column], x[:, column])]
            self._draws = Draws(x, predictions, None, groups)
            self._has_drawn = True
        return self._draws.first(count)

    def group_sizes(self, attribute: int) -> Floats | None:
        if (groups := self._group_of_value.get(attribute)) is None:
            return None
        return np.bincount(groups) / len(groups) * self.max_draws

    def flips(self, attribute: int, start: int, stop: int) -> Mask | str:
        return super().flips(attribute, start, min(stop, self.max_draws))


def run(job: Job, options: VerifyOptions) -> Result:
    rows = shuffle_rows(job, options.rows)
    tolerance = tolerance_for(job.bench.examples.answers, options.tolerance)

    def cases(name: str) -> Cases:
        distribution_type = RowDistribution if name == "data" else UniformDistribution
        distribution = distribution_type(job, rows, tolerance, options.rows)
        return [(distribution, attribute) for attribute in range(len(distribution.attributes))]

    result = verify(job, options, {name: _FOLDS[name] for name in options.distributions}, cases, tolerance)
    if not job.bench.space.protected.any():
        result.notes.append(
            "The model takes no protected column, so individual discrimination was not tested. That is no pass: for "
            "inputs that stand in for one, see fairness.data and explainability.influence."
        )
    return result


CHECK = Check(
    id="fairness.verify",
    title="Statistical verification",
    question="Can the model be shown to be fair or unfair, with stated chances of being wrong?",
    needs=["model", "protected"],
    options=VerifyOptions,
    metrics=METRICS,
    run=run,
    borrows={"fairness.individual": ["tolerance"]},
    terms=TERMS | {"data": "the data's rows", "uniform": "evenly spread inputs"},
    efforts={"quick": {"rows": 10_000, "accuracy": 0.1}, "thorough": {"rows": 600_000, "accuracy": 0.01}},
)
