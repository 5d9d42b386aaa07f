"""Do rows repeat, within the data or between it and the training data?

With few columns, different people often have the same row. How often a training row has a twin among the
other training rows says how often a fresh row would, so only an excess over that points to shared rows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from fourfold.checks.fairness.data.rows import Rows, cells_of, most_rows
from fourfold.core.job import Result
from fourfold.data.readable import where_readable
from fourfold.data.source import Source
from fourfold.data.values import key, plain
from fourfold.record.basis import Contrast, Share
from fourfold.stats.arrays import Ints
from fourfold.stats.sampling import draw

_STRICT = 0.001
_TRAIN_PER_ROW = 10


def _hashes(parts: Sequence[pl.Series]) -> np.ndarray:
    """Of one column in several tables, which may store the same value in different types."""
    if all(part.dtype in (pl.Date, pl.Datetime) for part in parts):
        parts = [part.dt.epoch("us") for part in parts]
    if len({part.dtype for part in parts}) > 1 or not parts[0].dtype.is_nested():
        parts = [plain(part) for part in parts]
    if len({part.dtype for part in parts}) > 1:
        numbers = all(part.dtype != pl.String or not part.count() for part in parts)
        parts = [part.cast(pl.Float64 if numbers else pl.String) for part in parts]
    cells = pl.concat(parts)
    return (cells.str.strip_chars().replace("", None) if cells.dtype == pl.String else cells).hash().to_numpy()


def kinds(columns: Sequence[Sequence[pl.Series]]) -> Ints:
    """A number for each row of the tables, one after another; equal rows get equal numbers."""
    mixed = _hashes(columns[0])
    for parts in columns[1:]:
        mixed = mixed * np.uint64(0x9E3779B97F4A7C15) + _hashes(parts)
    return np.unique(mixed, return_inverse=True)[1]


def measure_duplicates(result: Result, rows: Rows) -> None:
    repeats = len(rows) - int(kinds([[cells_of(rows.frame, name)] for name in rows.names]).max()) - 1
    note = None if rows.is_whole else "Repeats were sought within the sample, so the whole table may have more."
    result.add("duplicate_rows", Share(hits=repeats, total=len(rows)), len(rows), note=note)


def measure_repeated_images(result: Result, rows: Rows, column: str, digest: Callable[[Any], str | None]) -> None:
    """Count copies of an image whatever their names and labels. One that cannot be read is known by its name."""
    cells = cells_of(rows.frame, column)
    named = cells.drop_nulls()
    repeats = len(named) - len({digest(cell) or cell for cell in named.unique()})
    note = "A row counts as repeated if its image is a copy of an earlier one."
    if not rows.is_whole:
        note += " Repeats were sought within the sample, so the whole table may have more."
    result.add("duplicate_rows", Share(hits=repeats, total=len(rows)), len(rows), note=note)


def _overlap(kind: Ints, audited: int) -> tuple[Share, Contrast, bool]:
    """The share of audited rows with a twin in training, its excess over chance, and whether that is clear."""
    own, train = (np.bincount(side, minlength=kind.max() + 1) for side in (kind[:audited], kind[audited:]))
    shared = Share(hits=own[train > 0].sum(), total=audited)
    # Twins come at least in pairs, so the training rows are worth half their number.
    by_chance = Share(hits=train[train > 1].sum(), total=train.sum(), size=train.sum() / 2)
    excess = Contrast(kind="difference", of=shared, against=by_chance)
    return shared, excess, excess.interval(_STRICT).low > 0 or np.array_equal(own, train)


def measure_shared(
    result: Result,
    rows: Rows,
    names: Sequence[str],
    ids: Sequence[str],
    train: Source,
    wanted: int,
    rng: np.random.Generator,
) -> None:
    theirs = {key(name): name for name in train.columns} | {name: name for name in train.columns}
    pairs = {name: match for name in names if (match := theirs.get(name, theirs.get(key(name)))) is not None}
    if not pairs:
        result.notes.append("The training data has no input column in common with these rows, so none were compared.")
        return
    picked = draw(train.height, most_rows(_TRAIN_PER_ROW * wanted, len(pairs)), rng)
    frame, read = where_readable(
        lambda some: train.take(picked, some) if some else pl.DataFrame(), train, list(pairs.values()), result.notes
    )
    if not (pairs := {name: match for name, match in pairs.items() if match in read}):
        return
    # An ID tells chance twins apart, but it may have been renumbered; so compare without it, and then with it.
    choices = dict.fromkeys([tuple(name for name in pairs if name not in ids), tuple(pairs)])
    overlaps = [
        _overlap(kinds([[cells_of(rows.frame, name), cells_of(frame, pairs[name])] for name in choice]), len(rows))
        for choice in choices
        if choice
    ]
    shared, excess, clear = next((overlap for overlap in overlaps if overlap[2]), overlaps[0])
    note = None
    if len(picked) < train.height:
        note = f"Twins were sought in a random sample of {len(picked):,} training rows, so there may be more."
    result.add("shared_with_train", shared, len(rows), note=note)
    result.add("shared_beyond_chance", excess, len(rows), note=note)
    counted = f"{shared.hits:,.0f} of {len(rows):,} rows have a twin in the training data"
    if clear:
        result.notes.append(f"{counted}, more than chance explains.")
    elif shared.hits:
        result.notes.append(f"{counted}, which chance can explain: training rows have twins among themselves too.")
