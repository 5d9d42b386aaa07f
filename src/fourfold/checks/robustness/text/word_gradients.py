"""Which changes should most lower a network's answer, to first order? As in HotFlip (Ebrahimi, Rao, Lowd and Dou 2018).

One backward pass a text stands in for a query a word and a query a candidate. It only orders the first tries.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.text.search import Turn
from fourfold.checks.robustness.text.text import Text
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import Words, match_case, split
from fourfold.models.engine import Engine
from fourfold.models.language.network import Slopes, TextNetwork
from fourfold.stats.arrays import Floats, Ints

_MAX_WORDS, _AT_ONCE, _TRIES_A_WORD = 60, 128, 4
_OWN, _ANY_CHANGE, _AGAIN = 0.5, 0.1, 0.2
"""The weight of a word's own slope beside the shared one; what any change of it is worth; and a further try at it."""


class Pull(NamedTuple):
    network: TextNetwork
    slopes: Mapping[int, Floats]
    """Of the answer's lead, by each word's embedding. The steepest words only."""
    shared: Floats
    """The mean direction over all the texts, which foretells a whole change of word better than one text's own."""

    def turns(self, text: Text, places: Iterable[int], candidates: Callable[[int], Sequence[str]]) -> list[Turn]:
        """The best few candidates for each place, the most promising first."""
        scored = []
        for at in (at for at in places if at in self.slopes):
            old, words, steepness = text.words.words[at], candidates(at), np.linalg.norm(self.slopes[at])
            way = _OWN * self.slopes[at] + steepness * self.shared
            along = self.network.embedded([old, *(match_case(new, old) for new in words)], way)
            gains = along[0] - along[1:] + _ANY_CHANGE * steepness
            for nth, best in enumerate(np.argsort(-gains, kind="stable")[:_TRIES_A_WORD]):
                scored.append((min(gains[best], gains[best] * _AGAIN**nth), at, words[best]))
        return [(at, new) for _, at, new in sorted(scored, key=lambda each: -each[0])]


def pulls(engine: Engine, network: TextNetwork, sampled: Examples, rows: Ints) -> dict[int, Pull]:
    """For these of the sampled texts."""
    scores, own = sampled.answers.scores, np.eye(sampled.answers.scores.shape[1])[sampled.answers.decisions]
    leads = own - np.eye(own.shape[1])[np.where(own, -np.inf, scores).argmax(axis=1)]
    by_word, wholes = {}, []
    for start in range(0, len(rows), _AT_ONCE):
        part = rows[start : start + _AT_ONCE]
        for at, found in zip(part.tolist(), engine.token_slopes(sampled.x[part], leads[part]), strict=True):
            by_word[at] = _by_word(split(sampled.x[at]), found)
            wholes.append(_unit(sum(by_word[at].values(), np.zeros(found.values.shape[1]))))
    by_class = leads[rows].T @ np.array(wholes)
    return {at: Pull(network, slopes, _unit(leads[at] @ by_class)) for at, slopes in by_word.items()}


def _by_word(words: Words, slopes: Slopes) -> dict[int, Floats]:
    starts, ends = slopes.spans.T
    summed = {
        at: slopes.values[inside].sum(axis=0)
        for at, (start, word) in enumerate(zip(words.starts, words.words, strict=True))
        if (inside := (starts < start + len(word)) & (ends > start)).any()
    }
    return dict(sorted(summed.items(), key=lambda pair: -np.linalg.norm(pair[1]))[:_MAX_WORDS])


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1.0)
