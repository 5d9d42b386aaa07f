"""The search for a less discriminatory alternative (Black et al. 2024).

Candidates are trained without the protected columns, and each is cut so that it approves as many people as the original
does. The half of the rows that chooses takes the ratio of approval rates nearest to 1 within a budget of lost AUC.
Nothing here sees the other half, which confirms that one choice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.checks.estimated_groups import deciding_estimators, place_codes, proxy_estimators
from fourfold.core.reader import Progress
from fourfold.core.settings import Settings
from fourfold.data.dataset import Dataset
from fourfold.data.group_probabilities import ProbableAttribute
from fourfold.inputs.table.kind import TableOptions
from fourfold.models.engine import Engine
from fourfold.record.base import Stored
from fourfold.remedies.mitigate.context import CannotApply, Remedy, TrainingContext
from fourfold.remedies.mitigate.disparity import (
    MIN_GROUP_PEOPLE,
    EstimatedColumn,
    GroupPair,
    Half,
    ProtectedColumn,
    parity,
)
from fourfold.remedies.mitigate.operating import LabelledDecisions, objection
from fourfold.remedies.mitigate.proxies import train_without
from fourfold.remedies.mitigate.retraining import reweighing_weights
from fourfold.runner.prepare import MAX_PREDICTED, prepare
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import sample_indices

_POWERS = (0.5, 1, 1.5, 2, 3, 4, 6, 8, 12)
_REFINEMENTS = 3
"""How often the step to the first power that goes too far is halved."""
_MAX_MARGIN = 1 / 3
"""The most of the budget that is kept back for the error of a loss, so that few rows do not rule everything out."""
_MAX_REMOVED = 3
_REFITS_PER_STEP = {"quick": 3, "standard": 6, "thorough": 100, "exhaustive": 100}
_MAX_SCREENING_ROWS = 10_000

Finisher = Callable[[Remedy], tuple[Remedy, LabelledDecisions]]
"""Cuts a fitted model at the original's approval rate, and returns it with its decisions on the half that chooses."""


class TriedCandidate(Stored):
    """One model that the search trained, as measured on the half that chooses."""

    name: str
    method: str
    title: str
    approval_rate: float
    ratio: float | None
    auc: float
    auc_loss: float
    auc_loss_error: float
    """The standard error of the loss."""
    bad_rate: float | None
    objection: str | None
    """Why it could not be chosen."""


@dataclass(frozen=True)
class Attempt:
    """A model that the search trained."""

    record: TriedCandidate
    remedy: Remedy


def halve(
    settings: Settings, decisions: Sequence[LabelledDecisions], rows: Sequence[Ints], progress: Progress
) -> list[Half]:
    """Return each half with its groups, which are cut and named on all the data so that both halves share them."""
    first = decisions[0]
    if first.scores is None or first.favorable is None:
        raise CannotApply("it needs a model that gives scores for two classes, of which one is favorable")
    if any(len(half.true_classes) < 2 for half in decisions):
        raise CannotApply("it needs both true outcomes in each half of the rows")
    if sum(map(len, rows)) > MAX_PREDICTED["thorough"]:
        raise CannotApply(f"it takes at most {MAX_PREDICTED['thorough']:,} rows; give a sample of them")
    data = prepare(settings.model_copy(update={"effort": "thorough"}), progress, predict_train=False).subject.data
    frame = data.source.take(np.arange(data.source.height), data.source.columns)
    codes = data.code(frame).groups
    halves = []
    for half, half_rows in zip(decisions, rows, strict=True):
        answered = half_rows if half.numbers is None else half_rows[half.numbers - 1]
        columns: dict[str, ProtectedColumn | EstimatedColumn] = {
            attribute.name: ProtectedColumn(
                list(attribute.groups), column[answered], data.references.get(attribute.name)
            )
            for attribute, column in zip(data.attributes, codes, strict=True)
        }
        for probable in data.probable:
            columns[probable.name] = _estimated_column(data, probable, frame[answered], half.weights)
        halves.append(Half(half, first.favorable, columns))
    return halves


def _estimated_column(
    data: Dataset, attribute: ProbableAttribute, frame: pl.DataFrame, weights: Floats
) -> EstimatedColumn:
    """Return one half's groups, with the estimators that an audit of it would rest on."""
    probabilities = np.nan_to_num(attribute.probabilities(frame))
    known = probabilities.any(axis=1) & (weights > 0)
    places = place_codes(data, attribute, frame.filter(known))
    # Each row keeps its own influence here, and a person's are added up when two models are compared.
    by_name = proxy_estimators(data, probabilities[known], weights[known], np.arange(known.sum()), places)
    estimators = deciding_estimators(data, by_name)
    if not estimators[0].is_identified:
        raise CannotApply(f"the probabilities of {attribute.name} vary too little to tell the groups apart")
    reference = attribute.reference if attribute.name in data.roles.reference else None
    return EstimatedColumn(list(attribute.groups), probabilities, known, estimators, reference)


class AlternativeSearch:
    """Trains the candidates, keeps each on record, and chooses one."""

    def __init__(self, context: TrainingContext, half: Half, finish: Finisher) -> None:
        self._context = context
        self._finish = finish
        self.half = half
        self.budget = context.settings.of(TableOptions).max_auc_loss
        self.attempts: list[Attempt] = []
        column = str(context.objective.column)
        if column not in half.columns:
            raise CannotApply("it needs a target that is about one protected column")
        pairs = half.pairs(column)
        if not pairs:
            raise CannotApply(
                f"it needs two groups of {column} with {MIN_GROUP_PEOPLE} people in each half of the rows"
            )
        self.pair: GroupPair = pairs[0]
        ratio = half.ratio(half.approved(half.original), self.pair)
        if ratio is None:
            raise CannotApply("the model approves nobody of the reference group; name another with --reference")
        self.original_ratio = ratio.value
        self._baseline_auc = half.auc(half.original)
        self.baseline: str | None = None
        """The candidate that losses of AUC are counted from, where that is not the original."""

    def run(self, methods: Sequence[str]) -> None:
        """Train the candidates of these methods, which are `reweigh` and `remove`."""
        self._context.unfitted_model()  # Fails before the search if the model cannot be trained.
        if self._context.hidden_features:
            self._retrain_blind()
        if "reweigh" in methods:
            self._reweigh()
        if "remove" in methods:
            self._remove_greedily()

    def best(self, method: str | None = None) -> Attempt | None:
        """Return the candidate, of one method or of any, that narrows the gap most within the budget."""
        eligible = [
            attempt
            for attempt in self.attempts
            if method in (None, attempt.record.method) and not attempt.record.objection
        ]
        return max(eligible, key=lambda attempt: (parity(attempt.record.ratio), attempt.record.auc), default=None)

    def finalists(self) -> list[Attempt]:
        """Return each method's best candidate or, where all of its candidates are ruled out, the fairest of them.

        The candidate that the budget is counted from is one too.
        """
        finalists = []
        for method in dict.fromkeys(attempt.record.method for attempt in self.attempts):
            own = [attempt for attempt in self.attempts if attempt.record.method == method]
            finalists.append(self.best(method) or max(own, key=lambda attempt: parity(attempt.record.ratio)))
        names = {self.baseline, *(attempt.record.name for attempt in finalists)}
        return [attempt for attempt in self.attempts if attempt.record.name in names]

    def _retrain_blind(self) -> None:
        """Try the model without its protected inputs.

        No alternative may use them. If that alone costs more than the budget, the budget is counted from this model.
        """
        remedy, decisions = self._finish(self._without([]))
        name = self._next_name("remove")
        if self._is_over_budget(*self._auc_loss(decisions)):
            self._baseline_auc = self.half.auc(decisions)
            self.baseline = name
        self._keep("remove", remedy, decisions)

    def _reweigh(self) -> None:
        """Raise the weights to ever higher powers, until one costs too much or turns the gap round."""
        context = self._context
        weights = reweighing_weights(context.memberships, context.rows.truth)

        def goes_too_far(power: float) -> bool:
            powered = weights**power
            model = context.train(context.rows.x, context.rows.truth, powered / powered.mean())
            remedy = Remedy(f"Reweighed, with weights to the power {power:g}", model)
            tried = self._keep("reweigh", *self._finish(remedy))
            overshoots = tried.ratio is not None and (tried.ratio > 1) != (self.original_ratio > 1)
            return overshoots or self._is_over_budget(tried.auc_loss, tried.auc_loss_error)

        low = 0.0
        for high in _POWERS:
            if goes_too_far(high):
                break
            low = high
        else:
            return
        for _ in range(_REFINEMENTS):
            middle = (low + high) / 2
            if goes_too_far(middle):
                high = middle
            else:
                low = middle

    def _remove_greedily(self) -> None:
        """Remove one feature after another: each time, the one that narrows the gap most within the budget."""
        context = self._context
        removed: list[int] = []
        ranked = self._features_by_promise()
        for _ in range(min(_MAX_REMOVED, len(ranked) - 1)):
            shortlist = [index for index in ranked if index not in removed][: _REFITS_PER_STEP[context.settings.effort]]
            tried = {
                index: self._keep("remove", *self._finish(self._without([*removed, index]))) for index in shortlist
            }
            too_costly = [
                index for index, each in tried.items() if self._is_over_budget(each.auc_loss, each.auc_loss_error)
            ]
            ranked = [index for index in ranked if index not in too_costly]
            affordable = [index for index in tried if index not in too_costly]
            if affordable:
                removed.append(max(affordable, key=lambda index: parity(tried[index].ratio)))

    def _features_by_promise(self) -> list[int]:
        """Return the unprotected features, first those whose shuffling most evens out the groups' ranks.

        That needs no training, and so tells which features are worth a refit.
        """
        context = self._context
        rows = sample_indices(len(context.rows), _MAX_SCREENING_ROWS, context.rng("screening"))
        x = context.rows.x[rows]
        memberships = context.memberships[rows]
        sizes = memberships.sum(axis=0)
        engine = Engine(context.model)

        def rank_gap(index: int) -> float:
            scores = engine.ask(context.shuffled(x, [index, *context.hidden_features])).probabilities[:, 0]
            ranks = np.searchsorted(np.sort(scores), scores) / len(scores)
            excess = (ranks - ranks.mean()) @ memberships
            return float((excess[sizes > 0] ** 2 / sizes[sizes > 0]).sum())

        features = [index for index in range(len(context.space.features)) if index not in context.hidden_features]
        return sorted(features, key=rank_gap)

    def _without(self, features: Sequence[int]) -> Remedy:
        context = self._context
        removed = [*context.hidden_features, *features]
        model = train_without(context, context.rows.x, removed, {})
        return Remedy(f"Retrained without {context.feature_names(removed)}", model)

    def _auc_loss(self, decisions: LabelledDecisions) -> tuple[float, float]:
        if decisions.scores is None:
            raise CannotApply("the model that --trainer returns gives no scores; make it give probabilities")
        loss = self._baseline_auc - self.half.auc(decisions)
        return loss.value, loss.standard_error(self.half.original.persons)

    def _is_over_budget(self, loss: float, error: float) -> bool:
        """A candidate at the very edge would exceed the budget on other rows half of the time, so it needs room."""
        return loss + min(2 * error, _MAX_MARGIN * self.budget) > self.budget

    def _next_name(self, method: str) -> str:
        return f"{method}-{1 + sum(attempt.record.method == method for attempt in self.attempts)}"

    def _keep(self, method: str, remedy: Remedy, decisions: LabelledDecisions) -> TriedCandidate:
        """Measure a candidate on the half that chooses, and put it on record."""
        half = self.half
        loss, error = self._auc_loss(decisions)
        measured_ratio = half.ratio(half.approved(decisions), self.pair)
        ratio = measured_ratio.value if measured_ratio else None
        bad_rate = half.bad_rate(decisions)
        ruled_out = objection(half.original, decisions, exact=True)
        if self._is_over_budget(loss, error):
            ruled_out = f"it loses {loss:.3f} of AUC, give or take {2 * error:.3f}; the budget is {self.budget:g}"
        elif parity(ratio) <= parity(self.original_ratio):
            ruled_out = ruled_out or "it does not narrow the gap"
        tried = TriedCandidate(
            name=self._next_name(method),
            method=method,
            title=remedy.title,
            approval_rate=half.approval_rate(decisions).value,
            ratio=ratio,
            auc=half.auc(decisions).value,
            auc_loss=loss,
            auc_loss_error=error,
            bad_rate=bad_rate.value if bad_rate else None,
            objection=ruled_out,
        )
        self.attempts.append(Attempt(tried, remedy))
        self._release_models()
        self._context.progress(f"Tried {tried.name}", 0)
        return tried

    def _release_models(self) -> None:
        """Let go of the models that can no longer be finalists, since each may be large."""
        finalists = {attempt.record.name for attempt in self.finalists()}
        self.attempts = [
            attempt if attempt.record.name in finalists else replace(attempt, remedy=Remedy(attempt.remedy.title, None))
            for attempt in self.attempts
        ]
