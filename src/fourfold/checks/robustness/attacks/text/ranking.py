"""Word importance rankings. Each asks the model, and returns a score for every position that can change."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from fourfold.checks.robustness.attacks.text.scorer import TextScorer
from fourfold.checks.robustness.text.threat_model import WordCandidates
from fourfold.inputs.text.words import SplitText
from fourfold.models.engine import Search
from fourfold.stats.arrays import Floats

WordRanking = Callable[[TextScorer, WordCandidates], Search[Floats]]
RankingName = Literal["unknown", "head", "tail", "combined"]
UNKNOWN = "[UNK]"


def by_deletion(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    texts = (scorer.text.words.without([position]) for position in candidates)
    return (yield from _confidence_drops(scorer, texts))


def by_unknown(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    texts = (scorer.text.edited({position: UNKNOWN}) for position in candidates)
    return (yield from _confidence_drops(scorer, texts))


def by_weighted_saliency(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    """Return the softmax of the drops under an unknown token, times the drop under each word's best synonym."""
    saliency = np.exp((yield from by_unknown(scorer, candidates)))
    texts = (scorer.text.edited({position: word}) for position, words in candidates.items() for word in words)
    starts = np.cumsum([0, *map(len, candidates.values())])[:-1]
    best_drops = np.maximum.reduceat((yield from _confidence_drops(scorer, texts)), starts)
    return np.asarray(saliency / saliency.sum() * best_drops)


def by_head(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    """Return DeepWordBug's temporal head score: what a word adds to the words before it."""
    spans = [(0, stop) for position in candidates for stop in (position + 1, position)]
    return (yield from _added_confidence(scorer, spans))


def by_tail(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    """Return DeepWordBug's temporal tail score: what a word adds to the words after it."""
    spans = [(start, len(scorer.text)) for position in candidates for start in (position, position + 1)]
    return (yield from _added_confidence(scorer, spans))


def by_head_and_tail(scorer: TextScorer, candidates: WordCandidates) -> Search[Floats]:
    return (yield from by_head(scorer, candidates)) + (yield from by_tail(scorer, candidates))


RANKINGS: dict[RankingName, WordRanking] = {
    "unknown": by_unknown,
    "head": by_head,
    "tail": by_tail,
    "combined": by_head_and_tail,
}


def _confidence_drops(scorer: TextScorer, texts: Iterable[str]) -> Search[Floats]:
    scores = yield from scorer.score(texts)
    return np.array([scorer.clean.confidence - score.confidence for score in scores])


def _added_confidence(scorer: TextScorer, spans: Sequence[tuple[int, int]]) -> Search[Floats]:
    """Return what each word adds. The spans come in pairs: one with the word, then one without."""
    whole = scorer.text.words
    texts = (SplitText(whole.words[start:stop], whole.gaps[start : stop + 1]).text.strip() for start, stop in spans)
    drops = yield from _confidence_drops(scorer, texts)
    return np.asarray(drops[1::2] - drops[::2])
