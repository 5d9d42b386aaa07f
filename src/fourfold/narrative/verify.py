"""Checks a language model's paragraph against the facts that it was given.

No list could hold every word that turns a sentence round, so a paragraph is held to the words of its facts, their
listed synonyms, and words that claim nothing.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from fourfold.narrative.facts import BEFORE_BAND, Facts

_MAX_CHARACTERS = 1000
_NUMBER = re.compile(r"(?:(?<!\w)([-−–]))?(\d+(?:,\d{3})*(?:\.\d+)?)(\s?(?:%|per ?cent\b)| (?:percentage )?points?\b)?")
_CLAUSE_END = re.compile(
    r"[;:,.](?!\d)|(?:(?<=\) )|(?<=group ))and\b|\b(?:against|while|whereas|but|compared|versus|than)\b"
)
_OPENING_GROUP = re.compile(r"(\b(?:in|for|among|of) the ⟦[a-j]+⟧ group), (?=\d)")
_WORD = re.compile(r"[^\W\d]+|[^\w\s.,;:()'’\"“”%–—−-]")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s|ly)$")
_QUOTED = re.compile("“([^”]+)”")
_NAME = re.compile("⟦[a-j]+⟧")
_MARKUP = re.compile(r"[<>`*#|⟦⟧]|https?:|www\.")


@dataclass(frozen=True)
class Claims:
    """All that a text says which can be held against another text."""

    numbers: list[str]
    names: list[str]
    """The groups and classes, in the order of their first mention."""
    pairs: set[tuple[str, str]]
    """Each name with each number in its clause."""
    verdicts: set[str]
    words: dict[str, list[str]]
    """The words that make a claim of their own, by kind."""
    denies_verdict: bool
    negated: list[str]
    """For each negation, the stem of the last word before it that claims anything."""
    vocabulary: dict[str, str]
    """Each word, by its stem."""
    essentials: set[str]
    """The words without which a sentence would say something else."""


def fault_in(text: str, facts: Facts, groups: Sequence[str]) -> str | None:
    """Return how the text departs from the facts, as in "gave another verdict", or None where it does not.

    `groups` are the names of all the audit's groups, so that one which the facts do not name is noticed too.
    """
    quoted = _QUOTED.findall(facts.text)
    names = _stand_ins([*quoted, *groups])
    if not text or len(text) > _MAX_CHARACTERS or set(_MARKUP.findall(text)) - set(_MARKUP.findall(facts.text)):
        return "was no plain paragraph"
    text, told = _normalized(text, names), _normalized(facts.text, names)
    measured, asked = _split_at_band(text, told)
    if facts.side:
        asked = re.sub(rf"{_patterns()['sides'][facts.side]}(?= {_patterns()['words']['band']})", "", asked)
    said, known = _claims(measured + asked), _claims(told)
    if facts.verdict not in said.verdicts or said.verdicts - known.verdicts or said.denies_verdict:
        return "did not give the record's verdict"
    if said.numbers != known.numbers:
        return "changed, added, left out or reordered a number"
    classes = {names[name.casefold()] for name in quoted} - {names[name.casefold()] for name in groups}
    # A class may come before the groups or after them, but each kind keeps its own order.
    said_order, known_order = (sorted(each.names, key=classes.__contains__) for each in (said, known))
    if said_order != known_order or not _are_paired_alike(said, known):
        return "did not keep each group with its numbers"
    if asked and measured.count("policy") > told.rpartition(BEFORE_BAND)[0].count("policy"):
        return "gave a measured number as the policy's"
    return _fault_in_words(said, known)


def _fault_in_words(said: Claims, known: Claims) -> str | None:
    if len(said.negated) != len(known.negated):
        return "added or dropped a negation"
    for kind, words in said.words.items():
        if kind != "negation" and not set(words) <= set(known.words[kind]):
            return f"made a {kind} that the record does not" if kind != "quantity" else "put a number into words"
    for stem, word in said.vocabulary.items():
        if stem not in known.vocabulary and not re.fullmatch(_patterns()["words"]["neutral"], word):
            return f"brought in “{word}”, which the record does not say"
    if said.negated != known.negated:
        return "moved a negation"
    if missing := known.essentials - said.essentials:
        return f"left out “{min(missing)}”"
    return None


def _split_at_band(text: str, told: str) -> tuple[str, str]:
    """Return the text up to the last number that was measured, and the rest, which may speak of the policy's band."""
    count = len(_NUMBER.findall(told.rpartition(BEFORE_BAND)[0]))
    ends = [number.end() for number in _NUMBER.finditer(text)]
    end = ends[count - 1] if 0 < count <= len(ends) else len(text)
    return text[:end], text[end:]


def _are_paired_alike(said: Claims, known: Claims) -> bool:
    """Return whether no number has moved to another name, and each name that had numbers still has one of them."""
    owned = {number for _, number in known.pairs}
    counted = {name for name, _ in known.pairs}
    has_moved = any(name in counted and number in owned for name, number in said.pairs - known.pairs)
    return not has_moved and counted <= {name for name, _ in said.pairs & known.pairs}


def _claims(text: str) -> Claims:
    patterns = _patterns()
    verdicts = "|".join(patterns["verdicts"].values())
    pairs = {
        (name, number)
        for clause in _CLAUSE_END.split(_OPENING_GROUP.sub(r"\1 ", text))
        for name in _NAME.findall(clause)
        for number in _numbers(clause)
    }
    return Claims(
        numbers=_numbers(text),
        names=list(dict.fromkeys(_NAME.findall(text))),
        pairs=pairs,
        verdicts={verdict for verdict, pattern in patterns["verdicts"].items() if re.search(pattern, text)},
        words={kind: [word[0] for word in re.finditer(pattern, text)] for kind, pattern in patterns["claims"].items()},
        denies_verdict=bool(re.search(rf"{patterns['claims']['negation']}(?: \w+){{0,3}} (?:{verdicts})", text)),
        negated=[_last_stem(text[: word.start()]) for word in re.finditer(patterns["claims"]["negation"], text)],
        vocabulary={_ENDING.sub("", word): word for word in _WORD.findall(_NAME.sub("", _NUMBER.sub(" ", text)))},
        essentials=set(re.findall(patterns["words"]["essential"], text)),
    )


def _last_stem(text: str) -> str:
    telling = [word for word in _WORD.findall(text) if not re.fullmatch(_patterns()["words"]["neutral"], word)]
    return _ENDING.sub("", telling[-1]) if telling else ""


def _stand_ins(names: Sequence[str]) -> dict[str, str]:
    """Return letters to put in place of each name, since a name can hold digits or a word such as "pass"."""
    longest_first = sorted(dict.fromkeys(name.casefold() for name in names), key=len, reverse=True)
    letters = str.maketrans("0123456789", "abcdefghij")
    return {name: f"⟦{index}⟧".translate(letters) for index, name in enumerate(longest_first)}


def _normalized(text: str, stand_ins: Mapping[str, str]) -> str:
    """Return the text in lower case, with stand-ins for its names and one spelling for each set of synonyms."""
    text = text.casefold()
    for name, stand_in in stand_ins.items():
        text = re.sub(rf"(?<![\w⟦]){re.escape(name)}(?![\w⟧])", stand_in, text)
    for usual, others in _patterns()["synonyms"].items():
        text = re.sub(others, usual, text)
    return text


def _numbers(text: str) -> list[str]:
    """Return each number with its sign and its unit, and then any other character that stands for a number."""
    numbers = [
        ("-" if sign else "") + digits.replace(",", "") + ("" if not unit else " points" if "point" in unit else "%")
        for sign, digits, unit in _NUMBER.findall(text)
    ]
    return numbers + [character for character in _NUMBER.sub("", text) if character.isnumeric()]


@cache
def _patterns() -> dict[str, dict[str, str]]:
    tables = tomllib.loads((files(__package__) / "words.toml").read_text("utf-8"))
    return {
        table: {kind: rf"\b(?:{'|'.join(words)})\b" for kind, words in kinds.items()} for table, kinds in tables.items()
    }
