"""No search is trusted: every counterexample is checked against its budget and put to the model again."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from fourfold.models.engine import Engine
from fourfold.stats.arrays import Floats, Ints


class Allowed(Protocol):
    """The changes that count, for one example."""

    def holds(self, row: Floats) -> bool: ...


def confirm(
    engine: Engine, found: Mapping[int, Floats], decisions: Ints, allowed: Mapping[int, Allowed]
) -> dict[int, int]:
    """The new decision of each example whose candidate in `found` is allowed and does change its decision."""
    valid = [example for example, candidate in found.items() if allowed[example].holds(candidate)]
    if not valid:
        return {}
    answered = engine.ask(np.array([found[example] for example in valid])).decisions
    return {example: int(new) for example, new in zip(valid, answered, strict=True) if new != decisions[example]}
