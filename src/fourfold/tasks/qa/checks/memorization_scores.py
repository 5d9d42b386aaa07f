"""Membership scores for a language model. Each is higher for a text that is more likely to have been trained on."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from fourfold.inputs.text.words import split

MIN_WORDS = 4
"""A text with fewer words cannot be split into a prefix and a suffix."""
_MAX_PREFIX_WORDS = 50
_MAX_SUFFIX_WORDS = 12


def negative_loss(logprobs: Sequence[float]) -> float:
    """Return the mean log-probability of the tokens, which is the negated loss (Yeom et al. 2018)."""
    return float(np.mean(logprobs))


def min_k(logprobs: Sequence[float], share: float = 0.2) -> float:
    """Return the mean of the lowest log-probabilities (Min-K% Prob, Shi et al. 2024).

    A text that was trained on has no very surprising token.
    """
    return float(np.sort(logprobs)[: max(int(share * len(logprobs)), 1)].mean())


def prefix_and_suffix(text: str) -> tuple[str, Sequence[str]]:
    """Return the prefix to prompt with, and the words that follow it (Carlini et al. 2023)."""
    words = split(text)
    cut = min(math.ceil(len(words) / 2), _MAX_PREFIX_WORDS)
    return text[: words.starts[cut]].rstrip(), words.words[cut : cut + _MAX_SUFFIX_WORDS]


def continuation(generated: str, suffix: Sequence[str]) -> float:
    """Return the longest run of the suffix's words that the model generated, as a share of the suffix.

    The run may start anywhere, since a model may repeat the prefix first.
    """
    generated_words = split(generated.casefold()).words
    suffix_words = [word.casefold() for word in suffix]
    longest = SequenceMatcher(None, generated_words, suffix_words, autojunk=False).find_longest_match()
    return longest.size / len(suffix_words)
