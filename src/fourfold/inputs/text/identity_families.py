"""Families of counterfactual texts, which differ only in whom they mention. They come from texts or templates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fourfold.inputs.text.identity import article, heading_swaps, mentions, swaps
from fourfold.inputs.text.identity_names import ordinary_words
from fourfold.inputs.text.identity_terms import Identity
from fourfold.stats.arrays import Items

TEMPLATE = -1
_SAMPLE_TEXTS = 1000
_PRONOUNS = {"man": ("he", "his"), "woman": ("she", "her")}
_NOUNS = {"male": "man", "female": "woman"}


class Family(NamedTuple):
    """The variants of one text. They form one cluster, and are not independent rows."""

    origin: int
    """The index of the user's text among the examples, or TEMPLATE."""
    texts: dict[str, str]
    """The variants, by group or by term. The user's own text comes first."""
    comparable: bool = True
    """Whether it mentions one group and has a variant for every other, so that groups can be compared on it."""


class TextFamilies(NamedTuple):
    """The families that the user's texts give for one attribute."""

    families: list[Family]
    unswappable: list[int]
    """The indices of texts with a mention that has no counterpart, or whose grammar is ambiguous."""


def from_texts(
    texts: Items, order: Iterable[int], identities: Mapping[str, Identity], most: int
) -> dict[str, TextFamilies]:
    """Return for each attribute the families of the first `most` texts, in this order, that mention it."""
    by_attribute = {name: TextFamilies([], []) for name in identities}
    ordinary = ordinary_words(texts[:: len(texts) // _SAMPLE_TEXTS + 1]) if "name" in identities else set()
    for index in order:
        unfilled = [name for name, collected in by_attribute.items() if len(collected.families) < most]
        if not unfilled:
            break
        for name in unfilled:
            identity = identities[name]
            collected = by_attribute[name]
            if name == "name" and (variants := heading_swaps(texts[index], identity, ordinary)):
                collected.families.append(Family(index, variants, comparable=False))
                continue
            mentioned = mentions(texts[index], identity)
            if not mentioned:
                continue
            variants = swaps(texts[index], mentioned, identity)
            if len(variants) < 2:
                collected.unswappable.append(index)
                continue
            has_one_group = len({mention.term.group for mention in mentioned}) == 1
            comparable = has_one_group and len(variants) == len(identity.groups)
            collected.families.append(Family(index, variants, comparable))
    return by_attribute


def from_templates(templates: Sequence[str], identity: Identity, every_term: bool = True) -> list[Family]:
    """Return each template filled with every term, or with each group's first. It is left out if under two fit."""
    families = []
    for index, template in enumerate(templates):
        subjects = _template_subjects(identity, index, every_term)
        if len(subjects) > 1:
            texts = {label: _fill(template, person, noun) for label, (person, noun) in subjects.items()}
            families.append(Family(TEMPLATE, texts))
    return families


def _template_subjects(identity: Identity, template_index: int, every_term: bool) -> dict[str, tuple[str, str]]:
    """Return by label the phrase for a person, and the noun that decides their pronouns.

    Names rotate from one template to the next.
    """
    if identity.name == "gender":
        people = {group: (f"a {noun}", noun) for group, noun in _NOUNS.items()}
        added = {group: terms[0].text for group, terms in identity.forms["adjective"].items() if group not in _NOUNS}
        return people | {group: (f"{article(text)} {text} person", "") for group, text in added.items()}
    if identity.name == "name":
        noun = list(_PRONOUNS)[template_index % 2]
        shared = [group for group in identity.groups if all(group in identity.forms[form] for form in _PRONOUNS)]
        names = identity.forms[noun]
        return {group: (names[group][template_index // 2 % len(names[group])].text, noun) for group in shared}
    form, noun = ("adjective", " person") if "adjective" in identity.forms else ("one", "")
    return {
        term.text: (f"{article(term.text)} {term.text}{noun}", "")
        for terms in identity.forms.get(form, {}).values()
        for term in terms[: None if every_term else 1]
    }


def _fill(template: str, person: str, noun: str) -> str:
    they, their = _PRONOUNS.get(noun, ("they", "their"))
    text = template.format(person=person, they=they, their=their)
    return text[0].upper() + text[1:]
