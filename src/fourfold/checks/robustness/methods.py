"""The attacks on a table: what each needs of the model, and how it is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fourfold.checks.robustness.climb import hill_climb
from fourfold.checks.robustness.gradient import fgsm, pgd
from fourfold.checks.robustness.hop_skip_jump import hop_skip_jump
from fourfold.checks.robustness.sweep import Reached, Task
from fourfold.checks.robustness.zoo import zoo
from fourfold.core.subject import Bench
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Ended, Engine, Search
from fourfold.models.model import Model
from fourfold.stats.arrays import Floats

Name = Literal["hill_climb", "zoo", "hop_skip_jump", "fgsm", "pgd"]
Tasks = Sequence[Task[Box]]
_STARTS_FROM = 2000


@dataclass(frozen=True)
class Attacker:
    """Turns the check's options into each method's own."""

    engine: Engine
    bench: Bench
    spread: Floats
    rounds: int
    queries: int | None
    rng: np.random.Generator

    def hill_climb(self, tasks: Tasks) -> list[Ended[Reached]]:
        return hill_climb(self.engine, tasks, self.rounds, self.queries)

    def zoo(self, tasks: Tasks) -> list[Ended[Reached]]:
        return self.engine.run((zoo(task, self.spread, self.rounds) for task in tasks), self.queries)

    def hop_skip_jump(self, tasks: Tasks) -> list[Ended[Reached]]:
        real = self.bench.examples[self.rng.permutation(len(self.bench.examples))[:_STARTS_FROM]]

        def search(task: Task[Box]) -> Search[Reached]:
            anywhere = self.bench.space.box(task.room.origin, np.where(self.spread > 0, np.inf, 0.0))
            return hop_skip_jump(task, anywhere, self.spread, real.x[task.goal.met(real.answers)], self.rounds)

        return self.engine.run(map(search, tasks), self.queries)

    def fgsm(self, tasks: Tasks) -> list[Ended[Reached]]:
        return fgsm(self.engine, tasks, self.queries)

    def pgd(self, tasks: Tasks) -> list[Ended[Reached]]:
        return pgd(self.engine, tasks, 3 * self.rounds, self.queries)


class Method(NamedTuple):
    words: str
    attack: Callable[[Attacker, Tasks], list[Ended[Reached]]]
    needs: Literal["labels", "scores", "gradients"]
    if_blind: str = ""
    """What it lacked, for a row that it could not really test."""
    for_comparison: bool = False
    """It costs many queries and adds little, so beside hill climbing it gets a subsample."""
    unbounded: bool = False
    """It seeks the nearest flip at any distance, so one run serves every budget."""

    def obstacle(self, model: Model, numbers_move: bool) -> str | None:
        if self.needs != "labels" and model.output == "label":
            return f"it needs the model's {self.needs}, and this one gives only labels"
        if self.needs == "gradients" and model.adapter.gradient is None:
            return "it needs the model's gradients, such as a torch module has"
        if not numbers_move and self.attack is not Attacker.hill_climb:
            return "it needs a numeric input that may move"
        return None


METHODS: dict[Name, Method] = {
    "hill_climb": Method("hill climbing", Attacker.hill_climb, "labels"),
    "zoo": Method("ZOO", Attacker.zoo, "scores", "no slope in the scores", for_comparison=True),
    "hop_skip_jump": Method(
        "HopSkipJump", Attacker.hop_skip_jump, "labels", "no flip to start from", for_comparison=True, unbounded=True
    ),
    "fgsm": Method("FGSM", Attacker.fgsm, "gradients", "only dead gradients"),
    "pgd": Method("PGD", Attacker.pgd, "gradients", "only dead gradients"),
}
