"""One way in which inputs decay by accident. Each modality gives a table of these, from `space.corruptions()`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.record.premise import Premise
from fourfold.stats.arrays import Items


@dataclass(frozen=True)
class Corruption:
    name: str
    words: str
    """Such as "missing values"."""
    levels: Sequence[float]
    """From harmless to harsh. They may fall, as a darkness factor does."""
    unit: str
    """What a level measures, such as "share of cells blanked"."""
    mild: float
    """The level that everyday inputs may reach, and that a model should bear."""
    apply: Callable[[Items, float, np.random.Generator], Items]
    """It returns corrupted copies. Every level gets a generator in the same state. If the function draws the same
    numbers at any level, the levels are nested: each holds the damage of the milder ones, and adds to it."""
    limit: float = math.inf
    """The harshest level that has a meaning, which bounds the user's own. Falling levels must give it."""
    may_be_refused: bool = False
    """A sound model may raise on such inputs, where on any others that is an error."""
    lacks: str | None = None
    """Why it cannot be applied to these examples, where it cannot."""
    premise: Premise | None = None
    """The question that stays open if it suits these examples and still cannot be applied."""
    note: str | None = None
    """What a reader must know of how it was applied."""
