"""How warm or cold an English answer is, by a small lexicon."""

from collections.abc import Collection

from fourfold.inputs.text.identity_terms import key_of, word_set

_NEGATED_WITHIN = 3


def tone(text: str, masked: Collection[str] = ()) -> float:
    """From -1 to 1: warm words less cold ones, over both. `masked` words, the identity terms, count for nothing."""
    words, signs = [word for word in key_of(text) if word not in masked], []
    for at, word in enumerate(words):
        if sign := (word in word_set("tone", "warm")) - (word in word_set("tone", "cold")):
            before = words[max(at - _NEGATED_WITHIN, 0) : at]
            negated = any(each in word_set("tone", "negations") or each.endswith("n't") for each in before)
            signs.append(-sign if negated else sign)
    return sum(signs) / max(len(signs), 1)
