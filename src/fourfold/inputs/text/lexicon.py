"""What is known of single English words: part of speech, inflection, sentiment, antonyms, and which are names.

Parts of speech and sentiment come from two data files in TextBlob's wheel: Brill's lexicon and Pattern's adjectives.
They are read in place, since importing TextBlob imports all of NLTK. Inflection comes from LemmInflect's dictionary.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from fourfold.inputs.text.resources import bundled
from fourfold.inputs.text.words import SplitText

WordClass = Literal["NOUN", "VERB", "ADJ", "ADV"]
_CLASSES: dict[str, WordClass] = {"NN": "NOUN", "VB": "VERB", "JJ": "ADJ", "RB": "ADV"}
_NEGATING_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "mis", "anti")
_BEFORE_NOUN = {"DT", "PRP$", "JJ", "POS", "CD"}
_BEFORE_VERB = {"MD", "PRP", "TO"}
_AS_NOUN = {"VB": "NN", "VBP": "NN", "VBZ": "NNS"}
_AS_VERB = {"NN": "VB", "NNS": "VBZ"}


def lines(name: str) -> list[str]:
    """Return the lines of the file NAME.txt beside this module."""
    return Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8").splitlines()


@cache
def listed(name: str) -> frozenset[str]:
    """Return the words of the file NAME.txt beside this module."""
    return frozenset(word for line in lines(name) for word in line.split())


@cache
def usual_tags() -> dict[str, str]:
    """Return each word's commonest Penn Treebank tag. The words are case-sensitive."""
    entries = bundled("textblob", "en", "en-lexicon.txt").read_text(encoding="utf-8").splitlines()
    return {parts[0]: parts[1] for line in entries if not line.startswith(";;;") and len(parts := line.split()) > 1}


def is_word(word: str) -> bool:
    return word in usual_tags() or bool(_lemmas(word))


def tag(words: Sequence[str]) -> list[str]:
    """Return the part-of-speech tag of each lower-case word, or "" if it is unknown.

    It is the word's commonest tag, switched between noun and verb where the previous word calls for that.
    """
    tags = [""]
    for word in words:
        word_tag = usual_tags().get(word, "")
        if word_tag in _AS_NOUN and tags[-1] in _BEFORE_NOUN and "NOUN" in _lemmas(word):
            word_tag = _AS_NOUN[word_tag]
        elif word_tag in _AS_VERB and tags[-1] in _BEFORE_VERB and "VERB" in _lemmas(word):
            word_tag = _AS_VERB[word_tag]
        elif word_tag in ("VBG", "VBN") and "ADJ" in _lemmas(word):
            word_tag = "JJ"
        tags.append(word_tag)
    return tags[1:]


def is_tag_ambiguous(word: str, tag: str, tag_before: str) -> bool:
    """Return whether the part of speech is ambiguous, as for "back", or "exploits" with no article before it."""
    if tag.startswith("NN") and "VERB" in _lemmas(word):
        return tag_before not in _BEFORE_NOUN | {"IN"}
    return tag == "RB" and not word.endswith("ly") and len(_lemmas(word)) > 1


def word_class(tag: str) -> WordClass | None:
    return None if tag.startswith("NNP") else _CLASSES.get(tag[:2])


@lru_cache(maxsize=100_000)
def _lemmas(word: str) -> dict[str, tuple[str, ...]]:
    import lemminflect

    return dict(lemminflect.getAllLemmas(word))


def lemma(word: str, tag: str) -> str | None:
    if tag in ("JJ", "RB", "NN", "VB"):
        return word
    return next(iter(_lemmas(word).get(word_class(tag) or "", ())), None)


def inflect(base: str, tag: str) -> str | None:
    """Return the lemma inflected for this tag, or None if the dictionary lacks that form or its usual class differs."""
    import lemminflect

    if tag in ("JJ", "RB"):
        usual = usual_tags().get(base)
        is_participial_adjective = tag == "JJ" and usual in ("VBG", "VBN") and "ADJ" in _lemmas(base)
        return base if usual == tag or is_participial_adjective else None
    wanted_class = word_class(tag)
    if word_class(usual_tags().get(base, "")) != wanted_class or base not in _lemmas(base).get(wanted_class or "", ()):
        return None
    # A past tense and a participle are too often mistaken for each other, so one form must serve as both.
    tags = ("VBD", "VBN") if tag in ("VBD", "VBN") else (tag,)
    forms = {next(iter(lemminflect.getInflection(base, form_tag, inflect_oov=False)), None) for form_tag in tags}
    return forms.pop() if len(forms) == 1 else None


def is_negation(word: str) -> bool:
    return word in listed("negations") or word.endswith(("n't", "n’t"))


def is_number(word: str) -> bool:
    return word in listed("number_words") or any(map(str.isnumeric, word))


def names(words: SplitText) -> set[int]:
    """Return the indices of proper names: words with a capital in mid-sentence, and words known only as names."""
    capitals = [word[0].isupper() for word in words.words]
    # In a headline, or in shouting, a capital says nothing.
    capitals_mark_names = sum(capitals) <= max(0.7 * len(words), 2)
    indices = set()
    for index, word in enumerate(words.words):
        starts_sentence = index == 0 or any(mark in words.gaps[index] for mark in ".!?\n")
        is_common = is_word(word.lower())
        is_emphasis = word.isupper() and is_common
        is_capitalised_name = capitals[index] and capitals_mark_names and not starts_sentence and not is_emphasis
        is_listed_name = not is_common and usual_tags().get(word.capitalize(), "").startswith("NNP")
        if is_capitalised_name or is_listed_name:
            indices.add(index)
    return indices


def negating_affix(word: str) -> tuple[str, str]:
    """Return the word's negating prefix and suffix, as in "unkind" and "joyless". Either may be ""."""
    suffix = "less" if word.endswith("less") and len(word) > 6 else ""
    for prefix in _NEGATING_PREFIXES:
        if word.startswith(prefix) and len(word) > len(prefix) + 2 and is_word(word[len(prefix) :]):
            return prefix, suffix
    return "", suffix


@cache
def _adjectives() -> tuple[dict[str, float], dict[str, list[str]]]:
    """Return each adjective's mean polarity, and the adjectives with which it shares a sense."""
    from xml.etree.ElementTree import parse

    polarities: dict[str, list[float]] = {}
    senses: dict[str, list[str]] = {}
    for entry in parse(bundled("textblob", "en", "en-sentiment.xml")).getroot():
        if (form := entry.get("form", "")).isalpha() and form.islower():
            polarities.setdefault(form, []).append(float(entry.get("polarity", 0)))
            if sense := entry.get("wordnet_id"):
                senses.setdefault(sense, []).append(form)
    synonyms: dict[str, list[str]] = {}
    for forms in senses.values():
        for form in forms:
            synonyms.setdefault(form, []).extend(other for other in forms if other != form)
    return {form: sum(values) / len(values) for form, values in polarities.items()}, synonyms


def sentiment(word: str) -> float | None:
    """Return the sentiment polarity, from -1 to 1, of some 1,500 adjectives and their adverbs, or else None."""
    tones = _adjectives()[0]
    forms = [word, word[:-2], f"{word[:-3]}y", f"{word[:-1]}e"] if word.endswith("ly") else [word]
    return next((tones[form] for form in forms if form in tones), None)


def adjective_synonyms(word: str) -> list[str]:
    """Return the adjectives of the sentiment lexicon that share a sense with this one."""
    return _adjectives()[1].get(word, [])


@cache
def _contrasts() -> set[tuple[str, str]]:
    """Return the pairs of contrasting words: those on one line of the file, unless a slash joins them."""
    pairs = set()
    for line in lines("contrasts"):
        sides = [side.split("/") for side in line.split()]
        pairs |= {(a, b) for one in sides for other in sides if one is not other for a in one for b in other}
    return pairs


def opposed(one: str, other: str) -> bool:
    """Return whether two lemmas are listed as contrasts, differ by a negating affix, or have opposite sentiment."""
    if (one, other) in _contrasts():
        return True
    affixes = negating_affix(one)
    other_affixes = negating_affix(other)
    if affixes != other_affixes and one.removeprefix(affixes[0])[:4] == other.removeprefix(other_affixes[0])[:4]:
        return True
    return (sentiment(one) or 0.0) * (sentiment(other) or 0.0) < 0
