"""What every measure of influence shares: the rows, the columns to audit, and the loss when rows are altered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.core.job import Job, Skip
from fourfold.core.subject import Examples
from fourfold.errors import InputError
from fourfold.models.engine import Search
from fourfold.models.outputs import Predictions
from fourfold.record.basis import Estimate, Measured, Share, sample_mean
from fourfold.stats.arrays import Floats, Ints, Mask

MIN_ROWS = 20
_MAX_POOL_ROWS = 10_000
_MAX_POOL_CELLS = 200_000
_SCREENING_ROWS = 100
_MIN_SCREENING_ROWS = 8
_MAX_SCREENING_CELLS = 10_000_000
"""Screening asks about every row once for each feature, so a very wide table screens on fewer rows."""
_MAX_WIDTH_FOR_ALL_ROWS = 128
_MIN_WIDE_ROWS = 200
_MAX_PROXY_FEATURES = 100


@dataclass(frozen=True)
class AuditedColumn:
    """One of the model's features, or a protected column that the model never sees."""

    name: str
    values: Floats
    """There is one for each row of the pool."""
    numeric: bool
    feature_index: int | None
    """It is None for a column that is no input of the model."""
    protected: bool


@dataclass(frozen=True)
class InfluenceSample:
    """The rows and the columns on which influence is measured."""

    job: Job
    pool: Floats
    """The rows that repairs and projections are learnt from, in random order. They begin with `rows`."""
    rows: Examples
    """The rows whose altered copies are put to the model."""
    columns: list[AuditedColumn]
    proxy_candidates: Mask
    """The features that repairs and projections may change."""
    notes: list[str]

    @property
    def is_regression(self) -> bool:
        return self.rows.answers.output == "value"

    @property
    def labelled(self) -> Mask:
        """The rows with a true outcome, or none of them where they are too few to give an accuracy."""
        labelled: Mask = np.isfinite(self.rows.targets) if self.is_regression else self.rows.truth >= 0
        if labelled.sum() < MIN_ROWS or (self.is_regression and np.ptp(self.rows.targets[labelled]) == 0):
            return np.zeros_like(labelled)
        return labelled

    def predict(self, copies: Sequence[Floats]) -> list[Predictions]:
        """Return the predictions for altered copies of `rows`, from one request that leaves out unchanged rows."""
        original = self.rows
        is_altered = np.array([~((x == original.x) | (np.isnan(x) & np.isnan(original.x))).all(axis=1) for x in copies])
        if not is_altered.any():
            return [original.answers] * len(copies)
        altered_rows = np.concatenate([x[altered] for x, altered in zip(copies, is_altered, strict=True)])
        predictions = Predictions.join([original.answers, self.job.engine.ask(altered_rows)])
        altered_indices = len(original) - 1 + is_altered.cumsum().reshape(is_altered.shape)
        return [predictions[indices] for indices in np.where(is_altered, altered_indices, np.arange(len(original)))]

    def changes(self, predictions: Predictions) -> Floats:
        """Return 1 for each row whose decision changed, or in a regression the squared change over the variance."""
        if not self.is_regression:
            return np.asarray(predictions.decisions != self.rows.answers.decisions, np.float64)
        original = self.rows.answers.scores[:, 0]
        return np.asarray((predictions.scores[:, 0] - original) ** 2 / original.var())

    def errors(self, predictions: Predictions) -> Floats:
        """Return each labelled row's error, on a scale where their mean is 1 less the accuracy or the R²."""
        labelled = self.labelled
        if not self.is_regression:
            return np.asarray(predictions.decisions != self.rows.truth, np.float64)[labelled]
        targets = self.rows.targets[labelled]
        return np.asarray((predictions.scores[labelled, 0] - targets) ** 2 / targets.var())

    def losses(self, predictions: Predictions) -> Floats:
        """Return each row's part in the drop in accuracy, or without labels in the drop in consistency."""
        if not self.labelled.any():
            return self.changes(predictions)
        return self.errors(predictions) - self.errors(self.rows.answers)

    def mean(self, losses: Floats, floor: float | None = None) -> Estimate:
        # One more row each way keeps the interval open where no decision happened to change.
        variance = losses.var() + (0 if self.is_regression else 2 / len(losses))
        error = float(np.sqrt(variance / (len(losses) - 1)))
        return Estimate(estimate=losses.mean(), below=error, above=error, dof=len(losses) - 1, floor=floor)

    def one_minus_mean(self, errors: Floats) -> Measured:
        """Return the accuracy or R² from `errors`, or the consistency from `changes`."""
        if self.is_regression:
            return sample_mean(1 - errors.mean(), errors.var(), len(errors), ceiling=1)
        return Share(hits=len(errors) - errors.sum(), total=len(errors))


def permute_feature(x: Floats, feature_index: int, background: Floats, rng: np.random.Generator) -> Floats:
    """Return the rows with one feature drawn from the background rows (Breiman 2001)."""
    permuted = x.copy()
    permuted[:, feature_index] = rng.permutation(background[:, feature_index])[: len(x)]
    return permuted


def draw_sample(job: Job, max_rows: int, max_features: int) -> InfluenceSample:
    """Return random rows, and the columns to audit on them. Raise `Skip` where influence cannot be measured."""
    examples = job.bench.examples
    space = job.bench.space
    if len(examples) < MIN_ROWS:
        raise Skip(f"it needs at least {MIN_ROWS} rows, and there are {len(examples)}")
    order = job.rng.permutation(len(examples))
    width = len(space.features)
    is_audited = np.ones(width, bool)
    proxy_candidates = np.ones(width, bool)
    notes = []
    if width > max_features:
        # The rows that choose the features are set aside, so that the choice flatters no estimate.
        screened = max(min(_SCREENING_ROWS, len(order) // 4, len(order) - MIN_ROWS), 1)
        screened = min(screened, max(_MAX_SCREENING_CELLS // width**2, _MIN_SCREENING_ROWS))
        ranks = _rank_features(job, examples[order[:screened]], examples.x[order[:_SCREENING_ROWS]])
        order = order[screened:]
        is_audited = (ranks < max_features) | space.protected
        proxy_candidates = ranks < max(_MAX_PROXY_FEATURES, max_features)
        note = (
            f"Of the model's {width:,} features, the {max_features} with the most direct influence on {screened} other "
            f"rows were audited, and any protected ones; {job.check}.features sets how many."
        )
        if not proxy_candidates.all():
            note += f" Proxies were sought among the first {proxy_candidates.sum()} of that ranking."
        notes.append(note)

    if "rows" not in job.given:
        max_rows = min(max_rows, max(max_rows * _MAX_WIDTH_FOR_ALL_ROWS // width, _MIN_WIDE_ROWS))
    order = order[: max(max_rows, min(_MAX_POOL_ROWS, _MAX_POOL_CELLS // int(proxy_candidates.sum())))]
    pool = examples.x[order]
    rows = examples[order[:max_rows]]
    if rows.answers.output == "value" and np.ptp(rows.answers.scores) == 0:
        raise Skip("it needs a model whose predictions vary, and this one gives every row the same")
    columns = [
        AuditedColumn(feature.name, pool[:, index], feature.numeric, index, bool(space.protected[index]))
        for index, feature in enumerate(space.features)
        if is_audited[index]
    ]
    return InfluenceSample(job, pool, rows, columns + _protected_non_inputs(job, order), proxy_candidates, notes)


def _rank_features(job: Job, rows: Examples, background: Floats) -> Ints:
    """Return each feature's rank, from 0, by how far permuting it moves the scores."""

    def mean_change(feature_index: int) -> Search[float]:
        predictions = yield permute_feature(rows.x, feature_index, background, job.rng)
        return float(np.abs(predictions.probabilities - rows.answers.probabilities).mean())

    searches = job.engine.run(mean_change(index) for index in range(rows.x.shape[1]))
    return np.argsort(np.argsort([-(search.result or 0) for search in searches], kind="stable"))


def _protected_non_inputs(job: Job, order: Ints) -> list[AuditedColumn]:
    """Return the protected columns that the model never sees, for the rows in `order`."""
    data = job.subject.data

    def is_input(column: str) -> bool:
        try:
            return bool(job.bench.space.protected[job.bench.space.find(column, "--protected")])
        except InputError:
            return False

    names = {
        index: attribute.name
        for index, attribute in enumerate(data.attributes)
        if not any(map(is_input, data.roles.columns_of(attribute.name)))
    }
    if not names:
        return []
    groups = data.sample(data.source.height, job.rng).coded.groups
    return [
        AuditedColumn(name, groups[index][order].astype(np.float64), numeric=False, feature_index=None, protected=True)
        for index, name in names.items()
    ]
