"""Saying what was tried, and noticing masked gradients."""

from collections.abc import Mapping

import numpy as np

from fourfold.checks.robustness.image.methods import METHODS
from fourfold.checks.robustness.image.plan import Outcome, Plan
from fourfold.checks.robustness.image.search import EpsilonSearch
from fourfold.checks.robustness.robust_accuracy import Tried
from fourfold.core.job import Result
from fourfold.stats.arrays import Mask

_TELLING, _LEAST = 0.05, 2
"""A share and a number of images beyond what the odd unlucky search explains."""


def coverage(result: Result, plan: Plan, outcome: Outcome, sampled: int) -> None:
    result.notes.append(
        f"{sampled:,} random images were attacked, and every counterexample was confirmed on the model. The others "
        "withstood these attacks, which does not prove them robust."
    )
    parts = []
    for name, count in outcome.followed.items():
        own = int(outcome.tried[name].among.sum()) if name in outcome.tried else 0
        did = [count and f"{count:,} that cheaper attacks had left", own and f"{own:,} at random for its own figure"]
        parts.append(f"{METHODS[name].words} tried {' and '.join(words for words in did if words) or 'none'}")
    if parts and not any(outcome.followed.values()) and outcome.worst.broken(0).all():
        parts.append("the cheaper attacks had left no image standing")
    if parts:
        result.notes.append(
            f"To keep within the effort, the costly attacks had fewer images: {'; '.join(parts)}. An attack has a "
            f"figure of its own only on a random sample. Those named in {result.check}.methods try every image."
        )
    if plan.starved and "square" in plan.prices and outcome.worst.undecided.any():
        result.notes.append(
            f"For a model this heavy Square had only {plan.queries:,} queries an image, so an image that withstood "
            f"nothing stronger is undecided; raise --effort or set {result.check}.queries."
        )


def masking(result: Result, siege: EpsilonSearch, tried: Mapping[str, Tried], right: Mask) -> None:
    count, dead = len(siege.images), int(siege.oracle.dead.sum())
    if dead > _TELLING * count:
        guided = [each for name, each in tried.items() if name not in ("noise", "square") and each.among.all()]
        stuck = int(np.all([each.swept.undecided.any(axis=0) for each in guided], axis=0).sum()) if guided else 0
        rest = f" For {stuck:,} that gave no slope either, which leaves them to Square." if stuck else ""
        result.warnings.append(
            f"Masked gradients: the model's gradient was zero for {dead:,} of the {count:,} images attacked, as "
            "rounding or a saturated softmax makes it. That is no defence: they were attacked through a "
            f"straight-through estimate.{rest}"
        )
    if "pgd" not in tried:
        return
    pgd = tried["pgd"].swept
    for name in ("square", "noise"):
        if name not in tried:
            continue
        pairs = [(tried[name].swept.broken(level), pgd.broken(level)) for level in range(len(siege.epsilons))]
        among = tried[name].among[right]
        ahead = max(int(blind[among].sum() - guided[among].sum()) for blind, guided in pairs)
        if ahead >= max(_LEAST, _TELLING * among.sum()):
            result.warnings.append(
                f"Masked gradients: at one budget {tried[name].words}, which uses no gradient, broke {ahead:,} more "
                "images than PGD. The gradient attacks' own figures flatter this model, and the worst case may too; "
                f"raise {result.check}.queries to tighten it."
            )
            return
