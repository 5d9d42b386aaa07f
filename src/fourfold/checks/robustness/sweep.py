"""Running one attack at rising budgets, and keeping only what the model confirms. It suits any modality."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fourfold.checks.confirm import Allowed, Goal, verify
from fourfold.checks.robustness.shares import cautious_share
from fourfold.core.subject import Examples
from fourfold.models.engine import Ended, Engine
from fourfold.record.basis import Measured, Undefined
from fourfold.stats.arrays import Floats, Mask

ThreatModel = TypeVar("ThreatModel", bound=Allowed)


class Task(NamedTuple, Generic[ThreatModel]):
    """One search, for one example."""

    room: ThreatModel
    goal: Goal
    start: Floats
    rng: np.random.Generator


class Reached(NamedTuple):
    row: Floats
    """A counterexample, or failing that the nearest miss."""
    flipped: bool
    blind: bool = False
    """The search had nothing to go by, such as a slope to follow."""


Attack = Callable[[Sequence[Task[ThreatModel]]], Sequence[Ended[Reached]]]


@dataclass(frozen=True)
class AdversarialExample:
    level: int
    """The first of the budgets at which it was found."""
    row: Floats
    decision: int
    amount: float | None = None
    """In a regression, the new prediction."""


@dataclass
class Swept:
    undecided: Mask
    """By level and example: the queries ran out, or the model did not repeat its answer."""
    breaks: dict[int, AdversarialExample] = field(default_factory=dict)
    untested: Mask | None = None
    """By level and example: the attack left it out, or had nothing to go by, so its survival says nothing."""

    def broken(self, level: int) -> Mask:
        broken = np.zeros(self.undecided.shape[1], bool)
        broken[[example for example, found in self.breaks.items() if found.level <= level]] = True
        return broken

    def add(self, breaks: Mapping[int, AdversarialExample]) -> None:
        """Keeps each example's earliest break, and of equals the one that it had."""
        for at, found in breaks.items():
            if at not in self.breaks or found.level < self.breaks[at].level:
                self.breaks[at] = found
                self.undecided[found.level :, at] = False


@dataclass(frozen=True)
class TableAttackRunner(Generic[ThreatModel]):
    """The examples under attack, and what an attacker may do to each."""

    engine: Engine
    examples: Examples
    goals: Sequence[Goal]
    levels: int
    room: Callable[[int, int], ThreatModel]
    """From an example and a level. Each level's room holds those of the levels before it."""
    seed: int

    def task(self, at: int, level: int, start: Floats, side: int = 0) -> Task[ThreatModel]:
        # Each example has its own generator, so no result depends on how they are batched.
        rng = np.random.default_rng([self.seed, level, side + 1, self.examples.numbers[at]])
        return Task(self.room(at, level), replace(self.goals[at], side=side), start, rng)

    def confirm(self, found: Mapping[int, Floats], levels: Iterable[int]) -> dict[int, AdversarialExample]:
        """The candidates that the model confirms, each at the first of these levels that allows it."""
        levels = list(levels)
        first = {at: next((n for n in levels if self.room(at, n).holds(x)), levels[-1]) for at, x in found.items()}
        rooms = {at: self.room(at, level) for at, level in first.items()}
        return {
            at: AdversarialExample(
                first[at],
                found[at],
                int(answer.decisions[0]),
                float(answer.scores[0, 0]) if answer.output == "value" else None,
            )
            for at, answer in verify(self.engine, found, self.goals, rooms).items()
        }


def sweep(
    arena: TableAttackRunner[ThreatModel],
    attack: Attack[ThreatModel],
    among: Mask,
    advance: Callable[[int], object],
) -> Swept:
    """An example that falls at one budget has fallen at all larger ones; the others go on from their nearest miss.

    An amount is pushed up and then down, because a search that may go either way pulls against itself.
    """
    swept = Swept(np.zeros((arena.levels, len(among)), bool))
    sides = (1, -1) if arena.examples.answers.output == "value" else (0,)
    starts = {side: list(arena.examples.x) for side in sides}
    blind = np.zeros_like(swept.undecided)
    for level in range(arena.levels):
        for side in sides:
            live = [at for at in np.flatnonzero(among).tolist() if at not in swept.breaks]
            found = {}
            ended = attack([arena.task(at, level, starts[side][at], side) for at in live]) if live else []
            for at, (reached, _, _) in zip(live, ended, strict=True):
                if reached and not reached.flipped:
                    starts[side][at] = reached.row
                    blind[level, at] |= reached.blind
                    continue
                swept.undecided[level, at] = True
                if reached:
                    found[at] = reached.row
            swept.add(arena.confirm(found, [level]))
        advance(int(among.sum()))
    return replace(swept, untested=blind | ~among)


def sweep_once(
    arena: TableAttackRunner[ThreatModel],
    attack: Attack[ThreatModel],
    among: Mask,
    advance: Callable[[int], object],
) -> Swept:
    """For an attack that seeks the nearest flip at any distance: what it finds is held against each budget."""
    swept = Swept(np.zeros((arena.levels, len(among)), bool))
    last, live = arena.levels - 1, np.flatnonzero(among).tolist()
    tasks, found = [arena.task(at, last, arena.examples.x[at]) for at in live], {}
    blind = np.zeros(len(among), bool)
    for at, task, (reached, _, _) in zip(live, tasks, attack(tasks), strict=True):
        if reached and reached.flipped and task.room.holds(reached.row):
            found[at] = reached.row
        swept.undecided[:, at] = reached is None or at in found
        blind[at] = bool(reached and reached.blind)
    breaks = arena.confirm(found, range(arena.levels))
    swept.undecided[:, list(breaks)] = False
    swept.add(breaks)
    advance(arena.levels * len(live))
    return replace(swept, untested=np.tile(blind | ~among, (arena.levels, 1)))


def join(batches: Sequence[Swept]) -> Swept:
    """One attack's sweeps of different examples, as one."""
    untested = [np.zeros_like(swept.undecided) if swept.untested is None else swept.untested for swept in batches]
    return Swept(
        np.any([swept.undecided for swept in batches], axis=0),
        {at: found for swept in batches for at, found in swept.breaks.items()},
        np.all(untested, axis=0),
    )


def worst_case(sweeps: Sequence[Swept]) -> Swept:
    """Example by example, the earliest break by any attack. One that no attack really tested is undecided."""
    worst = Swept(np.any([swept.undecided for swept in sweeps], axis=0))
    untested = [np.zeros_like(worst.undecided) if swept.untested is None else swept.untested for swept in sweeps]
    worst.undecided |= np.all(untested, axis=0)
    for swept in sweeps:
        worst.add(swept.breaks)
    return worst


def withstood(swept: Swept, level: int, total: int, can_move: bool, among: Mask | None = None) -> Measured:
    """The survivors, of all the attacked examples or of those `among`, as a share of `total`."""
    if not can_move:
        return Undefined("no feature can move by a whole step within this budget")
    if not total:
        return Undefined("the model answers none of the rows rightly")
    counted = slice(None) if among is None else among
    undecided, broken = swept.undecided[level, counted], swept.broken(level)[counted]
    return cautious_share(int((~broken & ~undecided).sum()), total, int(undecided.sum()))
