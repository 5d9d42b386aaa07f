"""Hill climbing on a wide table, where to try every feature of every row would cost the square of the width.

A few rows have every feature tried, which shows the way in which each lowers the margin. Every row then tries the
corners of its box that lie that way, and for a model that is monotone in each feature one of those is the worst row
there is. Other rows' slopes say nothing of a cliff beside this one, so every survivor then moves all its features away
from its corner, a block at a time, which shows what a search of its own could gain. Those most at risk get one. A
survivor that gets none has withstood the attack only if its margin is well beyond both what its blocks promise and
what any search has gained, and is otherwise undecided.
"""

import math
from collections.abc import Sequence

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.table.hill_climb import SINGLE_MOVES, climb, combine_moves, retry_with_transfers
from fourfold.checks.robustness.table.batch import RowProblem, RowResult, TableAttackContext
from fourfold.models.chunks import single_changes
from fourfold.models.engine import Ended, Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints

PROBED_FEATURES = SINGLE_MOVES // 2
"""How many features a round of climbing moves one at a time. Its jumps move them all."""
MIN_SEARCHED = 8
"""The fewest rows of a batch that may have a search of their own."""
WAVES = 8
MIN_WAVE = 4
MAX_SCOUTS = 4
"""The most rows of one goal from which the corners are learnt."""
MAX_SCOUTED_GOALS = 8
BLOCKS = 16
SCATTERS = 24
"""How many rows of a probe move features to random values, from a twentieth of them to all."""
SAFETY_FACTOR = 2
"""An unsearched row withstands if its margin is this many times what its blocks promise or any search gained."""
_MIN_SLOPED_SHARE = 0.5
"""A model whose score moves with fewer of the features, as a forest's does, has slopes that differ from row to row."""
_ROUNDING = 1e-12


def wide_climb(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    engine = context.runner.engine
    if engine.model.output == "label":
        # Labels show no slope, so there is nothing to share, and a single move is no better a guess than a jump.
        searches = (climb(problem, context.rounds, _strongest(problem, 0.0)) for problem in problems)
        return retry_with_transfers(context, problems, engine.run(searches, context.max_queries), range(len(problems)))

    width = np.count_nonzero(context.threat_model.spread)
    affordable = max(math.ceil(len(problems) * context.max_features / width), MIN_SEARCHED)
    directions = _learn_directions(context, problems, min(math.ceil(affordable / (2 * WAVES)), MAX_SCOUTS))
    ended = engine.run((_try_corners(problem, directions) for problem in problems), context.max_queries)
    survivors = _survivors(ended)
    probes = (_probe_blocks(problems[row]._replace(start=corner)) for row, corner in survivors.items())
    lowest = {}
    for row, probe in zip(survivors, engine.run(probes, context.max_queries), strict=True):
        result, lowest[row] = probe.result or (None, -math.inf)
        ended[row] = Ended(result, ended[row].queries + probe.queries, result is not None)
    missed = _survivors(ended)
    cut_offs = {goal: _cut_off(context, goal) for goal in {problems[row].goal for row in missed}}
    margins = dict(
        zip(missed, _margins(context, [problems[row] for row in missed], list(missed.values())), strict=True)
    )

    is_smooth = (directions != 0).sum(axis=1).max(initial=0) >= _MIN_SLOPED_SHARE * width
    waiting = sorted(missed, key=lambda row: lowest[row] - cut_offs[problems[row].goal])
    wave_size = max(affordable // WAVES, MIN_WAVE)
    reach = 0.0

    def is_safe(row: int) -> bool:
        return min(lowest[row], margins[row] - SAFETY_FACTOR * reach) > cut_offs[problems[row].goal]

    while waiting and affordable > 0:
        wave = waiting[:wave_size]
        waiting = waiting[wave_size:]
        affordable -= len(wave)
        starts = [problems[row]._replace(start=missed[row]) for row in wave]
        searched = engine.run((_search_every_feature(start, context.rounds) for start in starts), context.max_queries)
        ends = [end.result.row if end.result else start.start for start, end in zip(starts, searched, strict=True)]
        for row, end, margin in zip(wave, searched, _margins(context, starts, ends), strict=True):
            ended[row] = end
            reach = max(reach, margins[row] - margin if end.result else math.inf)
        if is_smooth and all(map(is_safe, waiting)):
            break
    for row in waiting:
        if not is_safe(row):
            ended[row] = Ended(None, ended[row].queries, False)
    return retry_with_transfers(context, problems, ended, survivors)


def _survivors(ended: Sequence[Ended[RowResult]]) -> dict[int, Floats]:
    """Return the nearest miss of each search that ran to its end and failed."""
    return {row: end.result.row for row, end in enumerate(ended) if end.result and not end.result.succeeded}


def _cut_off(context: TableAttackContext, goal: Goal) -> float:
    """Return the margin at which the goal is met, which a threshold may put above 0, as the audited rows show."""
    if goal.value is not None:
        return 0.0
    predictions = context.dataset.answers
    return float(goal.margin(predictions)[goal.met(predictions)].max(initial=0))


def _margins(context: TableAttackContext, problems: Sequence[RowProblem], rows: Sequence[Floats]) -> list[float]:
    if not rows:
        return []
    predictions = context.runner.engine.ask(np.array(rows))
    return [float(problem.goal.margin(predictions[row : row + 1])[0]) for row, problem in enumerate(problems)]


def _learn_directions(context: TableAttackContext, problems: Sequence[RowProblem], scouts: int) -> Floats:
    """Return rows of -1, 0 and 1: the way in which each feature lowers the margin of some row, or of most of a goal's.

    The scouts are the rows nearest to the boundary, since a probability is flat far from it.
    """
    by_goal: dict[int, list[RowProblem]] = {}
    for row in np.argsort(_margins(context, problems, [problem.start for problem in problems]), kind="stable"):
        if problems[row].box.free.any():
            by_goal.setdefault(problems[row].goal.decision, []).append(problems[row])
    directions: list[Floats] = []
    for alike in sorted(by_goal.values(), key=len, reverse=True)[:MAX_SCOUTED_GOALS]:
        ended = context.runner.engine.run(map(_downhill, alike[:scouts]), context.max_queries)
        of_goal = [end.result for end in ended if end.result is not None]
        directions += [*of_goal, np.sign(np.sum(of_goal, axis=0))] if len(of_goal) > 1 else of_goal
    return np.array(directions).reshape(-1, len(problems[0].start))


def _downhill(problem: RowProblem) -> Search[Floats]:
    at_low, at_high = yield from _margins_at_ends(problem, problem.start)
    direction = np.zeros(len(problem.start))
    direction[problem.box.free] = np.sign(at_low - at_high) * (np.abs(at_low - at_high) > _ROUNDING)
    return direction


def _margins_at_ends(problem: RowProblem, row: Floats) -> Search[Floats]:
    """Return the margins with each free feature alone at the low end of its range, and then those at the high end."""
    box = problem.box
    features = np.tile(np.flatnonzero(box.free), 2)
    values = np.concatenate([box.low[box.free], box.high[box.free]])
    moves = values != row[features]
    margins = np.full(len(features), problem.goal.margin((yield row[None]))[0])
    predictions = yield from single_changes(row, features[moves], values[moves])
    margins[moves] = problem.goal.margin(predictions)
    return margins.reshape(2, -1)


def _try_corners(problem: RowProblem, directions: Floats) -> Search[RowResult]:
    box = problem.box
    corners = np.where(directions > 0, box.high, np.where(directions < 0, box.low, problem.start))
    return (yield from _best_of(problem, np.vstack([problem.start, corners])))


def _probe_blocks(problem: RowProblem) -> Search[tuple[RowResult, float]]:
    """Return the best row found by moving features away from the start, and the lowest margin that is to be feared.

    Each block moves to the far ends of its ranges, and then to random ends. Slopes of mixed signs cancel within a
    block, leaving about the square root of its size, so the blocks' gains are scaled up by that.
    """
    box, goal, start, rng = problem
    width = len(start)
    blocks = rng.permutation(width) % BLOCKS == np.arange(BLOCKS)[:, None]
    far_ends = np.where(start - box.low > box.high - start, box.low, box.high)
    near_ends = np.where(far_ends == box.low, box.high, box.low)
    # A feature that the corner left where it was has two ends to try.
    other_ends = np.where((start == near_ends) & (rng.random(width) < 0.5), far_ends, near_ends)
    is_scattered = rng.random((SCATTERS, width)) < np.linspace(0.05, 1, SCATTERS)[:, None]
    values = box.low + rng.random(is_scattered.shape) * (box.high - box.low)
    moved = [np.where(blocks, ends, start) for ends in (far_ends, other_ends)]
    rows = np.vstack([start, box.project(np.vstack([*moved, np.where(is_scattered, values, start)]))])
    predictions = yield rows

    margins = goal.margin(predictions)
    # A probability is flat far from the boundary, so its gains are added up as log-odds.
    is_probability = predictions.output == "probability"
    if is_probability:
        margins = np.arctanh(margins.clip(_ROUNDING - 1, 1 - _ROUNDING))
    gains = np.maximum(margins[0] - margins[1:], 0)
    by_block = gains[: 2 * BLOCKS].reshape(2, BLOCKS).max(axis=0)
    promise = max(by_block.sum() * math.sqrt(max(np.count_nonzero(box.free) / BLOCKS, 1)), gains.max())
    lowest = float(margins[0] - SAFETY_FACTOR * promise)
    return _best(problem, rows, predictions), math.tanh(lowest) if is_probability else lowest


def _best_of(problem: RowProblem, rows: Floats) -> Search[RowResult]:
    return _best(problem, rows, (yield rows))


def _best(problem: RowProblem, rows: Floats, predictions: Predictions) -> RowResult:
    """Return the row with the lowest margin, among any that succeed."""
    succeeded = problem.goal.met(predictions)
    best = np.lexsort((problem.goal.margin(predictions), ~succeeded))[0]
    return RowResult(rows[best].copy(), bool(succeeded[best]))


def _search_every_feature(problem: RowProblem, rounds: int) -> Search[RowResult]:
    """Combine the features' best ends until that gains nothing, and then climb on by the most promising features."""
    box, goal, best, _ = problem
    free = np.flatnonzero(box.free)
    gains = np.zeros(len(free))
    for _ in range(max(rounds // 4, 1) if len(free) else 0):
        at_ends = yield from _margins_at_ends(problem, best)
        gains = goal.margin((yield best[None]))[0] - at_ends.min(axis=0)
        if gains.max() <= _ROUNDING:
            break
        values = np.where(at_ends[0] <= at_ends[1], box.low[free], box.high[free])
        best_single = combine_moves(best, free, values, np.where(gains == gains.max(), gains, 0))
        combined = combine_moves(best, free, values, gains - _ROUNDING)
        result = yield from _best_of(problem, np.vstack([best, best_single, combined]))
        if result.succeeded:
            return result
        best = result.row
    return (yield from climb(problem._replace(start=best), rounds, _strongest(problem, gains)))


def _strongest(problem: RowProblem, gains: Floats | float) -> Ints:
    """Return the positions, among the free features, of those with the greatest gains. Ties fall at random."""
    order = problem.rng.permutation(np.count_nonzero(problem.box.free))
    return order[np.argsort(-np.broadcast_to(gains, order.shape)[order], kind="stable")[:PROBED_FEATURES]]
