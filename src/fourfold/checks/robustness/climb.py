"""A black-box search for a nearby row that the model answers differently.

A tree ensemble is flat between its splits, so attacks that take small steps see nothing. This one jumps:
each round tries every feature at the ends of its room and at random places within it, joins the moves that
helped, and adds moves of several features at once to get off plateaus and out of dips. On a model that is
monotone in each feature, such as a linear one, the second round holds the worst row there is. From labels
alone it is a random search that favours corners.

Some models turn on a narrow band of one feature, which a row's own search hits only by luck. The band is the same
for every row, so the survivors then try the values that felled the others.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.robustness.shrink import simplify
from fourfold.checks.robustness.sweep import Reached, Task
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Engine, Search
from fourfold.stats.arrays import Floats, Ints

_SINGLES, _JUMPS, _JOINS, _SWAPS = 30, 26, 8, 40
_LENDERS, _BORROWED = 200, 24


def hill_climb(engine: Engine, tasks: Sequence[Task[Box]], rounds: int, budget: int | None) -> list[Ended[Reached]]:
    ended = engine.run((climb(task, rounds) for task in tasks), budget)
    reached = {at: end.result for at, end in enumerate(ended) if end.result}
    fallen = [at for at in reached if reached[at].flipped][:_LENDERS]
    survivors = [at for at in reached if not reached[at].flipped]
    if not fallen or not survivors:
        return ended

    left = None if budget is None else budget - max(end.queries for end in ended)
    needed = engine.run((simplify(tasks[at].room.origin, tasks[at].goal, reached[at].row) for at in fallen), left)
    lent = []
    for at, (row, _, _) in zip(fallen, needed, strict=True):
        if row is not None:
            box = tasks[at].room
            # The ends of its room, every search tries for itself.
            lent += [
                (place, row[place])
                for place in np.flatnonzero((box.low < row) & (row < box.high) & (row != box.origin))
            ]
    values = np.array(lent).reshape(-1, 2)
    again = engine.run((_borrow(tasks[at]._replace(start=reached[at].row), values) for at in survivors), left)
    for at, end in zip(survivors, again, strict=True):
        ended[at] = Ended(end.result or reached[at], ended[at].queries + end.queries, True)
    return ended


def _borrow(task: Task[Box], lent: Floats) -> Search[Reached]:
    """Tries some of the features and values in `lent`, and climbs on if one helps."""
    box, goal, best, rng = task
    places, values = lent[:, 0].astype(np.int64), lent[:, 1]
    within = np.flatnonzero((box.low[places] < values) & (values < box.high[places]))
    if not len(tried := rng.permutation(within)[:_BORROWED]):
        return Reached(best, False)
    rows = np.tile(best, (1 + len(tried), 1))
    rows[1 + np.arange(len(tried)), places[tried]] = values[tried]
    answers = yield rows
    if (flipped := goal.met(answers)).any():
        return Reached(rows[flipped.argmax()], True)
    if winner := goal.margin(answers).argmin():
        return (yield from climb(task._replace(start=rows[winner]), 2))
    return Reached(best, False)


def climb(task: Task[Box], rounds: int) -> Search[Reached]:
    box, goal, best, rng = task
    free = np.flatnonzero(box.free)
    swaps = rng.permutation(
        [(at, code) for at, known in box.choices.items() for code in known.codes if code != box.origin[at]]
    ).reshape(-1, 2)
    if not len(free) and not len(swaps):
        return Reached(best, False)
    low, high, count = box.low[free], box.high[free], len(free)
    slack = box.whole[free] * 0.499  # so that rounding gives the ends of a whole number's room their share
    tries = max(_SINGLES // max(count, 1), 2)
    moved, slots = np.tile(free, tries), np.arange(count * tries)
    least = max(rounds // 4, 2) + -(-len(swaps) // _SWAPS)

    def anywhere(rows: int) -> Floats:
        return low - slack + rng.random((rows, count)) * (high - low + 2 * slack)

    lead, top, joins = np.inf, -np.inf, np.empty((0, len(best)))
    for turn in range(rounds):
        places = anywhere(tries)
        if turn % 2 == 0:
            places[0], places[1] = low, high
        singles = np.tile(best, (len(slots), 1))
        singles[slots, moved] = places.ravel()
        luck = rng.random((2, _JUMPS, count))
        landings = np.where(luck[0] < 0.3, low, np.where(luck[0] < 0.6, high, anywhere(_JUMPS)))
        leaps = luck[1] < np.linspace(1 if turn == 0 else 0.3, 1, _JUMPS)[:, None]
        jumps = np.tile(best, (_JUMPS, 1))
        jumps[:, free] = np.where(leaps, landings, best[free])
        swapped = _swap(box, best, np.roll(swaps, -turn * _SWAPS, axis=0)[:_SWAPS], rng)

        rows = box.snap(np.vstack([best, singles, swapped, jumps, joins]))
        answers = yield rows
        margins = goal.margin(answers)
        if (flipped := goal.met(answers)).any():
            return Reached(rows[np.argmin(np.where(flipped, margins, np.inf))], True)

        gains, swap_gains = np.split(margins[0] - margins[1 : 1 + len(singles) + len(swapped)], [len(singles)])
        gains = gains.reshape(tries, count)
        base = swapped[swap_gains.argmax()] if swap_gains.max(initial=0) > 0 else best
        joins = _join(base, free, places[gains.argmax(axis=0), np.arange(count)], gains.max(axis=0))
        # The last of equals, so that the search drifts along a plateau and does not sit on it.
        winner = len(margins) - 1 - np.argmin(margins[::-1])
        if margins[winner] <= lead:
            best, lead = rows[winner], margins[winner]
        top = max(top, margins.max())
        # Further rounds are wasted on a row whose lead is more than all that the room has yet made it vary. A lead
        # that has not varied at all, as with labels or a single tree, says nothing of how near a flip is.
        if turn + 1 >= least and 0 < top - lead < lead:
            break
    return Reached(best, False)


def _swap(box: Box, base: Floats, swaps: Floats, rng: np.random.Generator) -> Floats:
    """A row for each feature and category. Where no further change is allowed, an earlier one makes way."""
    rows = np.tile(base, (len(swaps), 1))
    if len(swaps):
        each, changed = np.arange(len(swaps)), [at for at in box.choices if base[at] != box.origin[at]]
        places = swaps[:, 0].astype(np.int64)
        if len(changed) >= box.swaps:
            undone = np.where(np.isin(places, changed), places, rng.choice(changed, len(swaps)))
            rows[each, undone] = box.origin[undone]
        rows[each, places] = swaps[:, 1]
    return rows


def _join(base: Floats, free: Ints, places: Floats, gains: Floats) -> Floats:
    """The best two single moves together, the best three, and so on up to all that helped."""
    helped = int((gains > 0).sum())
    sizes = np.unique(np.linspace(min(helped, 2), helped, _JOINS).astype(int))
    rank = np.argsort(np.argsort(-gains, kind="stable"))
    rows = np.tile(base, (len(sizes), 1))
    rows[:, free] = np.where(rank < sizes[:, None], places, base[free])
    return rows
