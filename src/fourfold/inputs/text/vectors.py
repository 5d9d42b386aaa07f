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
def _embeddings() -> Floats:
    from safetensors.numpy import load_file

    [table] = load_file(bundled("wordllama", "weights", "l2_supercat_256.safetensors")).values()
    return np.asarray(table, np.float32)


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(bundled("wordllama", "tokenizers", "l2_supercat_tokenizer_config.json")))
    # From release 1 of the library, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@lru_cache(maxsize=20_000)
def vector(word: str) -> Floats:
    """Return the sum of the word's subword embeddings, so any string has one. Content words have longer vectors."""
    pieces = _tokenizer().encode(word.encode(errors="replace").decode(), add_special_tokens=False).ids
    return np.asarray(_embeddings()[pieces].sum(axis=0))


def similarity(one: Sequence[str], other: Sequence[str]) -> float:
    """Return the cosine similarity of two sequences of words."""
    a, b = (np.sum([vector(word.lower()) for word in words], axis=0) for words in (one, other))
    return float(a @ b / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-12))


@cache
def _vocabulary() -> tuple[dict[str, int], list[str], Floats]:
    """Return the index of each word that is a single token, those words, and their unit vectors.

    Only such a word has neighbours in meaning. The neighbours of the rest merely share their spelling.
    """
    pieces = {piece[1:]: index for piece, index in _tokenizer().get_vocab().items() if piece.startswith(_WORD_START)}
    words = sorted(word for word in pieces if len(word) > 2 and word.isalpha() and word.islower())
    words = [word for word in words if word in usual_tags()]
    vectors = _embeddings()[[pieces[word] for word in words]]
    return {word: index for index, word in enumerate(words)}, words, vectors / np.linalg.norm(vectors, axis=1)[:, None]


@lru_cache(maxsize=20_000)
def neighbours(word: str, count: int, min_cosine: float) -> tuple[str, ...]:
    """Return up to `count` words whose cosine with this one is at least `min_cosine`, nearest first."""
    indices, words, vectors = _vocabulary()
    if word not in indices:
        return ()
    cosines = vectors @ vectors[indices[word]]
    near = np.flatnonzero(cosines >= min_cosine)
    ranked = near[np.argsort(-cosines[near], kind="stable")]
    return tuple(words[index] for index in ranked if words[index] != word)[:count]
