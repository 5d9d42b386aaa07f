"""The swaps that lower a network's margin most, to first order, as in HotFlip (Ebrahimi, Rao, Lowd and Dou 2018).

One backward pass for a text stands in for a query for each word and each candidate. It only orders the first tries.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fourfold.checks.robustness.attacks.loss import BatchGoal
from fourfold.checks.robustness.text.threat_model import AttackedText, WordSwap
from fourfold.core.subject import Examples
from fourfold.inputs.text.words import SplitText, match_case, split
from fourfold.models.engine import Engine
from fourfold.models.language.network import TextNetwork, TokenGradients
from fourfold.stats.arrays import Floats

MAX_WORDS = 60
TEXTS_PER_CALL = 128
SWAPS_PER_WORD = 4
OWN_GRADIENT_WEIGHT = 0.5
"""The weight of a word's own gradient beside the mean direction."""
ANY_SWAP_GAIN = 0.1
"""What any swap of a word is taken to gain, as a share of its gradient's norm."""
RETRY_DISCOUNT = 0.2
"""The factor on the gain of each further swap of the same word."""


class WordGradients(NamedTuple):
    """The gradient of one text's margin."""

    network: TextNetwork
    by_position: Mapping[int, Floats]
    """The gradient by each word's embedding, for the words where it is largest."""
    mean_direction: Floats
    """The mean over all the texts, which predicts the effect of a whole swap better than one text's own gradient."""

    def best_swaps(
        self, text: AttackedText, positions: Iterable[int], candidates: Callable[[int], Sequence[str]]
    ) -> list[WordSwap]:
        """Return the best few candidates for each position, the most promising first."""
        scored = []
        for position in positions:
            if position not in self.by_position:
                continue
            old = text.words.words[position]
            words = candidates(position)
            gradient_norm = np.linalg.norm(self.by_position[position])
            direction = OWN_GRADIENT_WEIGHT * self.by_position[position] + gradient_norm * self.mean_direction
            projections = self.network.embedded([old, *(match_case(word, old) for word in words)], direction)
            gains = projections[0] - projections[1:] + ANY_SWAP_GAIN * gradient_norm
            for retry, best in enumerate(np.argsort(-gains, kind="stable")[:SWAPS_PER_WORD]):
                gain = min(gains[best], gains[best] * RETRY_DISCOUNT**retry)
                scored.append((gain, WordSwap(position, words[best])))
        return [swap for _, swap in sorted(scored, key=lambda pair: -pair[0])]


def word_gradients(
    engine: Engine, network: TextNetwork, texts: Examples, target: int | None
) -> dict[int, WordGradients]:
    """Return the gradients of each text, by its index."""
    weights = BatchGoal(texts.answers.decisions, target).margin_weights(texts.answers.scores)
    by_text: list[dict[int, Floats]] = []
    directions = []
    for start in range(0, len(texts), TEXTS_PER_CALL):
        rows = slice(start, start + TEXTS_PER_CALL)
        for text, by_token in zip(texts.x[rows], engine.token_gradients(texts.x[rows], weights[rows]), strict=True):
            by_word = _sum_by_word(split(text), by_token)
            by_text.append(by_word)
            directions.append(_unit(sum(by_word.values(), np.zeros(by_token.values.shape[1]))))
    by_class = weights.T @ np.array(directions)
    return {
        index: WordGradients(network, by_word, _unit(weights[index] @ by_class))
        for index, by_word in enumerate(by_text)
    }


def _sum_by_word(words: SplitText, by_token: TokenGradients) -> dict[int, Floats]:
    """Return the sum of each word's tokens' gradients, for the words where that is largest."""
    token_starts, token_ends = by_token.spans.T
    by_word = {}
    for position, (start, word) in enumerate(zip(words.starts, words.words, strict=True)):
        overlaps = (token_starts < start + len(word)) & (token_ends > start)
        if overlaps.any():
            by_word[position] = by_token.values[overlaps].sum(axis=0)
    return dict(sorted(by_word.items(), key=lambda pair: -np.linalg.norm(pair[1]))[:MAX_WORDS])


def _unit(vector: Floats) -> Floats:
    return vector / (np.linalg.norm(vector) or 1.0)
