"""Making an adversarial row smaller, so that a reader sees the changes that matter and how little they take."""

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

RADII_PER_CALL = 8
BOUNDARY_CALLS = 2
SPARSIFY_PASSES = 3
MAX_UNDONE_APART = 64
"""With more changes than this, they are undone in as many groups, so that the cost grows only with the width."""


def shrink(box: Box, goal: Goal, adversarial: Floats, spread: Floats) -> Search[Floats]:
    """Return a nearer and sparser row. The distance comes first, while every feature can still share the work."""
    nearer = yield from boundary_search(box, goal, adversarial, spread)
    return (yield from sparsify(box.origin, goal, nearer))


def boundary_search(box: Box, goal: Goal, adversarial: Floats, spread: Floats) -> Search[Floats]:
    """Clip the perturbation to the least L∞ radius that still meets the goal. Each call narrows that eightfold."""
    free = np.flatnonzero(box.free)
    if not len(free):
        return adversarial
    perturbation = (adversarial[free] - box.origin[free]) / spread[free]
    low = 0.0
    high = float(np.abs(perturbation).max())
    if not high:
        return adversarial
    for _ in range(BOUNDARY_CALLS):
        radii = np.linspace(low, high, RADII_PER_CALL, endpoint=False)
        rows = np.tile(adversarial, (RADII_PER_CALL, 1))
        rows[:, free] = box.origin[free] + np.clip(perturbation, -radii[:, None], radii[:, None]) * spread[free]
        rows = box.project(rows)
        succeeded = goal.met((yield rows))
        first = int(succeeded.argmax()) if succeeded.any() else RADII_PER_CALL
        if first < RADII_PER_CALL:
            adversarial = rows[first].copy()
            high = radii[first]
        if first == 0:
            break
        low = radii[first - 1]
    return adversarial


def sparsify(origin: Floats, goal: Goal, adversarial: Floats) -> Search[Floats]:
    """Undo the changes that the goal does not need: try each alone, then as many of the least useful as can go."""
    for _ in range(SPARSIFY_PASSES):
        changed = np.flatnonzero((adversarial != origin) & ~np.isnan(origin))
        if len(changed) < 2:
            break
        count = min(len(changed), MAX_UNDONE_APART)
        groups = np.full(len(origin), -1)
        groups[changed] = np.arange(len(changed)) * count // len(changed)
        is_undone = groups == np.arange(count)[:, None]
        predictions = yield np.where(is_undone, origin, adversarial)
        is_needless = goal.met(predictions)
        if not is_needless.any():
            break
        order = np.flatnonzero(is_needless)[np.argsort(goal.margin(predictions)[is_needless], kind="stable")]
        rows = np.where(np.logical_or.accumulate(is_undone[order]), origin, adversarial)
        still_adversarial = np.flatnonzero(goal.met((yield rows)))
        if len(still_adversarial):
            adversarial = rows[still_adversarial[-1]].copy()
    return adversarial
