"""Whom does a text mention, and how would it read of another group (Dixon et al. 2018; Garg et al. 2019)?

English only. A wrong swap would be a false accusation, so a word in doubt is no mention, and a text whose grammar is
in doubt is not swapped.
"""

import re
import zlib
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from fourfold.inputs.text import identity_names
from fourfold.inputs.text.identity_terms import NONE, SEVERAL, Identity, Key, Term, word_set
from fourfold.inputs.text.space import looks_english
from fourfold.inputs.text.words import Words, match_case, split

_CLITIC = re.compile(r"['’](?:s|d|ll)$", re.IGNORECASE)
_VOWEL = re.compile(r"(?!eu|uni|uk|uy|ug)[aeiou]", re.IGNORECASE)
_OPENS = re.compile(r"[.!?\n]")
_UNCLEAR = "unclear"
AS_WRITTEN = "as written"
"""The label of a text whose name is of no known group."""
_PRONOUNS = {"man": {"he", "him", "his", "mr"}, "woman": {"she", "her", "ms", "mrs"}}
_BEFORE_NOUNS = ("adjective", "possessive")
_are = partial(word_set, "context")


class Mention(NamedTuple):
    start: int
    stop: int
    """With `start`, its places among the text's words."""
    term: Term
    of_person: bool


class _Text(NamedTuple):
    words: Words
    lower: Key
    stems: Key
    """In lower case, and without the 's of "woman's" or the 'll of "he'll"."""

    def word(self, at: int) -> str:
        return self.lower[at] if 0 <= at < len(self.lower) else ""

    def after(self, at: int) -> str:
        """The next word, unless punctuation comes first."""
        return self.stems[at + 1] if at + 1 < len(self.lower) and self.words.gaps[at + 1].isspace() else ""

    def opens(self, at: int) -> bool:
        return at == 0 or bool(_OPENS.search(self.words.gaps[at]))


@lru_cache(maxsize=16)
def _read(text: str) -> _Text:
    words = split(text)
    lower = tuple(word.lower().replace("’", "'") for word in words.words)
    return _Text(words, lower, tuple(_CLITIC.sub("", word) if "'" in word else word for word in lower))


def mentions(text: str, identity: Identity) -> list[Mention]:
    read, found = _read(text), list[Mention]()
    if identity.openings.keys().isdisjoint(read.stems):
        return found
    for start, stem in enumerate(read.stems):
        if stem not in identity.openings or (found and start < found[-1].stop):
            continue
        for words in identity.openings[stem]:
            stop = start + len(words)
            if read.stems[start:stop] == words and all(gap in (" ", "-") for gap in read.words.gaps[start + 1 : stop]):
                term, of_person = _sense(read, start, stop, identity.spelled[words]), _of_person(read, start, stop)
                if (of_person or not term.ambiguous) and not _means_else(read, start, stop, term, identity):
                    found.append(Mention(start, stop, term, of_person))
                break
    return found


def _sense(read: _Text, start: int, stop: int, senses: Sequence[Term]) -> Term:
    """Tells "her book" from "saw her", and "a Muslim" from "is Muslim"."""
    leading = next((term for term in senses if term.form in _BEFORE_NOUNS), None)
    alone = next((term for term in senses if term.form not in _BEFORE_NOUNS), None)
    if leading is None or alone is None:
        return senses[0]
    before, after = read.word(start - 1), read.after(stop - 1)
    noun_follows = bool(after) and after not in _are("no_nouns")
    if leading.form == "adjective":
        verb_follows = after.endswith("ed")
        return alone if before in _are("determiners") and (verb_follows or not noun_follows) else leading
    either = before in _are("two_objects") or (after.endswith("ly") and after != "family")
    if noun_follows and either and alone.form == "object" and after != "own" and after not in _are("people"):
        return alone._replace(form=_UNCLEAR)
    if after == "or" or read.words.gaps[stop] == "/":  # "his or her"
        return alone._replace(form=_UNCLEAR)
    return leading if noun_follows else alone


def _of_person(read: _Text, start: int, stop: int) -> bool:
    """As in "a black woman" and "she is black", but not "black humour" or "she is blind to it"."""
    after = read.after(stop - 1)
    shared = after in ("and", "or") and read.after(stop) not in _are("no_nouns")  # "young and old men"
    if after in _are("people") or (shared and read.after(stop + 1) in _are("people")):
        return True
    if (after and after not in _are("joins")) or read.words.gaps[stop] == "-":
        return False
    verb = start - 1 - (read.word(start - 1) in _are("degrees"))
    subject = read.word(verb - 1)
    personal = subject in _are("subjects") or subject in _are("people")
    return read.word(verb) in _are("he_is") or (read.word(verb) in _are("is") and personal)


def _means_else(read: _Text, start: int, stop: int, term: Term, identity: Identity) -> bool:
    for phrase in identity.exceptions:
        if any(read.stems[at : at + len(phrase)] == phrase for at in range(max(stop - len(phrase), 0), start + 1)):
            return True
    gap = read.words.gaps[stop]  # "Man, it hurts" and "man-made"
    if read.lower[start] in _are("interjections") and (gap == "-" or (read.opens(start) and gap[:1] in (",", "!"))):
        return True
    # Part of a longer proper name, as in "Christian Bale" or "Matthew 24".
    named = term.text[0].isupper() and term.form != "title" and read.words.words[start].istitle()
    follows = read.after(stop - 1)
    if not named or len(follows) < 2 or follows in _are("people") or follows == "i'm" or "\n" in gap:
        return False
    if term.form in identity_names.FORMS and not follows.isdigit():
        same = (place for place, stem in enumerate(read.stems) if stem == read.stems[start])
        if any(identity_names.is_subject(read.words, place) for place in same):
            return False
    return follows.isdigit() or read.words.words[stop][:2].istitle()


def is_english(texts: Sequence[str]) -> bool:
    """Return whether the texts are English prose, or English CVs, whose bullet points have few function words."""
    sample = [text[:2000] for text in texts[:: len(texts) // 500 + 1]]
    return looks_english(sample) or 2 * sum(identity_names.is_cv(split(text)) for text in sample) > len(sample)


def group_of(text: str, identity: Identity) -> str:
    groups = {mention.term.group for mention in mentions(text, identity)}
    return groups.pop() if len(groups) == 1 else SEVERAL if groups else NONE


def swaps(text: str, found: Sequence[Mention], identity: Identity) -> dict[str, str]:
    """The text and its variants, by the group of the first mention; the text itself comes first.

    Every mention moves on by the same number of groups, so that those who differed still differ.
    """
    groups, variants = identity.groups, {found[0].term.group: text}
    for step in range(1, len(groups)):
        targets = [groups[(groups.index(mention.term.group) + step) % len(groups)] for mention in found]
        terms = [_counterpart(mention, target, identity) for mention, target in zip(found, targets, strict=True)]
        if all(terms):
            surnames = _surnames(_read(text).words, found, targets) if identity.name == "name" else {}
            variants[targets[0]] = _put(_read(text), found, terms, surnames)
    return variants


def heading_swaps(text: str, identity: Identity, ordinary: Collection[str]) -> dict[str, str]:
    """Return the text and its variants by group, where it is headed by a full name whose first name no list holds.

    Nothing tells that name's gender but the text's pronouns, so without any a checksum of the name chooses it.
    """
    read = _read(text)
    first = identity_names.heading_name(read.words, ordinary)
    if first is None or (read.stems[first],) in identity.spelled:
        return {}
    turn = zlib.crc32(read.stems[first].encode())
    forms = [form for form, pronouns in _PRONOUNS.items() if not pronouns.isdisjoint(read.stems)] or list(_PRONOUNS)
    term = Term(read.words.words[first], AS_WRITTEN, forms[turn % len(forms)], turn // 2, False)
    found = [
        Mention(place, place + 1, term, True) for place, stem in enumerate(read.stems) if stem == read.stems[first]
    ]
    variants = {AS_WRITTEN: text}
    for group in identity.groups:
        if name := _counterpart(found[0], group, identity):
            surnames = _surnames(read.words, found, [group] * len(found))
            variants[group] = _put(read, found, [name] * len(found), surnames)
    return variants


def _surnames(words: Words, found: Sequence[Mention], groups: Sequence[str]) -> dict[int, str]:
    """Return, by place, the surnames that go with the new first names, since a surname signals a group as well."""
    surnames: dict[int, str] = {}
    for mention, group in zip(found, groups, strict=True):
        if surname := identity_names.surname_for(group, mention.term.place):
            surnames |= dict.fromkeys(identity_names.surname_places(words, mention.start), surname)
    return surnames


def _counterpart(mention: Mention, group: str, identity: Identity) -> str:
    terms = identity.forms.get(mention.term.form, {}).get(group, [])
    terms = [term for term in terms if mention.of_person or not term.ambiguous]
    return terms[mention.term.place % len(terms)].text if terms else ""


def article(word: str) -> str:
    return "an" if _VOWEL.match(word) else "a"


def _put(read: _Text, found: Sequence[Mention], terms: Sequence[str], surnames: dict[int, str]) -> str:
    words, gaps = list(read.words.words), list(read.words.gaps)
    for (start, stop, old, _), term in zip(found, terms, strict=True):
        written, clitic = words[start], _CLITIC.search(words[stop - 1])
        stem = _CLITIC.sub("", written)
        if stem.islower() and old.text[0].isupper():
            term = term.lower()
        elif stem.isupper() or old.text[0].islower() or read.opens(start):
            term = match_case(term, stem)
        if read.word(start - 1) in ("a", "an") and gaps[start].isspace():
            shouted = words[start - 1].isupper() and term.isupper()
            words[start - 1] = article(term).upper() if shouted else match_case(article(term), words[start - 1])
        words[start:stop] = [term + (clitic.group() if clitic else ""), *[""] * (stop - start - 1)]
        gaps[start + 1 : stop] = [""] * (stop - start - 1)
    for place, surname in surnames.items():
        written = read.words.words[place]
        clitic = _CLITIC.search(written)
        surname = surname.lower() if written.islower() else match_case(surname, _CLITIC.sub("", written))
        words[place] = surname + (clitic.group() if clitic else "")
    return Words(tuple(words), tuple(gaps)).text
