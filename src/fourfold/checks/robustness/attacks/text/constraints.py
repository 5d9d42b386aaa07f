"""Which edits count: the papers' own constraints, and the guards that keep a text's meaning."""

from collections.abc import Iterator

from fourfold.checks.robustness.attacks.text.transformations import Synonyms
from fourfold.checks.robustness.text.threat_model import AttackedText, Constraint, Edits
from fourfold.inputs.text import lexicon, vectors

SIMILARITY_WINDOW = 15
MIN_LETTERS_FOR_TYPO = 4
MAX_TONE_SHIFT = 0.4
_PARTICLES = {"about", "at", "away", "back", "down", "for", "from", "in", "into", "of", "off", "on", "out", "to", "up"}
_VOWELS = tuple("aeiou")


def max_edit_distance(limit: int) -> Constraint:
    """Return a bound on the Levenshtein distance of texts that differ by typos: 2 for a swap, and 1 for any other."""

    def distance(old: str, new: str) -> int:
        return sum(map(str.__ne__, old, new)) if len(old) == len(new) else 1

    def holds(text: AttackedText, edits: Edits) -> bool:
        return sum(distance(text.lower[position], word) for position, word in edits.items()) <= limit

    return holds


def min_sentence_similarity(threshold: float) -> Constraint:
    """Return a bound on the cosine, before and after, of the 15 words round each edit. A shorter text always passes."""

    def holds(text: AttackedText, edits: Edits) -> bool:
        last_start = len(text) - SIMILARITY_WINDOW
        if last_start < 0:
            return True
        for start in {min(max(position - SIMILARITY_WINDOW // 2, 0), last_start) for position in edits}:
            before = text.lower[start : start + SIMILARITY_WINDOW]
            after = [edits.get(position, word) for position, word in enumerate(before, start)]
            if not vectors.similarity(before, after) >= threshold:
                return False
        return True

    return holds


def same_part_of_speech(text: AttackedText, edits: Edits) -> bool:
    """Return whether each new word has the old one's part of speech. As in TextFooler, nouns and verbs may swap."""

    def coarse(tag: str) -> str:
        return "NN" if tag.startswith("VB") else tag[:2]

    usual_tags = lexicon.usual_tags()
    return all(coarse(text.tags[position]) == coarse(usual_tags.get(word, "")) for position, word in edits.items())


def is_stop_word(text: AttackedText, position: int) -> bool:
    return text.lower[position] in lexicon.listed("stop_words")


def carries_fact(text: AttackedText, position: int) -> bool:
    """Return whether a word is a negation, a number, a name, or anything but plain letters."""
    word = text.lower[position]
    return lexicon.is_negation(word) or lexicon.is_number(word) or position in text.names or not word.isalpha()


def inner_letters(word: str) -> range:
    """Return where a typo leaves a word readable: between its first and last letters, and outside a negating affix."""
    if len(word) < MIN_LETTERS_FOR_TYPO:
        return range(0)
    prefix, suffix = lexicon.negating_affix(word)
    return range(len(prefix) or 1, len(word) - (len(suffix) or 1))


def is_harmless_typo(typo: str) -> bool:
    """Return False for a typo that makes another word ("diner" of "dinner") or splits off a negation ("not able")."""
    pieces = typo.split()
    return not any(map(lexicon.is_negation, pieces)) and not all(map(lexicon.is_word, pieces))


def same_sense(text: AttackedText, position: int, synonyms: Synonyms) -> Iterator[str]:
    """Yield synonyms of the word's class and tone, inflected as it is, that fit between the words beside it."""
    word = text.lower[position]
    tag = text.tags[position]
    word_class = lexicon.word_class(tag)
    lemma = lexicon.lemma(word, tag)
    if word_class is None or lemma is None or _is_part_of_phrase(text, position):
        return
    if lexicon.is_tag_ambiguous(word, tag, text.tags[position - 1] if position else ""):
        return
    previous = text.word(position - 1)
    for synonym in synonyms.close(lemma, word_class):
        inflected = lexicon.inflect(synonym, tag)
        if inflected is None or lexicon.opposed(lemma, synonym) or _shifts_tone(lemma, synonym):
            continue
        if lexicon.is_negation(inflected) or lexicon.is_number(inflected) or inflected in lexicon.listed("stop_words"):
            continue
        if previous not in ("a", "an") or inflected.startswith(_VOWELS) == (previous == "an"):
            yield inflected


def _is_part_of_phrase(text: AttackedText, position: int) -> bool:
    """Return whether a word is part of a compound, or a verb whose sense depends on the next word ("give up")."""
    is_hyphenated = "-" in (text.words.gaps[position], text.words.gaps[position + 1])
    return is_hyphenated or (text.tags[position].startswith("VB") and text.word(position + 1) in _PARTICLES)


def _shifts_tone(lemma: str, synonym: str) -> bool:
    before, after = lexicon.sentiment(lemma), lexicon.sentiment(synonym)
    return before is not None and after is not None and abs(before - after) > MAX_TONE_SHIFT
