"""Making a counterexample smaller, so that a reader sees the changes that matter and how little they take."""

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

_CUTS, _CALLS, _PASSES = 8, 2, 3


def draw_in(box: Box, goal: Goal, found: Floats, spread: Floats, calls: int = _CALLS) -> Search[Floats]:
    """Clips the moves to the least L∞ radius that still meets the goal, to an eighth of it with each call."""
    if not len(free := np.flatnonzero(box.free)):
        return found
    moves = (found[free] - box.origin[free]) / spread[free]
    near, far = 0.0, float(np.abs(moves).max())
    for _ in range(calls if far else 0):
        radii = np.linspace(near, far, _CUTS, endpoint=False)
        rows = np.tile(found, (_CUTS, 1))
        rows[:, free] = box.origin[free] + np.clip(moves, -radii[:, None], radii[:, None]) * spread[free]
        rows = box.snap(rows)
        flipped = goal.met((yield rows))
        first = int(flipped.argmax()) if flipped.any() else _CUTS
        if first < _CUTS:
            found, far = rows[first], radii[first]
        if not first:
            break
        near = radii[first - 1]
    return found


def simplify(origin: Floats, goal: Goal, found: Floats) -> Search[Floats]:
    """Undoes the changes that it does not need: each alone, then as many of the idlest as can go together."""
    for _ in range(_PASSES):
        if len(changed := np.flatnonzero((found != origin) & ~np.isnan(origin))) < 2:
            break
        rows = np.tile(found, (len(changed), 1))
        rows[np.arange(len(changed)), changed] = origin[changed]
        answers = yield rows
        if not (idle := goal.met(answers)).any():
            break
        order = changed[idle][np.argsort(goal.margin(answers)[idle], kind="stable")]
        rows = np.tile(found, (len(order), 1))
        rows[:, order] = np.where(np.tri(len(order), dtype=bool), origin[order], found[order])
        if len(still := np.flatnonzero(goal.met((yield rows)))):
            found = rows[still[-1]]
    return found


def shrink(box: Box, goal: Goal, found: Floats, spread: Floats) -> Search[Floats]:
    """The size comes first, while every feature can still share the work."""
    nearer = yield from draw_in(box, goal, found, spread)
    return (yield from simplify(box.origin, goal, nearer))
