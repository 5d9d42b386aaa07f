"""From scores to decisions: cut-offs by value or by rank, and the grid that scores are counted on."""

import math
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.errors import InputError, quote
from fourfold.record.base import Scalar

_FEW_ENOUGH = 200_000
"""Rows among which the k-th highest score is looked for directly."""


def number(column: str) -> nw.Expr:
    return nw.col(column).cast(nw.Float64).fill_nan(None)


def need_numbers(source: Source, column: str, option: str) -> tuple[float, float]:
    """The column's lowest and highest value, once it is known to hold finite numbers."""
    where = f"column {quote(column)} ({option}) in {source.reading.name}"
    head = source.head(column)
    if not (head.dtype.is_numeric() or head.dtype in (pl.Boolean, pl.Null)):
        values = source.count([column], {"value": nw.col(column)}, {})["value"].cast(pl.String, strict=False)
        stray = values.filter(values.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if len(stray):
            raise InputError(f"{where} holds {quote(stray[0])}; it must hold numbers, so correct or empty that cell")
        raise InputError(f"{where} holds {head.dtype} values; convert it to numbers")
    low, high = source.query([column], low=number(column).min(), high=number(column).max()).row(0)
    if low is None:
        raise InputError(f"{where} is empty; name another")
    if math.isinf(low) or math.isinf(high):
        raise InputError(f"{where} holds an infinite value; correct or empty that cell")
    return low, high


@dataclass(frozen=True)
class Grid:
    """About 50 equal steps at round numbers. Each includes its lower edge, as a threshold does."""

    start: float
    step: float
    size: int

    @classmethod
    def over(cls, low: float, high: float, whole: bool = False, most: int = 50) -> "Grid":
        rough = (high - low) / most or 1.0
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
        step = max(step, 1.0) if whole else step
        start = math.floor(low / step + 1e-9) * step
        return cls(start, step, math.floor((high - start) / step + 1e-9) + 1)

    @property
    def edges(self) -> list[float]:
        return [float(f"{self.start + place * self.step:.12g}") for place in range(self.size + 1)]

    def place(self, column: str) -> nw.Expr:
        # The nudge keeps a score such as 0.58 from landing below its own edge through rounding.
        return ((number(column) - self.start) / self.step + 1e-9).floor().clip(0, self.size - 1).cast(nw.Int32)


@dataclass(frozen=True)
class Cut:
    """A score of at least `threshold` is positive."""

    threshold: float
    params: dict[str, Scalar]
    note: str | None = None
    warning: str | None = None


def find_cuts(source: Source, column: str, roles: Roles, span: tuple[float, float]) -> list[Cut]:
    single = source.head(column).dtype == pl.Float32
    cuts = [
        Cut(float(np.float32(value)) if single else value, {"threshold": value})
        for value in dict.fromkeys(roles.threshold)
    ]
    for cut in cuts:
        if not span[0] < cut.threshold <= span[1]:
            # The lowest and highest score are single rows' values, which --redact must not let through.
            warning = (
                f"{'No' if cut.threshold > span[1] else 'Every'} score reaches the threshold of {cut.threshold:g}, "
                "so every row gets the same decision and no gap can show; check --threshold."
            )
            cuts[cuts.index(cut)] = replace(cut, warning=warning)
    cuts += [_top(source, column, wanted, span) for wanted in dict.fromkeys(roles.top)]
    # With one cut-off there is nothing for params to tell apart.
    return cuts if len(cuts) != 1 else [replace(cuts[0], params={})]


def _top(source: Source, column: str, wanted: str, span: tuple[float, float]) -> Cut:
    scored = int(source.query([column], rows=number(column).count())["rows"][0])
    k = math.floor(float(wanted[:-1]) * scored / 100 + 1e-9) if wanted.endswith("%") else int(wanted)
    if not 0 < k <= scored:
        raise InputError(f"--top {wanted} is {k:,} of the {scored:,} scored rows; ask for 1 to {scored:,}")
    threshold, selected, tied = _kth_highest(source, column, k, *span)
    note = f"The top {wanted} are the {selected:,} rows with a score of at least {threshold:.6g}."
    if selected > k:
        note += f" That is more than {k:,} because {tied:,} rows tie at the cut, and all of them are included."
    return Cut(threshold, {"threshold": threshold, "top": wanted}, note)


def _kth_highest(source: Source, column: str, k: int, low: float, high: float) -> tuple[float, int, int]:
    """That score, the rows that reach it and the rows that equal it, by narrowing counts in bounded memory."""
    score, candidates = number(column), source.height
    while True:
        direct = candidates <= _FEW_ENOUGH or high - low <= 1e-12 * max(abs(low), abs(high))
        inside = score if direct else ((score - low) / (high - low) * 1024).floor()
        place = nw.when(score > high).then(nw.lit(math.inf)).otherwise(nw.when(score >= low).then(inside))
        table = source.count([column], {"place": place}, {}).drop_nulls().reverse()
        reached = table["rows"].cast(pl.Int64).cum_sum()
        at = int(reached.search_sorted(k))
        found, candidates = table.row(at)
        if direct:
            return found, reached[at], candidates
        within = nw.when(place == found).then(score)
        low, high = source.query([column], low=within.min(), high=within.max()).row(0)
