"""A text as words that can be replaced or deleted, in any script, and passages that show them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fourfold.record.evidence import Passage, Span
from fourfold.stats.arrays import Floats, Mask

MAX_SHOWN = 80
"""Words in a passage."""
_CONTEXT, _LONGEST_PIECE, _CUT = 6, 80, " … "


@dataclass(frozen=True)
class Words:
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
        """Where in the text each word begins."""
        starts, at = [], 0
        for gap, word in zip(self.gaps, self.words, strict=False):
            starts.append(at + len(gap))
            at += len(gap) + len(word)
        return starts

    def replace(self, changes: Mapping[int, str], keep_case: bool = True) -> str:
        """The text with the words at these places replaced."""
        pieces = [""] * (2 * len(self) + 1)
        pieces[::2], pieces[1::2] = self.gaps, self.words
        for at, new in changes.items():
            pieces[2 * at + 1] = match_case(new, self.words[at]) if keep_case else new
        return "".join(pieces)

    def without(self, places: Collection[int]) -> str:
        """The text with these words deleted, each with one space beside it. Punctuation stays."""
        gone, pieces, gap = set(places), [], self.gaps[0]
        for at, (word, after) in enumerate(zip(self.words, self.gaps[1:], strict=True)):
            if at not in gone:
                pieces += [gap, word]
                gap = after
            elif after.startswith(" ") and (gap.endswith(" ") or not pieces):
                gap += after[1:]
            elif after or at == len(self) - 1:
                gap = gap.removesuffix(" ") + after
        return "".join([*pieces, gap])

    def only(self, places: Collection[int]) -> str:
        """These words alone, in their order. Neighbours keep what stood between them."""
        kept = set(places)
        return "".join((self.gaps[at] if at - 1 in kept else " ") + self.words[at] for at in sorted(kept))[1:]


@cache
def _word() -> Any:
    import regex

    # Scripts that put no spaces between words are taken a character at a time, and so are emoji.
    alone = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Extended_Pictographic}\p{RI}"
    run = rf"[\w--[{alone}]]+"
    return regex.compile(rf"((?=[{alone}])\X|{run}(?:['’]{run})*)", regex.V1)


@lru_cache(maxsize=4096)
def split(text: str) -> Words:
    """`split(text).text` is the text again. "Don't" is one word, and "well-known" two."""
    pieces = _word().split(text)
    return Words(tuple(pieces[1::2]), tuple(pieces[::2]))


def match_case(new: str, old: str) -> str:
    """`new` in capitals if `old` is, or with a capital first. Capitals of its own, as in a name, stay."""
    if old.isupper() and sum(map(str.isupper, old)) > 1:
        return new.upper()
    return new[:1].upper() + new[1:] if old[:1].isupper() else new


def marked(label: str, words: Words, changes: Mapping[int, str], outcome: str = "") -> Passage:
    """The text with these words put in, exactly as given, and marked."""
    spans = [Span(text=changes.get(at, word), changed=at in changes) for at, word in enumerate(words.words)]
    return _passage(label, words, spans, np.array([float(span.changed) for span in spans]), outcome)


def compared(
    before: str, after: str, outcomes: tuple[str, str] = ("", ""), labels: tuple[str, str] = ("Before", "After")
) -> list[Passage]:
    """Two passages, each with the words marked that the other lacks."""
    from difflib import SequenceMatcher

    sides = split(before), split(after)
    changes: tuple[dict[int, str], dict[int, str]] = {}, {}
    for kind, *bounds in SequenceMatcher(None, sides[0].words, sides[1].words).get_opcodes():
        for side in (0, 1) if kind != "equal" else ():
            changes[side].update({at: sides[side].words[at] for at in range(*bounds[2 * side : 2 * side + 2])})
    return [marked(*each) for each in zip(labels, sides, changes, outcomes, strict=True)]


def shaded(label: str, words: Words, weights: Floats, outcome: str = "") -> Passage:
    """The text with each word shaded by its weight, the largest in size fully."""
    scaled = weights / (np.abs(weights).max(initial=0) or 1)
    spans = [Span(text=word, weight=round(float(w), 2)) for word, w in zip(words.words, scaled, strict=True)]
    return _passage(label, words, spans, np.abs(scaled), outcome)


def _passage(label: str, words: Words, spans: Sequence[Span], interest: Floats, outcome: str) -> Passage:
    shown, joined = _around(interest), list[Span]()

    def add(span: Span) -> None:
        text = span.text if len(span.text) <= _LONGEST_PIECE else f"{span.text[:_LONGEST_PIECE]}…"
        if joined and not any(each.changed or each.weight for each in (span, joined[-1])):
            text = joined.pop().text + text
        joined.append(span.model_copy(update={"text": text}))

    for at, span in enumerate(spans):
        follows = at == 0 or shown[at - 1]
        if follows:
            add(Span(text=words.gaps[at] if shown[at] else _CUT))
        if shown[at]:
            add(span)
    if not spans or shown[-1]:
        add(Span(text=words.gaps[-1]))
    return Passage(label=label, spans=[span for span in joined if span.text], outcome=outcome)


def _around(interest: Floats) -> Mask:
    """Which words to show: those that matter most, with a few on each side, or failing any the first."""
    shown = np.zeros(len(interest), bool)
    if len(interest) <= MAX_SHOWN or not interest.any():
        shown[:MAX_SHOWN] = True
        return shown
    for at in np.argsort(-interest, kind="stable")[: np.count_nonzero(interest)]:
        if shown.sum() >= MAX_SHOWN:
            break
        shown[max(at - _CONTEXT, 0) : at + _CONTEXT + 1] = True
    return shown
