"""A log divided into periods, in two passes and one bounded sample however many periods it has."""

from collections import Counter, defaultdict
from copy import copy
from dataclasses import replace
from functools import cached_property

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.core.subject import Subject
from fourfold.data.dataset import Dataset
from fourfold.data.tally import CountTable
from fourfold.data.values import text
from fourfold.errors import InputError, listing, quote
from fourfold.monitoring.dates import DateReader
from fourfold.monitoring.periods import Calendar
from fourfold.monitoring.stamps import stamp
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import generator, sample_indices

MAX_SAMPLE_ROWS = 500_000
"""Rates and means are counted over all rows. What needs the rows themselves, as AUCs and drift do, gets this many."""
_MAX_SAMPLE_CELLS = 20_000_000
_MAX_SPANNING = 0.05
_NO_PERIOD = np.iinfo(np.int64).min


class Log:
    """The rows of a subject by period. With `hold_all`, every row is fetched, and not a sample."""

    def __init__(
        self,
        subject: Subject,
        time: str,
        version: str | None,
        reader: DateReader,
        calendar: Calendar,
        seed: int,
        hold_all: bool,
    ) -> None:
        self.subject = subject
        self.calendar = calendar
        self._time = time
        self._reader = reader
        source = subject.data.source
        limit = min(MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(source.columns))
        self.is_whole = hold_all or subject.bench is not None or subject.data.is_in_memory or source.height <= limit
        self._rows = sample_indices(source.height, source.height if self.is_whole else limit, generator(seed, "log"))
        self._sample = subject.data.subset(self._rows)
        self._cells = self.take(np.arange(len(self._rows)), time)
        days = reader.days(self._cells)
        if self._sample.clusters is not None:
            days = self._first_days(days, self._sample.clusters)
        self._days = days.fill_null(0).to_numpy()
        periods = self._periods(days)
        self._order = np.argsort(periods, kind="stable")
        self._sorted_periods = periods[self._order]

        by_day = self._count_days(days, version)
        self.undated = int(by_day.filter(pl.col("day").is_null())["rows"].sum())
        self.rows_by_day: Counter[int] = Counter()
        self.rows_by_period: Counter[int] = Counter()
        self._versions: dict[int, Counter[str]] = defaultdict(Counter)
        dated = by_day.drop_nulls("day").with_columns(period=pl.Series(self._periods(by_day["day"].drop_nulls())))
        for cell in dated.iter_rows(named=True):
            self.rows_by_day[cell["day"]] += cell["rows"]
            self.rows_by_period[cell["period"]] += cell["rows"]
            if name := text(cell.get("version")):
                self._versions[cell["period"]][name] += cell["rows"]
        if not self.rows_by_day:
            raise InputError(f"column {quote(time)} (--time) is empty; name the column of dates")

    @property
    def notes(self) -> list[str]:
        if self.is_whole:
            return []
        return [
            "Rates and means are of all rows. AUCs, calibration, strata, estimated groups and drift are of a random "
            f"{len(self._rows):,} of the {self.subject.data.source.height:,}; a run over fewer periods gives each more."
        ]

    def version(self, period: int) -> str | None:
        """Return the model that made most of the period's decisions, where a column names it."""
        versions = self._versions[period]
        return max(sorted(versions), key=versions.__getitem__, default=None)

    def positions(self, period: int) -> Ints:
        """Return where the period's rows are in the sample, in order."""
        first, last = np.searchsorted(self._sorted_periods, [period, period + 1])
        return self._order[first:last]

    def by_day(self, positions: Ints) -> Ints:
        """Return these positions from the earliest day to the latest."""
        return positions[np.argsort(self._days[positions], kind="stable")]

    def take(self, positions: Ints, column: str) -> pl.Series:
        return self._sample.source.take(positions, [column]).to_series()

    def clusters(self, positions: Ints) -> Ints:
        """Return each row's cluster. Where the task has none, every row is its own."""
        return positions if self._sample.clusters is None else self._sample.clusters[positions]

    def view(self, period: int, positions: Ints) -> Subject:
        """Return the subject of these rows of the period. In a sampled log, its count table is of the whole period."""
        data = self._sample.subset(positions)
        if not self.is_whole:
            tally, periods = self._counts
            data.tally = tally.take(np.flatnonzero(periods == period))
        if data.counts_people:
            data.tally = replace(data.tally, rows=data.tally.weight)
        bench = self.subject.bench
        if bench is not None:
            numbers = data.sample(len(positions), generator(0, "every row")).numbers
            bench = replace(bench, examples=bench.examples[np.isin(bench.examples.numbers, numbers)], train=None)
        return replace(self.subject, data=data, bench=bench, train=None, one_row_each=None)

    def pin(self, data: Dataset) -> None:
        """Give every later view the names of groups and the references that this dataset has."""
        self._sample = copy(self._sample)
        self._sample.attributes = data.attributes
        self._sample.references = data.references
        self._sample.probable = data.probable

    @cached_property
    def _counts(self) -> tuple[CountTable, Ints]:
        by_month = self.calendar.unit in ("month", "quarter")
        tally, stamps = self.subject.data.count_by(self._time, stamp(self._cells, self._reader, by_month))
        distinct = stamps.drop_nulls().unique()
        days = stamps.replace_strict(distinct, self._reader.days(distinct), default=None)
        return tally, self._periods(days)

    def _first_days(self, days: pl.Series, clusters: Ints) -> pl.Series:
        """Return each row's day as the first of its cluster. Raise an InputError if many clusters span periods."""
        rows = pl.DataFrame({"cluster": clusters, "day": days})
        rows = rows.with_columns(first=pl.col("day").min().over("cluster"))
        is_later = self._periods(days) > self._periods(rows["first"])
        # A search may be paged through past midnight.
        is_later &= (rows["day"] > rows["first"] + 1).fill_null(False).to_numpy() | (self.calendar.unit == "day")
        spanning = len(np.unique(clusters[is_later]))
        if spanning > _MAX_SPANNING * len(np.unique(clusters)):
            raise InputError(
                f"{spanning:,} values of {listing(self.subject.data.roles.task_columns)} have rows in more than one "
                f"{self.calendar.unit}; if a value is used again on other days, name {quote(self._time)} beside it, "
                "and otherwise give all its rows the day on which they were decided"
            )
        return rows["first"]

    def _count_days(self, sampled_days: pl.Series, version: str | None) -> pl.DataFrame:
        """Return the `rows` of each `day`, and of each `version` where a column names it."""
        if self.is_whole:
            cells = {"day": sampled_days}
            if version:
                cells["version"] = self.take(np.arange(len(self._rows)), version)
            return pl.DataFrame(cells).group_by(*cells).len("rows")
        keys = {"day": stamp(self._cells, self._reader)} | ({"version": nw.col(version)} if version else {})
        counts = self.subject.data.source.count([self._time, version or self._time], keys, {})
        return counts.with_columns(day=self._reader.days(counts["day"]))

    def _periods(self, days: pl.Series) -> Ints:
        return np.where(days.is_null().to_numpy(), _NO_PERIOD, self.calendar.periods(days.fill_null(0).to_numpy()))
