"""Reading the column of durations, and the premise that the horizon is in its units."""

import re
from typing import get_args

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.cuts import number, numeric_range
from fourfold.data.placeholders import find_placeholders
from fourfold.data.source import Source
from fourfold.data.values import key, text
from fourfold.data.words import split_words
from fourfold.errors import InputError, quote
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Floats
from fourfold.tasks.survival.censoring import EVENT
from fourfold.tasks.survival.cohort import Cohort
from fourfold.tasks.survival.events import EventCoding
from fourfold.tasks.survival.task import TimeUnit

_START_OF = {"stop": "start", "tstop": "tstart", "time2": "time1", "exit": "entry", "t1": "t0", "end": "start"}
"""The usual names of an interval's end and start, in a table with a row for each stretch of a person's follow-up."""
_TIME = "(t|age|time|days?|weeks?|months?|years?)"
_ENTRY = re.compile(rf"({_TIME}[ _.]?(at[ _.]?)?)?(entry|enter|start|trunc)([ _.]?{_TIME})?")
"""A name such as age_at_entry. One such as chemo_start is of something that happened during the follow-up."""
_MIN_EARLY_ROWS = 20
"""So many short durations, none of which ends before its entry, are no coincidence."""
_WRITTEN_AS = {
    r"[\d.,]+ ?\+": "marks the censored with a plus sign; take the signs off, and say in --label who had the event",
    rf"(?i)[\d.,]+ ?(d|mo|yrs?|hours?|{_TIME})( [\d:.]+)?": "has its unit in the cells; write plain numbers, all in "
    "the unit of --horizon",
}
_MIN_SHARED_END = 10
"""A duration that so many rows have is the end of the study, and no single person's."""
_MAX_BLANK_GAP = 0.1
_MIN_BLANKS = 5
_MAX_COARSE_HORIZON = 120
"""A horizon in years or in months is hardly ever a larger number than this."""
_MIN_HORIZON_SHARE = 0.1
"""A horizon under this share of the longer durations may be in larger units, since a year has twelve months."""


def check_durations(source: Source, column: str, coding: EventCoding, horizon: float) -> None:
    """Raise an InputError unless the column holds times from a common start, of which some reach the horizon."""
    where = f"column {quote(column)} (--duration)"
    head = source.head(column)
    if head.dtype.is_temporal():
        raise InputError(f"{where} holds dates or time spans; give the time followed as a number, such as of days")
    for pattern, fault in _WRITTEN_AS.items():
        if head.dtype == pl.String and head.str.contains(f"^{pattern}$").any():
            raise InputError(f"{where} {fault}")
    low, high = numeric_range(source, column, "--duration")
    if low < 0:
        negative = count_rows(source, [column], number(column) < 0)
        raise InputError(
            f"{where} is negative in {negative:,} of its rows, and a time followed cannot be; "
            "correct those cells, or empty them if they stand for a missing value"
        )
    if placeholders := find_placeholders(source, column, [high], ()):
        raise InputError(
            f"{where} holds {text(placeholders[0])}, far from its other values; "
            "write how long those people were followed, or empty those cells if that is not known"
        )
    _refuse_late_entry(source, column)
    _refuse_uneven_blanks(source, column, coding)
    if high < horizon:
        is_shared = count_rows(source, [column], number(column) == high) >= _MIN_SHARED_END
        end = f"{high:.10g}" if is_shared else f"about {_rounded(high)}"
        raise InputError(
            f"nobody was followed to the horizon, {horizon:g}, since {quote(column)} ends at {end}; "
            "give an earlier --horizon, in the units of that column"
        )


def count_rows(source: Source, columns: list[str], condition: nw.Expr) -> int:
    return int(dict(source.count(columns, {"holds": condition}, {}).rows()).get(True, 0))


def _is_start(source: Source, name: str, duration: str) -> bool:
    """Return whether a column holds times after 0 at which the follow-up began, by its name and its values."""
    is_paired = key(name) == _START_OF.get(key(duration) or "")
    is_named = is_paired or _ENTRY.fullmatch(name.lower())
    if name == duration or not is_named or not source.head(name).dtype.is_numeric():
        return False
    latest = source.span([name], number(name))[1] or 0
    if is_paired or latest <= 0:
        return latest > 0
    early_rows = count_rows(source, [duration], number(duration) < latest / 2)
    return early_rows >= _MIN_EARLY_ROWS and not count_rows(source, [name, duration], number(name) > number(duration))


def _refuse_late_entry(source: Source, column: str) -> None:
    if start := next((name for name in source.columns if _is_start(source, name, column)), None):
        raise InputError(
            f"{quote(start)} and {quote(column)} look like the ends of intervals, and every follow-up must begin at 0; "
            "keep a row for each person, with the time from the prediction to the end of the follow-up as --duration"
        )


def _refuse_uneven_blanks(source: Source, column: str, coding: EventCoding) -> None:
    """Raise an InputError for a column such as days_to_death, which is blank for most of those who have no event."""
    keys = {"is_blank": number(column).is_null(), "has_event": coding.status() == nw.lit(EVENT)}
    counts = source.count([column, coding.column], keys, {}).drop_nulls()
    sides = counts.group_by("has_event").agg(pl.sum("rows"), blanks=(pl.col("rows") * pl.col("is_blank")).sum())
    sides = sides.sort(pl.col("blanks") / pl.col("rows"))
    if sides.height < 2:
        return
    fewer, more = sides.iter_rows(named=True)
    gap = more["blanks"] / more["rows"] - fewer["blanks"] / fewer["rows"]
    if more["blanks"] >= _MIN_BLANKS and gap > _MAX_BLANK_GAP:
        who = "with" if more["has_event"] else "without"
        raise InputError(
            f"column {quote(column)} (--duration) is blank for {more['blanks']:,} of the {more['rows']:,} rows {who} "
            "the event, and leaving those out would distort every risk; write how long each person was followed"
        )


def horizon_words(horizon: float, unit: str | None, column: str) -> str:
    """Return the horizon as in "365 days", or with the column's name where its unit is not known."""
    unit = unit or next((word for word in split_words(column) if word in get_args(TimeUnit)), None)
    if unit is None:
        return f"{horizon:,.10g} in {quote(column)}"
    return f"{horizon:,.10g} {unit.removesuffix('s') if horizon == 1 else unit}"


def is_short(horizon: float, durations: Floats) -> bool:
    """Return whether the horizon is as small beside the durations as one in larger units would be."""
    return horizon <= _MAX_COARSE_HORIZON and horizon < _MIN_HORIZON_SHARE * float(np.quantile(durations, 0.9))


def horizon_premise(cohort: Cohort, in_words: str, is_given: bool, doubt: str | None) -> Premise:
    """Return the premise that the horizon and the durations share a unit, with the people counted."""
    follow_up = cohort.follow_up
    sentence = (
        f"By the horizon, {in_words}, {cohort.count(follow_up.has_event):,} of {cohort.count():,} people were seen to "
        f"have the event, and {cohort.count(follow_up.is_lost):,} were lost to follow-up."
    )
    if is_given or doubt is None:
        status = "given" if is_given else "tested"
        return Premise(id="horizon", status=status, sentence=sentence, setting="duration_unit", stated=True)
    return Premise(
        id="horizon",
        status="open",
        sentence=f"{sentence} {doubt}",
        question="Is the horizon in the same unit as the durations?",
        setting="duration_unit",
        answer="If it is, name that unit, as in --duration-unit days. If not, convert --horizon: "
        "five years are 1826 days.",
        explains_failure=True,
    )


def _rounded(duration: float) -> str:
    """Return two digits of a duration, since the exact one is a single row's."""
    return f"{float(f'{duration:.2g}'):,.10g}"
