"""What a word can become: a typo, or a synonym."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from fourfold.inputs.text import lexicon, vectors, wordnet
from fourfold.inputs.text.lexicon import WordClass

Typo = Callable[[str, Sequence[int], np.random.Generator], Iterator[str]]
"""A function that yields the word with one edit at each of the given letters in turn."""
MIN_COSINE = 0.5
"""TextFooler's bound on the similarity of a word and its synonym."""
MIN_NOUN_COSINE = 0.65
STEM_LENGTH = 4


def swap_letters(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in positions if i + 1 in positions)


def delete_letter(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:i] + word[i + 1 :] for i in positions)


def substitute_letter(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:i] + _random_letter(word, rng) + word[i + 1 :] for i in positions)


def insert_letter(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (word[:i] + _random_letter(word, rng) + word[i:] for i in positions)


def insert_space(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    return (f"{word[:i]} {word[i:]}" for i in positions if i)


def homoglyph(word: str, positions: Sequence[int], rng: np.random.Generator) -> Iterator[str]:
    """Yield the word with a letter replaced by a sign that looks like it."""
    signs = _homoglyphs()
    return (word[:i] + _choose(signs[word[i]], rng) + word[i + 1 :] for i in positions if word[i] in signs)


@cache
def _homoglyphs() -> dict[str, str]:
    return dict(line.split() for line in lexicon.lines("look_alikes"))


def _random_letter(word: str, rng: np.random.Generator) -> str:
    """Return an ASCII letter or, for a word in another script, one of its own."""
    return _choose(ascii_lowercase if word.isascii() else word, rng)


def _choose(letters: str, rng: np.random.Generator) -> str:
    return letters[rng.integers(len(letters))]


class Synonyms(NamedTuple):
    """A source of synonyms."""

    loose: Callable[[str], Sequence[str]]
    """The synonyms of a word as it stands, as the paper takes them."""
    close: Callable[[str, WordClass], Sequence[str]]
    """Only the synonyms of a lemma that are likely to mean the same."""
    resource: str
    """Where they come from, for the report."""


def embedding_neighbours(count: int, stand_in_for: str) -> Synonyms:
    """Return a word's nearest neighbours among word vectors as its synonyms."""

    def close(lemma: str, word_class: WordClass) -> list[str]:
        # Vectors also put a noun near its kin (dog and pet), and any word near those that begin like it.
        neighbours = vectors.neighbours(lemma, 50, MIN_NOUN_COSINE if word_class == "NOUN" else MIN_COSINE)
        adjectives = lexicon.adjective_synonyms(lemma) if word_class == "ADJ" else []
        return [
            word
            for word in [*neighbours, *adjectives]
            if word[:STEM_LENGTH] != lemma[:STEM_LENGTH] and word[:3] != lemma
        ][:count]

    return Synonyms(
        lambda word: vectors.neighbours(word, count, MIN_COSINE),
        close,
        f"WordLlama's vectors stand in for {stand_in_for}",
    )


WORDNET = Synonyms(
    lambda word: wordnet.load().synonyms(word),
    lambda lemma, word_class: wordnet.load().close_synonyms(lemma, word_class),
    "synonyms come from WordNet, as in the paper; its swaps of names are left out",
)
WORDNET_STAND_IN = embedding_neighbours(
    50, stand_in_for=f"WordNet, which is not installed; to use it, {wordnet.HOW_TO_GET}"
)
