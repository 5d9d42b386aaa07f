"""What repeats in a log: a query's name that stands for several lists, and people who are in many queries."""

import re
import shlex
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl

from fourfold.core.options import join
from fourfold.data.dataset import Dataset
from fourfold.data.identifiers import MAX_COLUMNS, names_people, repeating_identifier
from fourfold.data.people import identifier_codes, person_codes
from fourfold.data.roles import Roles
from fourfold.data.values import key
from fourfold.errors import InputError, listing, quote
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator, sample_clusters
from fourfold.tasks.ranking.estimators import MIN_PEOPLE
from fourfold.tasks.ranking.places import Places

_MAX_ROWS = 50_000
_MAX_IDENTIFIERS = 2
"""Those who are ranked, and those who search."""
_MIN_TIED = 0.02
_MIN_LIST = 3
_MIN_SCORED_LIST = 5
_MIN_COPIES = 0.005
_NAMES_ENTRY = re.compile(r"(?i:(.*[ _.-])?(id|uuid|guid|sku))|.*[a-z]I[dD]")
_NAMES_OCCASION = re.compile(
    r"((search|query|request|session|impression|event|log)[ _]?)?(date|day|time|timestamp|datetime|ts)"
    r"|(search|request|session|impression)([ _]?id)?"
)


def reused_queries(frame: pl.DataFrame, columns: Sequence[str], query: Ints, ranks: Floats | None) -> list[Premise]:
    """Return an open premise if one value of the query's `columns` seems to stand for several lists."""
    rows = sample_clusters(query, _MAX_ROWS, generator(0, "reused queries"))
    others = [name for name in frame.columns if name not in columns][:MAX_COLUMNS]
    if ranks is None:
        occasions = (name for name in others if _NAMES_OCCASION.fullmatch(key(name) or ""))
        divider = next((name for name in occasions if _divides(query[rows], frame[name].gather(rows))), None)
        if divider is None:
            return []
        sentence = f"Many queries have a block of rows for each of several values of {quote(divider)}."
    else:
        rows = rows[~np.isnan(ranks[rows])]
        if _repeats(query[rows], ranks[rows]) < _MIN_TIED * len(rows) or not len(rows):
            return []
        divider = next((name for name in others if _unties(query[rows], ranks[rows], frame[name].gather(rows))), None)
        if divider is None and not _repeats_whole_lists(query[rows], ranks[rows]):
            return []
        again = f"for each value of {quote(divider)}" if divider else "several times"
        sentence = f"Within many queries, the ranks start again {again}."
    named = shlex.quote(join([*columns, divider or "COLUMN"]))
    premise = Premise(
        id="one_list",
        status="open",
        sentence=sentence,
        question=f"Is one value of {listing(columns)} used for several lists?",
        setting="query",
        answer=f"--query {named} if it is, or --whole-lists if all its rows were ranked together",
        explains_failure=True,
    )
    return [premise]


def repeated_entries(frame: pl.DataFrame, roles: Roles, query: Ints, places: Places) -> list[Premise]:
    """Return an open premise if an entry has several rows at its place in a list, as it has in a log of events."""
    if key(roles.person) == "none":
        return []
    rows = sample_clusters(query, _MAX_ROWS, generator(0, "repeated entries"))
    rows = rows[np.isfinite(places.first[rows])]
    if _repeats(query[rows], places.first[rows]) <= _MIN_COPIES * len(rows):
        return []
    for name in frame.columns[:MAX_COLUMNS]:
        if name in roles.outcome_columns or not (
            name == roles.person or names_people(name) or _NAMES_ENTRY.fullmatch(name)
        ):
            continue
        entry = _divided(query[rows], pl.Series(person_codes(frame[name].gather(rows))))
        repeats = len(rows) - entry.max() - 1
        copies = _repeats(entry, places.first[rows])
        # A searcher's identifier, or a category's, repeats at other places too.
        if copies > max(_MIN_COPIES * len(rows), 0.9 * repeats) and entry.max() >= 2 * len(np.unique(query[rows])):
            premise = Premise(
                id="one_row_each",
                status="open",
                sentence=f"Of the rows, {copies / len(rows):.1%} repeat the query, the place and the {quote(name)} of "
                "another, as clicks do beside impressions. Each counts as a rival of its own.",
                question="Is one entry of a list logged several times?",
                setting="person",
                answer="Keep one row for each entry if it is. Add --person none if every row is another entry.",
                explains_failure=True,
            )
            return [premise]
    return []


def _repeats(query: Ints, ranks: Floats) -> int:
    return len(query) - pl.DataFrame([query, ranks]).n_unique()


def _divided(query: Ints, column: pl.Series) -> Ints:
    codes = identifier_codes(column) + 1
    divided: Ints = np.unique(query * (codes.max() + 1) + codes, return_inverse=True)[1]
    return divided


def _divides(query: Ints, column: pl.Series) -> bool:
    lists = _divided(query, column).max() + 1
    return bool(1.1 * len(np.unique(query)) < lists <= len(query) / _MIN_SCORED_LIST)


def _unties(query: Ints, ranks: Floats, column: pl.Series) -> bool:
    """Return whether the column divides the queries into lists that start at the top and have hardly any ties."""
    divided = _divided(query, column)
    lists = divided.max() + 1
    if lists > len(query) / _MIN_LIST or _repeats(divided, ranks) > 0.1 * _repeats(query, ranks):
        return False
    return bool((np.bincount(divided, ranks == ranks.min()) > 0).mean() >= 0.8)


def _repeats_whole_lists(query: Ints, ranks: Floats) -> bool:
    """Return whether, where the first rank repeats, the next two do just as often. True ties would differ in size."""
    first, second, third = (np.bincount(query, ranks == rank) for rank in ranks.min() + np.arange(3))
    is_repeated = first > 1
    are_alike = is_repeated & (second == first) & (third == first)
    return bool(is_repeated.any() and are_alike.sum() >= 0.8 * is_repeated.sum())


def recurring_people(data: Dataset, query: Ints) -> tuple[dict[str, Ints], Premise]:
    """Return each row's code by each identifier that recurs across queries, and the premise that this settles."""
    given = data.roles.person
    if given is not None and key(given) == "none" and given not in data.columns:
        sentence = "Nobody is in more than one query."
        return {}, Premise(id="independent_rows", status="given", sentence=sentence, setting="person")
    columns = []
    if given is not None:
        columns.append(data.source.find(given, "--person"))
        if columns[0] in (data.roles.label, data.roles.score, *data.roles.protected):
            raise InputError(f"column {quote(given)} (--person) has another role too; name the column of identifiers")
    searched = copy(data)
    if len(data.roles.task_columns) > 1:
        searched.roles = replace(data.roles, task_columns=())
    while len(columns) < _MAX_IDENTIFIERS:
        searched.columns = [name for name in data.columns if name not in columns]
        if (column := repeating_identifier(searched)) is None:
            break
        columns.append(column)

    people = {}
    for cells in data.source.take(np.arange(len(query)), columns) if columns else ():
        person = person_codes(cells)
        count = int(person.max()) + 1
        if count < MIN_PEOPLE and cells.name == columns[0] and given is not None:
            raise InputError(f"column {quote(given)} (--person) has under {MIN_PEOPLE} values; name the identifiers")
        if count >= MIN_PEOPLE and pl.DataFrame([query, person]).n_unique() > count:
            people[cells.name] = person
    counted = " and ".join(f"{person.max() + 1:,} values of {quote(name)}" for name, person in people.items())
    sentence = "Intervals allow for the rows of one query being alike"
    sentence += f", and for the {counted} recurring across queries." if people else ". Nobody was found in several."
    status = "tested" if given is None else "given"
    return people, Premise(id="independent_rows", status=status, sentence=sentence, setting="person")
