"""One search's line to the model."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.text.text import Text
from fourfold.models.engine import Search
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, as_objects

_AT_ONCE = 32
"""So that a long text's thousands of variants are never all in memory."""


class Reply(NamedTuple):
    lead: float
    """Of the clean answer over its nearest rival, in log odds: a sure model's probability hardly moves."""
    chance: float
    """Of the clean answer."""
    flipped: bool


def log_scores(answers: Predictions) -> Floats:
    return answers.scores if answers.output == "logit" else np.log(np.maximum(answers.scores, 1e-12))


class Probe:
    """Asks about variants of a text, and about none twice."""

    def __init__(self, text: Text, clean: Predictions) -> None:
        self.text, self._decision = text, int(clean.decisions[0])
        [self.clean] = self._read(clean)
        self._known = {_key(text.words.text): self.clean}

    def ask(self, texts: Iterable[str]) -> Search[list[Reply]]:
        replies, waiting = [], iter(texts)
        while part := [(_key(text), text) for text in islice(waiting, _AT_ONCE)]:
            if new := {key: text for key, text in part if key not in self._known}:
                self._known.update(zip(new, self._read((yield as_objects(new.values()))), strict=True))
            replies += [self._known[key] for key, _ in part]
        return replies

    def _read(self, answers: Predictions) -> list[Reply]:
        logs, own = log_scores(answers), self._decision
        leads = logs[:, own] - np.delete(logs, own, axis=1).max(axis=1)
        columns = leads, answers.probabilities[:, own], answers.decisions != own
        return list(map(Reply, *(column.tolist() for column in columns)))


def _key(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
