"""The gain of a finding: how much nearer its ideal it came from one audit to the next.

The two findings' own intervals are combined by MOVER with their correlation (Newcombe 1998, for paired rates).
"""

import math

from fourfold.record.directions import direction_of
from fourfold.record.finding import Finding, Metric
from fourfold.record.numbers import binding
from fourfold.remedies.compare.result import Ideal
from fourfold.stats.intervals import Interval, difference

_DATA_METRIC_PREFIXES = ("prevalence", "mean_outcome", "ppr", "group_share", "control_", "baseline_")
"""These describe the data, and not the model."""


def ideal_of(finding: Finding, metric: Metric) -> Ideal | None:
    """Return the finding's ideal, by its metric's direction or else by its band.

    Return None where neither way is better, or the finding is no measure of the model.
    """
    is_about_data = finding.metric.startswith(_DATA_METRIC_PREFIXES) or finding.check == "fairness.data"
    if (is_about_data and finding.verdict == "info") or finding.params.get("method") == "random":
        return None
    direction = direction_of(finding.check, finding.metric, metric)
    if isinstance(direction, str):
        return "high" if direction == "higher" else "low"
    if direction is not None:
        return direction
    if finding.band is None:
        return None
    low, high = finding.band
    edges = binding(finding.band, metric.unit)
    if len(edges) == 1:
        return "low" if edges[0] == high else "high"
    parity = 1.0 if metric.unit == "ratio" else 0.0
    return parity if low <= parity <= high else (low + high) / 2


def gain(before: Interval, after: Interval, ideal: Ideal, is_ratio: bool, correlation: float | None) -> Interval:
    """Return the gain with its interval. `correlation` is None where the findings share rows but cannot be paired."""
    if isinstance(ideal, str):
        rise = difference(after, before, correlation or 0)
        return rise if ideal == "high" else _negated(rise)
    a = Interval(*(_offset(value, ideal, is_ratio) for value in before))
    b = Interval(*(_offset(value, ideal, is_ratio) for value in after))
    # |a| - |b| is the lesser of |a - b| and |a + b|, with the sign of their product. Both are linear, and so have
    # valid intervals, which |a| has not near 0. Shared rows narrow the first and widen the second.
    a_minus_b = difference(a, b, correlation or 0)
    a_plus_b = difference(a, _negated(b), -1 if correlation is None else -correlation)
    corners = [
        math.copysign(min(abs(minus), abs(plus)), minus * plus)
        for minus in (a_minus_b.low, a_minus_b.high)
        for plus in (a_plus_b.low, a_plus_b.high)
    ]
    return Interval(abs(a.value) - abs(b.value), min(corners), max(corners))


def _negated(interval: Interval) -> Interval:
    return Interval(-interval.value, -interval.high, -interval.low)


def _offset(value: float, ideal: float, is_ratio: bool) -> float:
    """Return the signed distance from the ideal. A half and a double are equally far from 1, and infinity is finite."""
    return 1 - 1 / value if is_ratio and ideal == 1 and value > 1 else value - ideal
