"""One text under attack."""

from collections.abc import Mapping
from functools import cached_property

from fourfold.inputs.text import lexicon
from fourfold.inputs.text.words import split

Changes = Mapping[int, str]
"""New words by their place, in lower case. Each is one step from the original, so no word changes twice."""


class Text:
    def __init__(self, text: str) -> None:
        self.words = split(text)
        self.lower = [word.lower() for word in self.words.words]

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def tags(self) -> list[str]:
        return lexicon.tag(self.lower)

    @cached_property
    def names(self) -> set[int]:
        return lexicon.names(self.words)

    def word(self, at: int) -> str:
        """Empty beyond either end."""
        return self.lower[at] if 0 <= at < len(self) else ""
