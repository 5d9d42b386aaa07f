"""Attacks on images that follow the model's gradient. An image leaves the batch as soon as it is broken."""

import math
from functools import partial

import numpy as np

from fourfold.checks.robustness.attacks.loss import BatchGoal
from fourfold.checks.robustness.image.batch import ImageAttackBatch
from fourfold.checks.robustness.image.threat_model import feasible, normalize, norms, per_image, project
from fourfold.models.tensors import Block, copied, dot_products, library
from fourfold.stats.arrays import Floats, Ints

PGD_LAST_STEP = 0.05
"""As a share of epsilon."""
APGD_MOMENTUM = 0.25
"""It is 1 − alpha in the paper."""
APGD_RHO = 0.75
DEEPFOOL_OTHER_CLASSES = 9
"""DeepFool weighs the ten likeliest classes, of which one is the image's own."""
DEEPFOOL_OVERSHOOT = 1.02
DEEPFOOL_MIN_STEP = 1e-5
DEEPFOOL_MAX_DISTANCE = 1.5
"""It gives up beyond this many epsilons."""


def fgsm(batch: ImageAttackBatch) -> None:
    """Try x + epsilon · sign(∇ loss) (Goodfellow et al. 2015). One gradient serves every epsilon."""
    _, gradient = batch.gradient(BatchGoal.cross_entropy_derivative, batch.clean, batch.active)
    for epsilon in filter(None, batch.context.epsilons):
        rows = np.flatnonzero(batch.is_active & (epsilon <= batch.epsilon))
        if len(rows):
            x = batch.clean[rows]
            batch.query(batch.project(x + float(epsilon) * batch.steepest_ascent(gradient[rows], x), rows), rows)


def pgd(batch: ImageAttackBatch) -> None:
    """From a random start, repeat x ← project(x + alpha · sign(∇ loss)) (Madry et al. 2018).

    It departs from the paper in these ways:

    - An image that was broken at a larger epsilon starts from that adversarial image, projected, and not at random.
    - Alpha shrinks from epsilon to a twentieth of it, so a weak image breaks at once and a hard one gets fine steps.
    - The cross-entropy is sharpened and cannot saturate; see `BatchGoal.cross_entropy_derivative`.
    - Gradients may be taken in bf16, and a masked one is a straight-through estimate; see `GradientOracle`. Every
      success is confirmed on the model as it is.
    - In L2 the step is the normalized gradient, without the pixels that it would push out of the range from 0 to 1.
    - There are no restarts, and an image stops at its first success.
    """
    iterate = batch.warm_or_random_start()
    for step_size in np.geomspace(1, PGD_LAST_STEP, batch.context.steps):
        rows = batch.active
        if not len(rows):
            return
        x = iterate[rows]
        alpha = per_image(step_size * batch.epsilon[rows], x)
        _, gradient = batch.gradient(BatchGoal.cross_entropy_derivative, x, rows)
        iterate[rows] = batch.project(x + alpha * batch.steepest_ascent(gradient, x), rows)
    batch.query(iterate[batch.active], batch.active)


def apgd(batch: ImageAttackBatch) -> None:
    """Run PGD with momentum. Where progress stalls, halve the step and restart from the best point.

    This is Algorithm 1 of Croce and Hein (2020), with the negative margin as the loss.
    """
    count = len(batch.clean)
    checkpoints = apgd_checkpoints(batch.context.steps)
    iterate = batch.warm_or_random_start()
    previous = copied(iterate)
    best = copied(iterate)
    best_gradient = library(iterate).zeros_like(iterate)
    previous_margin, best_margin, best_margin_at_checkpoint = np.full((3, count), np.inf)
    step_size = np.full(count, 2.0)
    improvements = np.zeros(count)
    halved = np.zeros(count, bool)
    last_checkpoint = 0
    for step in range(batch.context.steps):
        rows = batch.active
        if not len(rows):
            return
        logits, gradient = batch.gradient(BatchGoal.margin_loss_derivative, iterate[rows], rows)
        margin = batch.goal[rows].margin(logits)
        if step > 0:
            improvements[rows] += margin < previous_margin[rows]
        previous_margin[rows] = margin
        is_best = margin <= best_margin[rows]
        best[rows[is_best]] = iterate[rows[is_best]]
        best_gradient[rows[is_best]] = gradient[is_best]
        best_margin[rows[is_best]] = margin[is_best]

        if step in checkpoints:
            oscillates = improvements < APGD_RHO * (step - last_checkpoint)
            stalls = ~halved & (best_margin >= best_margin_at_checkpoint)
            halved = oscillates | stalls
            restarted = rows[halved[rows]]
            step_size[restarted] /= 2
            iterate[restarted] = previous[restarted] = best[restarted]
            gradient[halved[rows]] = best_gradient[restarted]
            improvements[:] = 0
            best_margin_at_checkpoint = best_margin.copy()
            last_checkpoint = step

        x = iterate[rows]
        eta = per_image(step_size[rows] * batch.epsilon[rows], x)
        z = batch.project(x + eta * batch.steepest_ascent(gradient, x), rows)
        momentum = APGD_MOMENTUM if step > 0 else 0.0
        iterate[rows] = batch.project(x + (1 - momentum) * (z - x) + momentum * (x - previous[rows]), rows)
        previous[rows] = x
    batch.query(iterate[batch.active], batch.active)


def apgd_checkpoints(steps: int) -> list[int]:
    """Return the steps at which APGD checks its progress: after 22%, then at gaps that shrink by 3 points to 6."""
    checkpoints = set()
    percent = gap = 22
    while percent < 100:
        checkpoints.add(math.ceil(percent * steps / 100))
        gap = max(gap - 3, 6)
        percent += gap
    return sorted(checkpoints)


def deepfool(batch: ImageAttackBatch) -> None:
    """Step to the nearest boundary of the linearized model until the class changes (Moosavi-Dezfooli et al. 2016)."""
    x = copied(batch.clean)
    perturbation = library(x).zeros_like(x)
    for _ in range(batch.context.steps):
        rows = batch.active
        if not len(rows):
            break
        perturbation[rows] += _step_to_boundary(batch, x[rows], rows)
        x[rows] = (batch.clean[rows] + DEEPFOOL_OVERSHOOT * perturbation[rows]).clip(0, 1)
        distances = norms(x[rows] - batch.clean[rows], batch.norm)
        batch.is_active[rows] &= distances <= DEEPFOOL_MAX_DISTANCE * batch.epsilon[rows]
        batch.query(x[batch.active], batch.active)

    # The path overshoots, so its end may still succeed when projected into the next smaller budget.
    distances = norms(x - batch.clean, batch.norm)
    epsilons = np.array([0, *batch.context.epsilons])
    smaller = epsilons[np.clip(np.searchsorted(epsilons, distances) - 1, 0, batch.levels + 1)]
    rows = np.flatnonzero((smaller > 0) & (distances <= DEEPFOOL_MAX_DISTANCE * smaller))
    if len(rows):
        batch.query(project(x[rows], batch.clean[rows], smaller[rows], batch.norm), rows)


def _step_to_boundary(batch: ImageAttackBatch, x: Block, rows: Ints) -> Block:
    """Return the shortest step to any likely class's linearized boundary, which lies at |margin| / |∇ margin|."""
    n_classes = len(batch.runner.engine.model.target.classes)
    nearest = np.full(len(rows), np.inf)
    step = library(x).zeros_like(x)
    for rank in range(min(DEEPFOOL_OTHER_CLASSES, n_classes - 1)):
        loss = partial(_lead_of_other_class, rank=rank)
        # The distance is a quotient of small differences, which low precision would spoil.
        logits, gradient = batch.gradient(loss, x, rows, low_precision=False, is_new_point=rank == 0)
        direction = normalize(feasible(gradient, x), batch.norm)
        dual_norm = dot_products(direction, gradient)
        margin = np.abs((loss(batch.goal[rows], logits) * logits).sum(axis=1))
        distance = np.divide(margin, dual_norm, out=np.full(len(rows), np.inf), where=dual_norm > 0)
        is_nearer = distance < nearest
        nearest[is_nearer] = distance[is_nearer]
        length = np.minimum(distance[is_nearer], 1e6) + DEEPFOOL_MIN_STEP
        step[is_nearer] = per_image(length, x) * direction[is_nearer]
    return step


def _lead_of_other_class(goal: BatchGoal, logits: Floats, rank: int) -> Floats:
    return -goal.margin_weights(logits, rank)
