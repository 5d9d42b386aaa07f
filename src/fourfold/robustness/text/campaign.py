"""Running one recipe on every sampled text, and confirming what it finds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fourfold.check import Examples
from fourfold.modalities.confirm import goals_for, verify
from fourfold.models.engine import Engine
from fourfold.robustness.text.findings import Outcome
from fourfold.robustness.text.guess import Guess
from fourfold.robustness.text.probe import Probe
from fourfold.robustness.text.recipes import Recipe, room_for
from fourfold.robustness.text.search import Room, attack, pare
from fourfold.robustness.text.text import Changes, Text
from fourfold.stats.arrays import Mask


class _Claim(NamedTuple):
    room: Room
    changes: Changes

    def holds(self, row: Any) -> bool:
        return self.room.allows(self.changes) and row == self.room.text.words.replace(self.changes)


@dataclass(frozen=True)
class Campaign:
    engine: Engine
    sampled: Examples
    right: Mask
    keep_meaning: bool
    share: float
    queries: int
    seed: int

    def run(self, recipe: Recipe, guess: Guess | None, advance: Callable[[int], object]) -> list[Outcome]:
        """An outcome for each sampled text."""
        rooms = {at: self._room(recipe, at) for at in np.flatnonzero(self.right).tolist()}
        probes = {
            at: Probe(room.text, self.sampled.answers[at : at + 1]) for at, room in rooms.items() if room.candidates
        }
        advance(len(self.sampled) - len(probes))
        decisions = self.sampled.answers.decisions.tolist()
        searches = (
            attack(rooms[at], probe, recipe.ranking, partial(guess.support, decision=decisions[at]) if guess else None)
            for at, probe in probes.items()
        )
        ended = dict(zip(probes, self.engine.run(searches, self.queries, advance), strict=True))
        found = {at: end.result for at, end in ended.items() if end.result}
        spent = {at: end.queries for at, end in ended.items()}
        if self.keep_meaning:
            for at, end in zip(
                list(found), self.engine.run(pare(rooms[at], probes[at], found[at]) for at in list(found)), strict=True
            ):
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

        return [outcome(at) for at in range(len(self.sampled))]

    def _room(self, recipe: Recipe, at: int) -> Room:
        """A text's typos depend on its row alone, so an attack draws the same whatever else runs."""
        rng = np.random.default_rng([self.seed, int(self.sampled.numbers[at])])
        return room_for(recipe, Text(self.sampled.x[at]), self.keep_meaning, self.share, rng)
