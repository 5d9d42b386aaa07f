"""Running one recipe on every sampled text, and confirming what it finds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.checks.confirm import goals_for, verify
from fourfold.checks.robustness.text.findings import Outcome
from fourfold.checks.robustness.text.guess import Guess
from fourfold.checks.robustness.text.probe import Probe
from fourfold.checks.robustness.text.recipes import Recipe, many_typos, room_for
from fourfold.checks.robustness.text.search import TextThreatModel, Turn, attack, guided, pare
from fourfold.checks.robustness.text.text import Changes, Text
from fourfold.checks.robustness.text.word_gradients import Pull
from fourfold.core.subject import Examples
from fourfold.models.engine import THERE_AND_BACK, Engine, Search
from fourfold.stats.arrays import Ints, Mask

Guide = Mapping[int, Pull] | Guess | None
"""What orders the first tries: each text's gradient, or else a guess."""


class _Claim(NamedTuple):
    room: TextThreatModel
    changes: Changes

    def holds(self, row: Any) -> bool:
        return self.room.allows(self.changes) and row == self.room.text.words.replace(self.changes)


@dataclass(frozen=True)
class TextAttackRunner:
    engine: Engine
    sampled: Examples
    right: Mask
    keep_meaning: bool
    share: float
    queries: int
    seed: int
    gives_up: bool
    """Whether an attack of typos alone ends with the gradient's tries, which choose among far more than the paper's."""

    def run(self, recipe: Recipe, batch: Ints, guide: Guide, advance: Callable[[int], object]) -> list[Outcome]:
        """An outcome for each of these sampled texts. With no guide, the search is the paper's alone."""
        rooms = {at: self._room(recipe, at) for at in batch[self.right[batch]].tolist()}
        probes = {
            at: Probe(room.text, self.sampled.answers[at : at + 1]) for at, room in rooms.items() if room.candidates
        }
        advance(len(batch) - len(probes))

        def search(at: int) -> Search[Changes | None]:
            room, decision = rooms[at], int(self.sampled.answers.decisions[at])
            if not isinstance(guide, Mapping):
                support = partial(guide.support, decision=decision) if guide else None
                return attack(room, probes[at], recipe.ranking, support)
            turns = self._turns(recipe, room, guide[at], at)
            rooms[at] = room.widened(turns)
            return guided(room, probes[at], recipe.ranking, turns, self.gives_up and not recipe.synonyms)

        # The attacks share a text's gradient, but each is charged what it would cost alone.
        paid = THERE_AND_BACK if isinstance(guide, Mapping) else 0
        ended = dict(zip(probes, self.engine.run(map(search, probes), self.queries - paid, advance), strict=True))
        found = {at: end.result for at, end in ended.items() if end.result}
        spent = {at: paid + end.queries for at, end in ended.items()}
        if self.keep_meaning or guide is not None:
            # The gradient's turns are taken two at a time, so it is the last that is most often needless.
            tries = 1 if paid and not self.keep_meaning else None
            pared = self.engine.run([pare(rooms[at], probes[at], changes, tries) for at, changes in found.items()])
            for at, end in zip(list(found), pared, strict=True):
                found[at] = end.result or found[at]
                spent[at] += end.queries

        texts: dict[int, Any] = {at: rooms[at].text.words.replace(changes) for at, changes in found.items()}
        claims = {at: _Claim(rooms[at], changes) for at, changes in found.items()}
        confirmed = verify(self.engine, texts, goals_for(self.sampled.answers), claims)

        def outcome(at: int) -> Outcome:
            if at not in ended:
                return Outcome("undecided" if at in rooms else "skipped")
            if at in confirmed:
                return Outcome("succeeded", spent[at], found[at], confirmed[at])
            # A flip that does not come again is the model's own wavering, and ended the search too soon.
            whole = ended[at].finished and at not in found
            return (
                Outcome("failed", spent[at])
                if whole
                else Outcome("undecided", spent[at], doubt="wavered" if at in found else "budget")
            )

        return [outcome(at) for at in batch.tolist()]

    def _room(self, recipe: Recipe, at: int) -> TextThreatModel:
        """A text's typos depend on its row alone, so an attack draws the same whatever else runs."""
        rng = np.random.default_rng([self.seed, int(self.sampled.numbers[at])])
        return room_for(recipe, Text(self.sampled.x[at]), self.keep_meaning, self.share, rng)

    def _turns(self, recipe: Recipe, room: TextThreatModel, pull: Pull, at: int) -> list[Turn]:
        rng = np.random.default_rng([self.seed, int(self.sampled.numbers[at]), 1])

        def candidates(place: int) -> list[str]:
            more = many_typos(recipe, room.text.lower[place], self.keep_meaning, rng)
            return list(dict.fromkeys([*room.candidates[place], *more]))

        return pull.turns(room.text, room.candidates, candidates)
