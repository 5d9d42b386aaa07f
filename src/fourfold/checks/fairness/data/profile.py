"""What does each column hold, and how does the outcome change along it?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fourfold.checks.fairness.data.columns import MIN_CELL_ROWS, Column
from fourfold.checks.fairness.data.ranges import MISSING, OTHER, Ranges, ranges
from fourfold.checks.fairness.data.rows import Rows, cells_of
from fourfold.data.dataset import Dataset
from fourfold.data.tally import UNKNOWN
from fourfold.record.base import Scalar
from fourfold.record.basis import Share, Undefined, sample_mean
from fourfold.record.evidence import Bar, Bars, Table
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA

_MAX_IN_VIEW, _MAX_LISTED, _MAX_CHARTED = 15, 200, 50


@dataclass(frozen=True)
class Outcome:
    column: str
    title: str
    values: Floats
    """NaN where it is not known."""
    is_rate: bool


def outcome_of(data: Dataset, rows: Rows) -> Outcome | None:
    """The label, or else the decision: an amount as it is, and classes as 1 for the positive or commonest one."""
    roles, target = data.roles, data.target
    column = roles.label or roles.decision or roles.score
    if column is None:
        return None
    if not target.has_classes:
        return Outcome(column, f"Mean of {column}", cells_of(rows.frame, column).cast(pl.Float64).to_numpy(), False)
    codes = rows.truth if roles.label else rows.decided[0]
    shown = target.positive
    if shown is None:
        shown = int(np.bincount(codes[codes != UNKNOWN], minlength=1).argmax())
    title = f"Share with {column if roles.label or not data.cuts else 'decision'} = {target.name(shown)}"
    return Outcome(column, title, np.where(codes == UNKNOWN, np.nan, codes == shown), True)


def _line(column: Column, cut: Ranges | None) -> list[Scalar]:
    known, commonest, share = column.values[~column.missing], "", ""
    if cut:
        sizes = np.bincount(cut[1], minlength=len(cut[0])) * [name not in (MISSING, OTHER) for name in cut[0]]
        commonest, share = cut[0][sizes.argmax()], f"{sizes.max() / len(cut[1]):.1%}"
    distinct = len(np.unique(known)) if column.kind in ("number", "date", "category") else None
    lacking = column.missing.mean()
    gaps = f"{lacking:.1%}" if lacking >= 0.001 else "under 0.1%" if lacking else "none"
    return [column.name, "constant" if distinct == 1 else column.kind, distinct, gaps, commonest, share]


def _charts(column: Column, cut: Ranges, outcome: Outcome | None, fold: str) -> Iterator[Bars]:
    names, places = cut
    sizes = np.bincount(places, minlength=len(names))
    shares = [Bar(label=name, value=size / len(places)) for name, size in zip(names, sizes, strict=True) if size]
    yield Bars(title=column.name, caption="Share of rows.", unit="percent", bars=shares, fold=fold, about_data=True)
    if outcome is None or outcome.column == column.name:
        return
    bars = []
    for place, name in enumerate(names):
        own = outcome.values[(places == place) & ~np.isnan(outcome.values)]
        if len(own) < MIN_CELL_ROWS:
            continue
        mean = (
            Share(hits=own.sum(), total=len(own)) if outcome.is_rate else sample_mean(own.mean(), own.var(), len(own))
        )
        if not isinstance(mean, Undefined):
            value, low, high = mean.interval(ALPHA)
            bars.append(Bar(label=name, value=value, low=low, high=high))
    if bars:
        yield Bars(
            title=f"Outcome by {column.name}",
            caption=f"{outcome.title}, with 95% intervals.",
            unit="percent" if outcome.is_rate else "number",
            bars=bars,
            fold=fold,
            about_data=True,
        )


def profile(columns: Sequence[Column], outcome: Outcome | None, rows: Rows) -> Iterator[Table | Bars]:
    cuts = [(column, ranges(column)) for column in columns[:_MAX_LISTED]]
    lines = [_line(column, cut) for column, cut in cuts]
    # The outcome's own chart stands alone, so it comes last and leaves the others in pairs.
    drawable = sorted(
        ((column, cut) for column, cut in cuts if cut and cut[1].min() < cut[1].max()),
        key=lambda pair: outcome is not None and pair[0].name == outcome.column,
    )
    caption = f"{'All' if rows.is_whole else 'A random sample of'} {len(rows):,} rows."
    caption += f" IDs, names, free text and values that fewer than {MIN_CELL_ROWS} rows share are not shown."
    if len(columns) > _MAX_LISTED:
        caption += f" The first {_MAX_LISTED} of {len(columns):,} columns are listed."
    if len(drawable) > _MAX_CHARTED:
        caption += f" The first {_MAX_CHARTED} are charted."
    heads = ["Column", "Kind", "Different values", "Missing", "Commonest value or range", "Its share"]
    yield Table(title="The columns", caption=caption, columns=heads, rows=lines[:_MAX_IN_VIEW], about_data=True)
    if rest := lines[_MAX_IN_VIEW:]:
        yield Table(title="The other columns", columns=heads, rows=rest, fold="More columns", about_data=True)
    fold = "Each column's distribution" + (", and its relation to the outcome" if outcome else "")
    for column, cut in drawable[:_MAX_CHARTED]:
        yield from _charts(column, cut, outcome, fold)
