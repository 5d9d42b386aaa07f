"""A protected attribute that is known only as each row's probability of being in each group, as BISG gives it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.data.cuts import numeric_range
from fourfold.data.source import Source
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator, sample_indices

OPTION = "--group-probabilities"
REST = "all others"
_ROUNDING = 0.03
_MAX_ROWS = 200_000


@dataclass(frozen=True)
class ProbableAttribute:
    """A protected attribute with one column of probabilities per group."""

    name: str
    columns: list[str]
    groups: list[str]
    """One name for each column, and a last one for all others where the columns do not add up to 1."""
    certainty: float
    """The value that stands for a probability of 1, which is 100 for percentages."""
    sizes: list[int]
    """Each group's expected number of rows."""
    reference: int

    def probabilities(self, frame: pl.DataFrame) -> Floats:
        """Return a matrix whose rows add up to 1, or are NaN where a probability is missing."""
        return _normalize(_read(frame, self.columns) / self.certainty, len(self.groups))


def probable_attribute(
    name: str, columns_by_group: Mapping[str, str], source: Source, reference: str | None
) -> ProbableAttribute:
    """Return the attribute, with sizes from a sample. Raise InputError unless its columns hold probabilities."""
    columns = list(columns_by_group.values())
    certainty = _certainty(columns, source)
    rows = sample_indices(source.height, _MAX_ROWS, generator(0, "group probabilities"))
    given = _read(source.take(rows, columns), columns) / certainty
    complete: Ints = np.flatnonzero(np.isfinite(given).all(axis=1))
    if not len(complete):
        raise InputError(f"no row has all the probabilities of {quote(name)} ({OPTION}); write 0 where there is none")
    totals = given[complete].sum(axis=1)
    if totals.max() > 1 + _ROUNDING:
        raise InputError(
            f"the probabilities of {quote(name)} ({OPTION}) add up to {totals.max():.2f} in row "
            f"{rows[complete[totals.argmax()]] + 1:,}; name each group once, and only groups that exclude each other"
        )
    groups = list(columns_by_group)
    if totals.min() < 1 - _ROUNDING:
        groups.append(REST)
    if len(groups) < 2:
        raise InputError(f"column {quote(columns[0])} ({OPTION}) is 1 in every row, so there is nobody to compare with")
    sizes = _normalize(given[complete], len(groups)).sum(axis=0) * source.height / len(rows)
    reference_index = int(sizes[: max(len(columns), 2)].argmax())
    if reference is not None:
        keys = [key(group) for group in groups]
        if key(reference) not in keys:
            raise InputError(
                f"{quote(name)} has no group {quote(reference)} (--reference); {suggest(reference, groups)}"
            )
        reference_index = keys.index(key(reference))
    return ProbableAttribute(name, columns, groups, certainty, np.rint(sizes).astype(int).tolist(), reference_index)


def _certainty(columns: list[str], source: Source) -> float:
    highest = 0.0
    for column in columns:
        low, high = numeric_range(source, column, OPTION)
        if low < 0 or high > 100:
            raise InputError(
                f"column {quote(column)} ({OPTION}) holds {low if low < 0 else high:g}; it must hold probabilities "
                "from 0 to 1, or percentages, so correct or empty that cell"
            )
        if high == 0:
            raise InputError(f"column {quote(column)} ({OPTION}) is 0 in every row; leave that group out")
        highest = max(highest, high)
    return 100.0 if highest > 1 + _ROUNDING else 1.0


def _read(frame: pl.DataFrame, columns: list[str]) -> Floats:
    return np.column_stack([frame[column].cast(pl.Float64).to_numpy() for column in columns])


def _normalize(given: Floats, groups: int) -> Floats:
    """Return the probabilities scaled to add up to 1 in each row, with a column for any remaining group."""
    if groups > given.shape[1]:
        given = np.column_stack([given, np.maximum(1 - given.sum(axis=1), 0)])
    totals = given.sum(axis=1, keepdims=True)
    normalized: Floats = given / np.where(totals > 0, totals, np.nan)
    return normalized
