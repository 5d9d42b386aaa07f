"""Hill climbing: a black-box search for an adversarial row that takes large steps.

A tree ensemble is flat between its splits, so attacks that take small steps see nothing. Each round of this one tries
every feature at the ends of its range and at random values within it, combines the moves that lowered the margin, and
adds random jumps in several features at once to leave plateaus and local minima. On a model that is monotone in each
feature, such as a linear one, the second round holds the worst row there is. From labels alone it is a random search
that favours corners.

Some models turn on a narrow band of one feature, which a row's own search hits only by luck. The band is the same for
every row, so rows that withstood their search are retried with the values that fooled the model on other rows.
"""

from collections.abc import Container, Sequence

import numpy as np

from fourfold.checks.robustness.attacks.table.shrink import sparsify
from fourfold.checks.robustness.table.batch import RowProblem, RowResult, TableAttackContext
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Search
from fourfold.stats.arrays import Floats, Ints

# The candidates of each sort in a round.
SINGLE_MOVES = 30
JUMPS = 26
COMBINED_MOVES = 8
CATEGORY_SWAPS = 40

MAX_TRANSFER_SOURCES = 200
MAX_TRANSFERRED_VALUES = 24
ROUNDS_AFTER_TRANSFER = 2


def hill_climb(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    ended = context.runner.engine.run((climb(problem, context.rounds) for problem in problems), context.max_queries)
    return retry_with_transfers(context, problems, ended, range(len(problems)))


def retry_with_transfers(
    context: TableAttackContext, problems: Sequence[RowProblem], ended: list[Ended[RowResult]], climbed: Container[int]
) -> list[Ended[RowResult]]:
    """Return `ended`, after its survivors have tried the values that fooled the model on the `climbed` rows."""
    engine = context.runner.engine
    results = {row: end.result for row, end in enumerate(ended) if end.result}
    sources = [row for row in results if results[row].succeeded and row in climbed][:MAX_TRANSFER_SOURCES]
    failures = [row for row in results if not results[row].succeeded]
    if not sources or not failures:
        return ended

    queries_left = None if context.max_queries is None else context.max_queries - max(end.queries for end in ended)
    searches = (sparsify(problems[row].box.origin, problems[row].goal, results[row].row) for row in sources)
    moves = []
    for row, sparse in zip(sources, engine.run(searches, queries_left), strict=True):
        if sparse.result is not None:
            moves += _inner_moves(problems[row].box, sparse.result)
    features, values = np.array(moves).reshape(-1, 2).T

    retries = (
        _transfer(problems[row]._replace(start=results[row].row), features.astype(np.int64), values) for row in failures
    )
    for row, retry in zip(failures, engine.run(retries, queries_left), strict=True):
        ended[row] = Ended(retry.result or results[row], ended[row].queries + retry.queries, True)
    return ended


def _inner_moves(box: Box, adversarial: Floats) -> list[tuple[int, float]]:
    """Return each changed feature with its value. The ends of the box are left out, since every search tries those."""
    is_inner_move = (box.low < adversarial) & (adversarial < box.high) & (adversarial != box.origin)
    return [(feature, adversarial[feature]) for feature in np.flatnonzero(is_inner_move).tolist()]


def _transfer(problem: RowProblem, features: Ints, values: Floats) -> Search[RowResult]:
    """Try some of the values that succeeded on other rows, and climb on from one that lowers the margin."""
    box, goal, start, rng = problem
    allowed = np.flatnonzero((box.low[features] < values) & (values < box.high[features]))
    tried = rng.permutation(allowed)[:MAX_TRANSFERRED_VALUES]
    if not len(tried):
        return RowResult(start, False)
    rows = np.tile(start, (1 + len(tried), 1))
    rows[1 + np.arange(len(tried)), features[tried]] = values[tried]
    predictions = yield rows
    if (succeeded := goal.met(predictions)).any():
        return RowResult(rows[succeeded.argmax()].copy(), True)
    if winner := goal.margin(predictions).argmin():
        return (yield from climb(problem._replace(start=rows[winner]), ROUNDS_AFTER_TRANSFER))
    return RowResult(start, False)


def climb(problem: RowProblem, rounds: int, probed: Ints | slice = slice(None)) -> Search[RowResult]:
    """Search one row's box. `probed` picks those of the free features that are also moved one at a time."""
    box, goal, best, rng = problem
    free = np.flatnonzero(box.free)
    swaps = rng.permutation(_category_swaps(box)).reshape(-1, 2)
    if not len(free) and not len(swaps):
        return RowResult(best, False)
    low, high = box.low[free], box.high[free]
    slack = box.whole[free] * 0.499  # so that rounding gives the ends of a whole number's range their share
    values_per_feature = max(SINGLE_MOVES // max(len(free[probed]), 1), 2)
    moved_features = np.tile(free[probed], values_per_feature)
    min_rounds = max(rounds // 4, 2) + -(-len(swaps) // CATEGORY_SWAPS)

    def random_values(count: int) -> Floats:
        return low - slack + rng.random((count, len(free))) * (high - low + 2 * slack)

    best_margin = np.inf
    worst_margin = -np.inf
    combined = np.empty((0, len(best)))
    for round_number in range(rounds):
        values = random_values(values_per_feature)[:, probed]
        if round_number % 2 == 0:
            values[0], values[1] = low[probed], high[probed]
        singles = np.tile(best, (len(moved_features), 1))
        singles[np.arange(len(singles)), moved_features] = values.ravel()

        where_draws, whether_draws = rng.random((2, JUMPS, len(free)))
        jump_values = np.where(where_draws < 0.3, low, np.where(where_draws < 0.6, high, random_values(JUMPS)))
        is_moved = whether_draws < np.linspace(1 if round_number == 0 else 0.3, 1, JUMPS)[:, None]
        jumps = np.tile(best, (JUMPS, 1))
        jumps[:, free] = np.where(is_moved, jump_values, best[free])

        next_swaps = np.roll(swaps, -round_number * CATEGORY_SWAPS, axis=0)[:CATEGORY_SWAPS]
        swapped = _apply_swaps(box, best, next_swaps, rng)

        rows = box.project(np.vstack([best, singles, swapped, jumps, combined]))
        predictions = yield rows
        margins = goal.margin(predictions)
        if (succeeded := goal.met(predictions)).any():
            return RowResult(rows[np.argmin(np.where(succeeded, margins, np.inf))].copy(), True)

        gains, swap_gains = np.split(margins[0] - margins[1 : 1 + len(singles) + len(swapped)], [len(singles)])
        gains = gains.reshape(values.shape)
        base = swapped[swap_gains.argmax()] if swap_gains.max(initial=0) > 0 else best
        best_values = values[gains.argmax(axis=0), np.arange(values.shape[1])]
        combined = combine_moves(base, free[probed], best_values, gains.max(axis=0))

        # The last of equals, so that the search drifts along a plateau and does not sit on it.
        winner = len(margins) - 1 - np.argmin(margins[::-1])
        if margins[winner] <= best_margin:
            # A view would keep all the round's rows in memory for as long as the result.
            best = rows[winner].copy()
            best_margin = margins[winner]
        worst_margin = max(worst_margin, margins.max())
        # Further rounds are wasted on a row whose margin is more than all that the box has yet made it vary. A margin
        # that has not varied at all, as with labels or a single tree, says nothing of how near the boundary is.
        if round_number + 1 >= min_rounds and 0 < worst_margin - best_margin < best_margin:
            break
    return RowResult(best, False)


def _category_swaps(box: Box) -> list[tuple[int, float]]:
    """Return each categorical feature that may change, with each other category that it may take."""
    return [
        (feature, code)
        for feature, choices in box.choices.items()
        for code in choices.codes
        if code != box.origin[feature]
    ]


def _apply_swaps(box: Box, base: Floats, swaps: Floats, rng: np.random.Generator) -> Floats:
    """Return a row for each feature and category. Where no further change is allowed, an earlier one is undone."""
    rows = np.tile(base, (len(swaps), 1))
    if not len(swaps):
        return rows
    every_row = np.arange(len(swaps))
    features = swaps[:, 0].astype(np.int64)
    changed = [feature for feature in box.choices if base[feature] != box.origin[feature]]
    if len(changed) >= box.swaps:
        undone = np.where(np.isin(features, changed), features, rng.choice(changed, len(swaps)))
        rows[every_row, undone] = box.origin[undone]
    rows[every_row, features] = swaps[:, 1]
    return rows


def combine_moves(base: Floats, free: Ints, values: Floats, gains: Floats) -> Floats:
    """Return rows with the best two single moves together, the best three, and so on up to all that helped."""
    helpful = int((gains > 0).sum())
    sizes = np.unique(np.linspace(min(helpful, 2), helpful, COMBINED_MOVES).astype(int))
    ranks = np.argsort(np.argsort(-gains, kind="stable"))
    rows = np.tile(base, (len(sizes), 1))
    rows[:, free] = np.where(ranks < sizes[:, None], values, base[free])
    return rows
