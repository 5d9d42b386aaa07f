"""How texts decay by accident. Each function takes a text, a level from 0 to 1 and a generator.

Level 0 changes nothing. Each draws the same numbers at every level, so a higher level is a lower one and more.
"""

import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from fourfold.inputs.text.resources import bundled
from fourfold.inputs.text.words import split

Damage = Callable[[str, float, np.random.Generator], str]
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_TOUCHING = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
NEIGHBOURS = {
    key: "".join(
        _KEYBOARD[row + down][place + right]
        for down, right in _TOUCHING
        if 0 <= row + down < len(_KEYBOARD) and 0 <= place + right < len(_KEYBOARD[row + down])
    )
    for row, keys in enumerate(_KEYBOARD)
    for place, key in enumerate(keys)
}
"""The letters that touch each letter on a QWERTY keyboard."""


def typos(text: str, level: float, rng: np.random.Generator) -> str:
    """With this chance, a word has one of its letters replaced by that of a neighbouring key."""

    def slip(word: str, where: float, which: float) -> str:
        if not (places := [at for at, letter in enumerate(word) if letter.lower() in NEIGHBOURS]):
            return word
        at = places[int(where * len(places))]
        keys = NEIGHBOURS[word[at].lower()]
        key = keys[int(which * len(keys))]
        return word[:at] + (key.upper() if word[at].isupper() else key) + word[at + 1 :]

    return _by_word(text, level, rng, slip)


def misspellings(text: str, level: float, rng: np.random.Generator) -> str:
    """With this chance, an English word that people are known to misspell is misspelled in one of their ways."""
    known = known_misspellings()

    def misspell(word: str, which: float, _: float) -> str:
        wrong = known.get(word.lower())
        return wrong[int(which * len(wrong))] if wrong else word

    return _by_word(text, level, rng, misspell, keep_case=True)


def case(text: str, level: float, rng: np.random.Generator) -> str:
    """With this chance, a word loses its capitals, or if it has none is written all in capitals."""
    return _by_word(text, level, rng, lambda word, *_: word.upper() if word.islower() else word.lower())


def punctuation(text: str, level: float, rng: np.random.Generator) -> str:
    """With this chance, a punctuation mark is left out. One that alone parts two words leaves a space."""
    marks = sorted(at for mark in set(text) if _is_mark(mark) for at in _places(text, mark))
    letters = list(text)
    for at, chance in zip(marks, rng.random(len(marks)), strict=True):
        if chance < level:
            between = 0 < at < len(text) - 1 and not text[at - 1].isspace() and text[at + 1].isalnum()
            letters[at] = " " if between and text[at] not in "'’" else ""
    return "".join(letters)


def _is_mark(sign: str) -> bool:
    return unicodedata.category(sign).startswith("P")


def _places(text: str, mark: str) -> list[int]:
    """A mark between digits is part of a number, which would change without it."""
    places, at = [], -1
    while (at := text.find(mark, at + 1)) >= 0:
        if not (at and text[at - 1].isdigit() and text[at + 1 : at + 2].isdigit()):
            places.append(at)
    return places


def _by_word(
    text: str,
    level: float,
    rng: np.random.Generator,
    change: Callable[[str, float, float], str],
    keep_case: bool = False,
) -> str:
    words = split(text)
    draws = enumerate(rng.random((len(words), 3)).tolist())
    changes = {at: change(words.words[at], *rest) for at, (chance, *rest) in draws if chance < level}
    return words.replace(changes, keep_case)


def dictionary_path() -> Path:
    """codespell's dictionary is under CC BY-SA and its code under the GPL, so it is only found and read."""
    return bundled("codespell_lib", "data", "dictionary.txt")


@cache
def known_misspellings() -> dict[str, list[str]]:
    """By the right spelling, from lines such as "recieve->receive". Those with several corrections are left out."""
    known: dict[str, list[str]] = {}
    for line in dictionary_path().read_text(encoding="utf-8").lower().splitlines():
        wrong, _, right = line.partition("->")
        if wrong.isalpha() and right.isalpha() and wrong != right:
            known.setdefault(right, []).append(wrong)
    return known
