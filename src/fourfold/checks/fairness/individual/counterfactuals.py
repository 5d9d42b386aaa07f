"""The counterfactuals of a table's row: the same row with each other protected value."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fourfold.checks.confirm import confirm_predictions, goals_for
from fourfold.checks.fairness.individual.trial import Flips, differ
from fourfold.core.job import Job
from fourfold.core.subject import Examples
from fourfold.data.attributes import MAX_CODES
from fourfold.errors import InputError
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

_QUANTILES = np.linspace(0, 1, 9)


class ShuffledRows(NamedTuple):
    """Random rows in random order, none twice, so that the first so many are a random sample too."""

    examples: Examples
    groups: list[Ints]
    """For each protected attribute, the code of each row's group."""


@dataclass(frozen=True)
class ProtectedFeature:
    """A protected attribute that is one of the model's inputs. A one-hot set is one feature, so it changes as one."""

    name: str
    attribute: int
    """Its index among the protected attributes."""
    column: int
    """Its index among the features."""
    values: Floats
    """The values to try, the commonest first."""
    is_complete: bool
    """Whether those are all the values that the data holds."""

    def substitute(self, x: Floats, values: Floats) -> Floats:
        """Return a copy of the rows with this feature set to `values`."""
        counterfactuals = x.copy()
        counterfactuals[:, self.column] = values
        return counterfactuals


class CandidatePairs(NamedTuple):
    """Inputs, each with a protected value under which its prediction differed. They are not yet confirmed."""

    origins: Ints
    """The rows that they are, or that a search reached them from."""
    x: Floats
    values: Floats

    def take(self, rows: Ints | Mask) -> "CandidatePairs":
        return CandidatePairs(self.origins[rows], self.x[rows], self.values[rows])

    @staticmethod
    def join(parts: list["CandidatePairs"]) -> "CandidatePairs":
        origins, x, values = (np.concatenate(field) for field in zip(*parts, strict=True))
        return CandidatePairs(origins, x, values)


def shuffle_rows(job: Job, count: int) -> ShuffledRows:
    examples = job.bench.examples
    sample = job.subject.data.sample(count, job.rng)
    order = job.rng.permutation(len(sample.numbers))
    indices = np.searchsorted(examples.numbers, sample.numbers[order])
    return ShuffledRows(examples[indices], [codes[order] for codes in sample.coded.groups])


def protected_features(job: Job, rows: ShuffledRows) -> tuple[list[ProtectedFeature], list[str]]:
    """Return the protected attributes that the model takes, and the names of the others."""
    space = job.bench.space
    features = []
    others = []
    for index, attribute in enumerate(job.subject.data.attributes):
        try:
            column = space.find(attribute.name, "--protected")
        except InputError:
            column = None
        if column is None or not space.protected[column]:
            others.append(attribute.name)
            continue
        values, counts = observed_values(job, column)
        values = values[np.argsort(-counts, kind="stable")]
        is_complete = not space.features[column].numeric or len(values) <= MAX_CODES
        if not is_complete:
            all_values = job.bench.examples.x[:, column]
            values = _representative_values(all_values, rows.examples.x[:, column], rows.groups[index])
        features.append(ProtectedFeature(attribute.name, index, column, values, is_complete))
    return features, others


def observed_values(job: Job, column: int) -> tuple[Floats, Ints]:
    """Return a feature's values in the data, and their counts.

    A missing value is not among them, but the all-zero row of a one-hot set is.
    """
    feature = job.bench.space.features[column]
    cells = job.bench.examples.x[:, column]
    values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    if feature.levels is None or any(one_hot.name == feature.name for one_hot in job.subject.data.roles.sets):
        return values, counts
    known = np.array([feature.levels[int(value)] is not None for value in values], bool)
    return values[known], counts[known]


def _representative_values(all_values: Floats, sampled: Floats, groups: Ints) -> Floats:
    """Return real values from the lowest to the highest, with one in each group. The most central come first."""
    known = all_values[np.isfinite(all_values)]
    values = set(np.quantile(known, _QUANTILES, method="nearest").tolist())
    for group in np.argsort(-np.bincount(groups), kind="stable")[: MAX_CODES - len(_QUANTILES)]:
        in_group = sampled[(groups == group) & np.isfinite(sampled)]
        if len(in_group) and not any(in_group.min() <= value <= in_group.max() for value in values):
            values.add(np.quantile(in_group, 0.5, method="nearest").item())
    median = np.median(known)
    return np.array(sorted(values, key=lambda value: (abs(value - median), value)))


def find_flips(
    engine: Engine, feature: ProtectedFeature, x: Floats, predictions: Predictions, tolerance: float
) -> Flips:
    """Try each row with every other protected value until its prediction changes, and return the confirmed flips."""
    flipping_values = np.full(len(x), np.nan)
    tried = 0
    while tried < len(feature.values) and len(unflipped := np.flatnonzero(np.isnan(flipping_values))):
        batch_size = max(MAX_CELLS // 10 // (len(unflipped) * x.shape[1]), 1)
        batch = feature.values[tried : tried + batch_size]
        tried += len(batch)
        row_indices, value_indices = np.nonzero(x[unflipped, feature.column, None] != batch)
        rows = unflipped[row_indices]
        values = batch[value_indices]
        if len(rows):
            changed = differ(predictions[rows], engine.ask(feature.substitute(x[rows], values)), tolerance)
            flipped, first = np.unique(rows[changed], return_index=True)
            flipping_values[flipped] = values[changed][first]
    origins = np.flatnonzero(~np.isnan(flipping_values))
    return confirm_flips(engine, feature, CandidatePairs(origins, x[origins], flipping_values[origins]), tolerance)


def find_denied(job: Job, feature: ProtectedFeature, rows: Examples, flipped: Mask) -> Mask:
    """Return which of the flipped rows miss every favorable class, and would get one with another protected value."""
    target = job.bench.model.target
    unfavored = flipped & ~np.isin(rows.answers.decisions, target.favored)
    if len(target.classes) - len(target.favored) == 1:
        return unfavored
    # A changed decision may be just another unfavorable one.
    denied = np.zeros(len(rows), bool)
    for value in feature.values:
        remaining = np.flatnonzero(unfavored & ~denied)
        if not len(remaining):
            break
        predictions = job.engine.ask(feature.substitute(rows.x[remaining], np.full(len(remaining), value)))
        denied[remaining] = np.isin(predictions.decisions, target.favored)
    return denied


@dataclass(frozen=True)
class _OnlyProtectedChanges:
    """The rows that differ from one in nothing but a protected value that the data holds."""

    original: Floats
    column: int
    values: frozenset[float]

    def contains(self, row: Floats) -> bool:
        restored = row.copy()
        restored[self.column] = self.original[self.column]
        return row[self.column] in self.values and restored.tobytes() == self.original.tobytes()


def confirm_flips(engine: Engine, feature: ProtectedFeature, pairs: CandidatePairs, tolerance: float) -> Flips:
    """Return the pairs whose predictions still differ when the model is asked about both sides again."""
    counterfactuals = feature.substitute(pairs.x, pairs.values)
    if not len(pairs.x):
        return Flips(pairs.origins, pairs.x, counterfactuals, [], 0)
    before = engine.ask(pairs.x)
    values = frozenset(feature.values.tolist())
    allowed = {index: _OnlyProtectedChanges(row, feature.column, values) for index, row in enumerate(pairs.x)}
    after = confirm_predictions(engine, dict(enumerate(counterfactuals)), goals_for(before, tolerance), allowed)
    predictions = [(before[index : index + 1], prediction) for index, prediction in after.items()]
    kept = np.array(list(after), np.int64)
    return Flips(pairs.origins[kept], pairs.x[kept], counterfactuals[kept], predictions, len(pairs.x) - len(kept))
