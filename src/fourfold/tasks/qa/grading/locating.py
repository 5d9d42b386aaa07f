"""Where an answer holds each word of a reference, however it is spaced, inflected, respelled or abbreviated."""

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
Places = dict[int, list[int]]
"""For each of the reference's tokens that the answer holds, its places there."""


def locate(reference: Tokens, answer: Tokens, denied: Collection[int] = ()) -> Places:
    """Find each of the reference's tokens in the answer, however the two are spaced or abbreviated."""
    if len(reference) > _MAX_SEARCHED:
        return _locate_exactly(reference, answer, denied)
    places: Places = {}
    for place, token in enumerate(answer):
        if place in denied:
            continue
        pair = token.word + answer[place + 1].word if place + 1 < len(answer) and answer[place + 1].is_joined else None
        for key, wanted in enumerate(reference):
            if _is_same(wanted, token) or (wanted.kind == "word" and pair and _is_written_as(wanted.word, pair)):
                places.setdefault(key, []).append(place)
            elif key and token.kind == "word" and _is_written_as(token.word, reference[key - 1].word + wanted.word):
                places.setdefault(key - 1, []).append(place)
                places.setdefault(key, []).append(place)
    return _locate_acronym(reference, answer, denied) or places


def _locate_exactly(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Places:
    by_key: dict[str, list[int]] = {}
    for place, token in enumerate(answer):
        if place not in denied:
            by_key.setdefault(token.key, []).append(place)
    return {key: by_key[token.key] for key, token in enumerate(reference) if token.key in by_key}


def _is_written_as(word: str, joined: str) -> bool:
    return word.removesuffix("s") == joined.removesuffix("s")


def _is_same(wanted: Token, token: Token) -> bool:
    if wanted.written == "A" and token.written == "a":
        return False
    if wanted.key == token.key:
        return token.kind != "footnote" or wanted.kind == "footnote"
    if "number" in (wanted.kind, token.kind):
        return wanted.kind == token.kind and is_same_number(wanted, token)
    if wanted.word == token.word:
        return True
    if wanted.kind != "word" or token.kind != "word":
        return False
    if _has_run_on(wanted, token):
        return True
    if len(wanted.word) < _MIN_ROOT or not token.word.isalpha():
        return False
    is_name = wanted.is_capital and token.is_capital
    if is_name and _sounds_alike(wanted.word, token.word):
        return True
    if wanted.word[0] != token.word[0]:
        return False
    shorter, longer = sorted(map(len, (wanted.word, token.word)))
    may_be_respelled = is_name or _MIN_RESPELLED_WORD <= shorter < longer
    return _is_derived(wanted.word, token.word) or (may_be_respelled and _is_respelled(wanted.word, token.word))


def _has_run_on(wanted: Token, token: Token) -> bool:
    """Return whether the word has run into a neighbour or a footnote, as words do when their markup is removed."""
    before, found, after = token.word.partition(wanted.word)
    if not found or not wanted.word.isalpha() or len(found) < (3 if wanted.is_capital else 4):
        return False
    if after.isdigit():
        return not before and wanted.written.isupper()
    is_verb = len(after) > 4 and after.endswith(("ed", "ly"))
    return (not before or before in word_set("run_on")) and (
        not after or after in word_set("run_on") | {"in"} or is_verb
    )


def _shared_start(word: str, other: str) -> int:
    pairs = list(zip(word, other, strict=False))
    return next((place for place, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _is_derived(word: str, other: str) -> bool:
    """Return whether the two have one root, as Canada and Canadian do, and Niger and Nigeria do not."""
    endings = word_set("endings") | {""}
    shared = _shared_start(word, other)
    for root in range(_MIN_ROOT, shared + 1):
        rests = {word[root:].removesuffix("s"), other[root:].removesuffix("s")}
        if rests <= endings and rests not in ({"", "ia"}, {"", "a"}, {"", "e"}):
            return True
    return False


def _is_respelled(name: str, other: str) -> bool:
    """Return whether two long names differ by one letter, which Austria and Australia do not."""
    if min(len(name), len(other)) < _MIN_RESPELLED:
        return False
    start = _shared_start(name, other)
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


def _locate_acronym(reference: Tokens, answer: Tokens, denied: Collection[int]) -> Places:
    names = [token for token in reference if not token.among("function")]
    if len(names) > 2 and all(token.is_capital for token in names):
        initials = "".join(token.written[0] for token in names)
        places = [place for place, token in enumerate(answer) if token.written == initials and place not in denied]
        return dict.fromkeys(range(len(reference)), places) if places else {}
    if len(names) == 1 and len(names[0].written) > 2 and names[0].written.isupper():
        places = [place for place, token in enumerate(answer) if not token.among("function") and place not in denied]
        start = "".join(answer[place].written[0] for place in places).find(names[0].written)
        return {key: [places[start]] for key in range(len(reference))} if start >= 0 else {}
    return {}
