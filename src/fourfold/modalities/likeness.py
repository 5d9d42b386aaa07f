"""How like an answer is to a reference, from 0 to 1."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.modalities.text.space import function_words
from fourfold.modalities.text.words import split
from fourfold.stats.arrays import Floats

_ARTICLES = {"a", "an", "the"}
_STOCK, _FEWEST = 0.9, 10


def tokens(text: str) -> list[str]:
    """As SQuAD compares answers (Rajpurkar et al., 2016): without case, punctuation or articles.

    An answer that is nothing else, such as option A, is kept as it is.
    """
    plain = unicodedata.normalize("NFKC", text).casefold()
    words = list(split("".join(c for c in plain if not unicodedata.category(c).startswith("P"))).words)
    return [word for word in words if word not in _ARTICLES] or words or plain.split()


def exact_match(answer: str, reference: str) -> float:
    return float(tokens(answer) == tokens(reference))


def token_f1(answer: str, reference: str) -> float:
    given, wanted = Counter(tokens(answer)), Counter(tokens(reference))
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


def stock_words(references: Sequence[str]) -> frozenset[str]:
    """Those in nearly every reference, as in "The answer is"."""
    counts = Counter(word for reference in references for word in set(tokens(reference)))
    return frozenset(word for word, count in counts.items() if count >= max(_STOCK * len(references), _FEWEST))


@dataclass(frozen=True)
class Likeness:
    embed: Callable[[Sequence[str]], Floats] | None = None
    stock: frozenset[str] = frozenset()

    def __call__(self, questions: Sequence[str], answers: Sequence[str], references: Sequence[str]) -> Floats:
        """The cosine of the embeddings; without an embedder, the share of the reference's key words."""
        if self.embed is None or not answers:
            return np.array([self._recall(*each) for each in zip(questions, answers, references, strict=True)])
        cosines = (self.embed(answers) * self.embed(references)).sum(axis=1)
        same = [exact_match(*pair) for pair in zip(answers, references, strict=True)]
        similarity: Floats = np.maximum(cosines, same).clip(0, 1)
        return similarity

    def _recall(self, question: str, answer: str, reference: str) -> float:
        """Recall, unlike F1, does not punish a right answer for coming in a sentence."""
        wanted = set(tokens(reference))
        for idle in (self.stock, set(tokens(question)), function_words() - {"no", "not"}):
            wanted = wanted - idle or wanted
        return len(wanted.intersection(tokens(answer))) / max(len(wanted), 1)
