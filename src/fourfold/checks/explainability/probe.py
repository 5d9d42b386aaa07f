"""What every measure of influence shares: the rows, the columns to audit, and what a change to the rows costs."""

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
_POOL_ROWS, _MAX_CELLS = 10_000, 200_000
_SCREENING_ROWS, _MAX_MOVED = 100, 100


@dataclass(frozen=True)
class Column:
    """One of the model's features, or a protected column that it never sees."""

    name: str
    values: Floats
    """For each row of the pool."""
    numeric: bool
    place: int | None
    """Among the model's features."""
    protected: bool


@dataclass(frozen=True)
class Probe:
    job: Job
    pool: Floats
    """The rows that repairs and projections are learnt from, in random order. The first are `rows`."""
    rows: Examples
    """Those that the model is asked about again."""
    columns: list[Column]
    moved: Mask
    """The features that repairs and projections may change."""
    notes: list[str]

    @property
    def amounts(self) -> bool:
        return self.rows.answers.output == "value"

    @property
    def known(self) -> Mask:
        """The rows with a true outcome; none where there are too few to tell an accuracy."""
        known: Mask = np.isfinite(self.rows.targets) if self.amounts else self.rows.truth >= 0
        enough = known.sum() >= MIN_ROWS and (not self.amounts or np.ptp(self.rows.targets[known]) > 0)
        return known & bool(enough)

    def ask(self, copies: Sequence[Floats]) -> list[Predictions]:
        """The answers to altered copies of `rows`, in one request. Rows that stayed as they were are not asked."""
        old = self.rows
        altered = np.array([~((x == old.x) | (np.isnan(x) & np.isnan(old.x))).all(axis=1) for x in copies])
        if not altered.any():
            return [old.answers] * len(copies)
        new = self.job.engine.ask(np.concatenate([x[own] for x, own in zip(copies, altered, strict=True)]))
        both, places = Predictions.join([old.answers, new]), len(old) - 1 + altered.cumsum().reshape(altered.shape)
        return [both[own] for own in np.where(altered, places, np.arange(len(old)))]

    def changes(self, answers: Predictions) -> Floats:
        """For each row, 1 if its decision changed; for amounts, the squared change over their variance."""
        if not self.amounts:
            return np.asarray(answers.decisions != self.rows.answers.decisions, np.float64)
        before = self.rows.answers.scores[:, 0]
        return np.asarray((answers.scores[:, 0] - before) ** 2 / before.var())

    def errors(self, answers: Predictions) -> Floats:
        """The same against the true outcomes, for the rows that have one. Their mean is 1 less accuracy, or R²."""
        known = self.known
        if not self.amounts:
            return np.asarray(answers.decisions != self.rows.truth, np.float64)[known]
        truth = self.rows.targets[known]
        return np.asarray((answers.scores[known, 0] - truth) ** 2 / truth.var())

    def losses(self, answers: Predictions) -> Floats:
        """Each row's part in the fall of accuracy, or without true outcomes of consistency."""
        return self.errors(answers) - self.errors(self.rows.answers) if self.known.any() else self.changes(answers)

    def mean(self, losses: Floats, floor: float | None = None) -> Estimate:
        # A row more each way keeps the interval open where no decision happened to change.
        spread = losses.var() + (0 if self.amounts else 2 / len(losses))
        error = float(np.sqrt(spread / (len(losses) - 1)))
        return Estimate(estimate=losses.mean(), below=error, above=error, dof=len(losses) - 1, floor=floor)

    def kept(self, errors: Floats) -> Measured:
        """Accuracy from errors, or consistency from changes."""
        if self.amounts:
            return sample_mean(1 - errors.mean(), errors.var(), len(errors), ceiling=1)
        return Share(hits=len(errors) - errors.sum(), total=len(errors))


def shuffled(x: Floats, place: int, donors: Floats, rng: np.random.Generator) -> Floats:
    """The rows with one feature drawn from other rows (Breiman 2001)."""
    altered = x.copy()
    altered[:, place] = rng.permutation(donors[:, place])[: len(x)]
    return altered


def prepare(job: Job, rows: int, most_features: int) -> Probe:
    examples, space, notes = job.bench.examples, job.bench.space, []
    if len(examples) < MIN_ROWS:
        raise Skip(f"it needs at least {MIN_ROWS} rows, and there are {len(examples)}")
    order, width = job.rng.permutation(len(examples)), len(space.features)
    audited, moved = np.ones(width, bool), np.ones(width, bool)
    if width > most_features:
        # The rows that choose the features are set aside, so that the choice flatters no estimate.
        aside = max(min(_SCREENING_ROWS, len(order) // 4, len(order) - MIN_ROWS), 1)
        rank = _rank(job, examples[order[:aside]], examples.x[order[:_SCREENING_ROWS]])
        order = order[aside:]
        audited, moved = (rank < most_features) | space.protected, rank < max(_MAX_MOVED, most_features)
        notes.append(
            f"Of the model's {width:,} features, the {most_features} with the most direct influence on {aside} other "
            f"rows were audited, and any protected ones; {job.check}.features sets how many."
            + ("" if moved.all() else f" Proxies were sought among the first {moved.sum()} of that ranking.")
        )
    order = order[: max(rows, min(_POOL_ROWS, _MAX_CELLS // int(moved.sum())))]
    pool, sample = examples.x[order], examples[order[:rows]]
    if sample.answers.output == "value" and np.ptp(sample.answers.scores) == 0:
        raise Skip("it needs a model whose predictions vary, and this one gives every row the same")
    columns = [
        Column(feature.name, pool[:, place], feature.numeric, place, bool(space.protected[place]))
        for place, feature in enumerate(space.features)
        if audited[place]
    ]
    return Probe(job, pool, sample, columns + _unseen(job, order), moved, notes)


def _rank(job: Job, rows: Examples, donors: Floats) -> Ints:
    """Each feature's place, by how far shuffling it moves the scores."""

    def move(place: int) -> Search[float]:
        answers = yield shuffled(rows.x, place, donors, job.rng)
        return float(np.abs(answers.probabilities - rows.answers.probabilities).mean())

    ended = job.engine.run(move(place) for place in range(rows.x.shape[1]))
    return np.argsort(np.argsort([-(end.result or 0) for end in ended], kind="stable"))


def _unseen(job: Job, order: Ints) -> list[Column]:
    data = job.subject.data

    def seen(column: str) -> bool:
        try:
            return bool(job.bench.space.protected[job.bench.space.find(column, "--protected")])
        except InputError:
            return False

    unseen = [at for at, a in enumerate(data.attributes) if not any(map(seen, data.roles.columns_of(a.name)))]
    groups = data.sample(data.source.height, job.rng).coded.groups if unseen else []
    return [Column(data.attributes[at].name, groups[at][order].astype(np.float64), False, None, True) for at in unseen]
