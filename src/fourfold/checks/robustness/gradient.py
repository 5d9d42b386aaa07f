"""Attacks that follow the model's own gradient.

FGSM takes one signed step to the edge of the budget (Goodfellow, Shlens and Szegedy 2015). PGD starts at a random
place within it and takes many, projecting back after each (Madry, Makelov, Schmidt, Tsipras and Vladu 2018). Both
descend the lead of the row's class over its nearest rival, where the papers climb the cross-entropy, which has no
slope left in floating point once a model is very sure.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.robustness.sweep import Reached, Task
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Engine
from fourfold.stats.arrays import Floats


def fgsm(engine: Engine, tasks: Sequence[Task[Box]], budget: int | None) -> list[Ended[Reached]]:
    return _descend(engine, tasks, np.array([task.room.origin for task in tasks]), 1, 1.0, budget)


def pgd(engine: Engine, tasks: Sequence[Task[Box]], steps: int, budget: int | None) -> list[Ended[Reached]]:
    starts = np.array([box.origin for box, *_ in tasks])
    for start, (box, _, _, rng) in zip(starts, tasks, strict=True):
        start[box.free] = rng.uniform(box.low[box.free], box.high[box.free])
    # Madry's rule: the steps add up to a little more than the way across the budget.
    return _descend(engine, tasks, starts, steps, 2.5 / steps, budget)


def _descend(
    engine: Engine, tasks: Sequence[Task[Box]], points: Floats, steps: int, stride: float, budget: int | None
) -> list[Ended[Reached]]:
    """All rows step together, and those that have flipped drop out. `stride` is a share of the budget."""
    boxes, goals = [task.room for task in tasks], [task.goal for task in tasks]
    origin, low, high = (np.array([getattr(box, part) for box in boxes]) for part in ("origin", "low", "high"))
    room = Box(origin, low, high, boxes[0].whole, boxes[0].single)
    reach, decisions = room.reach, np.array([goal.decision for goal in goals])
    # The gradient is of a class's lead, which must fall, or of an amount, which must go to its side.
    ways = np.array([[goal.side or -1] for goal in goals])
    # A row with no room needs no slope.
    flipped, sloped = np.zeros(len(tasks), bool), np.array([not box.free.any() for box in boxes])
    spent, live = np.zeros(len(tasks), np.int64), np.flatnonzero(~sloped)
    allowed = steps if budget is None else min(steps, budget // 2)
    # `points` keeps its fractions, so that steps shorter than a whole number add up; the model sees `rows`.
    rows = room.snap(points)
    for _ in range(allowed):
        if not len(live):
            break
        signs = np.nan_to_num(np.sign(engine.gradients(rows[live], decisions[live]))) * room.free[live]
        sloped[live] |= signs.any(axis=1)
        points[live] = np.clip(points[live] + stride * reach[live] * ways[live] * signs, low[live], high[live])
        rows = room.snap(points)
        answers = engine.ask(rows[live])
        spent[live] += 2
        flipped[live] = [goals[at].met(answers[n : n + 1])[0] for n, at in enumerate(live)]
        live = live[~flipped[live]]
    cut_short = set(live.tolist()) if allowed < steps else set()
    return [
        Ended(None, int(spent[at]), False)
        if at in cut_short
        else Ended(Reached(rows[at], bool(flipped[at]), blind=not sloped[at]), int(spent[at]), True)
        for at in range(len(tasks))
    ]
