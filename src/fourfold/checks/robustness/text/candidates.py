"""What a word can become: a typo, or a synonym."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from fourfold.inputs.text import lexicon, vectors, wordnet
from fourfold.inputs.text.lexicon import WordClass

Typo = Callable[[str, Sequence[int], np.random.Generator], Iterator[str]]
"""Gives the word with one edit at each of these places in turn."""
_PAPER_COSINE, _NOUN_COSINE = 0.5, 0.65
_STEM = 4


def swap(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in places if at + 1 in places)


def delete(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:at] + word[at + 1 :] for at in places)


def substitute(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:at] + _letter(word, rng) + word[at + 1 :] for at in places)


def insert(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:at] + _letter(word, rng) + word[at:] for at in places)


def space(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (f"{word[:at]} {word[at:]}" for at in places if at)


def look_alike(word: str, places: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    signs = _look_alikes()
    return (word[:at] + _one(signs[word[at]], rng) + word[at + 1 :] for at in places if word[at] in signs)


@cache
def _look_alikes() -> dict[str, str]:
    return dict(line.split() for line in lexicon.lines("look_alikes"))


def _letter(word: str, rng: np.random.Generator) -> str:
    """A word in another script gets a letter of its own."""
    return _one(ascii_lowercase if word.isascii() else word, rng)


def _one(letters: str, rng: np.random.Generator) -> str:
    return letters[rng.integers(len(letters))]


class Synonyms(NamedTuple):
    loose: Callable[[str], Sequence[str]]
    """Of a word as it stands, as the paper takes them."""
    close: Callable[[str, WordClass], Sequence[str]]
    """Of a lemma: only those likely to mean the same."""
    resource: str
    """For the report."""


def neighbours(count: int, stand_in_for: str) -> Synonyms:
    """Vectors also put a noun near its kin (dog and pet), and any word near those that begin like it."""

    def close(base: str, kind: WordClass) -> list[str]:
        near = vectors.neighbours(base, 50, _NOUN_COSINE if kind == "NOUN" else _PAPER_COSINE)
        alike = lexicon.like_adjectives(base) if kind == "ADJ" else []
        return [word for word in [*near, *alike] if word[:_STEM] != base[:_STEM] and word[:3] != base][:count]

    return Synonyms(
        lambda word: vectors.neighbours(word, count, _PAPER_COSINE),
        close,
        f"WordLlama's vectors stand in for {stand_in_for}",
    )


WORDNET = Synonyms(
    lambda word: wordnet.load().synonyms(word),
    lambda base, kind: wordnet.load().close_synonyms(base, kind),
    "synonyms come from WordNet, as in the paper; its swaps of names are left out",
)
WORDNET_STAND_IN = neighbours(50, stand_in_for=f"WordNet, which is not installed; to use it, {wordnet.HOW_TO_GET}")
