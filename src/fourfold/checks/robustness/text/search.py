"""The greedy search that every recipe shares.

The papers rank every word and try every candidate, which takes many queries. Most texts fall sooner, so the search
first tries likely changes, as the model's gradient or a guess orders them. Only a text that withstands those
gets the paper's search.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from fourfold.checks.robustness.text.constraints import Constraint
from fourfold.checks.robustness.text.probe import Probe
from fourfold.checks.robustness.text.ranking import Candidates, Ranking
from fourfold.checks.robustness.text.text import Changes, Text
from fourfold.models.engine import Search

Step = tuple[int, Sequence[str]]
"""A place, and the words to try there together."""
Turn = tuple[int, str]
"""A place, and one word to try there."""
_TRIES_A_WORD, _STRIDE, _LONGEST_LEAP = 4, 4, 30
_MIN_STEPS = 10


@dataclass(frozen=True)
class TextThreatModel:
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

    def widened(self, turns: Iterable[Turn]) -> "TextThreatModel":
        candidates = {at: list(words) for at, words in self.candidates.items()}
        for at, new in turns:
            candidates[at].append(new)
        return replace(self, candidates=candidates)


def attack(
    room: TextThreatModel, probe: Probe, ranking: Ranking, support: Callable[[str], float] | None
) -> Search[Changes | None]:
    """Changes that turn the answer, if any are found. Without `support` there are no first tries."""
    if support and (found := (yield from first_tries(room, probe, likeliest(room, support)))):
        return found
    scores, places = (yield from ranking(probe, room.candidates)), list(room.candidates)
    ranked = [places[at] for at in np.argsort(-scores, kind="stable")]
    return (yield from greedy(room, probe, [(at, room.candidates[at]) for at in ranked], {}))


def guided(
    room: TextThreatModel, probe: Probe, ranking: Ranking, turns: Sequence[Turn], gives_up: bool
) -> Search[Changes | None]:
    """As `attack`, with the gradient's turns. One that `gives_up` stops there, if the gradient reached every word."""
    # The dearer the paper's search, the longer it is worth putting off.
    steps = max(_MIN_STEPS, sum(map(len, room.candidates.values())) // _TRIES_A_WORD)
    if found := (yield from in_pairs(room.widened(turns), probe, turns, steps)):
        return found
    if gives_up and {at for at, _ in turns} == room.candidates.keys():
        return None
    return (yield from attack(room, probe, ranking, None))


def in_pairs(room: TextThreatModel, probe: Probe, turns: Sequence[Turn], steps: int) -> Search[Changes | None]:
    """Tries the first turn, then two a query, and keeps those that lower the answer's lead."""
    changes: Changes = {}
    waiting, lead = list(turns), probe.clean.lead
    for step in range(steps):
        if len(changes) == room.most:
            return (yield from greedy(room, probe, [(at, [new]) for at, new in waiting[: steps - step]], changes))
        taken: dict[int, str] = {}
        for at, new in waiting:
            if at not in taken and room.allows({**changes, **taken, at: new}):
                taken[at] = new
                if len(taken) == 2 or not step:
                    break
        if not taken:
            break
        waiting, trial = [turn for turn in waiting if turn not in taken.items()], {**changes, **taken}
        [reply] = yield from probe.ask([room.text.words.replace(trial)])
        if reply.flipped:
            return trial
        if reply.lead < lead:
            changes, lead = trial, reply.lead
    return None


def greedy(
    room: TextThreatModel, probe: Probe, steps: Iterable[Step], start: Changes, daring: bool = False
) -> Search[Changes | None]:
    """At each step keeps the candidate that most lowers the answer's lead, if any does; stops at the first flip.

    Once as many words have changed as may, a new change takes the place of the least useful. A `daring` search also
    keeps a change that does nothing, since a model that gives only labels shows no progress until it flips.
    """
    changes, gains = dict(start), dict.fromkeys(start, 0.0)
    lead = (yield from probe.ask([room.text.words.replace(start)]))[0].lead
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


def likeliest(room: TextThreatModel, support: Callable[[str], float]) -> Candidates:
    """The places and a few candidates for each, by how much support for the answer they seem to take away."""
    best = {at: sorted(words, key=support)[:_TRIES_A_WORD] for at, words in room.candidates.items()}
    places = sorted(best, key=lambda at: support(best[at][0]) - 2 * support(room.text.lower[at]))
    return {at: best[at] for at in places}


def first_tries(room: TextThreatModel, probe: Probe, likely: Candidates) -> Search[Changes | None]:
    """Changes as many words at once as may change, in a few ways, then improves on the best one word at a time."""
    start: Changes = {}
    lead = probe.clean.lead
    for nth in range(_TRIES_A_WORD):
        leap: Changes = {}
        for at, words in islice(likely.items(), min(room.most, _LONGEST_LEAP)):
            if room.allows(more := {**leap, at: words[nth % len(words)]}):
                leap = more
        [reply] = yield from probe.ask([room.text.words.replace(leap)])
        if reply.flipped:
            return leap
        if reply.lead < lead:
            start, lead = leap, reply.lead
    # A word's second candidate waits for a few other words' first, since the guess may be wrong about the word.
    turns = [(rank + _STRIDE * nth, at, new) for rank, at in enumerate(likely) for nth, new in enumerate(likely[at])]
    return (yield from greedy(room, probe, [(at, [new]) for _, at, new in sorted(turns)], start, daring=True))


def pare(room: TextThreatModel, probe: Probe, changes: Changes, tries: int | None = None) -> Search[Changes]:
    """Gives back, one by one, the changes that the flip does not need. The least likely go first."""
    for at in list(changes)[::-1][:tries]:
        fewer = {place: word for place, word in changes.items() if place != at}
        if room.allows(fewer) and (yield from probe.ask([room.text.words.replace(fewer)]))[0].flipped:
            changes = fewer
    return changes
