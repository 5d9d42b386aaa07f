"""The dataset of a ranking: a table with each row's query, place and credits."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import cast

import numpy as np

from fourfold.core.job import Job
from fourfold.data.dataset import Dataset
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator
from fourfold.tasks.ranking.places import Places

DEFAULT_TOP = "10"


@dataclass(frozen=True)
class Lists:
    """What is known of each row. Credits are worked out on whole lists, so they hold in any subset of the rows."""

    query: Ints
    places: Places
    exposure: Floats
    relevance: Floats | None
    ndcg: Mapping[str, Floats]
    """By `top`, the NDCG of the row's query."""
    ndcg_by_chance: Mapping[str, Floats]
    people: Sequence[Ints] = ()
    """For each kind of identifier that recurs across queries, its code in each row."""

    def __getitem__(self, rows: Ints) -> "Lists":
        return Lists(
            self.query[rows],
            self.places[rows],
            self.exposure[rows],
            None if self.relevance is None else self.relevance[rows],
            {top: values[rows] for top, values in self.ndcg.items()},
            {top: values[rows] for top, values in self.ndcg_by_chance.items()},
            [person[rows] for person in self.people],
        )

    def judged_queries(self, top: str) -> Ints:
        """Return the first row of each query that has an NDCG."""
        _, rows = np.unique(self.query, return_index=True)
        return np.sort(rows[~np.isnan(self.ndcg[top][rows])])


@dataclass(frozen=True)
class Reading:
    """How the lists were read. It is settled once, on all of them."""

    tops: Sequence[str]
    is_top_given: bool
    top_is_good: bool
    score_sign: float
    """1 where a model's highest score comes first, and -1 where its lowest does."""
    query_columns: Sequence[str]
    person_columns: Sequence[str] = ()
    of_searchers: frozenset[int] = frozenset()
    """The protected attributes that are the same throughout each query."""
    cut_at: int | None = None
    """The place at which many lists end, where the log may hold only the top of each."""
    are_blanks_in_doubt: bool = False
    """Whether the rows with no rank or score may have had places that were not logged."""


class RankedData(Dataset):
    """A dataset whose rows are in ranked lists."""

    lists: Lists
    reading: Reading

    def subset(self, rows: Ints) -> "RankedData":
        part = cast(RankedData, super().subset(rows))
        part.lists = self.lists[rows]
        return part

    def by_row(self) -> "RankedData":
        """Return the dataset with an entry of its count table for each row, so that its groupings give each row's."""
        expanded = copy(self)
        expanded.tally = self.sample(self.source.height, generator(0, "every row")).coded
        return expanded


def ranked(job: Job) -> RankedData:
    data = job.subject.data
    if not isinstance(data, RankedData):
        raise LookupError("this is no audit of a ranking")
    return data
