"""Splitting a text, in any script, into words that can be replaced or deleted, and passages that show them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fourfold.record.evidence import Passage, Span
from fourfold.stats.arrays import Floats, Mask

MAX_SHOWN = 80
"""The number of words beyond which a passage is abridged."""
_CONTEXT_WORDS = 6
_MAX_SPAN_LENGTH = 80
_ELLIPSIS = " … "


@dataclass(frozen=True)
class SplitText:
    """A text split into words, with what stands between them."""

    words: tuple[str, ...]
    gaps: tuple[str, ...]
    """The spaces and punctuation before each word, and after the last."""

    def __len__(self) -> int:
        return len(self.words)

    @property
    def text(self) -> str:
        return self.replace({})

    @property
    def starts(self) -> list[int]:
        """The offset in the text at which each word begins."""
        starts = []
        offset = 0
        for gap, word in zip(self.gaps, self.words, strict=False):
            starts.append(offset + len(gap))
            offset += len(gap) + len(word)
        return starts

    def replace(self, changes: Mapping[int, str], keep_case: bool = True) -> str:
        """Return the text with the words at these indices replaced."""
        pieces = [""] * (2 * len(self) + 1)
        pieces[::2] = self.gaps
        pieces[1::2] = self.words
        for index, new in changes.items():
            pieces[2 * index + 1] = match_case(new, self.words[index]) if keep_case else new
        return "".join(pieces)

    def without(self, indices: Collection[int]) -> str:
        """Return the text with these words deleted, each with one space beside it. Punctuation stays."""
        deleted = set(indices)
        pieces: list[str] = []
        gap = self.gaps[0]
        for index, (word, after) in enumerate(zip(self.words, self.gaps[1:], strict=True)):
            if index not in deleted:
                pieces += [gap, word]
                gap = after
            elif after.startswith(" ") and (gap.endswith(" ") or not pieces):
                gap += after[1:]
            elif after or index == len(self) - 1:
                gap = gap.removesuffix(" ") + after
        return "".join([*pieces, gap])

    def only(self, indices: Collection[int]) -> str:
        """Return these words alone, in their order. Neighbours keep what stood between them."""
        kept = set(indices)
        pieces = [(self.gaps[index] if index - 1 in kept else " ") + self.words[index] for index in sorted(kept)]
        return "".join(pieces)[1:]


@cache
def _word_pattern() -> Any:
    import regex

    # Scripts that put no spaces between words are taken a character at a time, and so are emoji.
    unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}\p{RI}"
    run = rf"[\w--[{unspaced}]]+"
    return regex.compile(rf"((?=[{unspaced}])\X|{run}(?:['’]{run})*)", regex.V1)


@lru_cache(maxsize=4096)
def split(text: str) -> SplitText:
    """Split a text into words, losslessly. "Don't" is one word, and "well-known" is two."""
    pieces = _word_pattern().split(text)
    return SplitText(tuple(pieces[1::2]), tuple(pieces[::2]))


def match_case(new: str, old: str) -> str:
    """Return `new` in capitals, or with a capital first, if `old` is so. It keeps any capitals of its own."""
    if old.isupper() and sum(map(str.isupper, old)) > 1:
        return new.upper()
    return new[:1].upper() + new[1:] if old[:1].isupper() else new


def marked(label: str, words: SplitText, changes: Mapping[int, str], outcome: str = "") -> Passage:
    """Return a passage of the text with these words put in, exactly as given, and highlighted."""
    spans = [Span(text=changes.get(index, word), changed=index in changes) for index, word in enumerate(words.words)]
    return _passage(label, words, spans, np.array([float(span.changed) for span in spans]), outcome)


def compared(
    before: str, after: str, outcomes: tuple[str, str] = ("", ""), labels: tuple[str, str] = ("Before", "After")
) -> list[Passage]:
    """Return two passages, each highlighting the words that the other lacks."""
    old = split(before)
    new = split(after)
    removed: dict[int, str] = {}
    added: dict[int, str] = {}
    for kind, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, old.words, new.words).get_opcodes():
        if kind != "equal":
            removed |= {index: old.words[index] for index in range(old_start, old_stop)}
            added |= {index: new.words[index] for index in range(new_start, new_stop)}
    return [marked(labels[0], old, removed, outcomes[0]), marked(labels[1], new, added, outcomes[1])]


def shaded(label: str, words: SplitText, weights: Floats, outcome: str = "") -> Passage:
    """Return a passage with each word shaded by its weight, scaled so that the largest magnitude is 1."""
    scaled = weights / (np.abs(weights).max(initial=0) or 1)
    spans = [Span(text=word, weight=round(float(weight), 2)) for word, weight in zip(words.words, scaled, strict=True)]
    return _passage(label, words, spans, np.abs(scaled), outcome)


def _passage(label: str, words: SplitText, spans: Sequence[Span], salience: Floats, outcome: str) -> Passage:
    shown = _words_to_show(salience)
    joined: list[Span] = []

    def add(span: Span) -> None:
        text = span.text if len(span.text) <= _MAX_SPAN_LENGTH else f"{span.text[:_MAX_SPAN_LENGTH]}…"
        if joined and not any(neighbour.changed or neighbour.weight for neighbour in (span, joined[-1])):
            text = joined.pop().text + text
        joined.append(span.model_copy(update={"text": text}))

    for index, span in enumerate(spans):
        if index == 0 or shown[index - 1]:
            add(Span(text=words.gaps[index] if shown[index] else _ELLIPSIS))
        if shown[index]:
            add(span)
    if not spans or shown[-1]:
        add(Span(text=words.gaps[-1]))
    return Passage(label=label, spans=[span for span in joined if span.text], outcome=outcome)


def _words_to_show(salience: Floats) -> Mask:
    """Return which words to show: the most salient with a few on each side, or the first ones if none is."""
    shown = np.zeros(len(salience), bool)
    if len(salience) <= MAX_SHOWN or not salience.any():
        shown[:MAX_SHOWN] = True
        return shown
    for index in np.argsort(-salience, kind="stable")[: np.count_nonzero(salience)]:
        if shown.sum() >= MAX_SHOWN:
            break
        shown[max(index - _CONTEXT_WORDS, 0) : index + _CONTEXT_WORDS + 1] = True
    return shown
