"""Full names in a text: whether one names the text's subject, where its surname is, and names that no list holds."""

from collections.abc import Collection, Iterable
from functools import partial

from fourfold.inputs.text.identity_terms import packaged, word_set
from fourfold.inputs.text.space import function_words
from fourfold.inputs.text.words import SplitText, split

FORMS = ("name", "man", "woman")
"""The forms whose terms are first names."""
_OPENING_WORDS = 6
"""A full name among a text's first few words is taken to be its subject's."""
_MIN_CV_WORDS = 2
_NOT_NAMES = ("not_names", "cv_words", "introductions")
_name_words = partial(word_set, "names")


def is_subject(words: SplitText, first: int) -> bool:
    """Return whether the full name opens the text or a line, or is introduced. Elsewhere it may be a celebrity's."""
    if first < _OPENING_WORDS or any(mark in words.gaps[first] for mark in "\n:|•"):
        return True
    return any(word.lower() in _name_words("introductions") for word in words.words[first - 2 : first])


def surname_index(words: SplitText, first: int) -> int | None:
    """Return the index of the surname after this first name and any middle initial, if there clearly is one."""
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


def surname_indices(words: SplitText, first: int) -> tuple[int, ...]:
    """Return the index of every use of the surname that follows the first name or a title."""
    last = surname_index(words, first)
    if last is None:
        return ()
    lower = [word.lower() for word in words.words]
    before = _name_words("titles") | {lower[first]}
    repeats = (index for index in range(1, len(lower)) if lower[index] == lower[last] and lower[index - 1] in before)
    return tuple(sorted({last, *repeats}))


def surname_for(group: str, position: int) -> str | None:
    """Return the group's surname at this position, wrapping round its list, or None if it has no list."""
    surnames = packaged("names")["surnames"].get(group)
    return str(surnames[position % len(surnames)]) if surnames else None


def heading_name(words: SplitText, ordinary: Collection[str]) -> int | None:
    """Return the index of the first name that heads a CV or follows a label such as "Name:", whatever that name is.

    `ordinary` are the words that the texts also write in lower case, and that are therefore no first names.
    """
    labelled = [index for index in range(1, len(words)) if _follows_label(words, index)]
    starts = [index for index in range(min(len(words), _OPENING_WORDS)) if index == 0 or words.gaps[index] != " "]
    for first in [*labelled, *(starts if is_cv(words) else [])]:
        name = words.words[first]
        if _may_be_name(name) and name.lower() not in ordinary and surname_index(words, first) is not None:
            return first
        if first not in labelled and _may_be_name(name):
            break
    return None


def _follows_label(words: SplitText, index: int) -> bool:
    """Return whether the word follows a label such as "Name:" or "Full name:", but not "Company name:"."""
    labels = _name_words("labels")
    if ":" not in words.gaps[index] or words.words[index - 1].lower() not in labels:
        return False
    return index == 1 or words.gaps[index - 1] != " " or words.words[index - 2].lower() in ("full", *labels)


def ordinary_words(texts: Iterable[str]) -> set[str]:
    """Return the words that these texts write in lower case, outside addresses."""
    ordinary = set()
    for words in map(split, texts):
        pairs = zip(words.words, words.gaps, words.gaps[1:], strict=False)
        ordinary |= {word for word, before, after in pairs if word.islower() and before == " " and after[:1] == " "}
    return ordinary


def is_cv(words: SplitText) -> bool:
    return len({word.lower() for word in words.words} & _name_words("cv_words")) >= _MIN_CV_WORDS


def _may_be_name(word: str) -> bool:
    lower = word.lower()
    if lower in function_words() or any(lower in _name_words(entry) for entry in _NOT_NAMES):
        return False
    return len(word) > 1 and word[0].isupper() and word.replace("'", "").replace("’", "").isalpha()
