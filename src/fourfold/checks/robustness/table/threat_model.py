"""The threat model for tables, which attacks and certificates share: an L∞ box in units of each feature's spread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fourfold.core.check import Options, Several
from fourfold.core.job import Job, Skip
from fourfold.inputs.table.space import Box, CategoryCounts, TableSpace
from fourfold.record.base import LARGEST
from fourfold.stats.arrays import Floats

EPSILON_MEANING = "Epsilon is how far each numeric feature may move, as a share of its spread."
_Size = Annotated[float, Field(ge=0, le=LARGEST)]


class BudgetOptions(Options):
    rows: Annotated[int, Field(ge=1)] = 1000
    """How many rows to try."""
    epsilon: Annotated[Several[_Size], Field(min_length=1)] = [0.01, 0.02, 0.05, 0.1]
    """How far each numeric feature may move, as a share of its spread."""
    scale: Literal["percentile", "range"] | dict[str, _Size] = "percentile"
    """The spread: the 1st to 99th percentile, the whole range, or your own by column."""
    immutable: Several[str] = Field(default_factory=list)
    """Columns that an attacker cannot change. Protected ones never move."""


@dataclass(frozen=True)
class TableThreatModel:
    """What an attacker may do to any row, at each budget."""

    space: TableSpace
    spread: Floats
    """The unit of epsilon for each feature. It is 0 for those that cannot move."""
    epsilons: list[float]
    radii: list[Floats]
    """For each epsilon, how far each feature may move in its own units."""
    categories: Mapping[int, CategoryCounts]
    """For each categorical feature that may change, the categories that it may take."""
    max_category_changes: int

    @staticmethod
    def from_options(job: Job, options: BudgetOptions, max_category_changes: int = 0) -> "TableThreatModel":
        """Return the threat model that the options describe. Raise Skip if it lets nothing change."""
        space = job.bench.space
        categories = space.choices(space.movable(options.immutable, job.check)) if max_category_changes else {}
        spread = space.spread(options.scale, options.immutable, job.check)
        if not spread.any() and not categories:
            raise Skip("it needs a numeric input that varies and is neither protected nor immutable")
        epsilons = sorted(set(options.epsilon))
        radii = [space.radius(spread, epsilon) for epsilon in epsilons]
        return TableThreatModel(space, spread, epsilons, radii, categories, max_category_changes)

    @property
    def immobile_levels(self) -> list[int]:
        """The levels whose positive epsilon is less than a whole step of every feature."""
        if self.categories:
            return []
        return [level for level, epsilon in enumerate(self.epsilons) if epsilon and not self.radii[level].any()]

    def box(self, row: Floats, level: int) -> Box:
        """Return the valid rows within a budget of this one."""
        return self.space.box(row, self.radii[level], self.categories, self.max_category_changes)

    def unbounded_box(self, row: Floats) -> Box:
        """Return the valid rows at any distance that differ from this one only in movable numeric features."""
        return self.space.box(row, np.where(self.spread > 0, np.inf, 0.0))
