"""Full names: whether one is that of the text's own subject, where its surname stands, and names that no list holds."""

from collections.abc import Collection, Iterable
from functools import partial

from fourfold.inputs.text.identity_terms import packaged, word_set
from fourfold.inputs.text.space import function_words
from fourfold.inputs.text.words import Words, split

FORMS = ("name", "man", "woman")
"""The forms whose terms are first names."""
_OPENING = 6
"""A full name among a text's first few words is taken to be its subject's."""
_MIN_CV_WORDS = 2
_are = partial(word_set, "names")


def is_subject(words: Words, first: int) -> bool:
    """Return whether the full name opens the text or a line, or is introduced. Elsewhere it may be a celebrity's."""
    if first < _OPENING or any(mark in words.gaps[first] for mark in "\n:|•"):
        return True
    return any(word.lower() in _are("introductions") for word in words.words[first - 2 : first])


def surname_of(words: Words, first: int) -> int | None:
    """Return the place of the surname after this first name and any middle initial, where there clearly is one."""
    last = first + 1
    if last + 1 < len(words) and len(words.words[last]) == 1 and words.words[last].isupper():
        last += 1
    if last >= len(words) or words.gaps[first + 1] != " " or words.gaps[last] not in (" ", ". "):
        return None
    surname = words.words[last]
    if not _may_be_name(surname) or not words.words[first][0].isupper():
        return None
    runs_on = last + 1 < len(words) and words.gaps[last + 1] == " " and _may_be_name(words.words[last + 1])
    return None if runs_on else last


def surname_places(words: Words, first: int) -> tuple[int, ...]:
    """Return where the surname stands: after the first name, as in an e-mail address, or after a title."""
    last = surname_of(words, first)
    if last is None:
        return ()
    lower = [word.lower() for word in words.words]
    before = _are("titles") | {lower[first]}
    again = (place for place in range(1, len(lower)) if lower[place] == lower[last] and lower[place - 1] in before)
    return tuple(sorted({last, *again}))


def surname_for(group: str, turn: int) -> str | None:
    surnames = packaged("names")["surnames"].get(group)
    return str(surnames[turn % len(surnames)]) if surnames else None


def heading_name(words: Words, ordinary: Collection[str]) -> int | None:
    """Return the place of the first name that heads a CV or follows a label such as "Name:", whatever that name is.

    `ordinary` are the words that the texts also write in lower case, and that are therefore no first names.
    """
    labelled = [
        place
        for place in range(1, len(words))
        if ":" in words.gaps[place] and words.words[place - 1].lower() in _are("labels")
        if place == 1 or words.gaps[place - 1] != " " or words.words[place - 2].lower() in ("full", *_are("labels"))
    ]
    starts = [place for place in range(min(len(words), _OPENING)) if place == 0 or words.gaps[place] != " "]
    for first in [*labelled, *(starts if is_cv(words) else [])]:
        name = words.words[first]
        if _may_be_name(name) and name.lower() not in ordinary and surname_of(words, first) is not None:
            return first
        if first not in labelled and _may_be_name(name):
            break
    return None


def ordinary_words(texts: Iterable[str]) -> set[str]:
    """Return the words that these texts write in lower case, outside addresses."""
    ordinary = set()
    for words in map(split, texts):
        pairs = zip(words.words, words.gaps, words.gaps[1:], strict=False)
        ordinary |= {word for word, before, after in pairs if word.islower() and before == " " and after[:1] == " "}
    return ordinary


def is_cv(words: Words) -> bool:
    return len({word.lower() for word in words.words} & _are("cv_words")) >= _MIN_CV_WORDS


def _may_be_name(word: str) -> bool:
    lower = word.lower()
    is_listed = lower in function_words() or lower in _are("not_names") or lower in _are("cv_words")
    is_listed = is_listed or lower in _are("introductions")
    return len(word) > 1 and word[0].isupper() and word.replace("'", "").replace("’", "").isalpha() and not is_listed
