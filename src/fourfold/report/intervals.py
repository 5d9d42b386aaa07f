"""The scale on which intervals are drawn against their band. Positions are percentages of the strip's width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.record import numbers
from fourfold.record.base import LARGEST
from fourfold.record.finding import Finding, Unit

_MAX_RATIO = 8.0
_MIN_TICK_DISTANCE = 9


@dataclass(frozen=True)
class Scale:
    """The axis of a strip of intervals."""

    low: float
    high: float
    log: bool
    ticks: list[tuple[float, str]]
    """Each tick's position and label."""

    def position(self, value: float | None) -> float:
        """Return a value's position. None stands for a missing upper limit, and lies at the right end."""
        value = self.high if value is None else min(max(value, self.low), self.high)
        if self.log:
            return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def stretch(self, low: float, high: float | None) -> str:
        """Return the CSS that stretches an element from one value to another."""
        return f"left:{self.position(low)}%;width:{self.position(high) - self.position(low):.2f}%"


def scale_for(findings: Sequence[Finding], unit: Unit) -> Scale:
    """Return one scale for findings of one metric."""
    band = next((finding.band for finding in findings if finding.band), None)
    edges = [_finite(edge) for edge in numbers.binding(band, unit)] if band else []
    values = [
        _finite(value)
        for finding in findings
        for value in (finding.value, finding.low, finding.high, *(finding.joint or ()))
        if value is not None
    ]
    if unit == "ratio" and min(edges, default=1) > 0:
        return _log_scale(values, edges)
    is_symmetric = unit == "points" or (band is not None and band[0] == -band[1])
    return _linear_scale(values, edges, unit, is_symmetric)


def _log_scale(ratios: list[float], edges: list[float]) -> Scale:
    """Return a logarithmic scale around 1, on which a half and a double look alike."""
    widest = max((max(ratio, 1 / max(ratio, 1e-9)) for ratio in [*ratios, *edges]), default=1.0)
    high = min(max(widest * 1.1, 2.2), max([_MAX_RATIO, *edges]))
    round_ratios = [ratio for ratio in (0.25, 0.5, 2.0, 4.0) if 1 / high * 1.05 < ratio < high / 1.05]
    return _with_ticks(Scale(1 / high, high, True, []), [*edges, *round_ratios], "ratio")


def _linear_scale(values: list[float], edges: list[float], unit: Unit, is_symmetric: bool) -> Scale:
    low = min([*values, *edges], default=0.0)
    high = max([*values, *edges], default=1.0)
    if is_symmetric:
        high = max(-low, high)
        low = -high
    # The margin is never so small that rounding leaves the strip no width.
    margin = max((high - low) * 0.15 or 0.1, abs(high) * 1e-9, 1 / LARGEST)
    low = max(low - margin, 0) if low >= 0 else low - margin
    high += margin
    if unit == "percent" and max(values, default=0) <= 1 and low < 1:
        high = min(high, 1.0)
    if unit == "points" and max(map(abs, [*values, *edges]), default=0) <= 1:
        low = max(low, -1.0)
        high = min(high, 1.0)
    step = _round_step((high - low) / 4)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    # Adding 0.0 turns a negative zero into a positive one.
    round_values = [round(multiple * step, 10) + 0.0 for multiple in multiples]
    return _with_ticks(Scale(low, high, False, []), [*edges, *round_values], unit)


def _finite(value: float) -> float:
    return min(max(value, -LARGEST), LARGEST)


def _round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def _with_ticks(scale: Scale, values: Sequence[float], unit: Unit) -> Scale:
    """Add a tick at each value. Where labels would touch, the earlier value wins."""
    for value in values:
        position = scale.position(value)
        if all(abs(position - other) > _MIN_TICK_DISTANCE for other, _ in scale.ticks):
            scale.ticks.append((position, numbers.edge(value, unit)))
    return scale
