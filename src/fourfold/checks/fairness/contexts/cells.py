"""A seeded sample as a count table, and its split into rows to search and rows to confirm on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.checks.fairness.sample import row_limit
from fourfold.data.dataset import Dataset
from fourfold.data.readable import where_readable
from fourfold.data.source import HEAD, Source
from fourfold.data.tally import Tally
from fourfold.stats.arrays import Floats
from fourfold.stats.sampling import draw

_LARGE = 5 * HEAD
"""From this many rows, a look at the first ones saves more than it costs."""


@dataclass(frozen=True)
class Cells:
    """An entry for each row, or for each set of identical rows."""

    frame: pl.DataFrame
    coded: Tally
    """Of one row of each entry."""
    rows: Floats
    """How many rows each entry stands for; 0 where they have no weight."""
    searched: Floats
    """How many of those the search sees."""
    held_out: Floats
    """How many of the others this investigation may use."""
    is_whole: bool


def take_cells(
    data: Dataset,
    named: Collection[str],
    wanted: int,
    part: int,
    parts: int,
    rng: np.random.Generator,
    notes: list[str],
) -> Cells:
    """The `named` columns are fetched whatever they hold. `part` counts from 1."""
    source, roles = data.source, data.roles
    needed = [*roles.outcome_columns, *(c for name in roles.protected for c in roles.columns_of(name)), *named]
    places = draw(source.height, row_limit(wanted, len(data.columns)), rng)

    def take(names: Sequence[str]) -> pl.DataFrame:
        return source.take(places, [*needed, *(n for n in names if n not in needed and not _is_unique_text(source, n))])

    frame, _ = where_readable(take, source, data.columns, notes)
    # With follow-ups a row must keep its part when the model or the options change, so rows are not merged.
    if parts == 1 and _repeats(frame):
        frame, rows = _merged(frame)
        searched = rng.binomial(rows.astype(np.int64), 0.5).astype(np.float64)
        held_out = rows - searched
    else:
        rows, lot = np.ones(frame.height), rng.permutation(frame.height) % (2 * parts)
        searched, held_out = rows * (lot % 2 == 0), rows * (lot == 2 * part - 1)
    coded = data.code(frame)
    counted = coded.rows > 0
    return Cells(frame, coded, rows * counted, searched * counted, held_out * counted, len(places) == source.height)


def _is_unique_text(source: Source, name: str) -> bool:
    """Paths and free text describe no subgroup, and a million of them are costly to fetch."""
    if source.height < _LARGE:
        return False
    head = source.head(name)
    return head.dtype == pl.String and head.n_unique() > 0.9 * len(head)


def _repeats(frame: pl.DataFrame) -> bool:
    if frame.height < _LARGE or any(kind.is_nested() or kind == pl.Object for kind in frame.dtypes):
        return False
    return frame.head(HEAD).n_unique() < 0.75 * HEAD


def _merged(frame: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """Distinct rows and their counts, in order of appearance, which does not depend on how values are written."""
    totals = pl.len().alias("\0rows"), pl.col("\0first").min()
    counts = frame.lazy().with_row_index("\0first").group_by(frame.columns).agg(totals).sort("\0first")
    table = counts.collect(engine="streaming")
    return table.drop("\0rows", "\0first"), table["\0rows"].cast(pl.Float64).to_numpy()
