"""Cut-offs that turn scores into decisions, by value or by rank, and the grid on which scores are counted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import polars as pl

from fourfold.data.roles import Roles
from fourfold.data.source import Source
from fourfold.data.values import plain
from fourfold.errors import InputError, quote
from fourfold.record.base import LARGEST, Scalar
from fourfold.stats.arrays import Floats

_MAX_DIRECT_ROWS = 200_000
"""Among no more rows than this, the k-th highest score is found directly."""
_BINS = 4096
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"


def number(column: str) -> nw.Expr:
    """Return the column as floats, with null in place of NaN."""
    return nw.col(column).cast(nw.Float64).fill_nan(None)


def numeric_range(source: Source, column: str, option: str) -> tuple[float, float]:
    """Return the column's lowest and highest value. Raise InputError unless it holds finite numbers."""
    where = f"column {quote(column)} ({option}) in {source.reading.name}"
    head = source.head(column)
    if not (head.dtype.is_numeric() or head.dtype in (pl.Boolean, pl.Null)):
        if (stray := _find_non_number(source, column, head)) is not None:
            raise InputError(f"{where} holds {quote(stray)}; it must hold numbers, so correct or empty that cell")
        raise InputError(f"{where} holds {head.dtype} values; convert it to numbers")
    low, high = source.span([column], number(column))
    if low is None:
        raise InputError(f"{where} is empty; name another")
    if math.isinf(low) or math.isinf(high):
        raise InputError(f"{where} holds an infinite value; correct or empty that cell")
    if abs(extreme := max(low, high, key=abs)) > LARGEST:
        raise InputError(f"{where} holds {extreme:g}, which is too large to work with; correct or empty that cell")
    return low, high


def _find_non_number(source: Source, column: str, head: pl.Series) -> object:
    """Return a cell that is not a number. Counting the values would fetch them all, as scores seldom repeat."""
    if head.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return next(iter(plain(head).drop_nulls()), None)
    cell = nw.col(column).cast(nw.String)
    return source.span([column], nw.when(~cell.str.contains(_NUMBER)).then(cell))[0]


@dataclass(frozen=True)
class Grid:
    """About 50 equal bins with round edges. Each includes its lower edge, as a threshold does."""

    start: float
    step: float
    size: int

    @classmethod
    def over(cls, low: float, high: float, whole: bool = False, most: int = 50) -> "Grid":
        """Return a grid of about `most` bins that covers the range. With `whole`, a bin is at least 1 wide."""
        rough = (high - low) / most or 1.0
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
        step = max(step, 1.0) if whole else step
        start = math.floor(low / step + 1e-9) * step
        return cls(start, step, math.floor((high - start) / step + 1e-9) + 1)

    @property
    def edges(self) -> list[float]:
        return [float(f"{self.start + index * self.step:.12g}") for index in range(self.size + 1)]

    def place(self, column: str) -> nw.Expr:
        """Return an expression for the index of each row's bin."""
        # The nudge keeps a score such as 0.58 from landing below its own edge through rounding.
        return ((number(column) - self.start) / self.step + 1e-9).floor().clip(0, self.size - 1).cast(nw.Int32)


@dataclass(frozen=True)
class Cut:
    """A cut-off. A score of at least `threshold` is positive, or with --score-order lower, one of at most that."""

    threshold: float
    params: dict[str, Scalar]
    note: str | None = None


def find_cuts(source: Source, column: str, roles: Roles, span: tuple[float, float]) -> list[Cut]:
    """Return the cut-offs that --threshold and --top ask for."""
    is_float32 = source.head(column).dtype == pl.Float32
    cuts = [
        Cut(float(np.float32(value)) if is_float32 else value, {"threshold": value})
        for value in dict.fromkeys(roles.threshold)
    ]
    lower = roles.score_order == "lower"
    cuts += [_top_k_cut(source, column, top, span, lower) for top in dict.fromkeys(roles.top)]
    # With one cut-off there is nothing for params to tell apart.
    return cuts if len(cuts) != 1 else [replace(cuts[0], params={})]


def _top_k_cut(source: Source, column: str, top: str, span: tuple[float, float], lower: bool) -> Cut:
    scored = dict(source.count([column], {"is_missing": number(column).is_null()}, {}).rows()).get(False, 0)
    k = math.floor(float(top[:-1]) * scored / 100 + 1e-9) if top.endswith("%") else int(top)
    if not 0 < k <= scored:
        raise InputError(f"--top {top} is {k:,} of the {scored:,} scored rows; ask for 1 to {scored:,}")
    from_highest = scored + 1 - k if lower else k
    table, index = _select_by_rank(
        source, column, None, span, lambda cumulative: int(np.searchsorted(cumulative, from_highest))
    )
    threshold = table["position"][index]
    tied = table["rows"][index]
    selected = int((table["rows"][index:] if lower else table["rows"][: index + 1]).sum())
    bound = "at most" if lower else "at least"
    note = f"The top {top} are the {selected:,} rows with a score of {bound} {threshold:.6g}."
    if selected > k:
        note += f" That is more than {k:,} because {tied:,} rows tie at the cut, and all of them are included."
    return Cut(threshold, {"threshold": threshold, "top": top}, note)


@dataclass(frozen=True)
class Median:
    """The median score, and the two middle scores on either side of it."""

    value: float
    lower: float
    """The lower of the middle scores. To exceed it is to exceed the median, with no rounding in between."""
    upper: float


def cut_at_median(median: Median, lower: bool) -> Cut:
    """Return the cut by which the scores above the median are positive, or with `lower` those below it."""
    side = "below" if lower else "above"
    note = f"No cut-off was given, so a score {side} the median, {median.value:.6g}, counts as positive."
    threshold = math.nextafter(median.upper, -math.inf) if lower else math.nextafter(median.lower, math.inf)
    return Cut(threshold, {}, note)


def find_median(source: Source, column: str, weight: str | None, span: tuple[float, float]) -> Median | None:
    """Return the exact weighted median, or None if no scored row has any weight. A weight of 2 counts as two rows."""

    def past_half(cumulative: Floats) -> int:
        return int(np.searchsorted(cumulative[:-1], cumulative[-1] / 2 * (1 + 1e-11), side="right"))

    table, index = _select_by_rank(source, column, weight, span, past_half)
    if table.is_empty():
        return None
    lower = upper = table["position"][index]
    if math.isclose(2 * float(table["mass"][:index].sum()), float(table["mass"].sum()), rel_tol=1e-11):
        upper = table["position"][index - 1]
    if math.isinf(upper):
        is_higher = number(column) > lower
        if weight:
            is_higher = is_higher & (number(weight) > 0)
        upper, _ = source.span([column, weight or column], nw.when(is_higher).then(number(column)))
    return Median(lower / 2 + upper / 2, lower, upper)


def _select_by_rank(
    source: Source, column: str, weight: str | None, span: tuple[float, float], pick: Callable[[Floats], int]
) -> tuple[pl.DataFrame, int]:
    """Find the score at some rank in bounded memory, by counting in ever narrower bins.

    `pick` takes the cumulative weight from the highest score down, and returns the index that is wanted. Return a
    table and that index in it. The table has the `rows` and the `mass` of each score near the wanted one, highest
    first. Its `position` is the score, or an infinity for all those further off.
    """
    score = number(column)
    low, high = span
    candidates = source.height
    columns = [column, weight] if weight else [column]
    sums = {"mass": number(weight).fill_null(0.0)} if weight else {}
    offset: nw.Expr | None = None  # zero in the bin that was picked, positive above it and negative below
    while True:
        is_direct = candidates <= _MAX_DIRECT_ROWS or high - low <= 1e-12 * max(abs(low), abs(high))
        position = score if is_direct else ((score - low) / (high - low) * _BINS).floor()
        if offset is not None:
            position = nw.when(offset == 0).then(position).otherwise(offset * math.inf)
        table = source.count(columns, {"position": position}, sums).drop_nulls().reverse()
        table = table.with_columns(mass=pl.col("mass" if weight else "rows").cast(pl.Float64))
        table = table.filter(pl.col("mass") > 0)
        if table.is_empty():
            return table, 0
        index = pick(table["mass"].cum_sum().to_numpy())
        if is_direct:
            return table, index
        candidates = table["rows"][index]
        offset = position - table["position"][index]
        if candidates > _MAX_DIRECT_ROWS:
            low, high = source.span([column], nw.when(offset == 0).then(score))
            offset = score - score.clip(low, high)
