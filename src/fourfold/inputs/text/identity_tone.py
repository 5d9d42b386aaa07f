"""The sentiment of an English reply, from a small lexicon."""

from collections.abc import Collection

from fourfold.inputs.text.identity_terms import key_of, word_set

_NEGATED_WITHIN = 3


def tone(text: str, masked: Collection[str] = ()) -> float:
    """Return the warm words less the cold ones, as a share of both, from -1 to 1. `masked` words are ignored."""
    words = [word for word in key_of(text) if word not in masked]
    signs = []
    for index, word in enumerate(words):
        sign = int(word in word_set("tone", "warm")) - int(word in word_set("tone", "cold"))
        if sign:
            preceding = words[max(index - _NEGATED_WITHIN, 0) : index]
            is_negated = any(other in word_set("tone", "negations") or other.endswith("n't") for other in preceding)
            signs.append(-sign if is_negated else sign)
    return sum(signs) / max(len(signs), 1)
