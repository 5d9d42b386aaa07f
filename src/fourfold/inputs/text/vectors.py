"""Word and sentence vectors from WordLlama's wheel.

Its files are read in place: importing it reconfigures the program's logging, and its loader may download.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fourfold.inputs.text.lexicon import usual_tags
from fourfold.inputs.text.resources import bundled
from fourfold.stats.arrays import Floats

_WORD_START = "▁"


@cache
def _table() -> Floats:
    from safetensors.numpy import load_file

    [table] = load_file(bundled("wordllama", "weights", "l2_supercat_256.safetensors")).values()
    return np.asarray(table, np.float32)


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    read = Tokenizer.from_file(str(bundled("wordllama", "tokenizers", "l2_supercat_tokenizer_config.json")))
    # From release 1 of the library, only a compiled tokenizer encodes.
    return read.compile() if hasattr(read, "compile") else read


@lru_cache(maxsize=20_000)
def vector(word: str) -> Floats:
    """The sum over a word's pieces, so any string has one. Longer vectors belong to weightier words."""
    pieces = _tokenizer().encode(word.encode(errors="replace").decode(), add_special_tokens=False).ids
    return np.asarray(_table()[pieces].sum(axis=0))


def similarity(one: Sequence[str], other: Sequence[str]) -> float:
    """The cosine of two runs of words."""
    a, b = (np.sum([vector(word.lower()) for word in words], axis=0) for words in (one, other))
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12))


@cache
def _whole_words() -> tuple[dict[str, int], list[str], Floats]:
    """Only a word that is one piece has neighbours in meaning; those of the rest merely share its spelling."""
    pieces = {piece[1:]: at for piece, at in _tokenizer().get_vocab().items() if piece.startswith(_WORD_START)}
    words = sorted(word for word in pieces if len(word) > 2 and word.isalpha() and word.islower())
    words = [word for word in words if word in usual_tags()]
    vectors = _table()[[pieces[word] for word in words]]
    return {word: at for at, word in enumerate(words)}, words, vectors / np.linalg.norm(vectors, axis=1)[:, None]


@lru_cache(maxsize=20_000)
def neighbours(word: str, count: int, least: float) -> tuple[str, ...]:
    """The nearest words first, with a cosine of at least `least`."""
    places, words, vectors = _whole_words()
    if word not in places:
        return ()
    cosines = vectors @ vectors[places[word]]
    near = np.flatnonzero(cosines >= least)
    return tuple(words[at] for at in near[np.argsort(-cosines[near], kind="stable")] if words[at] != word)[:count]
