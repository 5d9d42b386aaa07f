"""The threat model for texts: a few words may each be replaced by one of their candidates, under some constraints."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from fourfold.inputs.text import lexicon
from fourfold.inputs.text.words import split

Edits = Mapping[int, str]
"""New words by their position, in lower case. Each is one step from the original, so no word changes twice."""
WordCandidates = Mapping[int, Sequence[str]]
"""For each position that may change, the words that may stand there."""


class WordSwap(NamedTuple):
    """One new word at one position."""

    position: int
    word: str


class AttackedText:
    """A clean text, as words."""

    def __init__(self, text: str) -> None:
        self.words = split(text)
        self.lower = [word.lower() for word in self.words.words]

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def tags(self) -> list[str]:
        """Each word's part of speech."""
        return lexicon.tag(self.lower)

    @cached_property
    def names(self) -> set[int]:
        """The positions of proper names."""
        return lexicon.names(self.words)

    def word(self, position: int) -> str:
        """Return the word in lower case, or an empty string beyond either end."""
        return self.lower[position] if 0 <= position < len(self) else ""

    def edited(self, edits: Edits) -> str:
        return self.words.replace(edits)


Constraint = Callable[[AttackedText, Edits], bool]


@dataclass(frozen=True)
class TextThreatModel:
    """All that one attack may do to one text."""

    text: AttackedText
    candidates: WordCandidates
    max_edits: int
    constraints: Sequence[Constraint]

    def allows(self, edits: Edits) -> bool:
        return (
            len(edits) <= self.max_edits
            and all(word in self.candidates.get(position, ()) for position, word in edits.items())
            and all(constraint(self.text, edits) for constraint in self.constraints)
        )

    def with_candidates(self, swaps: Iterable[WordSwap]) -> "TextThreatModel":
        """Return the threat model with these further candidates, for positions that may already change."""
        candidates = {position: list(words) for position, words in self.candidates.items()}
        for position, word in swaps:
            candidates[position].append(word)
        return replace(self, candidates=candidates)
