"""Counterfactual explanations (Wachter et al. 2017): what would have to differ for a row to get another outcome?

Candidates come from a beam search that follows the scores one change at a time, and from real rows that have the other
outcome, which needs no scores. Each candidate then reverts every change that it can, and moves its other changes as far
back towards the original as they will go. The fewest changes win, and then the smallest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fourfold.checks.confirm import confirm_decisions
from fourfold.core.subject import Bench, Examples
from fourfold.inputs.table.space import Box
from fourfold.models.chunks import single_changes
from fourfold.models.engine import Engine, Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints, Mask

_BEAM_WIDTH = 4
_MAX_DEPTH = 4
_MAX_FEATURES = 128
_MAX_FIRST_MOVES = 2000
_MAX_LATER_MOVES = 200
_QUANTILES = 24
_MAX_REAL_CANDIDATES = 300
_MAX_CANDIDATES = 8
_LINE_SEARCH_STEPS = 16
_LINE_SEARCH_ROUNDS = 2
_NONE_FOUND = "no change that was tried, to features that are neither protected nor immutable, gave one"
_NOTHING_MAY_CHANGE = "every feature is protected, immutable, constant or missing"


@dataclass(frozen=True)
class FeasibleSet:
    """The valid rows that one row may become."""

    box: Box
    mutable_categories: Mask
    """The categorical features that may change."""
    values_to_try: list[Floats]
    """For a number, these are values worth trying, and for a category all that are allowed."""
    spread: Floats

    @property
    def mutable(self) -> Mask:
        return np.asarray(self.box.free | self.mutable_categories)

    def project(self, rows: Floats) -> Floats:
        """Return the nearest feasible rows."""
        # Nobody is advised to leave a value out.
        projected = self.box.project(np.where(np.isfinite(rows), rows, self.box.origin))
        for column in np.flatnonzero(self.mutable_categories):
            is_allowed = np.isin(rows[..., column], self.values_to_try[column])
            projected[..., column] = np.where(is_allowed, rows[..., column], self.box.origin[column])
        return projected

    def contains(self, row: Floats) -> bool:
        return np.array_equal(self.project(row), row, equal_nan=True)

    def changed(self, rows: Floats) -> Mask:
        return np.asarray((rows != self.box.origin) & self.mutable)

    def cost(self, rows: Floats) -> Floats:
        """Return the number of changes, plus their size as a fraction. A change of category is one whole spread."""
        changed = self.changed(rows)
        moves = np.where(changed, rows, 0) - np.where(changed, self.box.origin, 0)
        size = np.where(self.mutable_categories, changed, np.abs(moves) / self.spread).sum(axis=-1)
        return np.asarray(changed.sum(axis=-1) + size / (1 + size))


def find_counterfactuals(
    engine: Engine, bench: Bench, rows: Examples, immutable: Mask, real_indices: Ints
) -> list[Floats | str]:
    """Return, for each row, a confirmed row with another outcome, or else the reason that there is none.

    `real_indices` picks the examples of the bench that the search may draw on.
    """
    real_rows = bench.examples[real_indices]
    decisions = rows.answers.decisions
    real_decisions = real_rows.answers.decisions
    if rows.answers.output == "value":
        engine = MedianSplitEngine(engine, bench.examples.answers.scores[:, 0])
        decisions = engine.as_classes(rows.answers).decisions
        real_decisions = engine.as_classes(real_rows.answers).decisions
    if np.count_nonzero(~immutable) > _MAX_FEATURES:
        immutable = _all_but_strongest(engine, bench, rows.x, decisions, immutable)
    feasible = _feasible_sets(bench, rows.x, real_rows.x, immutable)

    proposals = engine.run(
        _propose(feasible[index], decisions[index], real_rows.x[real_decisions != decisions[index]])
        for index in feasible
    )
    candidates = [
        (index, row) for index, search in zip(feasible, proposals, strict=True) for row in search.result or ()
    ]
    minimized = engine.run(_minimize(feasible[index], decisions[index], row) for index, row in candidates)
    cheapest: dict[int, Floats] = {}
    for (index, _), search in zip(candidates, minimized, strict=True):
        if search.result is None:
            continue
        if index not in cheapest or feasible[index].cost(search.result) < feasible[index].cost(cheapest[index]):
            cheapest[index] = search.result

    confirmed = confirm_decisions(engine, cheapest, decisions, feasible)
    counterfactuals: list[Floats | str] = []
    for index in range(len(rows)):
        if index in confirmed:
            counterfactuals.append(cheapest[index])
        else:
            counterfactuals.append(_NONE_FOUND if index in feasible else _NOTHING_MAY_CHANGE)
    return counterfactuals


def _all_but_strongest(engine: Engine, bench: Bench, x: Floats, decisions: Ints, immutable: Mask) -> Mask:
    """Return the features to hold still on a wide table: all but those whose extremes most lower some row's margin."""
    mutable = np.flatnonzero(~immutable)
    extremes = np.concatenate([bench.space.lowest[mutable], bench.space.highest[mutable]])

    def ranks(row: Floats, decision: int) -> Search[Ints]:
        predictions = yield from single_changes(row, np.tile(mutable, 2), extremes)
        return np.argsort(np.argsort(predictions.margin(decision).reshape(2, -1).min(axis=0), kind="stable"))

    best_ranks = np.array([search.result for search in engine.run(map(ranks, x, decisions))]).min(axis=0)
    held = np.ones(len(immutable), bool)
    held[mutable[np.argsort(best_ranks, kind="stable")[:_MAX_FEATURES]]] = False
    return held


def _feasible_sets(bench: Bench, x: Floats, real_x: Floats, immutable: Mask) -> dict[int, FeasibleSet]:
    """Return the feasible set of each row that has anything to change, by the row's index."""
    space = bench.space
    values_to_try = _values_to_try(bench, real_x)
    mutable_categories = ~space.numeric & ~immutable & np.array([len(values) > 0 for values in values_to_try])
    radius = np.where(space.numeric & ~immutable, np.inf, 0)
    ranges = space.highest - space.lowest
    percentile_spread = space.spread("percentile", (), "")
    spread = np.where(percentile_spread > 0, percentile_spread, np.where(ranges > 0, ranges, 1))
    feasible_sets = (FeasibleSet(space.box(row, radius), mutable_categories, values_to_try, spread) for row in x)
    return {index: feasible for index, feasible in enumerate(feasible_sets) if feasible.mutable.any()}


def _values_to_try(bench: Bench, x: Floats) -> list[Floats]:
    """Return each feature's values, the most promising first, since a wide table tries only the first few."""
    by_feature = []
    for column, feature in enumerate(bench.space.features):
        finite = x[np.isfinite(x[:, column]), column]
        if feature.levels is None:
            values = [bench.space.lowest[column], bench.space.highest[column]]
            if len(finite):
                values.extend(np.quantile(np.unique(finite), np.linspace(0, 1, _QUANTILES), method="lower"))
            by_feature.append(np.array(list(dict.fromkeys(values))))
        else:
            codes, counts = np.unique(finite, return_counts=True)
            commonest_first = codes[np.argsort(-counts, kind="stable")]
            by_feature.append(np.array([code for code in commonest_first if feature.levels[int(code)] is not None]))
    return by_feature


def _propose(feasible: FeasibleSet, decision: int, real_rows: Floats) -> Search[list[Floats]]:
    """Return feasible rows that get another decision. `real_rows` are audited rows that get one."""
    candidates = yield from _beam_search(feasible, decision)
    if len(real_rows):
        projected = feasible.project(real_rows)
        nearest = projected[np.argsort(feasible.cost(projected), kind="stable")[:_MAX_REAL_CANDIDATES]]
        predictions = yield nearest
        candidates += list(nearest[predictions.decisions != decision][: _MAX_CANDIDATES // 2])
    return candidates


def _beam_search(feasible: FeasibleSet, decision: int) -> Search[list[Floats]]:
    """Return rows with another decision, by adding the moves, or single changes, that most lower the margin."""
    mutable = np.flatnonzero(feasible.mutable)
    moves_per_feature = max(_MAX_FIRST_MOVES // len(mutable), 2)
    values_by_feature = [feasible.values_to_try[column][:moves_per_feature] for column in mutable]
    move_columns = np.repeat(mutable, [len(values) for values in values_by_feature])
    move_values = np.concatenate(values_by_feature)
    if not len(move_columns):
        return []
    beam = feasible.box.origin[None]
    for depth in range(min(_MAX_DEPTH, len(mutable))):
        rows = np.repeat(beam, len(move_columns), axis=0)
        rows[np.arange(len(rows)), np.tile(move_columns, len(beam))] = np.tile(move_values, len(beam))
        rows = feasible.project(rows)
        predictions = yield rows
        flipped = rows[predictions.decisions != decision]
        if len(flipped):
            return _best_diverse(feasible, flipped, feasible.cost(flipped), _MAX_CANDIDATES)
        margins = predictions.margin(decision)
        beam = np.array(_best_diverse(feasible, rows, margins, _BEAM_WIDTH))
        if depth == 0:
            best_moves = np.argsort(margins, kind="stable")[:_MAX_LATER_MOVES]
            move_columns = move_columns[best_moves]
            move_values = move_values[best_moves]
    return []


def _best_diverse(feasible: FeasibleSet, rows: Floats, costs: Floats, count: int) -> list[Floats]:
    """Return the rows of lowest cost, no two of which change the same set of features."""
    rows = rows[np.argsort(costs, kind="stable")]
    firsts = np.unique(np.packbits(feasible.changed(rows), axis=1), axis=0, return_index=True)[1]
    return list(rows[np.sort(firsts)[:count]])


def _minimize(feasible: FeasibleSet, decision: int, row: Floats) -> Search[Floats]:
    """Return the counterfactual with as few changes, and as small ones, as still give another decision."""
    row = yield from _revert_changes(feasible, decision, row)
    for column in np.flatnonzero(feasible.changed(row) & feasible.box.free):
        row = yield from _line_search(feasible, decision, row, int(column))
    return row


def _revert_changes(feasible: FeasibleSet, decision: int, row: Floats) -> Search[Floats]:
    origin = feasible.box.origin
    columns = np.arange(len(row))
    while len(changed := np.flatnonzero(feasible.changed(row))) > 1:
        predictions = yield np.where(columns == changed[:, None], origin, row)
        if (predictions.decisions == decision).all():
            break
        # As many as possible are reverted at once, the least needed first, since one at a time is slow on a wide table.
        unneeded = np.flatnonzero(predictions.decisions != decision)
        unneeded = unneeded[np.argsort(predictions.margin(decision)[unneeded], kind="stable")]
        reverted = np.where((columns == changed[unneeded, None]).cumsum(axis=0), origin, row)
        predictions = yield reverted
        row = reverted[np.flatnonzero(predictions.decisions != decision).max(initial=0)]
    return row


def _line_search(feasible: FeasibleSet, decision: int, row: Floats, column: int) -> Search[Floats]:
    """Return the row with one number moved back towards the original, as far as the decision stays changed."""
    unflipped_value = feasible.box.origin[column]
    for _ in range(_LINE_SEARCH_ROUNDS):
        values = np.linspace(unflipped_value, row[column], _LINE_SEARCH_STEPS + 1)[1:]
        line = np.tile(row, (_LINE_SEARCH_STEPS, 1))
        # Values have only the digits that the report shows. This near the boundary, the rest could decide the outcome.
        line[:, column] = values if feasible.box.whole[column] else [float(f"{value:.5g}") for value in values]
        line = feasible.project(line)
        predictions = yield line
        flipped = np.flatnonzero(predictions.decisions != decision)
        if len(flipped):
            row = line[flipped[0]]
            if flipped[0] > 0:
                unflipped_value = line[flipped[0] - 1, column]
    return row


class MedianSplitEngine(Engine):
    """An engine that reads a regression as two classes: above the median prediction, and not."""

    def __init__(self, engine: Engine, predicted: Floats) -> None:
        super().__init__(engine.model)
        self._engine = engine
        median = float(np.median(predicted))
        # Where most predictions are the highest, none is above the median.
        self._threshold = median if (predicted > median).any() else np.nextafter(median, -np.inf)

    def as_classes(self, predictions: Predictions) -> Predictions:
        margins = predictions.scores[:, 0] - self._threshold
        return Predictions((margins > 0).astype(np.int64), np.column_stack([np.zeros_like(margins), margins]), "logit")

    def ask(self, x: Floats, advance: Callable[[int], object] = lambda rows: None) -> Predictions:
        return self.as_classes(self._engine.ask(x, advance))
