"""HopSkipJump: walk along the decision boundary towards the row, from labels alone (Chen, Jordan and
Wainwright 2020). This is its L∞ form. It seeks the nearest flip at any distance.

Each bisection and each halving of the step asks several points at once, because a model answers one call of
ten rows far sooner than three calls of one.
"""

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.shrink import draw_in
from fourfold.checks.robustness.sweep import Reached, Task
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

_TRIES, _PROBES, _HALVINGS = 20, 25, 6


def hop_skip_jump(task: Task[Box], anywhere: Box, spread: Floats, others: Floats, steps: int) -> Search[Reached]:
    """`anywhere` is the row's room with no budget, and `others` are real rows that get another answer."""
    _, goal, origin, rng = task
    if not len(free := np.flatnonzero(anywhere.free)):
        return Reached(origin, False)

    def distance(rows: Floats) -> Floats:
        farthest: Floats = (np.abs(rows[..., free] - origin[free]) / spread[free]).max(axis=-1)
        return farthest

    starts = np.tile(origin, (2 * _TRIES, 1))
    starts[:, free] = rng.uniform(anywhere.low[free], anywhere.high[free], (len(starts), len(free)))
    real = others[rng.permutation(len(others))[:_TRIES]]
    starts[: len(real)] = np.where(np.isfinite(real), real, origin)
    starts = anywhere.snap(starts)
    if not (flipped := goal.met((yield starts))).any():
        return Reached(origin, False, blind=True)

    best = point = yield from draw_in(anywhere, goal, starts[flipped][distance(starts[flipped]).argmin()], spread)
    for t in range(1, steps + 1):
        far = float(distance(point))
        # A probe shorter than a whole number's step would be rounded away.
        radius = np.maximum(far / max(len(free), 10) * spread, anywhere.whole)
        towards = yield from _direction(anywhere, goal, point, radius, round(_PROBES * np.sqrt(t)), rng)
        lengths = far / np.sqrt(t) / 2.0 ** np.arange(_HALVINGS)
        rows = anywhere.snap(point + lengths[:, None] * np.sign(towards) * spread)
        if (flipped := goal.met((yield rows))).any():
            point = yield from draw_in(anywhere, goal, rows[flipped.argmax()], spread)
        best = point if distance(point) < distance(best) else best
    return Reached(best, True)


def _direction(
    box: Box, goal: Goal, point: Floats, radius: Floats, probes: int, rng: np.random.Generator
) -> Search[Floats]:
    """The boundary's normal: random directions, weighted by their outcomes less the mean outcome."""
    directions = rng.uniform(-1, 1, (probes, len(point))) * box.free
    outcomes = np.where(goal.met((yield box.snap(point + directions * radius))), 1.0, -1.0)
    weights = outcomes - outcomes.mean() if np.ptp(outcomes) else outcomes
    normal: Floats = weights @ directions
    return normal
