"""A black-box search for a nearby row that the model answers differently.

A tree ensemble is flat between its splits, so attacks that take small steps see nothing. This one jumps:
each round tries every feature at the ends of its room and at random places within it, joins the moves that
helped, and adds moves of several features at once to get off plateaus and out of dips. On a model that is
monotone in each feature, such as a linear one, the second round holds the worst row there is.
"""

from typing import NamedTuple

import numpy as np

from fourfold.modalities.table import Box
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats, Ints

_SINGLES, _JUMPS, _JOINS = 30, 26, 8


class Reached(NamedTuple):
    row: Floats
    """A counterexample, or failing that the nearest miss."""
    flipped: bool


def climb(box: Box, decision: int, start: Floats, rounds: int, rng: np.random.Generator) -> Search[Reached]:
    free = np.flatnonzero(box.free)
    if not len(free):
        return Reached(start, False)
    low, high, count = box.low[free], box.high[free], len(free)
    slack = box.whole[free] * 0.499  # so that rounding gives the ends of a whole number's room their share
    tries = max(_SINGLES // count, 2)
    moved, slots = np.tile(np.arange(count), tries), np.arange(count * tries)

    def anywhere(rows: int) -> Floats:
        return low - slack + rng.random((rows, count)) * (high - low + 2 * slack)

    best, lead = start[free], np.inf
    joins = np.empty((0, count))
    for turn in range(rounds):
        places = anywhere(tries)
        if turn % 2 == 0:
            places[0], places[1] = low, high
        singles = np.tile(best, (len(slots), 1))
        singles[slots, moved] = places.ravel()
        luck = rng.random((2, _JUMPS, count))
        landings = np.where(luck[0] < 0.3, low, np.where(luck[0] < 0.6, high, anywhere(_JUMPS)))
        jumps = np.where(luck[1] < np.linspace(1 if turn == 0 else 0.3, 1, _JUMPS)[:, None], landings, best)

        rows = np.tile(box.origin, (1 + len(singles) + len(jumps) + len(joins), 1))
        rows[:, free] = np.vstack([best, singles, jumps, joins])
        rows = box.snap(rows)
        answers = yield rows
        margins = answers.margin(decision)
        if (flipped := answers.decisions != decision).any():
            return Reached(rows[np.argmin(np.where(flipped, margins, np.inf))], True)

        gains = (margins[0] - margins[1 : 1 + len(singles)]).reshape(tries, count)
        joins = _join(best, places[gains.argmax(axis=0), np.arange(count)], gains.max(axis=0))
        # The last of equals, so that the search drifts along a plateau and does not sit on it.
        winner = len(margins) - 1 - np.argmin(margins[::-1])
        if margins[winner] <= lead:
            best, lead = rows[winner, free], margins[winner]
    nearest = box.origin.copy()
    nearest[free] = best
    return Reached(nearest, False)


def _join(base: Floats, places: Floats, gains: Floats) -> Floats:
    """The best two single moves together, the best three, and so on up to all that helped."""
    helped = int((gains > 0).sum())
    sizes: Ints = np.unique(np.linspace(2, helped, _JOINS).astype(int)) if helped > 1 else np.empty(0, np.int64)
    rank = np.argsort(np.argsort(-gains, kind="stable"))
    return np.where(rank < sizes[:, None], places, base)


def simplify(origin: Floats, found: Floats, decision: int) -> Search[Floats]:
    """Undoes the changes that a counterexample does not need, so that a reader sees the ones that matter."""
    while len(changed := np.flatnonzero((found != origin) & ~np.isnan(origin))) > 1:
        rows = np.tile(found, (len(changed), 1))
        rows[np.arange(len(changed)), changed] = origin[changed]
        answers = yield rows
        if (answers.decisions == decision).all():
            break
        found = rows[np.argmin(np.where(answers.decisions != decision, answers.margin(decision), np.inf))]
    return found
