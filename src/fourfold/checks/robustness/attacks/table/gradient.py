"""Attacks on a table that follow the model's own gradient.

FGSM takes one signed step to the edge of the budget (Goodfellow, Shlens and Szegedy 2015). PGD starts at a random
point within it and takes many, projecting back after each (Madry, Makelov, Schmidt, Tsipras and Vladu 2018). The loss
is the negative margin of the logits or log-probabilities, where the papers use the cross-entropy, which has no gradient
left in floating point once a model is very sure.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.loss import BatchGoal
from fourfold.checks.robustness.table.batch import RowProblem, RowResult, TableAttackContext
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Engine
from fourfold.stats.arrays import Floats

STEPS_PER_ROUND = 3
QUERIES_PER_STEP = 2
"""A step takes one gradient and one prediction."""


def fgsm(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    """Take the one step x ← project(x + radius · sign(∇ loss)), where the radius is each feature's own budget."""
    x = np.array([problem.box.origin for problem in problems])
    return _projected_gradient_ascent(context, problems, x, steps=1, step_size=1.0)


def pgd(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    """From a uniformly random start, repeat x ← project(x + alpha · sign(∇ loss)), with alpha = 2.5 · radius / steps.

    It departs from Madry et al. in these ways: the loss is the negative margin; each feature has a radius of its own;
    the projection also rounds integers and keeps to the data's range; there are no restarts; and a row stops at its
    first success.
    """
    x = np.array([_random_start(problem.box, problem.rng) for problem in problems])
    steps = STEPS_PER_ROUND * context.rounds
    # Madry's rule: the steps add up to a little more than the way across the box.
    return _projected_gradient_ascent(context, problems, x, steps, step_size=2.5 / steps)


def _random_start(box: Box, rng: np.random.Generator) -> Floats:
    x = box.origin.copy()
    x[box.free] = rng.uniform(box.low[box.free], box.high[box.free])
    return x


def _projected_gradient_ascent(
    context: TableAttackContext, problems: Sequence[RowProblem], x: Floats, steps: int, step_size: float
) -> list[Ended[RowResult]]:
    """Repeat x ← project(x + alpha · sign(∇ loss)) for all rows together, each until it succeeds.

    `step_size` is alpha as a share of the budget.
    """
    engine = context.runner.engine
    goals = [problem.goal for problem in problems]
    box = _stack([problem.box for problem in problems])
    alpha = step_size * box.radius
    active = np.flatnonzero(box.free.any(axis=1))
    succeeded = np.zeros(len(x), bool)
    blind = np.isin(np.arange(len(x)), active)
    queries = np.zeros(len(x), np.int64)
    affordable = steps if context.max_queries is None else min(steps, context.max_queries // QUERIES_PER_STEP)

    # `x` keeps its fractions, so that steps shorter than a whole number add up. The model sees `rows`.
    rows = box.project(x)
    for _ in range(affordable):
        if not len(active):
            break
        gradient = _loss_gradient(engine, rows[active], [goals[row] for row in active]) * box.free[active]
        x[active] = np.clip(x[active] + alpha[active] * np.sign(gradient), box.low[active], box.high[active])
        rows = box.project(x)
        predictions = engine.ask(rows[active])
        succeeded[active] = [goals[row].met(predictions[n : n + 1])[0] for n, row in enumerate(active)]
        blind[active] &= ~gradient.any(axis=1)
        queries[active] += QUERIES_PER_STEP
        active = active[~succeeded[active]]

    cut_short = set(active.tolist()) if affordable < steps else set()
    ended: list[Ended[RowResult]] = []
    for row in range(len(x)):
        result = None if row in cut_short else RowResult(rows[row], bool(succeeded[row]), bool(blind[row]))
        ended.append(Ended(result, int(queries[row]), result is not None))
    return ended


def _loss_gradient(engine: Engine, rows: Floats, goals: Sequence[Goal]) -> Floats:
    """Return the gradient of each goal's negative margin, with 0 where it is not a number."""
    batch_goal = BatchGoal(np.array([goal.decision for goal in goals]), goals[0].target)
    # The engine gives the gradient of a class's margin over the others, or of a regressor's prediction.
    # An untargeted attack lowers that margin and a targeted one raises it. A regressor's goal names its own direction.
    margin_direction = -batch_goal.sign
    signs = np.array([[goal.direction or margin_direction] for goal in goals])
    gradient: Floats = signs * np.nan_to_num(engine.gradients(rows, batch_goal.classes, of_logits=True))
    return gradient


def _stack(boxes: Sequence[Box]) -> Box:
    origin = np.array([box.origin for box in boxes])
    low = np.array([box.low for box in boxes])
    high = np.array([box.high for box in boxes])
    return Box(origin, low, high, boxes[0].whole, boxes[0].single)
