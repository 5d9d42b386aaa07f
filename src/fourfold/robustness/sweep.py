"""Running one attack at rising budgets, and keeping only what the model confirms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fourfold.check import Examples
from fourfold.modalities.confirm import confirm
from fourfold.modalities.table import Box, TableSpace
from fourfold.models.engine import Engine, Search
from fourfold.robustness.climb import Reached
from fourfold.stats.arrays import Floats, Mask

Attack = Callable[[Box, int, Floats, np.random.Generator], Search[Reached]]
"""From a row's room, its decision, a place to start and a generator."""


@dataclass(frozen=True)
class Break:
    level: int
    """The first of the budgets at which it was found."""
    row: Floats
    decision: int


@dataclass
class Swept:
    undecided: Mask
    """By level and example: the queries ran out, or the model did not repeat its answer."""
    breaks: dict[int, Break] = field(default_factory=dict)

    def broken(self, level: int) -> Mask:
        broken = np.zeros(self.undecided.shape[1], bool)
        broken[[example for example, found in self.breaks.items() if found.level <= level]] = True
        return broken


def sweep(
    engine: Engine,
    space: TableSpace,
    examples: Examples,
    reaches: Sequence[Floats],
    attack: Attack,
    budget: int | None,
    seed: int,
    advance: Callable[[int], object],
) -> Swept:
    """A row that falls at one budget has fallen at all larger ones; the others go on from their nearest miss."""
    swept = Swept(np.zeros((len(reaches), len(examples)), bool))
    decisions, starts = examples.answers.decisions, examples.x.copy()
    for level, reach in enumerate(reaches):
        advance(len(swept.breaks))
        boxes = {at: space.box(examples.x[at], reach) for at in range(len(examples)) if at not in swept.breaks}
        # Each row has its own generator, so no result depends on how the rows are batched.
        searches = (
            attack(
                box,
                int(decisions[at]),
                starts[at],
                np.random.default_rng([seed, level, examples.numbers[at]]),
            )
            for at, box in boxes.items()
        )
        found = {}
        for at, ended in zip(boxes, engine.run(searches, budget, advance), strict=True):
            if ended.result and not ended.result.flipped:
                starts[at] = ended.result.row
                continue
            swept.undecided[level, at] = True
            if ended.result:
                found[at] = ended.result.row
        for at, decision in confirm(engine, found, decisions, boxes).items():
            swept.breaks[at] = Break(level, found[at], decision)
            swept.undecided[level, at] = False
    return swept


def worst_case(sweeps: Sequence[Swept]) -> Swept:
    """Example by example, the earliest break by any attack."""
    worst = Swept(np.any([swept.undecided for swept in sweeps], axis=0))
    for swept in sweeps:
        for at, found in swept.breaks.items():
            if at not in worst.breaks or found.level < worst.breaks[at].level:
                worst.breaks[at] = found
    for at, found in worst.breaks.items():
        worst.undecided[found.level :, at] = False
    return worst
