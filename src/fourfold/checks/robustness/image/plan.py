"""The attacks on images, and how the effort's allowance of forward passes is shared among them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fourfold.checks.robustness.attacks.image.gradient import DEEPFOOL_OTHER_CLASSES, apgd, deepfool, fgsm, pgd
from fourfold.checks.robustness.attacks.image.square import noise, square
from fourfold.checks.robustness.epsilon_search import Attack
from fourfold.checks.robustness.image.batch import ImageAlgorithm
from fourfold.checks.robustness.image.straight_through import GRADIENT_PASSES
from fourfold.core.job import Job, allowance_for
from fourfold.core.method import needs_gradients, needs_scores

ImageAttack = Attack[ImageAlgorithm]
AttackName = Literal["noise", "fgsm", "pgd", "apgd", "square", "deepfool"]
_WHITE_BOX = [needs_scores, needs_gradients]
ATTACKS: list[ImageAttack] = [
    Attack("noise", "uniform noise", noise),
    Attack("fgsm", "FGSM", fgsm, _WHITE_BOX, all_budgets_at_once=True),
    Attack("pgd", "PGD", pgd, _WHITE_BOX),
    Attack("apgd", "APGD", apgd, _WHITE_BOX, costly=True),
    Attack("square", "Square", square, [needs_scores], costly=True),
    Attack(
        "deepfool",
        "DeepFool",
        deepfool,
        _WHITE_BOX,
        all_budgets_at_once=True,
        costly=True,
        why_untargeted="it goes to the nearest boundary of any class, and cannot be given a target",
    ),
]
"""They run in this order, the cheapest first. An attack's position also seeds its generator."""

MIN_IMAGES = 8
MIN_QUERIES = 50
FAIR_QUERIES = 300
"""With fewer, withstanding Square shows nothing."""
CHEAP_PASSES = 15
"""About the passes that noise, FGSM and the confirmations take for an image."""
TYPICAL_DEEPFOOL_STEPS = 4
"""About how many it takes, whatever it is allowed."""


@dataclass(frozen=True)
class ImageAttackPlan:
    """How much of each attack the effort allows."""

    n_images: int
    steps: int
    queries: int
    costs: Mapping[str, int]
    """By attack, about the forward passes that it spends on an image that withstands it."""
    on_every_image: Sequence[str]
    """The attacks that try every image, whatever that costs."""
    max_passes: float
    """What the whole check may spend before the other attacks hold back."""
    square_is_starved: bool
    """The allowance left Square too few queries for a fair try."""
    only_follow_ups: bool = False
    """The other attacks get just the images that still stand, and so no figure of their own."""

    def for_round(self, n_images: int) -> "ImageAttackPlan":
        """Return the plan for so many of the images, with their share of the passes."""
        return replace(self, n_images=n_images, max_passes=self.max_passes * max(n_images, 1) / self.n_images)


def uses_gradients(attack: ImageAttack) -> bool:
    return needs_gradients in attack.needs


def make_plan(job: Job, attacks: Sequence[ImageAttack], n_images: int, steps: int, queries: int) -> ImageAttackPlan:
    """Return the plan. Images and queries are cut to what the effort allows, unless the user set their number."""
    model = job.bench.model
    affordable_queries = job.afford(queries, MIN_IMAGES, MIN_QUERIES, "queries")
    costs = {attack.name: _cost(attack, steps, affordable_queries, len(model.target.classes)) for attack in attacks}
    if "methods" in job.given or not any(map(uses_gradients, attacks)):
        on_every_image = list(costs)
        passes_per_image = sum(costs.values())
    else:
        on_every_image = [attack.name for attack in attacks if not attack.costly]
        # On an ordinary network PGD breaks most images long before its last step.
        passes_per_image = CHEAP_PASSES + steps
    n_images = min(job.afford(n_images, passes_per_image, MIN_IMAGES), len(job.bench.examples))
    max_passes = math.inf
    if model.adapter.cost is not None:
        max_passes = max(allowance_for(job.effort, model.adapter) / model.adapter.cost, n_images * passes_per_image)
    is_starved = affordable_queries < min(queries, FAIR_QUERIES)
    return ImageAttackPlan(n_images, steps, affordable_queries, costs, on_every_image, max_passes, is_starved)


def _cost(attack: ImageAttack, steps: int, queries: int, n_classes: int) -> int:
    deepfool_step = GRADIENT_PASSES * min(DEEPFOOL_OTHER_CLASSES, n_classes - 1) + 1
    return {
        "noise": 1,
        "fgsm": GRADIENT_PASSES + 4,
        "pgd": GRADIENT_PASSES * steps,
        "apgd": GRADIENT_PASSES * steps,
        "square": queries,
        "deepfool": deepfool_step * min(steps, TYPICAL_DEEPFOOL_STEPS),
    }[attack.name]
