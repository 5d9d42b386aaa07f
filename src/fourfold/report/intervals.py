"""Intervals drawn against their band: where each mark goes, in percent of the strip's width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.record.base import LARGEST
from fourfold.record.finding import Finding, Unit
from fourfold.report import numbers

_WIDEST_RATIO = 8.0


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool
    ticks: list[tuple[float, str]]

    def at(self, value: float | None) -> float:
        """None is an upper limit that does not exist."""
        value = self.high if value is None else min(max(value, self.low), self.high)
        if self.log:
            return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def stretch(self, low: float, high: float | None) -> str:
        return f"left:{self.at(low)}%;width:{self.at(high) - self.at(low):.2f}%"


def scale_for(findings: Sequence[Finding], unit: Unit) -> Scale:
    """One scale for findings of one metric. Ratios are logarithmic, so that a half and a double look alike."""
    band = next((finding.band for finding in findings if finding.band), None)
    edges = [_within(edge) for edge in numbers.binding(band, unit)] if band else []
    reached = [_within(x) for f in findings for x in (f.value, f.low, f.high, *(f.joint or ())) if x is not None]
    if unit == "ratio" and min(edges, default=1) > 0:
        widest = max((max(x, 1 / max(x, 1e-9)) for x in [*reached, *edges]), default=1.0)
        reach = min(max(widest * 1.1, 2.2), max([_WIDEST_RATIO, *edges]))
        marks = [*edges, *(mark for mark in (0.25, 0.5, 2.0, 4.0) if 1 / reach * 1.05 < mark < reach / 1.05)]
        return _with_ticks(Scale(1 / reach, reach, True, []), marks, unit)
    low, high = min([*reached, *edges], default=0.0), max([*reached, *edges], default=1.0)
    if unit == "points" or (band and band[0] == -band[1]):
        high = max(-low, high)
        low = -high
    # Never so little that rounding leaves the strip no width.
    margin = max((high - low) * 0.15 or 0.1, abs(high) * 1e-9, 1 / LARGEST)
    low, high = (max(low - margin, 0) if low >= 0 else low - margin), high + margin
    high = min(high, 1.0) if unit == "percent" and max(reached, default=0) <= 1 and low < 1 else high
    if unit == "points" and max(map(abs, [*reached, *edges]), default=0) <= 1:
        low, high = max(low, -1.0), min(high, 1.0)
    step = _round_step((high - low) / 4)
    steps = range(math.ceil(low / step), math.floor(high / step) + 1)
    return _with_ticks(Scale(low, high, False, []), [*edges, *(round(n * step, 10) + 0.0 for n in steps)], unit)


def _within(value: float) -> float:
    return min(max(value, -LARGEST), LARGEST)


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def _with_ticks(scale: Scale, marks: Sequence[float], unit: Unit) -> Scale:
    """Earlier marks win where labels would touch."""
    for mark in marks:
        if all(abs(scale.at(mark) - place) > 9 for place, _ in scale.ticks):
            scale.ticks.append((scale.at(mark), numbers.edge(mark, unit)))
    return scale
