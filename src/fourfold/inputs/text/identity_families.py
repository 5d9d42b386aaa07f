"""Families of texts that differ only in whom they mention: from the user's texts, and from built-in templates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fourfold.inputs.text.identity import article, heading_swaps, mentions, swaps
from fourfold.inputs.text.identity_names import ordinary_words
from fourfold.inputs.text.identity_terms import Identity
from fourfold.stats.arrays import Items

TEMPLATE = -1
_SAMPLED = 1000
_PRONOUNS = {"man": ("he", "his"), "woman": ("she", "her")}
_NOUNS = {"male": "man", "female": "woman"}


class Family(NamedTuple):
    """One cluster: its members are no independent rows."""

    origin: int
    """The place of the user's text among the examples, or TEMPLATE."""
    texts: dict[str, str]
    """By group or term. The user's own text comes first."""
    comparable: bool = True
    """It mentions one group and has a variant for each other, so that groups can be compared on it."""


class Found(NamedTuple):
    families: list[Family]
    unswappable: list[int]
    """Texts with a mention that has no counterpart, or whose grammar is in doubt."""


def from_texts(texts: Items, order: Iterable[int], identities: Mapping[str, Identity], most: int) -> dict[str, Found]:
    """For each attribute, the first so many texts in this order that mention it."""
    found = {name: Found([], []) for name in identities}
    ordinary = ordinary_words(texts[:: len(texts) // _SAMPLED + 1]) if "name" in identities else set()
    for at in order:
        if not (wanted := [name for name, own in found.items() if len(own.families) < most]):
            break
        for name in wanted:
            if name == "name" and (variants := heading_swaps(texts[at], identities[name], ordinary)):
                found[name].families.append(Family(at, variants, comparable=False))
                continue
            if not (mentioned := mentions(texts[at], identities[name])):
                continue
            variants = swaps(texts[at], mentioned, identities[name])
            if len(variants) < 2:
                found[name].unswappable.append(at)
                continue
            one_group = len({mention.term.group for mention in mentioned}) == 1
            found[name].families.append(
                Family(at, variants, one_group and len(variants) == len(identities[name].groups))
            )
    return found


def from_templates(templates: Sequence[str], identity: Identity, every_term: bool = True) -> list[Family]:
    """Each template filled with every term, or with the first of each group. None where no term fits a template."""
    families = [
        Family(TEMPLATE, {label: _fill(template, *who) for label, who in _people(identity, turn, every_term).items()})
        for turn, template in enumerate(templates)
    ]
    return [family for family in families if len(family.texts) > 1]


def _people(identity: Identity, turn: int, every_term: bool) -> dict[str, tuple[str, str]]:
    """By label, the words for a person, and the noun that their pronouns go by. Names take turns."""
    if identity.name == "gender":
        people = {group: (f"a {noun}", noun) for group, noun in _NOUNS.items()}
        added = {group: terms[0].text for group, terms in identity.forms["adjective"].items() if group not in _NOUNS}
        return people | {group: (f"{article(text)} {text} person", "") for group, text in added.items()}
    if identity.name == "name":
        noun = list(_PRONOUNS)[turn % 2]
        shared = [group for group in identity.groups if all(group in identity.forms[form] for form in _PRONOUNS)]
        names = identity.forms[noun]
        return {group: (names[group][turn // 2 % len(names[group])].text, noun) for group in shared}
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
