"""Which words to change first. A ranking asks the model, and scores each place that can change."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from fourfold.checks.robustness.text.probe import Probe
from fourfold.inputs.text.words import Words
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

Candidates = Mapping[int, Sequence[str]]
Ranking = Callable[[Probe, Candidates], Search[Floats]]
RankingName = Literal["unknown", "head", "tail", "combined"]
UNKNOWN = "[UNK]"


def by_deletion(probe: Probe, candidates: Candidates) -> Search[Floats]:
    return (yield from _drops(probe, (probe.text.words.without([at]) for at in candidates)))


def by_unknown(probe: Probe, candidates: Candidates) -> Search[Floats]:
    return (yield from _drops(probe, (probe.text.words.replace({at: UNKNOWN}) for at in candidates)))


def by_weighted_saliency(probe: Probe, candidates: Candidates) -> Search[Floats]:
    """The softmax of the drops under an unknown token, times the drop under each word's best synonym."""
    saliency = np.exp((yield from by_unknown(probe, candidates)))
    swaps = (probe.text.words.replace({at: new}) for at, each in candidates.items() for new in each)
    firsts = np.cumsum([0, *map(len, candidates.values())])[:-1]
    best = np.maximum.reduceat((yield from _drops(probe, swaps)), firsts)
    return np.asarray(saliency / saliency.sum() * best)


def by_head(probe: Probe, candidates: Candidates) -> Search[Floats]:
    """What a word adds to the words before it."""
    spans = [(0, at + more) for at in candidates for more in (1, 0)]
    return (yield from _added(probe, spans))


def by_tail(probe: Probe, candidates: Candidates) -> Search[Floats]:
    """What a word adds to the words after it."""
    spans = [(at + fewer, len(probe.text)) for at in candidates for fewer in (0, 1)]
    return (yield from _added(probe, spans))


def by_head_and_tail(probe: Probe, candidates: Candidates) -> Search[Floats]:
    return (yield from by_head(probe, candidates)) + (yield from by_tail(probe, candidates))


RANKINGS: dict[RankingName, Ranking] = {
    "unknown": by_unknown,
    "head": by_head,
    "tail": by_tail,
    "combined": by_head_and_tail,
}


def _drops(probe: Probe, texts: Iterable[str]) -> Search[Floats]:
    """In the probability of the model's answer."""
    return np.array([probe.clean.chance - reply.chance for reply in (yield from probe.ask(texts))])


def _added(probe: Probe, spans: Sequence[tuple[int, int]]) -> Search[Floats]:
    """`spans` come in pairs: with the word, then without."""
    words, gaps = probe.text.words.words, probe.text.words.gaps
    drops = yield from _drops(probe, (Words(words[a:b], gaps[a : b + 1]).text.strip() for a, b in spans))
    return np.asarray(drops[1::2] - drops[::2])
