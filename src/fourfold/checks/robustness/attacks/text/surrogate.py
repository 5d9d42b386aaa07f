"""A surrogate that guesses, at no cost in queries, which words a black-box model relies on.

It is a ridge regression from the texts' word vectors and tone to the logits that the model has already given. It only
orders the first tries.
"""

import numpy as np

from fourfold.checks.confirm import Goal
from fourfold.checks.robustness.attacks.loss import as_logits
from fourfold.checks.robustness.attacks.text.scorer import MIN_PROBABILITY
from fourfold.core.subject import Examples
from fourfold.inputs.text import lexicon, vectors
from fourfold.inputs.text.words import split
from fourfold.stats.arrays import Floats

MAX_TRAINING_TEXTS = 2000
MAX_WORDS = 200
RIDGE_PENALTY = 0.5
TONE_WEIGHT = 15.0


class RidgeSurrogate:
    def __init__(self, examples: Examples) -> None:
        x = np.array([_text_features(text) for text in examples.x])
        x -= x.mean(axis=0)
        logits = as_logits(examples.answers, MIN_PROBABILITY).scores
        y = logits - logits.mean(axis=1, keepdims=True)
        self._weights = np.linalg.solve(x.T @ x + RIDGE_PENALTY * np.eye(x.shape[1]), x.T @ (y - y.mean(axis=0)))

    def support(self, word: str, goal: Goal) -> float:
        """Return how much a word speaks for the clean text's class and against any target. Any string has a value."""
        weights = self._weights[:, goal.decision]
        if goal.target is not None:
            weights = weights - self._weights[:, goal.target]
        return float(_word_features(word) @ weights)


def _word_features(word: str) -> Floats:
    return np.append(vectors.vector(word), TONE_WEIGHT * (lexicon.sentiment(word) or 0.0))


def _text_features(text: str) -> Floats:
    # The empty word gives a text with no words a vector of the right size.
    total: Floats = np.sum([_word_features(word) for word in ("", *split(text.lower()).words[:MAX_WORDS])], axis=0)
    return total / (np.linalg.norm(total) or 1.0)
