"""One attack on a batch of rows. Each row is a search of its own, and the engine runs the searches side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.epsilon_search import Attack, AttackBatch, AttackRunner
from fourfold.checks.robustness.table.threat_model import TableThreatModel
from fourfold.core.subject import Examples
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended
from fourfold.stats.arrays import Floats, Ints


class RowProblem(NamedTuple):
    """The search for one adversarial row."""

    box: Box
    goal: Goal
    start: Floats
    """Where hill climbing and ZOO begin. The other attacks choose a start of their own."""
    rng: np.random.Generator


class RowResult(NamedTuple):
    """Where the search for one row ended."""

    row: Floats
    """An adversarial row, or failing that the nearest miss."""
    succeeded: bool
    blind: bool = False
    """The search had nothing to go by, such as a gradient to follow."""


@dataclass(frozen=True)
class TableAttackContext:
    """What an attack on a table may use, beside the problems themselves."""

    runner: AttackRunner
    threat_model: TableThreatModel
    dataset: Examples
    """All the audited rows."""
    rounds: int
    max_queries: int | None
    """The cap for each search."""
    max_features: int
    """The most movable features with which every row gets a search of its own."""


TableAlgorithm = Callable[[TableAttackContext, Sequence[RowProblem]], list[Ended[RowResult]]]
NearestMisses = dict[tuple[int, int], Floats]
"""By an example's index and the goal's direction, the row at which its last search ended."""


class TableAttackBatch(AttackBatch[TableAlgorithm]):
    """Rows that are all at one budget. Each search is offered its nearest miss at the budget below as a start."""

    def __init__(self, context: TableAttackContext, misses: NearestMisses, indices: Ints, levels: Ints) -> None:
        super().__init__(context.runner, indices, levels)
        self._context = context
        self._misses = misses
        self._level = int(levels[0])

    def threat_model(self, row: int, level: int) -> Box:
        return self._context.threat_model.box(self.runner.examples.x[self.indices[row]], level)

    def run(self, attack: Attack[TableAlgorithm]) -> None:
        # A regressor's prediction is pushed up and then down, because a search that may go either way pulls against
        # itself. One that walks along the boundary has already taken a side.
        takes_sides = self.runner.examples.answers.output == "value" and not attack.all_budgets_at_once
        for direction in (1, -1) if takes_sides else (0,):
            if rows := [row for row in range(len(self.indices)) if row not in self.adversarial]:
                self._search(attack, rows, direction)

    def _search(self, attack: Attack[TableAlgorithm], rows: Sequence[int], direction: int) -> None:
        problems = [self._problem(row, direction) for row in rows]
        candidates = {}
        for row, problem, ended in zip(rows, problems, attack.run(self._context, problems), strict=True):
            result = ended.result
            if result is None:
                self.cut_short[row] = True
            # An attack that seeks the nearest boundary at any distance has failed where that lies beyond the budget.
            elif result.succeeded and (not attack.all_budgets_at_once or problem.box.contains(result.row)):
                candidates[row] = result.row
            else:
                self._misses[int(self.indices[row]), direction] = result.row
                self.blind[row] |= result.blind
        levels = range(self._level + 1) if attack.all_budgets_at_once else [self._level]
        rejected = self.confirm(candidates, levels)
        self.unconfirmed[rejected] = True
        self.cut_short[rejected] = True

    def _problem(self, row: int, direction: int) -> RowProblem:
        index = int(self.indices[row])
        examples = self.runner.examples
        # Each example has its own generator, so no result depends on how they are batched.
        rng = np.random.default_rng([self.runner.seed, self._level, direction + 1, examples.numbers[index]])
        start = self._misses.get((index, direction), examples.x[index])
        goal = replace(self.goals[row], direction=direction)
        return RowProblem(self.threat_model(row, self._level), goal, start, rng)
