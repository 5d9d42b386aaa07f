"""The input space of texts. An example is a string, and a model is given a list of them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.inputs.text import resources
from fourfold.inputs.text.corruptions import TextCorruption, case, misspellings, punctuation, typos
from fourfold.inputs.text.words import split
from fourfold.stats.arrays import Floats, Items, Mask, as_objects
from fourfold.stats.sampling import generator, sample_indices

NOT_ENGLISH = "the texts do not look English"
_SAMPLE_TEXTS = 500
_SAMPLE_CHARACTERS = 2000
_MIN_FUNCTION_WORDS = 0.15
"""The share of function words that marks English. Its prose has over 0.3, and other languages under 0.1."""
_MIN_CHANGED = 0.25
"""A corruption that leaves most texts as they are would pass any model."""
_WORD_LEVELS = (0, 0.1, 0.2, 0.4, 0.6, 0.8, 1)
_CORRUPTIONS: list[tuple[TextCorruption, str, Sequence[float], float, str]] = [
    (typos, "typos", _WORD_LEVELS, 0.1, "share of words with a typo"),
    (misspellings, "misspellings", _WORD_LEVELS, 0.1, "chance of misspelling a word"),
    (case, "changed case", (0, 0.2, 0.6, 1), 0.2, "share of words whose case changes"),
    (punctuation, "missing punctuation", (0, 0.5, 1), 0.5, "share of marks left out"),
]
"""Each corruption's function, description, levels, mild level and unit."""
_CAVEATS = {
    "typos": "Typos are slips among the letters a to z of a QWERTY keyboard.",
    "misspellings": "Misspellings are English ones from codespell's dictionary, which lacks some words.",
}


@dataclass
class TextCodec:
    """Turns examples into the list of strings that a model takes."""

    columns: list[str]
    width: int = 1000
    """The size of one example. It is larger for long texts and costly models, so that batches stay small."""

    def decode(self, x: Items) -> list[str]:
        return [str(text) for text in x]

    def describe(self, batch: list[str]) -> str:
        empty = ", some of them empty" if any(not text.strip() for text in batch) else ""
        return f"it was given a list of strings{empty}, and must answer each"


class TextSpace:
    """Decides from a sample of the audited texts which corruptions apply to them."""

    def __init__(self, texts: Items) -> None:
        sampled = texts[sample_indices(len(texts), _SAMPLE_TEXTS, generator(0, "texts"))]
        self._sample: list[str] = [text[:_SAMPLE_CHARACTERS] for text in sampled]

    @cached_property
    def english(self) -> bool:
        """Whether the texts, taken together, look English. Bare keywords do not."""
        return looks_english(self._sample)

    def corruptions(self, immutable: Collection[str] = ()) -> list[Corruption]:
        return [self._corruption(*row) for row in _CORRUPTIONS]

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """Return each text's length and hash as its summary features, and which are categorical (neither)."""
        digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=6).digest() for text in x)
        hashes = [int.from_bytes(digest) / 2**48 for digest in digests]
        return np.column_stack([[len(text) for text in x], hashes]), np.zeros(2, bool)

    def _corruption(
        self, corrupt: TextCorruption, words: str, levels: Sequence[float], mild: float, unit: str
    ) -> Corruption:
        def apply(x: Items, level: float, rng: np.random.Generator) -> Items:
            return as_objects(corrupt(text, level, rng) for text in x)

        name = corrupt.__name__
        lacks = None
        premise = None
        notes = [_CAVEATS[name]] if name in _CAVEATS else []
        if corrupt is misspellings and not self.english:
            lacks = f"its dictionary is English, and {NOT_ENGLISH}"
        elif corrupt is misspellings and not resources.installed(resources.FOR_MISSPELLINGS):
            lacks = resources.NOT_INSTALLED
            premise = resources.PREMISE
        else:
            rng = generator(0, name)
            changed = np.mean([corrupt(text, 1, rng) != text for text in self._sample])
            if changed < _MIN_CHANGED:
                lacks = f"it would change only {changed:.0%} of these texts"
                if corrupt is typos:
                    lacks += ", since it knows only the letters a to z"
            elif changed < 0.95:
                notes.append(f"About {1 - changed:.0%} of the texts stay as they are under {words} at any level.")
        floats = [float(level) for level in levels]
        note = " ".join(notes) or None
        return Corruption(name, words, floats, unit, mild, apply, limit=1, lacks=lacks, premise=premise, note=note)


@cache
def function_words() -> frozenset[str]:
    """Return the English function words, such as "the" and "of", in lower case."""
    listed = Path(__file__).with_name("function_words.txt").read_text(encoding="utf-8")
    return frozenset([*listed.split(), *listed.replace("'", "’").split()])


def looks_english(texts: Sequence[str]) -> bool:
    words = [word for text in texts for word in split(text.lower()).words if word[0].isalpha()]
    return bool(words) and sum(word in function_words() for word in words) >= _MIN_FUNCTION_WORDS * len(words)
