"""Which changes count. The papers' own constraints, and those that keep a text's meaning."""

from collections.abc import Callable, Iterator

from fourfold.checks.robustness.text.candidates import Synonyms
from fourfold.checks.robustness.text.text import Changes, Text
from fourfold.inputs.text import lexicon, vectors

Constraint = Callable[[Text, Changes], bool]
_WINDOW, _SHORTEST, _TONE_GAP = 15, 4, 0.4
_PARTICLES = {"about", "at", "away", "back", "down", "for", "from", "in", "into", "of", "off", "on", "out", "to", "up"}
_VOWELS = tuple("aeiou")


def edits_within(most: int) -> Constraint:
    """The Levenshtein distance of texts that differ by typos: 2 for a swap of letters, and 1 for any other."""

    def holds(text: Text, changes: Changes) -> bool:
        pairs = [(text.lower[at], new) for at, new in changes.items()]
        return sum(sum(map(str.__ne__, a, b)) if len(a) == len(b) else 1 for a, b in pairs) <= most

    return holds


def similar(least: float) -> Constraint:
    """The cosine, before and after, of the 15 words round each change. A shorter text is too short to tell."""

    def holds(text: Text, changes: Changes) -> bool:
        starts = {min(max(at - _WINDOW // 2, 0), len(text) - _WINDOW) for at in changes}
        windows = (range(start, start + _WINDOW) for start in starts if start >= 0)
        return all(
            vectors.similarity([text.lower[at] for at in each], [changes.get(at, text.lower[at]) for at in each])
            >= least
            for each in windows
        )

    return holds


def same_class(text: Text, changes: Changes) -> bool:
    """As in TextFooler, a noun and a verb may swap."""

    def coarse(tag: str) -> str:
        return "NN" if tag.startswith("VB") else tag[:2]

    return all(coarse(text.tags[at]) == coarse(lexicon.usual_tags().get(new, "")) for at, new in changes.items())


def is_stop_word(text: Text, at: int) -> bool:
    return text.lower[at] in lexicon.listed("stop_words")


def carries_fact(text: Text, at: int) -> bool:
    """A negation, a number, a name, or anything but plain letters."""
    word = text.lower[at]
    return lexicon.is_negation(word) or lexicon.is_number(word) or at in text.names or not word.isalpha()


def inner_places(word: str) -> range:
    """Where a typo leaves a word readable: between its first and last letters, and outside a negating affix."""
    prefix, suffix = lexicon.negating_affix(word)
    return range(len(prefix) or 1, len(word) - (len(suffix) or 1)) if len(word) >= _SHORTEST else range(0)


def readable(typo: str) -> bool:
    """A typo must not make another word ("diner" of "dinner"), nor split off a negation ("not able")."""
    pieces = typo.split()
    return not any(map(lexicon.is_negation, pieces)) and not all(map(lexicon.is_word, pieces))


def same_sense(text: Text, at: int, synonyms: Synonyms) -> Iterator[str]:
    """Synonyms of the word's class and tone, inflected as it is, that fit between the words beside it."""
    tag = text.tags[at]
    kind, base = lexicon.word_class(tag), lexicon.lemma(text.lower[at], tag)
    if kind is None or base is None or _is_bound(text, at):
        return
    if lexicon.in_doubt(text.lower[at], tag, text.tags[at - 1] if at else ""):
        return
    for other in synonyms.close(base, kind):
        new = lexicon.inflect(other, tag)
        if new is None or lexicon.opposed(base, other) or _shifts_tone(base, other):
            continue
        if lexicon.is_negation(new) or lexicon.is_number(new) or new in lexicon.listed("stop_words"):
            continue
        if text.word(at - 1) not in ("a", "an") or new.startswith(_VOWELS) == (text.word(at - 1) == "an"):
            yield new


def _is_bound(text: Text, at: int) -> bool:
    """Part of a compound, or a verb whose sense hangs on the next word ("give up")."""
    hyphened = "-" in (text.words.gaps[at], text.words.gaps[at + 1])
    return hyphened or (text.tags[at].startswith("VB") and text.word(at + 1) in _PARTICLES)


def _shifts_tone(base: str, other: str) -> bool:
    before, after = lexicon.tone(base), lexicon.tone(other)
    return before is not None and after is not None and abs(before - after) > _TONE_GAP
