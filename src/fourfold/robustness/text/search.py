"""The greedy search that every recipe shares.

The papers rank every word and try every candidate, which takes many queries. Most texts fall sooner, so the search
first tries a few likely changes, one query each. Only a text that withstands those gets the paper's search.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.models.engine import Search
from fourfold.robustness.text.constraints import Constraint
from fourfold.robustness.text.probe import Probe
from fourfold.robustness.text.ranking import Candidates, Ranking
from fourfold.robustness.text.text import Changes, Text

Step = tuple[int, Sequence[str]]
"""A place, and the words to try there together."""
_TRIES_A_WORD, _STRIDE = 4, 4


@dataclass(frozen=True)
class Room:
    """All that an attack may do to one text."""

    text: Text
    candidates: Candidates
    most: int
    """How many words may change."""
    constraints: Sequence[Constraint]

    def allows(self, changes: Changes) -> bool:
        return (
            len(changes) <= self.most
            and all(new in self.candidates.get(at, ()) for at, new in changes.items())
            and all(constraint(self.text, changes) for constraint in self.constraints)
        )


def attack(
    room: Room, probe: Probe, ranking: Ranking, support: Callable[[str], float] | None
) -> Search[Changes | None]:
    """Changes that turn the answer, if any are found. Without `support` there are no first tries."""
    if support and (found := (yield from greedy(room, probe, likeliest(room, support), daring=True))):
        return found
    scores, places = (yield from ranking(probe, room.candidates)), list(room.candidates)
    ranked = [places[at] for at in np.argsort(-scores, kind="stable")]
    return (yield from greedy(room, probe, [(at, room.candidates[at]) for at in ranked]))


def greedy(room: Room, probe: Probe, steps: Iterable[Step], daring: bool = False) -> Search[Changes | None]:
    """At each step keeps the candidate that most lowers the answer's lead, if any does; stops at the first flip.

    Once as many words have changed as may, a new change takes the place of the least useful. A `daring` search also
    keeps a change that does nothing, since a model that gives only labels shows no progress until it flips.
    """
    changes: dict[int, str] = {}
    gains: dict[int, float] = {}
    lead = probe.clean.lead
    for at, words in steps:
        kept = dict(changes)
        if at not in kept and len(kept) == room.most:
            del kept[min(reversed(kept), key=gains.__getitem__)]
        if not (trials := [trial for word in words if room.allows(trial := kept | {at: word})]):
            continue
        replies = yield from probe.ask(map(room.text.words.replace, trials))
        reply, trial = min(zip(replies, trials, strict=True), key=lambda pair: (not pair[0].flipped, pair[0].lead))
        if reply.flipped:
            return trial
        if reply.lead < lead or (daring and reply.lead == lead):
            given_up = sum(gains.pop(place) for place in changes.keys() - kept.keys())
            gains[at] = gains.get(at, 0.0) + given_up + lead - reply.lead
            changes, lead = trial, reply.lead
    return None


def likeliest(room: Room, support: Callable[[str], float]) -> list[Step]:
    """Single changes, by how much support for the answer they seem to take away.

    A word's second candidate waits for a few other words' first, since the guess may be wrong about the word.
    """
    best = {at: sorted(words, key=support)[:_TRIES_A_WORD] for at, words in room.candidates.items()}
    places = sorted(best, key=lambda at: support(best[at][0]) - 2 * support(room.text.lower[at]))
    turns = [(rank + _STRIDE * nth, at, word) for rank, at in enumerate(places) for nth, word in enumerate(best[at])]
    return [(at, [word]) for _, at, word in sorted(turns)]


def pare(room: Room, probe: Probe, changes: Changes) -> Search[Changes]:
    """Gives back, one by one, the changes that the flip does not need. The last one made it, so that stays."""
    for at in list(changes)[:-1]:
        fewer = {place: word for place, word in changes.items() if place != at}
        if room.allows(fewer) and (yield from probe.ask([room.text.words.replace(fewer)]))[0].flipped:
            changes = fewer
    return changes
