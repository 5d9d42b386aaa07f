"""Running one attack: the search for the smallest budget at which it breaks each example. It suits any input kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from fourfold.checks.confirm import Goal, ThreatModel
from fourfold.checks.robustness.adversarial import AdversarialExample, AttackOutcome, confirm_candidates
from fourfold.core.method import Method, Run
from fourfold.core.subject import Examples
from fourfold.models.engine import Engine
from fourfold.stats.arrays import Ints, Mask


@dataclass(frozen=True)
class Attack(Method[Run]):
    """One attack algorithm. The batch of its input kind knows how to call `run`."""

    all_budgets_at_once: bool = False
    """One run at the largest budget serves them all, as it does for an attack that seeks the nearest boundary."""
    costly: bool = False
    """It takes many queries for what it adds, so it may be given only some of the examples."""
    why_untargeted: str | None = None
    """Why it cannot aim at a target class, where it cannot."""


@dataclass(frozen=True)
class AttackRunner:
    """What all the attacks of a check share: the examples, the attacker's goal for each, and the way to the model."""

    engine: Engine
    sampled: Examples
    is_attacked: Mask
    """Which of the sampled examples are attacked: those that the model predicts correctly."""
    examples: Examples
    """The attacked examples. Every index of an example is a position here."""
    goals: Sequence[Goal]
    target: int | None
    n_levels: int
    first_level: int
    """The first level that allows any change. No attack runs below it."""
    seed: int
    ranks: Ints
    """A random rank for each sampled example, from which an attack's subsample is taken. A round's ranks go on from
    those of the round before."""

    def indices_of(self, among: Mask) -> Ints:
        """Return the indices of the attacked examples among these sampled ones."""
        return np.flatnonzero(among[self.is_attacked])


class AttackBatch(ABC, Generic[Run]):
    """Some examples under one attack, each at one budget. An attack only proposes candidates; the batch confirms them.

    An input kind supplies the threat model. A row is a position in the batch.
    """

    def __init__(self, runner: AttackRunner, indices: Ints, levels: Ints) -> None:
        self.runner = runner
        self.indices = indices
        self.levels = levels
        self.goals = [runner.goals[index] for index in indices]
        self.adversarial: dict[int, AdversarialExample] = {}
        self.blind = np.zeros(len(indices), bool)
        """The attack had nothing to go by or to change: no gradient, no change in the scores, or no candidates."""
        self.cut_short = np.zeros(len(indices), bool)
        """The search ended before it had decided anything."""
        self.unconfirmed = np.zeros(len(indices), bool)
        """The attack reported a success that the model did not confirm."""
        self.queries = np.zeros(len(indices), np.int64)

    @abstractmethod
    def threat_model(self, row: int, level: int) -> ThreatModel:
        """Return what the attacker may do to one example at one budget."""

    @abstractmethod
    def run(self, attack: Attack[Run]) -> None:
        """Run the attack, and pass whatever it proposes to `confirm`."""

    def confirm(self, candidates: Mapping[int, Any], levels: Sequence[int]) -> list[int]:
        """Keep the candidates that one of `levels` allows and the model confirms, and return the rows of the others."""
        confirmed = confirm_candidates(self.runner.engine, candidates, self.goals, self.threat_model, levels)
        self.adversarial |= confirmed
        return [row for row in candidates if row not in confirmed]


class EpsilonSearch:
    """The search over budgets for one attack on a block of examples.

    An example that is broken at one budget is broken at every larger one, and one that withstands a budget is taken
    to withstand every smaller one. So each example moves down after a success and up after a failure, until the two
    meet. A success ends early and a failure costs every step, so the starting level decides what the search costs.
    """

    def __init__(
        self, runner: AttackRunner, indices: Ints, start: Ints | None = None, broken_at: Ints | None = None
    ) -> None:
        """Start each example at the level in `start`, or at the first. Skip the levels from `broken_at` up."""
        self._indices = indices
        self._level = np.full(len(indices), runner.first_level) if start is None else start.copy()
        self._broken_at = np.full(len(indices), runner.n_levels) if broken_at is None else broken_at.copy()
        self._withstood = np.full(len(indices), runner.first_level - 1)
        self.outcome = AttackOutcome.empty(runner.n_levels, len(runner.examples))
        self.outcome.untested[runner.first_level :] = True

    def run(
        self,
        attack: Attack[Run],
        make_batch: Callable[[Ints, Ints], AttackBatch[Run]],
        advance: Callable[[int], object] = lambda settled: None,
    ) -> AttackOutcome:
        """Return the attack's outcome.

        `make_batch` takes indices of examples and a level for each. `advance` is given the number of pairs of an
        example and a level that each batch settled.
        """
        if attack.all_budgets_at_once:
            self._level = self._broken_at - 1
        while (open_levels := self._open_levels()).any():
            positions = np.flatnonzero(open_levels)
            batch = make_batch(self._indices[positions], self._level[positions])
            batch.run(attack)
            for row, position in enumerate(positions.tolist()):
                self._record(batch, row, position, attack.all_budgets_at_once)
            advance(int((open_levels - self._open_levels()).sum()))
        return self.outcome

    def _open_levels(self) -> Ints:
        """Return, for each example, the number of levels between the largest withstood and the smallest broken."""
        return np.asarray(np.maximum(self._broken_at - self._withstood - 1, 0))

    def _record(self, batch: AttackBatch[Any], row: int, position: int, all_budgets_at_once: bool) -> None:
        """Record what became of one example of a batch, and choose its next level."""
        index = int(self._indices[position])
        level = self._level[position]
        adversarial = batch.adversarial.get(row)
        self.outcome.queries[index] += batch.queries[row]
        self.outcome.unconfirmed[index] |= batch.unconfirmed[row]
        if adversarial is None or all_budgets_at_once:
            covered = slice(self._withstood[position] + 1, level + 1)
            self.outcome.untested[covered, index] = batch.blind[row]
            self.outcome.undecided[covered, index] |= batch.cut_short[row]
            self.outcome.undecided[level, index] |= batch.unconfirmed[row]
            self._withstood[position] = level
            self._level[position] = level + 1
        if adversarial is not None:
            self.outcome.add({index: adversarial})
            self._broken_at[position] = adversarial.level
            self._level[position] = adversarial.level - 1
