"""How much nearer its ideal did a finding come?

The two findings' own intervals are combined by MOVER with their correlation (Newcombe 1998, for paired rates).
"""

import math

from fourfold.record.finding import Finding, Unit
from fourfold.record.numbers import binding
from fourfold.remedies.compare.result import Ideal
from fourfold.stats.intervals import Interval, difference

_HIGH = """accuracy balanced_accuracy precision recall f1 macro_f1 auc tpr iou pooled_iou quality correct exact_match
token_f1 retained robust_accuracy certified_accuracy consistency faithfulness best_faithfulness_gain comprehensiveness
best_comprehensiveness_gain stability fit sparseness r_squared"""
_LOW = """mae rmse fpr very_incorrect discrimination_rate calibration_error max_sensitivity sufficiency random_logit
refused_rate empty_rate cut_rate malformed_rate"""
_IDEALS: dict[str, Ideal] = {"bias": 0.0, "observed_over_expected": 1.0}
_IDEALS |= dict.fromkeys(_HIGH.split(), "high")
_IDEALS |= dict.fromkeys(_LOW.split(), "low")
_ABOUT_THE_DATA = ("prevalence", "mean_outcome", "ppr", "group_share", "control_", "baseline_")


def ideal_of(finding: Finding, unit: Unit) -> Ideal | None:
    """By the metric, or else by the band. None where neither way is better, or it is no measure of the model."""
    aside = finding.metric.startswith(_ABOUT_THE_DATA) or finding.check == "fairness.data"
    if (aside and finding.verdict == "info") or finding.params.get("method") == "random":
        return None
    if finding.check in ("privacy.membership", "privacy.attribute"):
        return "low"
    if finding.metric in _IDEALS:
        return _IDEALS[finding.metric]
    if finding.band is None:
        return None
    (low, high), edges = finding.band, binding(finding.band, unit)
    if len(edges) == 1:
        return "low" if edges[0] == high else "high"
    neutral = 1.0 if unit == "ratio" else 0.0
    return neutral if low <= neutral <= high else (low + high) / 2


def gain(before: Interval, after: Interval, ideal: Ideal, ratio: bool, correlation: float | None) -> Interval:
    """`correlation` is None where the findings share rows but cannot be paired."""
    if isinstance(ideal, str):
        rise = difference(after, before, correlation or 0)
        return rise if ideal == "high" else _negated(rise)
    a, b = (Interval(*(_offset(x, ideal, ratio) for x in side)) for side in (before, after))
    # |a| - |b| is the lesser of |a - b| and |a + b|, with the sign of their product. Both are linear, and so have
    # honest intervals, which |a| has not near 0. Shared rows narrow the first and widen the second.
    less = difference(a, b, correlation or 0)
    plus = difference(a, _negated(b), -1 if correlation is None else -correlation)
    corners = [math.copysign(min(abs(d), abs(s)), d * s) for d in less[1:] for s in plus[1:]]
    return Interval(abs(a.value) - abs(b.value), min(corners), max(corners))


def _negated(interval: Interval) -> Interval:
    return Interval(-interval.value, -interval.high, -interval.low)


def _offset(value: float, ideal: float, ratio: bool) -> float:
    """A half and a double are equally far from 1, and neither 0 nor infinity is out of reach."""
    return 1 - 1 / value if ratio and ideal == 1 and value > 1 else value - ideal
