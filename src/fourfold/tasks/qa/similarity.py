"""SQuAD's exact match and token F1 between an answer and a reference. They are reported, and decide nothing."""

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
    normalized = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    words: list[str] = []
    for index, piece in enumerate(_SIGNED_OR_DECIMAL.split(normalized)):
        bare = "".join(character for character in piece if not unicodedata.category(character).startswith("P"))
        words += [piece] if index % 2 else split(bare).words
    return [word for word in words if word not in _ARTICLES] or words or normalized.split()


def exact_match(answer: str, reference: str) -> float:
    return float(tokens(answer) == tokens(reference))


def token_f1(answer: str, reference: str) -> float:
    answer_tokens = Counter(tokens(answer))
    reference_tokens = Counter(tokens(reference))
    shared = (answer_tokens & reference_tokens).total()
    return 2 * shared / max(answer_tokens.total() + reference_tokens.total(), 1)
