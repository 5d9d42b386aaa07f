"""Finds each word of a reference in an answer, however it is spaced, inflected, respelled or abbreviated."""

import re
from collections.abc import Collection
from functools import lru_cache

from fourfold.tasks.qa.grading.quantities import is_same_number
from fourfold.tasks.qa.grading.tokens import Token, Tokens, word_set

_MAX_SEARCHED = 20
"""In a longer reference, near spellings are not looked for: that takes its length times the answer's."""
_MIN_ROOT = 4
_MIN_RESPELLED = 6
_MIN_RESPELLED_WORD = 8
_MIN_TRANSLITERATED = 7
_SOUNDS = {
    "ph": "f",
    "dh": "d",
    "kh": "k",
    "^[gq]": "k",
    "ck|c|q": "k",
    "z": "s",
    "(?<=.)[aeiouy]+(?=.)": "a",
    "y$": "i",
}
Occurrences = dict[int, list[int]]
"""The indices in the answer of each reference token that it holds, by the token's index in the reference."""


def locate(reference: Tokens, answer: Tokens, denied: Collection[int] = ()) -> Occurrences:
    """Return where the answer holds each of the reference's tokens, skipping the `denied` indices."""
    if len(reference) > _MAX_SEARCHED:
        return _locate_exactly(reference, answer, denied)
    occurrences: Occurrences = {}
    for index, token in enumerate(answer):
        if index in denied:
            continue
        pair = token.word + answer[index + 1].word if index + 1 < len(answer) and answer[index + 1].is_joined else None
        for ref_index, expected in enumerate(reference):
            # One word may be written as two on either side, as "ice cream" and "icecream" are.
            if _is_same(expected, token) or (expected.kind == "word" and pair and _is_written_as(expected.word, pair)):
                occurrences.setdefault(ref_index, []).append(index)
            elif (
                ref_index
                and token.kind == "word"
                and _is_written_as(token.word, reference[ref_index - 1].word + expected.word)
            ):
                occurrences.setdefault(ref_index - 1, []).append(index)
                occurrences.setdefault(ref_index, []).append(index)
    return _locate_acronym(reference, answer, denied) or occurrences


def _locate_exactly(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Occurrences:
    by_key: dict[str, list[int]] = {}
    for index, token in enumerate(answer):
        if index not in denied:
            by_key.setdefault(token.key, []).append(index)
    return {ref_index: by_key[token.key] for ref_index, token in enumerate(reference) if token.key in by_key}


def _is_written_as(word: str, joined: str) -> bool:
    return word.removesuffix("s") == joined.removesuffix("s")


def _is_same(expected: Token, token: Token) -> bool:
    if expected.written == "A" and token.written == "a":
        return False
    if expected.key == token.key:
        return token.kind != "footnote" or expected.kind == "footnote"
    if "number" in (expected.kind, token.kind):
        return expected.kind == token.kind and is_same_number(expected, token)
    if expected.word == token.word:
        return True
    if expected.kind != "word" or token.kind != "word":
        return False
    if _has_run_on(expected, token):
        return True
    if len(expected.word) < _MIN_ROOT or not token.word.isalpha():
        return False
    is_name = expected.is_capital and token.is_capital
    if is_name and _sounds_alike(expected.word, token.word):
        return True
    if expected.word[0] != token.word[0]:
        return False
    shorter, longer = sorted(map(len, (expected.word, token.word)))
    may_be_respelled = is_name or _MIN_RESPELLED_WORD <= shorter < longer
    return _is_derived(expected.word, token.word) or (may_be_respelled and _is_respelled(expected.word, token.word))


def _has_run_on(expected: Token, token: Token) -> bool:
    """Return whether the word has run into a neighbour or a footnote, as words do when their markup is removed."""
    before, word, after = token.word.partition(expected.word)
    if not word or not expected.word.isalpha() or len(word) < (3 if expected.is_capital else 4):
        return False
    if after.isdigit():
        return not before and expected.written.isupper()
    is_verb = len(after) > 4 and after.endswith(("ed", "ly"))
    if before and before not in word_set("run_on"):
        return False
    return not after or after == "in" or after in word_set("run_on") or is_verb


def _common_prefix_length(word: str, other: str) -> int:
    pairs = list(zip(word, other, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _is_derived(word: str, other: str) -> bool:
    """Return whether the two have one root, as Canada and Canadian do, and Niger and Nigeria do not."""
    endings = word_set("endings") | {""}
    shared = _common_prefix_length(word, other)
    for root in range(_MIN_ROOT, shared + 1):
        rests = {word[root:].removesuffix("s"), other[root:].removesuffix("s")}
        if rests <= endings and rests not in ({"", "ia"}, {"", "a"}, {"", "e"}):
            return True
    return False


def _is_respelled(name: str, other: str) -> bool:
    """Return whether two long names differ by one letter, which Austria and Australia do not."""
    if min(len(name), len(other)) < _MIN_RESPELLED:
        return False
    start = _common_prefix_length(name, other)
    if len(name) == len(other):
        return start < len(name) - 3 and name[start + 1 :] == other[start + 1 :]
    short, long = sorted((name, other), key=len)
    return short[start:] == long[start + 1 :]


def _sounds_alike(name: str, other: str) -> bool:
    """Return whether two long names may be one name's transliterations, as Muhammad and Mohammed are."""
    return min(len(name), len(other)) >= _MIN_TRANSLITERATED and _sound(name) == _sound(other)


@lru_cache(maxsize=4096)
def _sound(name: str) -> str:
    for letters, sound in _SOUNDS.items():
        name = re.sub(letters, sound, name)
    return re.sub(r"(.)\1", r"\1", name)


def _locate_acronym(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Occurrences:
    """Return the occurrences of a reference that the answer abbreviates, or of an acronym that it spells out."""
    names = [token for token in reference if not token.among("function")]
    if len(names) > 2 and all(token.is_capital for token in names):
        initials = "".join(token.written[0] for token in names)
        indices = [index for index, token in enumerate(answer) if token.written == initials and index not in denied]
        return dict.fromkeys(range(len(reference)), indices) if indices else {}
    if len(names) == 1 and len(names[0].written) > 2 and names[0].written.isupper():
        indices = [index for index, token in enumerate(answer) if not token.among("function") and index not in denied]
        start = "".join(answer[index].written[0] for index in indices).find(names[0].written)
        return {ref_index: [indices[start]] for ref_index in range(len(reference))} if start >= 0 else {}
    return {}
