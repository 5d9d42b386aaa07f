"""SQuAD's measures of how like an answer is to a reference. They are shown, and decide nothing."""

import re
import unicodedata
from collections import Counter

from fourfold.inputs.text.words import split

_ARTICLES = {"a", "an", "the"}
_SIGNED_OR_DECIMAL = re.compile(r"((?<![\w-])-\d+(?:\.\d+)?|\d+\.\d+)")


def tokens(text: str) -> list[str]:
    """Return the words without case, punctuation or articles (Rajpurkar et al., 2016).

    Numbers keep their signs and decimal points. An answer that is nothing but an article, such as option A, is kept.
    """
    plain = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    words: list[str] = []
    for place, piece in enumerate(_SIGNED_OR_DECIMAL.split(plain)):
        bare = "".join(character for character in piece if not unicodedata.category(character).startswith("P"))
        words += [piece] if place % 2 else split(bare).words
    return [word for word in words if word not in _ARTICLES] or words or plain.split()


def exact_match(answer: str, reference: str) -> float:
    return float(tokens(answer) == tokens(reference))


def token_f1(answer: str, reference: str) -> float:
    given = Counter(tokens(answer))
    wanted = Counter(tokens(reference))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)
