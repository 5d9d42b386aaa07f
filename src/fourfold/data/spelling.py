"""The premise that each class and group is spelled one way. Spellings are merged, or else reported as doubtful."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import permutations

import polars as pl

from fourfold.data.polarity import BAD, GOOD, good_by_values, polarity
from fourfold.data.values import is_number, key, plain, spellings, yes_or_no
from fourfold.data.words import word_list
from fourfold.errors import InputError, listing, quote
from fourfold.record.premise import Premise, Scope

MAX_DOUBTED_VALUES = 30
"""Among more values than this, such as countries, some look alike by chance."""
_RARE_TYPO = 0.1
_RARE_CLASS = 0.02
_ENDINGS = ("s", "d", "ed")
_MAX_LISTED = 5


@dataclass(frozen=True)
class Doubt:
    """A value that may not be a class or group of its own."""

    value: str
    like: str | None
    """The value that it probably stands for."""


@dataclass(frozen=True)
class Spelled:
    """A column's values, with the spellings of each merged under one name."""

    column: str
    names: dict[str, str | None]
    """The name of each value, by its key. It is None for the values that count as missing."""
    rows: Counter[str]
    """The number of rows with each name."""
    merged: list[list[str]] = field(default_factory=list)
    """The sets of spellings that share a name."""
    settled: frozenset[str] = frozenset()
    """The keys of the values that the user named in --merge."""

    def name(self, value: object) -> str | None:
        return self.names.get(key(value) or "")

    def without(self, missing: Collection[str]) -> "Spelled":
        """Return a copy in which the values with these names count as missing."""
        names = {value_key: None if name in missing else name for value_key, name in self.names.items()}
        rows = Counter({name: count for name, count in self.rows.items() if name not in missing})
        return Spelled(self.column, names, rows, self.merged, self.settled)

    def unsettled(self) -> list[str]:
        """Return the names that --merge does not mention."""
        return [name for name in self.rows if key(name) not in self.settled]


def assign_merges(merge: Mapping[str, str], values: Mapping[str, pl.Series]) -> dict[str, dict[str, str]]:
    """Return for each column the entries of --merge that are meant for it, under their keys.

    An entry is for the columns that hold both its values, so that 1=Female leaves a label of 0 and 1 alone.
    If there is none, it is for the column that holds the first.
    """
    assigned: dict[str, dict[str, str]] = {column: {} for column in values}
    if not merge:
        return assigned
    keys = {column: {key(value) for value in plain(cells).unique()} - {None} for column, cells in values.items()}
    for value, target in merge.items():
        holding = [column for column in values if key(value) in keys[column]]
        holding_both = [column for column in holding if key(target) in keys[column]]
        if len(holding) > 1 and not holding_both and key(target) is not None:
            raise InputError(
                f"{quote(value)} (--merge) is in the columns {listing(holding)}, and {quote(target)} is in none of "
                "them; name a value that the one you mean already holds"
            )
        for column in holding_both or holding:
            assigned[column][str(key(value))] = target.strip()
    return assigned


def spell(column: str, values: pl.Series, rows: pl.Series, merge: Mapping[str, str]) -> Spelled:
    """Merge the spellings in a column of the count table. `merge` holds the entries of --merge, by their keys."""
    values = plain(values)
    unmentioned = [value for value in values.drop_nulls().unique() if key(value) not in merge]
    is_unmentioned = values.is_in(pl.Series(unmentioned, dtype=values.dtype).implode()).fill_null(False)
    automatic_names, merged = spellings(values.filter(is_unmentioned), rows.filter(is_unmentioned))
    names: dict[str, str | None] = dict(automatic_names)
    for value_key, target in merge.items():
        final = merge.get(key(target) or "", target)
        names[value_key] = automatic_names.get(key(final) or "", final or None)
    totals: Counter[str] = Counter()
    for value, count in pl.DataFrame({"value": values, "rows": rows}).group_by("value").sum().sort("value").rows():
        if (name := names.get(key(value) or "")) is not None:
            totals[name] += count
    return Spelled(column, names, totals, merged, frozenset(merge))


def look_alikes(spelled: Spelled, of_classes: bool = False) -> list[Doubt]:
    """Return the values that look like an initial, a numeric code or a typo for another value."""
    if len(spelled.rows) > MAX_DOUBTED_VALUES:
        return []
    doubts: dict[str, Doubt] = {}
    for doubt in [*_initials(spelled), *_typos(spelled, of_classes), *_codes(spelled)]:
        if key(doubt.value) not in spelled.settled:
            doubts.setdefault(doubt.value, doubt)
    return list(doubts.values())


def stray_classes(spelled: Spelled) -> list[Doubt]:
    """Return the rare values of a column that otherwise holds two opposite outcomes."""
    commonest = spelled.rows.most_common()
    if not 2 < len(commonest) <= MAX_DOUBTED_VALUES:
        return []
    pair = [name for name, _ in commonest[:2]]
    opposite = {yes_or_no(name) for name in pair} == {True, False} or good_by_values(pair) is not None
    if not opposite or sum(rows for _, rows in commonest[2:]) > _RARE_CLASS * spelled.rows.total():
        return []
    return [Doubt(name, None) for name in spelled.unsettled() if name not in pair]


def synonyms(spelled: Spelled) -> list[Doubt]:
    """Return the words such as Yes that stand beside two clear outcomes, such as Approved and Denied."""
    pair = [name for name in spelled.rows if yes_or_no(name) is None]
    if len(pair) != 2 or {polarity(name) for name in pair} != {GOOD, BAD}:
        return []
    return [Doubt(name, None) for name in spelled.unsettled() if name not in pair]


def _initials(spelled: Spelled) -> Iterator[Doubt]:
    letters = [name for name in spelled.rows if len(name.rstrip(".")) == 1 and name[0].isalpha()]
    words = [name for name, _ in spelled.rows.most_common() if name[:3].isalpha() and not _is_short_code(name)]
    full_words = [next((word for word in words if key(word[0]) == key(letter[0])), None) for letter in letters]
    # Where most letters stand for no word, as with grades from A to F beside Absent, the letters are codes.
    if 2 * full_words.count(None) <= len(full_words) and not (len(letters) == 2 and None in full_words):
        yield from (
            Doubt(letter, full_word) for letter, full_word in zip(letters, full_words, strict=True) if full_word
        )


def _typos(spelled: Spelled, of_classes: bool) -> Iterator[Doubt]:
    for (common, common_rows), (rare, rare_rows) in permutations(spelled.rows.most_common(), 2):
        is_rarer = (rare_rows, common) < (common_rows, rare)
        is_rare = rare_rows <= _RARE_TYPO * common_rows
        if is_rarer and _is_typo(str(key(rare)), str(key(common)), is_rare, of_classes):
            yield Doubt(rare, common)


def _is_typo(written: str, meant: str, is_rare: bool, of_classes: bool) -> bool:
    """Return whether `written` differs from `meant` in one word, by its ending or by one letter."""
    words, meant_words = written.split(), meant.split()
    differing = [pair for pair in zip(words, meant_words, strict=False) if pair[0] != pair[1]]
    if len(words) != len(meant_words) or len(differing) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    if not (short.isalpha() and long.isalpha()) or _is_short_code(long):
        return False
    prefix = next((index for index, letter in enumerate(short) if letter != long[index]), len(short))
    if len(short) >= 3 and prefix == len(short) and long[prefix:] in _ENDINGS:
        return True
    if len(short) == len(long):
        swapped = long[:prefix] + long[prefix : prefix + 2][::-1] + long[prefix + 2 :]
        replaced = short[prefix + 1 :] == long[prefix + 1 :]
        return short == swapped or (replaced and is_rare and len(long) > 3)
    dropped = short == long[:prefix] + long[prefix + 1 :]
    # A first letter can make another word, as in atypical.
    is_inside = 0 < prefix < len(short) and len(short) > 4
    is_cut_short = prefix == len(short) >= 3 and len(words) == 1 and is_rare and not of_classes
    return (dropped and (is_inside or (is_rare and prefix > 0))) or is_cut_short


def _is_short_code(word: str) -> bool:
    """Return whether a word is too short to be misspelled, or is a Roman numeral."""
    return len(word) < 3 or set(word.casefold()) <= set("ivx")


def _codes(spelled: Spelled) -> Iterator[Doubt]:
    """Yield the numbers that stand beside Female and Male, or Yes and No, where two exports were joined."""
    words = [name for name in spelled.rows if not is_number(name)]
    sexes = word_list("values", "female") | word_list("values", "male")
    if sum(key(word) in sexes or yes_or_no(word) is not None for word in words) >= 2:
        yield from (Doubt(name, None) for name in spelled.rows if is_number(name))


def merged_premise(spelled: Spelled, unit: str) -> list[Premise]:
    """Return the settled premise of a column whose spellings were merged. The unit is class or group."""
    sentences = [f"{listing(written)} count as one {unit}" for written in spelled.merged[:_MAX_LISTED]]
    for value_key in sorted(spelled.settled):
        name = spelled.names[value_key]
        if name is None:
            reading = "missing"
        elif key(name) == value_key:
            reading = f"a {unit} of its own"
        else:
            reading = quote(name)
        sentences.append(f"{quote(value_key)} counts as {reading}")
    if not sentences:
        return []
    sentence = f"In {quote(spelled.column)}, {'; '.join(sentences[: 2 * _MAX_LISTED])}."
    return [Premise(id="spelling", status="given" if spelled.settled else "tested", sentence=sentence, setting="merge")]


def doubt_premise(column: str, doubts: list[Doubt], unit: str) -> list[Premise]:
    """Return the open premise of a column with doubtful values. The unit is class or group."""
    if not doubts:
        return []
    first = doubts[0]
    shown = doubts[:_MAX_LISTED]

    def merges(targets: list[str]) -> str:
        entries = [f"{doubt.value}={target}" for doubt, target in zip(shown, targets, strict=True)]
        return " ".join(f"--merge {shlex.quote(entry)}" for entry in entries)

    as_other = merges([doubt.like or "VALUE" for doubt in shown])
    apart = merges([doubt.value for doubt in shown])
    missing = "" if first.like else f", {merges([''] * len(shown))} if missing"
    values = listing((doubt.value for doubt in doubts), _MAX_LISTED)
    other = f"the same as {quote(first.like)}" if first.like else "another value, or a missing one"
    premise = Premise(
        id="spelling",
        status="open",
        sentence=f"Column {quote(column)} holds {values}, which may not be a {unit} of its own.",
        question=f"Is {quote(first.value)} in {quote(column)} a {unit} of its own, or {other}?",
        setting="merge",
        answer=f"{as_other}{missing}, or {apart} to keep apart",
        scope=[Scope(column=column)] if unit == "group" else [Scope()],
        explains_failure=unit == "class",
    )
    return [premise]
