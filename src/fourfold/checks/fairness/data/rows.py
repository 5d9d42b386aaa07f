"""A seeded sample of rows, for the parts that need more than counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.readable import where_readable
from fourfold.stats.arrays import Ints

_MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Rows:
    """The sampled rows that carry weight."""

    frame: pl.DataFrame
    names: list[str]
    """The columns that were asked for and could be read."""
    groups: list[Ints]
    truth: Ints
    decided: list[Ints]
    is_whole: bool
    """No row was left undrawn."""

    def __len__(self) -> int:
        return self.frame.height


def cells_of(frame: pl.DataFrame, name: str) -> pl.Series:
    """Under a plain name, since Polars takes one such as "*" for a pattern."""
    return frame.get_column(name).alias("cells")


def most_rows(wanted: int, columns: int) -> int:
    """Wide tables get fewer rows, which bounds the memory."""
    return min(wanted, max(_MAX_CELLS, 20 * wanted) // max(columns, 1))


def take_rows(data: Dataset, names: Sequence[str], wanted: int, rng: np.random.Generator, notes: list[str]) -> Rows:
    count = most_rows(wanted, len(names))
    sample, names = where_readable(lambda some: data.sample(count, rng, some), data.source, names, notes)
    coded, kept = sample.coded, sample.coded.rows > 0
    return Rows(
        sample.frame if kept.all() else sample.frame.filter(kept),
        names,
        [codes[kept] for codes in coded.groups],
        coded.truth[kept],
        [codes[kept] for codes in coded.decided],
        len(kept) == data.source.height,
    )
