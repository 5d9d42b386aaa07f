"""Attacks that follow the model's gradient.

FGSM: Goodfellow et al. 2015. PGD: Madry et al. 2018. APGD: Croce and Hein 2020. DeepFool: Moosavi-Dezfooli et al. 2016.
"""

import math

import numpy as np

from fourfold.checks.robustness.image import ball
from fourfold.checks.robustness.image.attack_batch import AttackBatch, lead
from fourfold.stats.arrays import Floats, Ints, Items

RIVALS = 9
"""DeepFool weighs the ten likeliest classes, of which one is the image's own."""
_OVERSHOOT, _LEAST_STEP, _TOO_FAR = 1.02, 1e-5, 1.5
_LAST_STEP, _MOMENTUM, _ENOUGH_GAINS = 0.05, 0.25, 0.75


def fgsm(bout: AttackBatch, steps: int) -> None:
    """One step from the image. The gradient is the same at every budget, so it is taken once."""
    _, slopes = bout.slopes(bout.clean, bout.live, bout.against_rivals)
    for epsilon in filter(None, bout.epsilons):
        live = np.flatnonzero(bout.open & (epsilon <= bout.epsilon))
        if len(live):
            bout.ask(bout.step(bout.clean[live], slopes[live], live, epsilon / bout.epsilon[live]), live)


def pgd(bout: AttackBatch, steps: int) -> None:
    """Steps shrink from the whole budget to a twentieth: a weak image falls at once, and a hard one gets fine steps."""
    x = bout.start()
    for share in np.geomspace(1, _LAST_STEP, steps):
        if not len(live := bout.live):
            return
        _, slopes = bout.slopes(here := x[live], live, bout.against_rivals)
        x[live] = bout.step(here, slopes, live, share)
    bout.ask(x[bout.live], bout.live)


def checkpoints(steps: int) -> list[int]:
    """After 22% of the run, and then at gaps that shrink by 3 points to 6."""
    marks, percent, gap = set(), 22, 22
    while percent < 100:
        marks.add(math.ceil(percent * steps / 100))
        gap = max(gap - 3, 6)
        percent += gap
    return sorted(marks)


def apgd(bout: AttackBatch, steps: int) -> None:
    """PGD with momentum. Where progress stalls it halves its step, and goes back to its best point."""
    x, count, marks, since = bout.start(), len(bout.clean), checkpoints(steps), 0
    before, best, best_slopes = x.copy(), x.copy(), np.zeros_like(x)
    last, lowest, lowest_then = np.full((3, count), np.inf)
    share, gains, halved = np.full(count, 2.0), np.zeros(count), np.zeros(count, bool)
    for step in range(steps):
        if not len(live := bout.live):
            return
        logits, slopes = bout.slopes(x[live], live, bout.against_nearest)
        margin = lead(logits, bout.classes[live])
        gains[live] += (margin < last[live]) & (step > 0)
        last[live], better = margin, margin <= lowest[live]
        rows = live[better]
        best[rows], best_slopes[rows], lowest[rows] = x[rows], slopes[better], margin[better]
        if step in marks:
            halved = (gains < _ENOUGH_GAINS * (step - since)) | (~halved & (lowest >= lowest_then))
            rows = live[halved[live]]
            share[rows] /= 2
            x[rows] = before[rows] = best[rows]
            slopes[halved[live]] = best_slopes[rows]
            gains[:], lowest_then, since = 0, lowest.copy(), step
        here = x[live]
        aim, momentum = bout.step(here, slopes, live, share[live]), _MOMENTUM * (step > 0)
        x[live] = bout.project(here + (1 - momentum) * (aim - here) + momentum * (here - before[live]), live)
        before[live] = here
    bout.ask(x[bout.live], bout.live)


def deepfool(bout: AttackBatch, steps: int) -> None:
    """Steps to the nearest boundary of the model's linear approximation, until the class changes."""
    x, total = bout.clean.copy(), np.zeros_like(bout.clean)
    for _ in range(steps):
        if not len(live := bout.live):
            break
        total[live] += _to_boundary(bout, x[live], live)
        x[live] = np.clip(bout.clean[live] + _OVERSHOOT * total[live], 0, 1)
        bout.open[live] &= ball.size(x[live] - bout.clean[live], bout.norm) <= _TOO_FAR * bout.epsilon[live]
        bout.ask(x[bout.live], bout.live)
    # The path overshoots, so its end may still be wrong when drawn back into the next smaller budget.
    sizes, budgets = ball.size(x - bout.clean, bout.norm), np.array([0, *bout.epsilons])
    below = budgets[np.clip(np.searchsorted(budgets, sizes) - 1, 0, bout.levels + 1)]
    near = np.flatnonzero((below > 0) & (sizes <= _TOO_FAR * below))
    if len(near):
        bout.ask(ball.project(x[near], bout.clean[near], below[near], bout.norm), near)


def _to_boundary(bout: AttackBatch, x: Items, rows: Ints) -> Items:
    nearest, change, rank = np.full(len(rows), np.inf), np.zeros_like(x), 0

    def weigh(logits: Floats, among: Ints) -> Floats:
        own = np.arange(logits.shape[1]) == bout.classes[among, None]
        rival = np.argsort(np.where(own, np.inf, -logits), axis=1, kind="stable")[:, rank]
        return np.asarray((np.arange(logits.shape[1]) == rival[:, None]) - own.astype(np.float64))

    for rank in range(min(RIVALS, len(bout.oracle.engine.model.target.classes) - 1)):
        # The distance is a quotient of small differences, which low precision would spoil.
        logits, slopes = bout.slopes(x, rows, weigh, fast=False, expected=rank == 0)
        direction = ball.unit(ball.free(slopes, x), bout.norm)
        rise = np.einsum("nhwc,nhwc->n", direction, slopes, dtype=np.float64)
        gap = np.abs((weigh(logits, rows) * logits).sum(axis=1))
        distance = np.divide(gap, rise, out=np.full(len(rows), np.inf), where=rise > 0)
        closer = distance < nearest
        nearest[closer] = distance[closer]
        change[closer] = ball.column(np.minimum(distance[closer], 1e6) + _LEAST_STEP) * direction[closer]
    return change
