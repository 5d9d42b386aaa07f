"""Finds the identity terms in a text, and swaps them for another group's (Dixon et al. 2018; Garg et al. 2019).

The rules are for English only. A wrong swap would be a false accusation, so an ambiguous word does not count as a
mention, and a text whose grammar is ambiguous is not swapped.
"""

import re
import zlib
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from fourfold.inputs.text import identity_names
from fourfold.inputs.text.identity_terms import NONE, SEVERAL, Identity, Key, Term, word_set
from fourfold.inputs.text.space import looks_english
from fourfold.inputs.text.words import SplitText, match_case, split

_CLITIC = re.compile(r"['’](?:s|d|ll)$", re.IGNORECASE)
_VOWEL = re.compile(r"(?!eu|uni|uk|uy|ug)[aeiou]", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?\n]")
_UNCLEAR = "unclear"
AS_WRITTEN = "as written"
"""The label of a text whose name is of no known group."""
_PRONOUNS = {"man": {"he", "him", "his", "mr"}, "woman": {"she", "her", "ms", "mrs"}}
_BEFORE_NOUNS = ("adjective", "possessive")
_context_words = partial(word_set, "context")


class Mention(NamedTuple):
    """An identity term in a text. It covers the words from index `start` up to `stop`."""

    start: int
    stop: int
    term: Term
    of_person: bool
    """Whether the words around it show that it describes a person."""


class _ParsedText(NamedTuple):
    words: SplitText
    lower: Key
    stems: Key
    """The words in lower case, without the 's of "woman's" or the 'll of "he'll"."""

    def word(self, index: int) -> str:
        return self.lower[index] if 0 <= index < len(self.lower) else ""

    def after(self, index: int) -> str:
        """Return the stem of the next word, or "" if punctuation or the end comes first."""
        return self.stems[index + 1] if index + 1 < len(self.lower) and self.words.gaps[index + 1].isspace() else ""

    def starts_sentence(self, index: int) -> bool:
        return index == 0 or bool(_SENTENCE_END.search(self.words.gaps[index]))


@lru_cache(maxsize=16)
def _parse(text: str) -> _ParsedText:
    words = split(text)
    lower = tuple(word.lower().replace("’", "'") for word in words.words)
    return _ParsedText(words, lower, tuple(_CLITIC.sub("", word) if "'" in word else word for word in lower))


def mentions(text: str, identity: Identity) -> list[Mention]:
    """Return the text's mentions of this attribute, in order. Where terms overlap, the longest counts."""
    parsed = _parse(text)
    mentioned: list[Mention] = []
    if identity.by_first_word.keys().isdisjoint(parsed.stems):
        return mentioned
    for start, stem in enumerate(parsed.stems):
        if stem not in identity.by_first_word or (mentioned and start < mentioned[-1].stop):
            continue
        for words in identity.by_first_word[stem]:
            stop = start + len(words)
            inner_gaps = parsed.words.gaps[start + 1 : stop]
            if parsed.stems[start:stop] == words and all(gap in (" ", "-") for gap in inner_gaps):
                term = _disambiguate(parsed, start, stop, identity.spelled[words])
                of_person = _describes_person(parsed, start, stop)
                if (of_person or not term.ambiguous) and not _has_other_meaning(parsed, start, stop, term, identity):
                    mentioned.append(Mention(start, stop, term, of_person))
                break
    return mentioned


def _disambiguate(parsed: _ParsedText, start: int, stop: int, senses: Sequence[Term]) -> Term:
    """Return the term's grammatical form here, telling "her book" from "saw her", and "a Muslim" from "is Muslim"."""
    modifier = next((term for term in senses if term.form in _BEFORE_NOUNS), None)
    standalone = next((term for term in senses if term.form not in _BEFORE_NOUNS), None)
    if modifier is None or standalone is None:
        return senses[0]
    before = parsed.word(start - 1)
    after = parsed.after(stop - 1)
    noun_follows = bool(after) and after not in _context_words("no_nouns")
    if modifier.form == "adjective":
        verb_follows = after.endswith("ed")
        is_noun = before in _context_words("determiners") and (verb_follows or not noun_follows)
        return standalone if is_noun else modifier
    # "Gave her flowers" and "saw her briefly" can be read either way.
    may_be_object = before in _context_words("two_objects") or (after.endswith("ly") and after != "family")
    is_possessive = after == "own" or after in _context_words("people")
    if noun_follows and may_be_object and standalone.form == "object" and not is_possessive:
        return standalone._replace(form=_UNCLEAR)
    if after == "or" or parsed.words.gaps[stop] == "/":  # "his or her"
        return standalone._replace(form=_UNCLEAR)
    return modifier if noun_follows else standalone


def _describes_person(parsed: _ParsedText, start: int, stop: int) -> bool:
    """Return True for "a black woman" and "she is black", and False for "black humour" and "she is blind to it"."""
    people = _context_words("people")
    after = parsed.after(stop - 1)
    # In "young and old men", two adjectives share a noun.
    is_coordinated = after in ("and", "or") and parsed.after(stop) not in _context_words("no_nouns")
    if after in people or (is_coordinated and parsed.after(stop + 1) in people):
        return True
    if (after and after not in _context_words("joins")) or parsed.words.gaps[stop] == "-":
        return False
    verb_index = start - 2 if parsed.word(start - 1) in _context_words("degrees") else start - 1
    verb = parsed.word(verb_index)
    subject = parsed.word(verb_index - 1)
    subject_is_person = subject in _context_words("subjects") or subject in people
    return verb in _context_words("he_is") or (verb in _context_words("is") and subject_is_person)


def _has_other_meaning(parsed: _ParsedText, start: int, stop: int, term: Term, identity: Identity) -> bool:
    """Return whether the words belong to an excepted phrase, an interjection or a longer proper name."""
    for phrase in identity.exceptions:
        phrase_starts = range(max(stop - len(phrase), 0), start + 1)
        if any(parsed.stems[first : first + len(phrase)] == phrase for first in phrase_starts):
            return True
    gap = parsed.words.gaps[stop]
    # "Man-made" and "Man, it hurts" mention nobody.
    if parsed.lower[start] in _context_words("interjections") and (
        gap == "-" or (parsed.starts_sentence(start) and gap[:1] in (",", "!"))
    ):
        return True
    # It may be part of a longer proper name, as in "Christian Bale" or "Matthew 24".
    is_proper = term.text[0].isupper() and term.form != "title" and parsed.words.words[start].istitle()
    after = parsed.after(stop - 1)
    if not is_proper or len(after) < 2 or after in _context_words("people") or after == "i'm" or "\n" in gap:
        return False
    if term.form in identity_names.FORMS and not after.isdigit():
        occurrences = (index for index, stem in enumerate(parsed.stems) if stem == parsed.stems[start])
        if any(identity_names.is_subject(parsed.words, index) for index in occurrences):
            return False
    return after.isdigit() or parsed.words.words[stop][:2].istitle()


def is_english(texts: Sequence[str]) -> bool:
    """Return whether the texts are English prose, or English CVs, whose bullet points have few function words."""
    sample = [text[:2000] for text in texts[:: len(texts) // 500 + 1]]
    return looks_english(sample) or 2 * sum(identity_names.is_cv(split(text)) for text in sample) > len(sample)


def group_of(text: str, identity: Identity) -> str:
    """Return the one group that the text mentions, or else NONE or SEVERAL."""
    groups = {mention.term.group for mention in mentions(text, identity)}
    if len(groups) > 1:
        return SEVERAL
    return groups.pop() if groups else NONE


def swaps(text: str, mentioned: Sequence[Mention], identity: Identity) -> dict[str, str]:
    """Return the text and its counterfactual variants, by the group of the first mention. The text itself comes first.

    Every mention moves on by the same number of groups, so that people who differed still differ.
    """
    groups = identity.groups
    variants = {mentioned[0].term.group: text}
    for step in range(1, len(groups)):
        targets = [groups[(groups.index(mention.term.group) + step) % len(groups)] for mention in mentioned]
        terms = [_counterpart(mention, target, identity) for mention, target in zip(mentioned, targets, strict=True)]
        if all(terms):
            surnames = _surnames(_parse(text).words, mentioned, targets) if identity.name == "name" else {}
            variants[targets[0]] = _substitute(_parse(text), mentioned, terms, surnames)
    return variants


def heading_swaps(text: str, identity: Identity, ordinary: Collection[str]) -> dict[str, str]:
    """Return the text and its variants by group, if it is headed by a full name whose first name is in no list.

    Only the text's pronouns tell that name's gender. Where there are none, a checksum of the name chooses it.
    """
    parsed = _parse(text)
    first = identity_names.heading_name(parsed.words, ordinary)
    if first is None or (parsed.stems[first],) in identity.spelled:
        return {}
    checksum = zlib.crc32(parsed.stems[first].encode())
    forms = [form for form, pronouns in _PRONOUNS.items() if not pronouns.isdisjoint(parsed.stems)] or list(_PRONOUNS)
    term = Term(parsed.words.words[first], AS_WRITTEN, forms[checksum % len(forms)], checksum // 2, False)
    mentioned = [
        Mention(index, index + 1, term, True) for index, stem in enumerate(parsed.stems) if stem == parsed.stems[first]
    ]
    variants = {AS_WRITTEN: text}
    for group in identity.groups:
        if name := _counterpart(mentioned[0], group, identity):
            surnames = _surnames(parsed.words, mentioned, [group] * len(mentioned))
            variants[group] = _substitute(parsed, mentioned, [name] * len(mentioned), surnames)
    return variants


def _surnames(words: SplitText, mentioned: Sequence[Mention], groups: Sequence[str]) -> dict[int, str]:
    """Return the surnames that go with the new first names, by word index. A surname signals a group as well."""
    surnames: dict[int, str] = {}
    for mention, group in zip(mentioned, groups, strict=True):
        if surname := identity_names.surname_for(group, mention.term.position):
            surnames |= dict.fromkeys(identity_names.surname_indices(words, mention.start), surname)
    return surnames


def _counterpart(mention: Mention, group: str, identity: Identity) -> str:
    """Return the group's term of the same form and list position as the mention, or "" if there is none."""
    terms = identity.forms.get(mention.term.form, {}).get(group, [])
    terms = [term for term in terms if mention.of_person or not term.ambiguous]
    return terms[mention.term.position % len(terms)].text if terms else ""


def article(word: str) -> str:
    return "an" if _VOWEL.match(word) else "a"


def _substitute(
    parsed: _ParsedText, mentioned: Sequence[Mention], terms: Sequence[str], surnames: dict[int, str]
) -> str:
    """Return the text with the mentions and surnames replaced, keeping case, a or an, and any clitic such as 's."""
    words = list(parsed.words.words)
    gaps = list(parsed.words.gaps)
    for (start, stop, old, _), term in zip(mentioned, terms, strict=True):
        clitic = _CLITIC.search(words[stop - 1])
        stem = _CLITIC.sub("", words[start])
        if stem.islower() and old.text[0].isupper():
            term = term.lower()
        elif stem.isupper() or old.text[0].islower() or parsed.starts_sentence(start):
            term = match_case(term, stem)
        if parsed.word(start - 1) in ("a", "an") and gaps[start].isspace():
            is_all_capitals = words[start - 1].isupper() and term.isupper()
            words[start - 1] = article(term).upper() if is_all_capitals else match_case(article(term), words[start - 1])
        words[start:stop] = [term + (clitic.group() if clitic else ""), *[""] * (stop - start - 1)]
        gaps[start + 1 : stop] = [""] * (stop - start - 1)
    for index, surname in surnames.items():
        written = parsed.words.words[index]
        clitic = _CLITIC.search(written)
        surname = surname.lower() if written.islower() else match_case(surname, _CLITIC.sub("", written))
        words[index] = surname + (clitic.group() if clitic else "")
    return SplitText(tuple(words), tuple(gaps)).text
