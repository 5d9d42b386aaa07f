"""Reading the column of events, whose values may stand for the event, for censoring, or for a competing event."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import polars as pl

from fourfold.core.options import join, split
from fourfold.data.polarity import BAD, UNCLEAR, polarity
from fourfold.data.source import Source
from fourfold.data.tally import UNKNOWN
from fourfold.data.values import in_order, key, plain, recode, spellings, yes_or_no
from fourfold.data.words import mentions, split_words
from fourfold.errors import InputError, listing, quote, suggest
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints
from fourfold.tasks.survival.censoring import CENSORED, COMPETING, EVENT

_MAX_VALUES = 30
_CENSORING_WORDS = frozenset(
    [
        *("censored", "censor", "censoring", "cens", "cnsr", "alive", "living", "survived", "survivor", "lost", "ltfu"),
        *("withdrawn", "withdrew", "active", "ongoing", "current", "retained", "stayed", "free"),
    ]
)
"""In a value these mean that the event was not seen. In a column's name they suggest that 1 means so."""
_EVENT_WORDS = frozenset(["event", "observed", "churn", "churned", "progressed", "progression", "recurred"])
_NEGATIONS = frozenset(["no", "not", "non", "none", "without"])
_OPTIONS = {EVENT: "--positive", CENSORED: "--censored", COMPETING: "--competing"}
Clue = Literal["given", "words", "flag", "convention"]
"""What shows the coding: the user, the words of the column or its values, a bare 0 and 1, or a shaky convention."""


@dataclass(frozen=True)
class EventCoding:
    column: str
    names: dict[int, list[str]]
    """The values of each status, as they are best spelled."""
    cells: dict[int, list[Any]]
    """The values of each status, as the table holds them."""
    clue: Clue

    def status(self) -> nw.Expr:
        """Return an expression for each row's status, which is null where its cell is blank."""
        cell = nw.col(self.column)
        statuses = [nw.when(cell.is_in(cells)).then(nw.lit(status)) for status, cells in self.cells.items() if cells]
        return nw.coalesce(statuses) if len(statuses) > 1 else statuses[0]

    def statuses_in(self, cells: pl.Series, table: str) -> Ints:
        """Return the statuses in another table. Raise an InputError for a value that the audited rows lack."""
        known = {key(cell): status for status, own in self.cells.items() for cell in own}

        def status_of(cell: object) -> int:
            if key(cell) is not None and key(cell) not in known:
                raise InputError(
                    f"column {quote(self.column)} in {table} holds {quote(cell)}, which no audited row does; "
                    "code the events alike in both tables"
                )
            return known.get(key(cell), UNKNOWN)

        return recode(cells, status_of)

    @property
    def polarity(self) -> int:
        """Whether the event is good or bad for the person, as far as the words show."""
        by_values = {polarity(name) for name in self.names[EVENT]} - {UNCLEAR}
        if len(by_values) == 1:
            return by_values.pop()
        is_event_a_no = yes_or_no(self.names[EVENT][0]) is False
        return -polarity(self.column) if is_event_a_no else polarity(self.column)

    def premise(self, is_supported: bool, is_contradicted: bool) -> Premise:
        """Return the premise, given whether the scores clearly foretell this reading's events, or the other's."""
        meanings = [f"{listing(self.names[EVENT])} is the event"]
        if self.names[COMPETING]:
            meanings.append(f"{listing(self.names[COMPETING])} rules it out")
        if self.names[CENSORED]:
            meanings.append(f"{listing(self.names[CENSORED])} means that it was not seen")
        sentence = f"In {quote(self.column)}, {', and '.join(meanings)}."
        is_open = (self.clue == "flag" and is_contradicted) or (self.clue == "convention" and not is_supported)
        if not is_open or not self.names[CENSORED]:
            status: Literal["given", "tested"] = "given" if self.clue == "given" else "tested"
            is_stated = self.clue == "convention" or bool(self.names[COMPETING])
            return Premise(id="event_coding", status=status, sentence=sentence, setting="positive", stated=is_stated)
        doubt = "Yet the scores foretell the other value better." if is_contradicted else "Such columns go either way."
        return Premise(
            id="event_coding",
            status="open",
            sentence=f"It was assumed that i{sentence[1:]} {doubt}",
            question=f"Which value of {quote(self.column)} is the event?",
            setting="positive",
            answer=" or ".join(f"--positive {shlex.quote(self.names[status][0])}" for status in (EVENT, CENSORED)),
            explains_failure=True,
        )


def read_events(
    source: Source, column: str, positive: str | None, censored: Sequence[str], competing: Sequence[str]
) -> EventCoding:
    """Return what each value of the column stands for. Raise an InputError where that takes more than a guess."""
    where = f"column {quote(column)} (--label)"
    if plain(source.head(column)).n_unique() > _MAX_VALUES:
        raise InputError(
            f"{where} holds over {_MAX_VALUES} different values; name the column that says whether the event was seen, "
            "such as one of 1 and 0, and give the times with --duration"
        )
    counts = source.count([column], {"value": nw.col(column)}, {})
    name_of, _ = spellings(counts["value"], counts["rows"])
    names = in_order(name_of.values())
    if not names:
        raise InputError(f"{where} is empty; name the column that says whether the event was seen")
    if len(names) == 1 and any(key(cell) is None for cell in counts["value"]):
        raise InputError(f"{where} holds only {quote(names[0])} and blanks; write 0 where the event was not seen")

    events = [] if positive is None else [positive] if key(positive) in name_of else split(positive)
    given: dict[str, int] = {}
    for status, values in {EVENT: events, CENSORED: censored, COMPETING: competing}.items():
        for value in values:
            if given.setdefault(_find(value, name_of, _OPTIONS[status]), status) != status:
                raise InputError(f"{quote(value)} is named by two of --positive, --censored and --competing; keep one")
    statuses, clue = _complete(given, names, column)
    cells = [cell for cell in counts["value"] if key(cell) is not None]
    return EventCoding(
        column,
        names={status: [name for name in names if statuses[name] == status] for status in _OPTIONS},
        cells={status: [cell for cell in cells if statuses[name_of[str(key(cell))]] == status] for status in _OPTIONS},
        clue=clue,
    )


def _find(value: str, name_of: dict[str, str], option: str) -> str:
    if (value_key := key(value)) in name_of:
        return name_of[str(value_key)]
    alike = {name for name in name_of.values() if yes_or_no(value) is not None and yes_or_no(name) == yes_or_no(value)}
    if len(alike) == 1:
        return alike.pop()
    raise InputError(f"{quote(value)} ({option}) is no value of --label; {suggest(value, in_order(name_of.values()))}")


def _complete(given: dict[str, int], names: list[str], column: str) -> tuple[dict[str, int], Clue]:
    """Return the status of every value, from those that the user gave, and the clue to the others."""
    if not given and len(names) == 2:
        answers = [yes_or_no(name) for name in names]
        if set(answers) == {True, False}:
            marks_censoring = mentions(column, _CENSORING_WORDS)
            event = names[answers.index(not marks_censoring)]
            if marks_censoring:
                return _one_event(event, names), "convention"
            return _one_event(event, names), "words" if _means_event(column) else "flag"
        if [key(name) for name in names] == ["1", "2"]:
            return _one_event(names[1], names), "convention"

    clue: Clue = "given" if given else "words"
    rest = [name for name in names if name not in given]
    statuses = given | {name: CENSORED for name in rest if _means_no_event(name)}
    rest = [name for name in names if name not in statuses]
    if len(rest) == 1 and EVENT not in statuses.values():
        return statuses | {rest[0]: EVENT}, clue
    if len(rest) == 1 and CENSORED not in statuses.values() and len(names) == len(given) + 1:
        return statuses | {rest[0]: CENSORED}, clue
    if len(rest) == len(names) == 2 and len(events := [name for name in names if _means_event(name)]) == 1:
        return _one_event(events[0], names), clue
    if rest:
        raise InputError(_unclear(column, names, rest, EVENT in statuses.values()))
    if EVENT not in statuses.values():
        raise InputError(
            f"column {quote(column)} (--label) holds only {listing(names)}; name the event with --positive"
        )
    return statuses, clue


def _one_event(event: str, names: Sequence[str]) -> dict[str, int]:
    return {name: EVENT if name == event else CENSORED for name in names}


def _means_no_event(name: str) -> bool:
    if key(name) == "0" or (yes_or_no(name) is False and key(name) != "-1"):
        return True
    words = split_words(name)
    is_negated = not _NEGATIONS.isdisjoint(words)
    if mentions(name, _CENSORING_WORDS):
        # "Alive with relapse" may well be the event.
        return not is_negated and ("free" in words or not any(map(_means_event, words)))
    return is_negated and (len(words) == 1 or any(map(_means_event, words)))


def _means_event(name: str) -> bool:
    return polarity(name) == BAD or mentions(name, _EVENT_WORDS)


def _unclear(column: str, names: Sequence[str], rest: Sequence[str], has_event: bool) -> str:
    holds = f"column {quote(column)} (--label) holds {listing(names)}"
    if len(names) == 2:
        return f"{holds}; say which is the event, as in --positive {shlex.quote(join(rest[-1:]))}"
    fix = "name any that rules the event out with --competing, and any that only ends the follow-up with --censored"
    if has_event:
        return f"{holds}, and nothing says what {listing(rest)} stands for; {fix}, or add it to --positive"
    return f"{holds}, so one may be a competing event; say which is the event with --positive, {fix}"
