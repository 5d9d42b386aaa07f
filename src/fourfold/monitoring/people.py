"""Counting each person once. The same people in every period would pass for fresh evidence, and raise false alarms."""

import base64
import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.identifiers import names_people, repeating_identifier
from fourfold.data.values import key, plain, text
from fourfold.errors import InputError, quote
from fourfold.monitoring.log import Log
from fourfold.monitoring.state import Period
from fourfold.record.premise import Premise
from fourfold.stats.arrays import Ints

MAX_ROWS = 2_000_000
"""With --person every row is fetched, to find each person's first."""
PREMISE = "independent_rows"
_SKETCH_SIZE = 128
_MAX_REPEATS = 0.05
"""Rarer repeats raise a variance by at most a tenth, which the detector's own slack covers."""
_MIN_REPEATS = 4


def person_column(data: Dataset) -> str | None:
    """Return the column that --person names, if any. Raise an InputError if it cannot be used."""
    given = data.roles.person
    if given is None or (key(given) == "none" and given not in data.columns):
        return None
    column = data.source.find(given, "--person")
    if column in (*data.roles.outcome_columns, *data.roles.protected) and column not in data.roles.task_columns:
        raise InputError(f"column {quote(column)} (--person) has another role too; name the column of identifiers")
    if data.source.height > MAX_ROWS:
        raise InputError(
            f"--person finds each person's first row among at most {MAX_ROWS:,} rows, and there are "
            f"{data.source.height:,}; give the periods a few at a time with --state, or only the first rows with "
            "--person none"
        )
    return column


class People:
    """The people seen so far. Without a `column` from the user, it only looks out for identifiers that repeat."""

    def __init__(self, log: Log, column: str | None, salt: str, earlier: Sequence[Period]) -> None:
        data = log.subject.data
        self._log = log
        self._column = column
        self._salt = bytes.fromhex(salt)
        self._hashes = {period.number: _unpack(period.people) for period in earlier}
        self._suspect = None
        if data.roles.person is None and not data.counts_people:
            self._suspect = next(filter(names_people, data.columns), None) or repeating_identifier(data)
        self._looked_at = 0
        self._repeats = 0

    def counted(self, period: int) -> Ints:
        """Return the positions of the period's rows that count: with --person, those of people not seen before.

        Where rows come in clusters, all of a person's rows in their first cluster count.
        """
        positions = self._log.positions(period)
        column = self._column or self._suspect
        if column is None:
            return positions
        hashes = np.zeros(positions.max(initial=0) + 1, np.int64)
        hashes[positions] = self._hash(self._log.take(positions, column))
        earlier = [seen for number, seen in self._hashes.items() if number < period]
        seen = np.concatenate([np.zeros(0, np.int64), *earlier])
        in_order = self._log.by_day(positions)
        named = in_order[hashes[in_order] != 0]
        distinct, first, person = np.unique(hashes[named], return_index=True, return_inverse=True)
        clusters = self._log.clusters(named)
        is_new = ~np.isin(distinct, seen)
        if self._column:
            self._hashes[period] = distinct[is_new]
            is_first = is_new[person] & (clusters == clusters[first][person])
            return np.sort(np.concatenate([named[is_first], positions[hashes[positions] == 0]]))
        span = clusters.max(initial=0) + 1
        appearances = np.bincount(np.unique(person * span + clusters) // span)[:_SKETCH_SIZE]
        # The smallest hashes are the same sample of people in every period.
        self._hashes[period] = distinct[:_SKETCH_SIZE]
        self._looked_at += int(appearances.sum())
        self._repeats += int(appearances.sum() - is_new[:_SKETCH_SIZE].sum())
        return positions

    def packed(self, period: int) -> str:
        """Return what the state keeps of the people in a period that has been counted."""
        return base64.b64encode(self._hashes.get(period, np.zeros(0)).astype("<i8").tobytes()).decode()

    def premise(self, periods: Sequence[Period]) -> Premise:
        if self._column:
            rows = sum(period.rows for period in periods)
            counted = sum(period.counted for period in periods)
            sentence = (
                f"Only the first row of each {quote(self._column)} counts, which is {counted:,} of {rows:,} rows."
            )
            return Premise(id=PREMISE, status="given", sentence=sentence, setting="person", stated=True)
        if self._log.subject.data.roles.person is not None:
            return Premise(id=PREMISE, status="given", sentence="Each row is another person.", setting="person")
        if self._repeats < max(_MAX_REPEATS * self._looked_at, _MIN_REPEATS):
            sentence = "No column was found to identify people and repeat, so each row is taken to be another person."
            return Premise(id=PREMISE, status="tested", sentence=sentence, setting="person")
        column = quote(self._suspect)
        return Premise(
            id=PREMISE,
            status="open",
            sentence=f"About {self._repeats / self._looked_at:.0%} of the new rows repeat an earlier {column}.",
            question=f"Are the rows that share a {column} about one person?",
            setting="person",
            answer=f"Add --person {column} if they are, or --person none if every row is another person.",
            explains_failure=True,
        )

    def _hash(self, identifiers: pl.Series) -> Ints:
        """Return a hash of each identifier, and 0 where there is none."""
        digests = (
            hashlib.blake2b(written.encode(errors="replace"), digest_size=8, salt=self._salt).digest()
            if (written := text(identifier))
            else bytes(8)
            for identifier in plain(identifiers).to_list()
        )
        return np.frombuffer(b"".join(digests), "<i8")


def _unpack(packed: str) -> Ints:
    return np.frombuffer(base64.b64decode(packed), "<i8")
