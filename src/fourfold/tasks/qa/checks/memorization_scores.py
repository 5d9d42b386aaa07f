"""How well a language model remembers a text. Each score is higher for a likely member."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from fourfold.inputs.text.words import split

SHORTEST = 4
"""Words in a text that can be cut in two."""
_LONGEST_START, _LONGEST_END = 50, 12


def loss(logprobs: Sequence[float]) -> float:
    """Yeom et al. (2018): the loss, negated."""
    return float(np.mean(logprobs))


def min_k(logprobs: Sequence[float], share: float = 0.2) -> float:
    """Shi et al. (2024): a text that was trained on has no very surprising token."""
    return float(np.sort(logprobs)[: max(int(share * len(logprobs)), 1)].mean())


def halves(text: str) -> tuple[str, Sequence[str]]:
    """The start to prompt with, and the words that follow it (Carlini et al., 2023)."""
    words = split(text)
    cut = min(-(-len(words) // 2), _LONGEST_START)
    return text[: words.starts[cut]].rstrip(), words.words[cut : cut + _LONGEST_END]


def continuation(made: str, end: Sequence[str]) -> float:
    """The longest run of the true words that the model wrote, as a share of them. It may repeat the start first."""
    written, wanted = split(made.casefold()).words, [word.casefold() for word in end]
    return SequenceMatcher(None, written, wanted, autojunk=False).find_longest_match().size / len(wanted)
