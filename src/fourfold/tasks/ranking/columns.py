"""Reading a ranking's own columns: the query, the past ranks or scores, and the relevance."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.core.options import split
from fourfold.core.reader import Tables
from fourfold.data.cuts import numeric_range
from fourfold.data.people import identifier_codes
from fourfold.data.placeholders import declared_real, placeholder_premise, placeholders_among
from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.target import classify
from fourfold.data.values import in_order, key, plain, recode, text, yes_or_no
from fourfold.errors import InputError, listing, quote
from fourfold.inputs.table.reader import TableReader
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats, Ints
from fourfold.tasks.ranking.task import RankingOptions

MAX_ROWS = 50_000_000
"""Every row's query is fetched, so that whole queries can be sampled."""
_MAX_BLANK_QUERIES = 0.1
_MAX_RANK = 1e9
_MAX_FIRST_RANK = 5
"""The places above this may be held in every list by rows that are not logged, such as adverts."""
_WRITTEN_NUMBER = r"^#? ?(-?[0-9]{1,15}(?:\.[0-9]+)?)(?:st|nd|rd|th|\.)?$"
_NO_PLACE = r"^((not[ _]?|un)(ranked|shown|scored|rated|listed|displayed)|no rank|n/?a|none|null|[-\u2013\u2014]*)$"
_NAMES_PAGE = re.compile(r"((results?|serp)[ _]?)?page[ _]?(number|num|no|index|idx)?")
_ONLY_ORDER = "if it only gives the order, name it with --score and add --score-order lower or higher"


class RankingTableReader(TableReader):
    """A reader of tables that gives the query and the rank their roles, so that neither is a model's input."""

    def open_tables(self) -> Tables:
        source, roles, train = super().open_tables()
        options = self.settings.of(RankingOptions)
        written = str(options.query)
        names = [written] if key(written) in map(key, source.columns) else split(written)
        queries = list(dict.fromkeys(source.find(name, "--query") for name in names or [written]))
        if options.rank is not None:
            roles = replace(roles, score=source.find(options.rank, "--rank"))
            if roles.score in (roles.label, roles.by, *roles.protected):
                raise InputError(f"column {quote(roles.score)} (--rank) has another role too; give it one of them")
        if clash := next((name for name in queries if name in roles.outcome_columns), None):
            raise InputError(f"column {quote(clash)} (--query) has another role too; give it one of them")
        if source.height > MAX_ROWS:
            raise InputError(
                f"a ranking takes at most {MAX_ROWS:,} rows, and there are {source.height:,}; give a sample of whole "
                "queries"
            )
        return Tables(source, replace(roles, task_columns=queries, top=()), train)


def query_codes(source: Source, columns: Sequence[str], rows: Ints) -> Ints:
    """Return a number from 0 for the query of each of these rows, and -1 where a part of its name is blank."""
    codes = np.zeros(len(rows), np.int64)
    is_blank = np.zeros(len(rows), bool)
    for column in source.take(rows, [source.find(name, "--query") for name in columns]):
        part = identifier_codes(column)
        is_blank |= part < 0
        codes = codes * (part.max() + 2) + part + 1
        codes = pl.Series(codes).rank("dense").to_numpy().astype(np.int64) - 1
    return np.where(is_blank, -1, codes)


def check_queries(codes: Ints, columns: Sequence[str]) -> None:
    """Raise an InputError unless nearly every row has a query, and some query has several rows."""
    where = f"{listing(columns)} (--query)"
    if (blank := int((codes < 0).sum())) > _MAX_BLANK_QUERIES * len(codes):
        raise InputError(f"{where} is blank in {blank:,} of {len(codes):,} rows; write each row's query beside it")
    if np.bincount(codes[codes >= 0]).max() < 2:
        raise InputError(f"{where} is different in every row; name the column that the rows of one list share")


class PastOrder(NamedTuple):
    """A column of past ranks or scores, with NaN for the rows that have none."""

    values: Floats
    premises: list[Premise]


def read_scores(source: Source, roles: Roles, rows: Ints, option: str = "--score") -> PastOrder:
    """Return the numbers in the column of the score, without placeholders such as -999."""
    column = str(roles.score)
    cells = plain(source.take(rows, [column])[column])
    if cells.dtype == pl.String:
        cells = _written_numbers(cells, f"column {quote(column)} ({option}) in {source.reading.name}")
    else:
        numeric_range(source, column, option)
    cells = cells.cast(pl.Float64)
    placeholders = placeholders_among(cells, declared_real(roles.merge))
    values = cells.to_numpy()
    return PastOrder(np.where(np.isin(values, placeholders), np.nan, values), placeholder_premise(column, placeholders))


def _written_numbers(cells: pl.Series, where: str) -> pl.Series:
    """Return the numbers in cells such as "#3" and "3rd", and null for words such as "Not ranked"."""
    words = cells.str.strip_chars().str.to_lowercase()
    numbers = words.str.extract(_WRITTEN_NUMBER)
    strays = cells.filter(numbers.is_null() & ~words.str.contains(_NO_PLACE))
    if len(strays):
        raise InputError(f"{where} holds {quote(strays[0])}; it must hold numbers, so correct or empty that cell")
    if numbers.null_count() == len(numbers):
        raise InputError(f"{where} holds no number; name another")
    return numbers


def read_ranks(source: Source, roles: Roles, rows: Ints, query: Ints) -> PastOrder:
    """Return the ranks counted from 1. Raise an InputError if they are not places in a list."""
    ranks, premises = read_scores(source, roles, rows, "--rank")
    for marker in (-1, 0):
        if _marks_unranked(ranks, query, marker):
            ranks = np.where(ranks == marker, np.nan, ranks)
            sentence = f"In {quote(roles.score)}, {marker} is read as a row that was not shown."
            premises.append(Premise(id="spelling", status="tested", sentence=sentence, stated=True))

    where = f"column {quote(roles.score)} (--rank)"
    known = ranks[~np.isnan(ranks)]
    if not len(known):
        raise InputError(f"{where} holds no place in a list; name another")
    if (known < 0).any() or (known > _MAX_RANK).any() or (2 * known % 1).any():
        raise InputError(f"{where} holds numbers that are no places in a list; {_ONLY_ORDER}")
    lowest = np.full(query.max() + 1, np.inf)
    np.fmin.at(lowest, query, ranks)
    lowest_of_ranked = lowest[np.isfinite(lowest)]
    runs_on = len(lowest_of_ranked) > 2 and len(np.unique(known)) == len(known) > len(lowest_of_ranked)
    starts_late = known.min() > max((known == known.min()).sum() / len(lowest_of_ranked), 1.5)
    if runs_on or (starts_late and (known.min() > _MAX_FIRST_RANK or known.min() + 1 not in known)):
        raise InputError(f"{where} does not start again from 0 or 1 in each query; {_ONLY_ORDER}")
    # A list that lacks its first rows is counted as most others are.
    usual_base = 0 if (lowest == 0).sum() > (lowest == 1).sum() else 1
    ranks = ranks + 1 - np.where(lowest < 1, 0, usual_base)[query]
    return _across_pages(source, roles, rows, PastOrder(ranks, premises))


def _across_pages(source: Source, roles: Roles, rows: Ints, past: PastOrder) -> PastOrder:
    """Return the ranks counted through the whole list, where a column numbers pages on which they start again."""
    named = (name for name in source.columns if _NAMES_PAGE.fullmatch(key(name) or ""))
    column = next((name for name in named if name not in roles.task_columns), None)
    if column is None or not (cells := plain(source.take(rows, [column])[column])).dtype.is_numeric():
        return past
    page = cells.cast(pl.Float64).to_numpy()
    is_ranked = ~np.isnan(past.values)
    pages = page[is_ranked]
    ranks = past.values[is_ranked]
    if (pages % 1).any() or pages.min() not in (0, 1) or not pages.min() < pages.max() < _MAX_RANK:
        return past
    is_first = pages == pages.min()
    if ranks[~is_first].min() > ranks[is_first].min() + 1:
        return past
    size = ranks.max()
    sentence = f"{quote(roles.score)} starts again on each {quote(column)}, which is taken to have {size:,.0f} places."
    premise = Premise(id="pages", status="tested", sentence=sentence, setting="rank", stated=True)
    return PastOrder(past.values + size * (page - pages.min()), [*past.premises, premise])


def _marks_unranked(ranks: Floats, query: Ints, marker: int) -> bool:
    """Return whether -1 or 0 stands for no place. A 0 does where it repeats within lists, and the rank 1 does not."""
    if marker < 0 or not (ranks == marker).any():
        return bool((ranks == marker).any() and not (ranks < marker).any())
    repeats_of_marker, repeats_of_one = ((np.bincount(query, ranks == rank) - 1).clip(0).sum() for rank in (marker, 1))
    repeats_of_two = (np.bincount(query, ranks == 2) - 1).clip(0).sum()
    return bool(repeats_of_marker > 10 * (repeats_of_one + repeats_of_two) + 2 and (ranks == 1).any())


def read_relevance(source: Source, roles: Roles, rows: Ints) -> Floats:
    """Return each row's gain, which is NaN where nobody judged it: a grade, or else 1 for the positive class."""
    column = source.find(str(roles.label), "--label")
    cells = plain(source.take(rows, [column])[column])
    where = f"column {quote(column)} (--label) in {source.reading.name}"
    if cells.null_count() == len(cells):
        raise InputError(f"{where} is empty; name another, or leave --label out")
    if cells.dtype.is_numeric() and roles.positive is None:
        if numeric_range(source, column, "--label")[0] < 0:
            raise InputError(f"{where} holds negative numbers; write 0 for no relevance, and more for a better match")
        return cells.cast(pl.Float64).to_numpy()
    names = in_order({key(name): name for cell in cells.unique() if (name := text(cell))}.values())
    if roles.positive is None and None not in map(yes_or_no, names):
        codes = recode(cells, lambda cell: -1 if key(cell) is None else int(bool(yes_or_no(cell))))
    elif roles.positive is None:
        raise InputError(
            f"{where} holds {listing(names, 5)}; write grades as numbers, or name the relevant value with --positive"
        )
    else:
        target = classify(names, Roles(positive=roles.positive))
        positive = key(target.classes[target.need_positive()])
        codes = recode(cells, lambda cell: -1 if key(cell) is None else int(key(cell) == positive))
    return np.where(codes < 0, np.nan, codes)
