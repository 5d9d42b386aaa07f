"""Scoring the variants of one text against the attacker's goal."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.loss import as_logits
from fourfold.checks.robustness.text.threat_model import AttackedText, Edits
from fourfold.models.engine import Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import as_objects

MIN_PROBABILITY = 1e-12
TEXTS_PER_REQUEST = 32
"""It is small, so that a long text's thousands of variants are never all in memory."""


class VariantScore(NamedTuple):
    """How near one variant is to the goal. An attack lowers both numbers."""

    margin: float
    """It is in log odds, because a confident model's probability hardly moves."""
    confidence: float
    """The probability of the clean text's class, or in a targeted attack minus the target's."""
    succeeded: bool


class TextScorer:
    """It asks the model about variants of a text, and about none twice."""

    def __init__(self, text: AttackedText, goal: Goal, clean: Predictions) -> None:
        self.text = text
        self._goal = goal
        [self.clean] = self._read(clean)
        self._cache = {_digest(text.words.text): self.clean}

    def score(self, texts: Iterable[str]) -> Search[list[VariantScore]]:
        scores = []
        waiting = iter(texts)
        while chunk := [(_digest(text), text) for text in islice(waiting, TEXTS_PER_REQUEST)]:
            if new := {digest: text for digest, text in chunk if digest not in self._cache}:
                predictions = yield as_objects(new.values())
                self._cache.update(zip(new, self._read(predictions), strict=True))
            scores += [self._cache[digest] for digest, _ in chunk]
        return scores

    def score_edits(self, edits: Edits) -> Search[VariantScore]:
        [score] = yield from self.score([self.text.edited(edits)])
        return score

    def _read(self, predictions: Predictions) -> list[VariantScore]:
        goal = self._goal
        margins = goal.margin(as_logits(predictions, MIN_PROBABILITY))
        probabilities = predictions.probabilities
        confidences = probabilities[:, goal.decision] if goal.target is None else -probabilities[:, goal.target]
        return list(map(VariantScore, margins.tolist(), confidences.tolist(), goal.met(predictions).tolist()))


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
