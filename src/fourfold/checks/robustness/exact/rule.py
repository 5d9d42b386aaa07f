"""How far a rival class must lead to take the decision.

Within rounding of that line only the library knows the answer, so those rows are put to the model.
"""

import math
from typing import NamedTuple

import numpy as np

from fourfold.models.pipeline import Opaque
from fourfold.models.trees.forms import Trees
from fourfold.models.trees.read import Structure
from fourfold.stats.arrays import Floats


class Bar(NamedTuple):
    maybe: float
    """A smaller lead cannot change the decision."""
    surely: float
    """A larger one must."""

    def less(self, lead: float) -> "Bar":
        return Bar(self.maybe - lead, self.surely - lead)


def bar(structure: Structure, own: int, slack: float) -> Bar:
    """In the units of the form's sums, before any divisor."""
    model, form = structure.model, structure.form
    if model.threshold is None:
        return Bar(-slack, slack)
    near = model.threshold + np.array([-4, 4]) * form.precision
    if form.link == "logit" and not 0 < near[0] < near[1] < 1:
        raise Opaque(f"a threshold of {model.threshold:g} lies where the model's probabilities are only rounding")
    leads = np.log(near / (1 - near)) if form.link == "logit" else 2 * near - 1
    leads *= form.divisor if isinstance(form, Trees) else 1
    low, high = -leads[::-1] if own == model.target.need_positive() else leads
    return Bar(low - slack, high + slack)


def voting_bar(structure: Structure, trees: int, own: int, rival: int, shares: Floats) -> Bar | None:
    """Where every leaf's shares are multiples of a power of two, a forest's sums have no rounding at all.

    Fully grown forests tie often, in more ways than could be put to the model. A tie goes to the first class, or
    at a threshold to the positive one.
    """
    step = next((step for step in (1, 2**-2, 2**-10) if not (shares / step % 1).any()), None)
    if step is None:
        return None
    threshold = structure.model.threshold
    if threshold is None:
        line = step / 2 if rival > own else -step / 2
    else:
        about = math.floor(threshold * trees / step)
        least = next(steps for steps in range(about - 1, about + 3) if steps * step / trees >= threshold)
        line = ((2 * least - 1) * step - trees) * (-1 if own == structure.model.target.need_positive() else 1)
    return Bar(line, line)
