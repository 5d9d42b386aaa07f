"""ZOO: descend on slopes estimated from the model's scores (Chen, Zhang, Sharma, Yi and Hsieh 2017).

It minimises |move|² + c * (ln p_own - ln p_rival) by coordinate-wise Adam, with derivatives from central
differences. A tree ensemble is flat between its splits, so most of those are zero and ZOO flatters it.
"""

from dataclasses import replace

import numpy as np

from fourfold.checks.robustness.sweep import Reached, Task
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

_H = 1e-4
"""The difference step, as a share of the spread."""
_COORDINATES = 32
_BETA1, _BETA2 = 0.9, 0.999


def zoo(task: Task[Box], spread: Floats, steps: int) -> Search[Reached]:
    box, goal, point, rng = task
    if not len(free := np.flatnonzero(box.free)):
        return Reached(point, False)
    point, h = point.copy(), np.where(box.whole, 1.0, _H * spread)
    rate = 2.5 * box.reach / steps
    first, second, updates = np.zeros((3, len(point)))
    sloped = False
    # The paper raises c tenfold after each failure and seeks the least that works. Any success within the
    # budget will do here, so c only rises.
    for c in np.geomspace(1, 1e4, steps + 1):
        asked = rng.permutation(free)[:_COORDINATES]
        shifts = np.zeros((len(asked), len(point)))
        shifts[np.arange(len(asked)), asked] = h[asked]
        here = box.snap(point)
        rows = box.snap(np.vstack([here, here + shifts, here - shifts]))
        answers = yield rows
        if (flipped := goal.met(answers)).any():
            return Reached(rows[flipped.argmax()], True)

        if answers.output == "probability":
            answers = replace(answers, scores=np.log(np.maximum(answers.scores, 1e-30)))
        above, below = np.split(goal.margin(answers)[1:] / (goal.tolerance or 1), 2)
        widths = np.subtract(*np.split(rows[1:, asked], 2)).diagonal() / spread[asked]
        slopes = np.divide(above - below, widths, out=np.zeros(len(asked)), where=widths > 0)
        sloped |= bool(slopes.any())
        if not sloped and len(asked) == len(free):
            break
        gradient = 2 * (point[asked] - box.origin[asked]) / spread[asked] + c * slopes
        updates[asked] += 1
        first[asked] = _BETA1 * first[asked] + (1 - _BETA1) * gradient
        second[asked] = _BETA2 * second[asked] + (1 - _BETA2) * gradient**2
        mean, square = first[asked] / (1 - _BETA1 ** updates[asked]), second[asked] / (1 - _BETA2 ** updates[asked])
        point[asked] -= rate[asked] * mean / (np.sqrt(square) + 1e-12)
        point = np.clip(point, box.low, box.high)
    return Reached(here, False, blind=not sloped)
