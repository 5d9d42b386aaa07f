"""The lists of identity terms: the built-in ones, and those that a user adds."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fourfold.errors import InputError, brief, quote, suggest
from fourfold.inputs.text.words import split

NONE = "none"
"""The group of the texts that mention no group."""
SEVERAL = "several"
"""The group of the texts that mention more than one."""
_FORMAT_HINT = 'write tables such as [religion.adjective], with lines such as Jain = "Jain"'
Key = tuple[str, ...]
"""A term's words, in lower case."""


class Term(NamedTuple):
    """A word or phrase for a group, in one grammatical form."""

    text: str
    group: str
    form: str
    position: int
    """Its index in its group's list for this form."""
    ambiguous: bool
    """Whether it has other meanings, and so counts only where it describes a person."""


@dataclass
class Identity:
    """The identity terms of one protected attribute."""

    name: str
    forms: dict[str, dict[str, list[Term]]] = field(default_factory=dict)
    """The terms, by grammatical form and then by group."""
    exceptions: list[Key] = field(default_factory=list)

    @cached_property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(group for groups in self.forms.values() for group in groups))

    @cached_property
    def spelled(self) -> dict[Key, list[Term]]:
        """The terms that each sequence of lower-case words may be."""
        by_key: dict[Key, list[Term]] = {}
        for term in self.terms():
            by_key.setdefault(key_of(term.text), []).append(term)
        return by_key

    def terms(self) -> list[Term]:
        return [term for groups in self.forms.values() for terms in groups.values() for term in terms]

    @cached_property
    def by_first_word(self) -> dict[str, list[Key]]:
        """The terms' keys by their first word, longest first."""
        keys: dict[str, list[Key]] = {}
        for words in sorted(self.spelled, key=len, reverse=True):
            keys.setdefault(words[0], []).append(words)
        return keys


def key_of(text: str) -> Key:
    return split(text.lower().replace("’", "'")).words


@cache
def packaged(name: str) -> dict[str, Any]:
    """Return the contents of the file identity_NAME.toml beside this module."""
    return tomllib.loads(Path(__file__).with_name(f"identity_{name}.toml").read_text(encoding="utf-8"))


@cache
def word_set(name: str, entry: str) -> frozenset[str]:
    return frozenset(packaged(name)[entry].split())


def load_identities(terms_file: object = None, only: Sequence[str] = ()) -> dict[str, Identity]:
    """Return the built-in attributes with the user's file added, or those of them named in `only`."""
    identities: dict[str, Identity] = {}
    _add(identities, packaged("terms"), "the built-in terms")
    if terms_file is not None:
        where = f"the file of terms {quote(Path(str(terms_file)).name)}"
        _add(identities, _read(Path(str(terms_file)), where), where)
    if unknown := next((name for name in only if name.lower() not in identities), None):
        raise InputError(f"there are no identity terms for {quote(unknown)}; {suggest(unknown, list(identities))}")
    return {name.lower(): identities[name.lower()] for name in only} or identities


def _read(path: Path, where: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot open {where} ({error.strerror}); check the path in the option terms") from None
    except ValueError as error:
        raise InputError(f"{where} is not TOML in UTF-8 ({brief(error)}); {_FORMAT_HINT}") from None
    if not tables:
        raise InputError(f"{where} is empty; {_FORMAT_HINT}")
    return tables


def _add(identities: dict[str, Identity], tables: Mapping[str, Any], where: str) -> None:
    for name, forms in tables.items():
        if not isinstance(forms, dict):
            raise InputError(f"{quote(name)} in {where} is no table; {_FORMAT_HINT}")
        identity = identities.setdefault(name.lower(), Identity(name.lower()))
        for form, groups in forms.items():
            location = f"{name}.{form} in {where}"
            if form == "except":
                identity.exceptions += map(key_of, _strings(groups, location))
            elif isinstance(groups, dict):
                _add_form(identity, form, groups, location)
            else:
                raise InputError(f"{location} is no table of groups; {_FORMAT_HINT}")
        if not any(len(groups) > 1 for groups in identity.forms.values()):
            raise InputError(f"{quote(name)} in {where} has nothing to swap; give two groups a term of the same form")


def _add_form(identity: Identity, form: str, groups: Mapping[str, Any], location: str) -> None:
    owners = {key_of(term.text): term.group for term in identity.terms()}
    for written, given in groups.items():
        if written.strip().lower() in (NONE, SEVERAL, ""):
            raise InputError(f"a group of {location} cannot be called {quote(written)}; rename it")
        group = next((known for known in owners.values() if known.lower() == written.lower()), written)
        terms = identity.forms.setdefault(form, {}).setdefault(group, [])
        for text in _strings(given, f"{quote(written)} of {location}"):
            if (owner := owners.setdefault(key_of(text), group)) != group:
                raise InputError(f"{quote(text)} of {location} is already a term of {quote(owner)}; give it one group")
            terms.append(Term(text.removesuffix("?").strip(), group, form, len(terms), text.endswith("?")))


def _strings(given: object, location: str) -> list[str]:
    listed = given if isinstance(given, list) else [given]
    if not listed or not all(isinstance(text, str) and key_of(text) for text in listed):
        raise InputError(f"{location} must be a word or phrase in quotes, or a list of them")
    return [str(text).strip() for text in listed]
