"""HopSkipJump in L∞: a walk along the decision boundary towards the row (Chen, Jordan and Wainwright 2020).

It needs only labels, and seeks the nearest adversarial row at any distance. The boundary search and the step size
search each ask about several points at once, because a model answers one call of ten rows far sooner than three
calls of one.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.table.shrink import boundary_search
from fourfold.checks.robustness.table.batch import RowProblem, RowResult, TableAttackContext
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Search
from fourfold.stats.arrays import Floats

MAX_REAL_ROWS = 2000
"""The audited rows among which starting points are sought."""
STARTS = 40
"""Up to half of them are real rows that meet the goal, and the rest are random."""
INITIAL_PROBES = 25
STEP_HALVINGS = 6


def hop_skip_jump(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    threat_model = context.threat_model
    rng = np.random.default_rng(context.runner.seed)
    real = context.dataset[rng.permutation(len(context.dataset))[:MAX_REAL_ROWS]]
    searches = (
        _walk_boundary(
            problem._replace(box=threat_model.unbounded_box(problem.box.origin)),
            threat_model.spread,
            real.x[problem.goal.met(real.answers)],
            context.rounds,
        )
        for problem in problems
    )
    return context.runner.engine.run(searches, context.max_queries)


def _walk_boundary(problem: RowProblem, spread: Floats, real_starts: Floats, steps: int) -> Search[RowResult]:
    box, goal, origin, rng = problem
    free = np.flatnonzero(box.free)
    if not len(free):
        return RowResult(origin, False)

    def distance(rows: Floats) -> Floats:
        return np.asarray((np.abs(rows[..., free] - origin[free]) / spread[free]).max(axis=-1))

    starts = np.tile(origin, (STARTS, 1))
    starts[:, free] = rng.uniform(box.low[free], box.high[free], (STARTS, len(free)))
    real = real_starts[rng.permutation(len(real_starts))[: STARTS // 2]]
    starts[: len(real)] = np.where(np.isfinite(real), real, origin)
    starts = box.project(starts)
    starts = starts[goal.met((yield starts))]
    if not len(starts):
        return RowResult(origin, False, blind=True)

    x = yield from boundary_search(box, goal, starts[distance(starts).argmin()], spread)
    best = x
    for t in range(1, steps + 1):
        current_distance = float(distance(x))
        # A probe shorter than a whole number's step would be rounded away.
        delta = np.maximum(current_distance / max(len(free), 10) * spread, box.whole)
        direction = yield from _gradient_direction(box, goal, x, delta, round(INITIAL_PROBES * np.sqrt(t)), rng)
        step_sizes = current_distance / np.sqrt(t) / 2.0 ** np.arange(STEP_HALVINGS)
        rows = box.project(x + step_sizes[:, None] * np.sign(direction) * spread)
        if (succeeded := goal.met((yield rows))).any():
            x = yield from boundary_search(box, goal, rows[succeeded.argmax()], spread)
        if distance(x) < distance(best):
            best = x
    return RowResult(best, True)


def _gradient_direction(
    box: Box, goal: Goal, x: Floats, delta: Floats, probes: int, rng: np.random.Generator
) -> Search[Floats]:
    """Estimate the boundary's normal: random directions, weighted by their outcomes less the mean as a baseline."""
    directions = rng.uniform(-1, 1, (probes, len(x))) * box.free
    outcomes = np.where(goal.met((yield box.project(x + directions * delta))), 1.0, -1.0)
    weights = outcomes - outcomes.mean() if np.ptp(outcomes) else outcomes
    normal: Floats = weights @ directions
    return normal
