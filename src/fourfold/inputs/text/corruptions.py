"""Accidental corruptions of text. Each function takes a text, a level from 0 to 1 and a random generator.

Level 0 changes nothing. The same numbers are drawn at every level, so a higher level makes all the changes of a lower
one, and more.
"""

import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from fourfold.inputs.text.resources import bundled
from fourfold.inputs.text.words import split

TextCorruption = Callable[[str, float, np.random.Generator], str]
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_ADJACENT = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
NEIGHBOURS = {
    key: "".join(
        _KEYBOARD[row + down][column + right]
        for down, right in _ADJACENT
        if 0 <= row + down < len(_KEYBOARD) and 0 <= column + right < len(_KEYBOARD[row + down])
    )
    for row, keys in enumerate(_KEYBOARD)
    for column, key in enumerate(keys)
}
"""The letters that touch each letter on a QWERTY keyboard."""


def typos(text: str, level: float, rng: np.random.Generator) -> str:
    """Replace one letter of each word by a neighbouring key, with probability `level`."""

    def mistype(word: str, letter_draw: float, key_draw: float) -> str:
        positions = [index for index, letter in enumerate(word) if letter.lower() in NEIGHBOURS]
        if not positions:
            return word
        index = positions[int(letter_draw * len(positions))]
        keys = NEIGHBOURS[word[index].lower()]
        key = keys[int(key_draw * len(keys))]
        return word[:index] + (key.upper() if word[index].isupper() else key) + word[index + 1 :]

    return _change_words(text, level, rng, mistype)


def misspellings(text: str, level: float, rng: np.random.Generator) -> str:
    """Replace each English word that has known misspellings by one of them, with probability `level`."""
    known = known_misspellings()

    def misspell(word: str, draw: float, _: float) -> str:
        wrong = known.get(word.lower())
        return wrong[int(draw * len(wrong))] if wrong else word

    return _change_words(text, level, rng, misspell, keep_case=True)


def case(text: str, level: float, rng: np.random.Generator) -> str:
    """Put each word in lower case, or in capitals if it is in lower case already, with probability `level`."""
    return _change_words(text, level, rng, lambda word, *_: word.upper() if word.islower() else word.lower())


def punctuation(text: str, level: float, rng: np.random.Generator) -> str:
    """Drop each punctuation mark with probability `level`. A mark that alone separates two words leaves a space."""
    positions = sorted(index for mark in set(text) if _is_mark(mark) for index in _mark_positions(text, mark))
    characters = list(text)
    for index, draw in zip(positions, rng.random(len(positions)), strict=True):
        if draw < level:
            separates = 0 < index < len(text) - 1 and not text[index - 1].isspace() and text[index + 1].isalnum()
            characters[index] = " " if separates and text[index] not in "'’" else ""
    return "".join(characters)


def _is_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


def _mark_positions(text: str, mark: str) -> list[int]:
    """Return where the mark occurs, except between digits, where dropping it would change a number."""
    positions = []
    index = text.find(mark)
    while index >= 0:
        if not (index and text[index - 1].isdigit() and text[index + 1 : index + 2].isdigit()):
            positions.append(index)
        index = text.find(mark, index + 1)
    return positions


def _change_words(
    text: str,
    level: float,
    rng: np.random.Generator,
    change: Callable[[str, float, float], str],
    keep_case: bool = False,
) -> str:
    """Apply `change` to each word with probability `level`. It is given the word and two uniform draws."""
    words = split(text)
    draws = enumerate(rng.random((len(words), 3)).tolist())
    changes = {
        index: change(words.words[index], *further_draws) for index, (draw, *further_draws) in draws if draw < level
    }
    return words.replace(changes, keep_case)


def dictionary_path() -> Path:
    """Return the path of codespell's dictionary.

    The dictionary is under CC BY-SA and codespell's code under the GPL, so the file is only read and nothing is
    imported.
    """
    return bundled("codespell_lib", "data", "dictionary.txt")


@cache
def known_misspellings() -> dict[str, list[str]]:
    """Return each word's misspellings, from lines such as "recieve->receive". Ambiguous ones are left out."""
    known: dict[str, list[str]] = {}
    for line in dictionary_path().read_text(encoding="utf-8").lower().splitlines():
        wrong, _, right = line.partition("->")
        if wrong.isalpha() and right.isalpha() and wrong != right:
            known.setdefault(right, []).append(wrong)
    return known
