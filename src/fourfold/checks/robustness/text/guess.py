"""Which words a model leans on, guessed at no cost from the answers that it has already given.

A ridge regression from the texts' word vectors and tone to the model's scores. It only orders the first tries.
"""

import numpy as np

from fourfold.checks.robustness.text.probe import log_scores
from fourfold.core.subject import Examples
from fourfold.inputs.text import lexicon, vectors
from fourfold.inputs.text.words import split
from fourfold.stats.arrays import Floats

MAX_TEXTS = 2000
_FIRST_WORDS, _RIDGE, _TONE = 200, 0.5, 15.0


class Guess:
    def __init__(self, examples: Examples) -> None:
        x = np.array([_features(text) for text in examples.x])
        logs = log_scores(examples.answers)
        x, y = x - x.mean(axis=0), logs - logs.mean(axis=1, keepdims=True)
        self._weights = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ (y - y.mean(axis=0)))

    def support(self, word: str, decision: int) -> float:
        """How much a word speaks for a class. Any string has a value."""
        return float(_vector(word) @ self._weights[:, decision])


def _vector(word: str) -> Floats:
    return np.append(vectors.vector(word), _TONE * (lexicon.tone(word) or 0.0))


def _features(text: str) -> Floats:
    total: Floats = np.sum([_vector(word) for word in ("", *split(text.lower()).words[:_FIRST_WORDS])], axis=0)
    return total / (np.linalg.norm(total) or 1.0)
