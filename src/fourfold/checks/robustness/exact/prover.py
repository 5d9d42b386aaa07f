"""What the provers share: their interface, and the margin by which another class must lead to take the decision.

Within rounding of that margin only the model's library knows the decision, so those rows are put to the model.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.inputs.table.space import Box
from fourfold.models.pipeline import UnreadableModel
from fourfold.models.trees.forms import Trees
from fourfold.models.trees.read import Structure
from fourfold.stats.arrays import Floats, Ints


class ProofResult(NamedTuple):
    """What a prover found for one box. With neither a proof nor a candidate, the box is undecided."""

    proven: bool = False
    candidate: Floats | None = None
    """A row of the box that should get another decision."""


Prover = Callable[[Sequence[Box], Ints], Iterator[ProofResult]]
"""A function from boxes and the decisions at their origins to a result for each in turn."""


class FlipMargin(NamedTuple):
    """Bounds on the margin of another class, over the decided one, at which the decision changes."""

    possible: float
    """A smaller margin cannot change the decision."""
    certain: float
    """A larger one must."""

    def minus(self, offset: float) -> "FlipMargin":
        return FlipMargin(self.possible - offset, self.certain - offset)


def flip_margin(structure: Structure, decision: int, slack: float) -> FlipMargin:
    """Return the bounds in the units of the model's raw sums, before any divisor. `slack` is their rounding error."""
    model = structure.model
    form = structure.form
    if model.threshold is None:
        return FlipMargin(-slack, slack)
    thresholds = model.threshold + np.array([-4, 4]) * form.precision
    if form.link == "logit" and not 0 < thresholds[0] < thresholds[1] < 1:
        raise UnreadableModel(
            f"a threshold of {model.threshold:g} lies where the model's probabilities are only rounding"
        )
    margins = np.log(thresholds / (1 - thresholds)) if form.link == "logit" else 2 * thresholds - 1
    if isinstance(form, Trees):
        margins *= form.divisor
    low, high = -margins[::-1] if decision == model.target.need_positive() else margins
    return FlipMargin(low - slack, high + slack)


def voting_flip_margin(
    structure: Structure, n_trees: int, decision: int, other: int, leaf_shares: Floats
) -> FlipMargin | None:
    """Return the exact margin for a forest whose leaves' shares are multiples of a power of two, or else None.

    Such sums have no rounding at all. Fully grown forests tie often, in more ways than could be put to the model. A
    tie goes to the first class, or at a threshold to the positive one.
    """
    step = next((step for step in (1, 2**-2, 2**-10) if not (leaf_shares / step % 1).any()), None)
    if step is None:
        return None
    threshold = structure.model.threshold
    if threshold is None:
        margin = step / 2 if other > decision else -step / 2
    else:
        estimate = math.floor(threshold * n_trees / step)
        min_steps = next(steps for steps in range(estimate - 1, estimate + 3) if steps * step / n_trees >= threshold)
        margin = (2 * min_steps - 1) * step - n_trees
        if decision == structure.model.target.need_positive():
            margin = -margin
    return FlipMargin(margin, margin)
