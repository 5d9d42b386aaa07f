"""The rows to match: a seeded sample of each group, with the columns that say who is like whom."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.fairness.comparison import Grouping
from fourfold.checks.fairness.data.columns import Column, read_columns
from fourfold.checks.fairness.data.rows import most_rows
from fourfold.checks.fairness.similarity import input_columns
from fourfold.core.job import Job, Skip
from fourfold.data.dataset import Sample
from fourfold.data.readable import where_readable
from fourfold.data.tally import UNKNOWN
from fourfold.errors import listing
from fourfold.stats.arrays import Ints, Mask

_POOL = 100_000
"""Rows drawn at the least, so that a group of 1% has a thousand."""


@dataclass(frozen=True)
class Comparison:
    """A group and its reference. The rows are places among the people, in random order."""

    grouping: Grouping
    group: int
    own: Ints
    other: Ints

    def within(self, stratum: Mask) -> tuple[Ints, Ints]:
        return self.own[stratum[self.own]], self.other[stratum[self.other]]

    @property
    def is_whole(self) -> bool:
        rows = self.grouping.rows
        return (len(self.own), len(self.other)) == (rows[self.group], rows[self.grouping.reference])


@dataclass(frozen=True)
class People:
    sample: Sample
    places: Ints
    """Each person's row in the sample."""
    columns: list[Column]
    truth: Ints
    decided: list[Ints]
    """For each cut-off."""
    comparisons: list[Comparison]


def gather(job: Job, chosen: Sequence[tuple[Grouping, int]], most: int, notes: list[str]) -> People:
    data = job.subject.data
    if not (names := input_columns(job.subject, without_protected=True)):
        raise Skip("it needs other columns than the outcomes and the protected ones, to tell who is comparable")
    count = most_rows(max(_POOL, 4 * most), len(names))
    sample, names = where_readable(lambda some: data.sample(count, job.rng, some), data.source, names, notes)
    coded = sample.coded
    order = job.rng.permutation(np.flatnonzero((coded.rows > 0) & (coded.decided[0] != UNKNOWN)))

    def rows_of(grouping: Grouping, group: int) -> Ints:
        rows: Ints = order[coded.groups[grouping.attributes[0]][order] == grouping.split.keys[group][0]]
        return rows

    sides = [_trimmed(rows_of(g, group), rows_of(g, g.reference), most) for g, group in chosen]
    # A few rows more than are matched, so that what kind a column is does not hang on a tiny group.
    places = np.unique(np.concatenate([order[:1000], *(rows for side in sides for rows in side)]))
    columns = read_columns(data, sample.frame[places], names, data.roles.sets)
    usable = [c for c in columns if c.kind in ("number", "date", "category") and len(np.unique(c.values)) > 1]
    if not usable:
        raise Skip("it needs a column of numbers or categories that varies, to tell who is comparable")
    if unused := [column.name for column in columns if column.kind in ("ID", "free text", "nested")]:
        notes.append(f"IDs, free text and nested values play no part in the matching: {listing(unused)}.")
    comparisons = [
        Comparison(grouping, group, np.searchsorted(places, own), np.searchsorted(places, other))
        for (grouping, group), (own, other) in zip(chosen, sides, strict=True)
    ]
    return People(sample, places, usable, coded.truth[places], [codes[places] for codes in coded.decided], comparisons)


def _trimmed(own: Ints, other: Ints, most: int) -> tuple[Ints, Ints]:
    """Where a large group must be sampled to meet a small one, the sample is a multiple of the small one.

    That makes the transport an assignment, which is far quicker, and more rows would sharpen little.
    """
    small = min(len(own), len(other), most)
    enough = small * max(most // 4 // max(small, 1), 1)
    return own[:enough] if len(own) > most else own, other[:enough] if len(other) > most else other
