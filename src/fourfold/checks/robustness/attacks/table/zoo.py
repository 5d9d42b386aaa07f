"""ZOO: zeroth-order optimization, on gradients estimated from the scores (Chen, Zhang, Sharma, Yi and Hsieh 2017).

It minimizes |perturbation|² + c · margin by coordinate-wise Adam. The margin is in log probabilities, and its partial
derivatives come from central differences. A tree ensemble is flat between its splits, so most of those are zero and
ZOO flatters it.
"""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.robustness.attacks.loss import as_logits
from fourfold.checks.robustness.table.batch import RowProblem, RowResult, TableAttackContext
from fourfold.models.engine import Ended, Search
from fourfold.stats.arrays import Floats

H = 1e-4
"""The step of the central differences, as a share of the spread."""
COORDINATES_PER_STEP = 32
BETA1 = 0.9
BETA2 = 0.999
MIN_PROBABILITY = 1e-30


def zoo(context: TableAttackContext, problems: Sequence[RowProblem]) -> list[Ended[RowResult]]:
    searches = (_zoo_adam(problem, context.threat_model.spread, context.rounds) for problem in problems)
    return context.runner.engine.run(searches, context.max_queries)


def _zoo_adam(problem: RowProblem, spread: Floats, steps: int) -> Search[RowResult]:
    box, goal, start, rng = problem
    free = np.flatnonzero(box.free)
    if not len(free):
        return RowResult(start, False)
    x = start.copy()
    h = np.where(box.whole, 1.0, H * spread)
    learning_rate = 2.5 * box.radius / steps
    first_moment, second_moment, updates = np.zeros((3, len(x)))
    blind = True
    # The paper raises c tenfold after each failure and seeks the least that works. Any success within the
    # budget will do here, so c only rises.
    for c in np.geomspace(1, 1e4, steps + 1):
        coordinates = rng.permutation(free)[:COORDINATES_PER_STEP]
        offsets = np.zeros((len(coordinates), len(x)))
        offsets[np.arange(len(coordinates)), coordinates] = h[coordinates]
        current = box.project(x)
        rows = box.project(np.vstack([current, current + offsets, current - offsets]))
        predictions = yield rows
        if (succeeded := goal.met(predictions)).any():
            return RowResult(rows[succeeded.argmax()].copy(), True)

        margins = goal.margin(as_logits(predictions, MIN_PROBABILITY))[1:] / (goal.tolerance or 1)
        above, below = np.split(margins, 2)
        widths = np.subtract(*np.split(rows[1:, coordinates], 2)).diagonal() / spread[coordinates]
        margin_gradient = np.divide(above - below, widths, out=np.zeros(len(coordinates)), where=widths > 0)
        blind = blind and not margin_gradient.any()
        if blind and len(coordinates) == len(free):
            break
        gradient = 2 * (x[coordinates] - box.origin[coordinates]) / spread[coordinates] + c * margin_gradient

        updates[coordinates] += 1
        first_moment[coordinates] = BETA1 * first_moment[coordinates] + (1 - BETA1) * gradient
        second_moment[coordinates] = BETA2 * second_moment[coordinates] + (1 - BETA2) * gradient**2
        m_hat = first_moment[coordinates] / (1 - BETA1 ** updates[coordinates])
        v_hat = second_moment[coordinates] / (1 - BETA2 ** updates[coordinates])
        x[coordinates] -= learning_rate[coordinates] * m_hat / (np.sqrt(v_hat) + 1e-12)
        x = np.clip(x, box.low, box.high)
    return RowResult(current, False, blind)
