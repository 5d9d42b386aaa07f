"""Checks a language model's paragraph against the facts that it was given."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from fourfold.narrative.facts import Facts

_MAX_CHARACTERS = 1000
_NUMBER = re.compile(r"(?:(?<!\w)([-−–]))?(\d+(?:,\d{3})*(?:\.\d+)?)(\s?(?:%|per ?cent\b)| (?:percentage )?points?\b)?")
_CLAUSE_END = re.compile(r"[;:,.](?!\d)|\b(?:against|while|whereas|but|compared|versus|than)\b")
_QUOTED = re.compile("“([^”]+)”")
_NAME = re.compile("⟦([a-j]+)⟧")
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


def fault_in(text: str, facts: Facts, groups: Sequence[str]) -> str | None:
    """Return how the text departs from the facts, as in "gave another verdict", or None where it does not.

    `groups` are the names of all the audit's groups, so that one which the facts do not name is noticed too.
    """
    names = [*_QUOTED.findall(facts.text), *groups]
    if not text or len(text) > _MAX_CHARACTERS or set(_MARKUP.findall(text)) - set(_MARKUP.findall(facts.text)):
        return "was no plain paragraph"
    said = _claims(text, names)
    known = _claims(facts.text, names)
    if facts.verdict not in said.verdicts or said.verdicts - known.verdicts or said.denies_verdict:
        return "did not give the record's verdict"
    if said.numbers != known.numbers:
        return "changed, added, left out or reordered a number"
    if said.names != known.names or not _are_paired_alike(said, known):
        return "did not keep each group with its numbers"
    if len(said.words["negation"]) != len(known.words["negation"]):
        return "added or dropped a negation"
    for kind, words in said.words.items():
        if kind != "negation" and not set(words) <= set(known.words[kind]):
            return f"made a {kind} that the record does not" if kind != "quantity" else "put a number into words"
    return None


def _are_paired_alike(said: Claims, known: Claims) -> bool:
    """Return whether no number has moved to another name, and each name that had numbers still has one of them."""
    owned = {number for _, number in known.pairs}
    counted = {name for name, _ in known.pairs}
    has_moved = any(name in counted and number in owned for name, number in said.pairs - known.pairs)
    return not has_moved and counted <= {name for name, _ in said.pairs & known.pairs}


def _claims(text: str, names: Sequence[str]) -> Claims:
    text = _with_stand_ins(text, names).lower()
    patterns = _patterns()
    verdicts = "|".join(patterns["verdicts"].values())
    pairs = {
        (name, number)
        for clause in _CLAUSE_END.split(text)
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
    )


def _with_stand_ins(text: str, names: Sequence[str]) -> str:
    """Return the text with letters in place of each name, since a name can hold digits or a word such as "pass"."""
    longest_first = sorted(dict.fromkeys(name.casefold() for name in names), key=len, reverse=True)
    for index, name in enumerate(longest_first):
        letters = "".join(chr(ord("a") + int(digit)) for digit in str(index))
        text = re.sub(rf"(?<![\w⟦]){re.escape(name)}(?![\w⟧])", f"⟦{letters}⟧", text, flags=re.IGNORECASE)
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
