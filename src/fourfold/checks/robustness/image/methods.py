"""The attacks on images, cheapest first."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from fourfold.checks.robustness.image import gradient, square
from fourfold.checks.robustness.image.attack_batch import BACKWARD, AttackBatch
from fourfold.models.model import Model

Name = Literal["noise", "fgsm", "pgd", "apgd", "square", "deepfool"]
_DEEPFOOL_STEPS = 4
"""About how many it takes, whatever it is allowed."""


class Method(NamedTuple):
    words: str
    attack: Callable[[AttackBatch, int], None]
    """Takes its steps if it needs gradients, and otherwise its queries."""
    needs: Literal["labels", "scores", "gradients"]
    once: bool = False
    """One run serves every budget."""
    costly: bool = False

    def obstacle(self, model: Model) -> str | None:
        if self.needs != "labels" and model.output == "label":
            return "the model gives only labels"
        if self.needs == "gradients" and model.adapter.gradient is None:
            return "the model gives no gradients"
        return None


METHODS: dict[Name, Method] = {
    "noise": Method("uniform noise", square.noise, "labels"),
    "fgsm": Method("FGSM", gradient.fgsm, "gradients", once=True),
    "pgd": Method("PGD", gradient.pgd, "gradients"),
    "apgd": Method("APGD", gradient.apgd, "gradients", costly=True),
    "square": Method("Square", square.square, "scores", costly=True),
    "deepfool": Method("DeepFool", gradient.deepfool, "gradients", once=True, costly=True),
}


def price(name: Name, steps: int, queries: int, classes: int) -> int:
    """About the forward passes that an attack spends on an image that withstands it."""
    slope = 1 + BACKWARD
    deepfool = (slope * min(gradient.RIVALS, classes - 1) + 1) * min(steps, _DEEPFOOL_STEPS)
    return {"noise": 1, "fgsm": slope + 4, "square": queries, "deepfool": deepfool}.get(name, slope * steps)
