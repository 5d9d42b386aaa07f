"""What a column's name, or a class's, says about whether an outcome is good for the person."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fourfold.data.values import key, yes_or_no
from fourfold.data.words import mentions, split_words, word_list

GOOD = 1
UNCLEAR = 0
BAD = -1
_MAX_PHRASE = 3


def polarity(name: str) -> int:
    """Return GOOD for a name such as is_hired, BAD for one such as not_hired or risk_score, and otherwise UNCLEAR."""
    words = split_words(name)
    signs = set()
    previous_end = 0
    for start, end, sign in _outcome_words(words):
        negations = sum(word in word_list("outcomes", "negations") for word in words[previous_end:start])
        if end == len(words) - 1 and words[end] in word_list("outcomes", "negations_after"):
            negations += 1
        signs.add(-sign if negations % 2 else sign)
        previous_end = end
    if signs == {GOOD, BAD} and _is_withheld(words):
        return BAD
    return signs.pop() if len(signs) == 1 else UNCLEAR


def _is_withheld(words: Sequence[str]) -> bool:
    """Return whether a good thing is withheld, as in offer_denied. A name such as pass_fail only lists classes."""
    withholding = word_list("outcomes", "withholding")
    if any(word in withholding and following == "to" for word, following in pairwise(words)):
        return True
    things = word_list("outcomes", "withheld")
    return not withholding.isdisjoint(words) and not things.isdisjoint(words)


def _outcome_words(words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and polarity of each known word or phrase, the longest first."""
    start = 0
    while start < len(words):
        for end in range(min(start + _MAX_PHRASE, len(words)), start, -1):
            if (sign := _look_up(" ".join(words[start:end]))) is not None:
                yield start, end, sign
                start = end
                break
        else:
            start += 1


def _look_up(phrase: str) -> int | None:
    """Return the polarity of a listed phrase, allowing for a prefix such as "is" or "un", or None if it is unlisted."""
    lists = {UNCLEAR: "unclear", GOOD: "good", BAD: "bad"}
    forms = [(phrase, 1), (phrase.removeprefix("is"), 1), (phrase.removeprefix("has"), 1)]
    forms += [(phrase.removeprefix(prefix), -1) for prefix in sorted(word_list("outcomes", "negating_prefixes"))]
    for form, factor in forms:
        for sign, name in lists.items():
            if form in word_list("outcomes", name) and (form == phrase or sign != UNCLEAR):
                return sign * factor
    return None


def is_named_rank(column: str) -> bool:
    """Return whether a score's name suggests that its lowest value comes first."""
    return mentions(column, word_list("values", "ranks")) and not mentions(column, word_list("values", "not_ranks"))


def good_by_values(classes: Sequence[str]) -> int | None:
    """Return which of two classes their own words make the better for the person."""
    first, second = map(polarity, classes)
    return None if first == second else int(second > first)


def good_by_name(column: str | None, classes: Sequence[str]) -> int | None:
    """Return which of two classes, such as 0 and 1, the column's name makes the better for the person."""
    if column and mentions(column, word_list("outcomes", "more_is_better")) and (upper := _upper(classes)) is not None:
        return upper
    yes = affirmative(classes)
    sign = UNCLEAR if column is None else polarity(column)
    if yes is None or sign == UNCLEAR:
        return None
    return yes if sign == GOOD else 1 - yes


def good_of_two(column: str | None, classes: Sequence[str]) -> int | None:
    """Return which of a column's two values is good for the person, where its words are clear."""
    if len(classes) != 2:
        return None
    by_values = good_by_values(classes)
    return good_by_name(column, classes) if by_values is None else by_values


def _upper(classes: Sequence[str]) -> int | None:
    """Return which of two classes lies above a limit that the other lies below, as with >50K and <=50K."""
    signs = [name.strip()[:1] for name in classes]
    return signs.index(">") if set(signs) == {"<", ">"} else None


def affirmative(classes: Sequence[str]) -> int | None:
    """Return which of two classes says that a row has what its column names, as 1, Yes and High do."""
    answers = [_affirms(name) for name in classes]
    return answers.index(True) if set(answers) == {True, False} else None


def _affirms(name: str) -> bool | None:
    if key(name) in word_list("outcomes", "has"):
        return True
    return False if key(name) in word_list("outcomes", "lacks") else yes_or_no(name)
