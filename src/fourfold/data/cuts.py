"""From scores to decisions: cut-offs by value or by rank, and the grid that scores are counted on."""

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

_FEW_ENOUGH = 200_000
"""Rows among which the k-th highest score is looked for directly."""
_BINS = 4096
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"


def number(column: str) -> nw.Expr:
    return nw.col(column).cast(nw.Float64).fill_nan(None)


def need_numbers(source: Source, column: str, option: str) -> tuple[float, float]:
    """The column's lowest and highest value, once it is known to hold finite numbers."""
    where = f"column {quote(column)} ({option}) in {source.reading.name}"
    head = source.head(column)
    if not (head.dtype.is_numeric() or head.dtype in (pl.Boolean, pl.Null)):
        if (stray := _stray(source, column, head)) is not None:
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


def _stray(source: Source, column: str, head: pl.Series) -> object:
    """A cell that is not a number. Counting the values would fetch them all, as scores seldom repeat."""
    if head.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return next(iter(plain(head).drop_nulls()), None)
    cell = nw.col(column).cast(nw.String)
    return source.span([column], nw.when(~cell.str.contains(_NUMBER)).then(cell))[0]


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
    """A score of at least `threshold` is positive, or with --score-order lower, one of at most that."""

    threshold: float
    params: dict[str, Scalar]
    note: str | None = None


def find_cuts(source: Source, column: str, roles: Roles, span: tuple[float, float]) -> list[Cut]:
    single = source.head(column).dtype == pl.Float32
    cuts = [
        Cut(float(np.float32(value)) if single else value, {"threshold": value})
        for value in dict.fromkeys(roles.threshold)
    ]
    lower = roles.score_order == "lower"
    cuts += [_top(source, column, wanted, span, lower) for wanted in dict.fromkeys(roles.top)]
    # With one cut-off there is nothing for params to tell apart.
    return cuts if len(cuts) != 1 else [replace(cuts[0], params={})]


def _top(source: Source, column: str, wanted: str, span: tuple[float, float], lower: bool) -> Cut:
    scored = dict(source.count([column], {"lacks": number(column).is_null()}, {}).rows()).get(False, 0)
    k = math.floor(float(wanted[:-1]) * scored / 100 + 1e-9) if wanted.endswith("%") else int(wanted)
    if not 0 < k <= scored:
        raise InputError(f"--top {wanted} is {k:,} of the {scored:,} scored rows; ask for 1 to {scored:,}")
    from_highest = scored + 1 - k if lower else k
    table, place = _narrow(source, column, None, span, lambda reached: int(np.searchsorted(reached, from_highest)))
    threshold = table["place"][place]
    tied = table["rows"][place]
    selected = int((table["rows"][place:] if lower else table["rows"][: place + 1]).sum())
    bound = "at most" if lower else "at least"
    note = f"The top {wanted} are the {selected:,} rows with a score of {bound} {threshold:.6g}."
    if selected > k:
        note += f" That is more than {k:,} because {tied:,} rows tie at the cut, and all of them are included."
    return Cut(threshold, {"threshold": threshold, "top": wanted}, note)


@dataclass(frozen=True)
class Median:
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
    """Exact, with a weight of 2 counting as two rows. None where no row with a score has any weight."""

    def past_half(reached: Floats) -> int:
        return int(np.searchsorted(reached[:-1], reached[-1] / 2 * (1 + 1e-11), side="right"))

    table, at = _narrow(source, column, weight, span, past_half)
    if table.is_empty():
        return None
    lower = upper = table["place"][at]
    if math.isclose(2 * float(table["mass"][:at].sum()), float(table["mass"].sum()), rel_tol=1e-11):
        upper = table["place"][at - 1]
    if math.isinf(upper):
        higher = (number(column) > lower) & (number(weight) > 0) if weight else number(column) > lower
        upper, _ = source.span([column, weight or column], nw.when(higher).then(number(column)))
    return Median(lower / 2 + upper / 2, lower, upper)


def _narrow(
    source: Source, column: str, weight: str | None, span: tuple[float, float], pick: Callable[[Floats], int]
) -> tuple[pl.DataFrame, int]:
    """Finds the score at some rank in bounded memory, by counting in ever narrower bins.

    `pick` takes the running mass from the highest score down, and gives the place wanted. The table has the `rows`
    and `mass` of each score near that `place`, highest first, and of all others as infinities.
    """
    score, candidates, (low, high) = number(column), source.height, span
    columns, sums = ([column, weight], {"mass": number(weight).fill_null(0.0)}) if weight else ([column], {})
    outside: nw.Expr | None = None
    while True:
        direct = candidates <= _FEW_ENOUGH or high - low <= 1e-12 * max(abs(low), abs(high))
        place = score if direct else ((score - low) / (high - low) * _BINS).floor()
        if outside is not None:
            place = nw.when(outside == 0).then(place).otherwise(outside * math.inf)
        table = source.count(columns, {"place": place}, sums).drop_nulls().reverse()
        table = table.with_columns(mass=pl.col("mass" if weight else "rows").cast(pl.Float64)).filter(
            pl.col("mass") > 0
        )
        if table.is_empty():
            return table, 0
        at = pick(table["mass"].cum_sum().to_numpy())
        if direct:
            return table, at
        candidates, outside = table["rows"][at], place - table["place"][at]
        if candidates > _FEW_ENOUGH:
            low, high = source.span([column], nw.when(outside == 0).then(score))
            outside = score - score.clip(low, high)
