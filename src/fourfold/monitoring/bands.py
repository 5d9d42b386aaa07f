"""The bands of measures that no policy gates, which are set around their values in a model's first periods."""

import math

from fourfold.record.basis import Basis
from fourfold.record.finding import Finding, Metric
from fourfold.record.gaps import GROUPS_CHECK

Band = tuple[float | None, float | None]
"""The lower and the upper edge, each None where there is none."""
TOLERANCE = 1.25
"""The factor by which an error may grow. It is that of the four-fifths rule."""
ODDS_TOLERANCE = 1.5
"""The factor by which the odds of approval may move, which from 50% is to 40% or 60%."""
LUCK_ALPHA = 0.001
"""Every later period meets the same baselines, so their luck is allowed for once, by intervals that share this."""
_NEARLY_ALL = 0.8
"""Above this approval rate, refusals can double while the ratio of approvals keeps to the four-fifths rule."""
_APPROVAL = "selection_rate"
_CALIBRATION = "observed_over_expected"
_SETTING_PARAMS = {"threshold", "top", "horizon"}
"""The params that say how everyone is measured, where others single out a class or a method."""
_REDUNDANT = ("rmse", "r_squared", "gini", "ks", "average_precision", "net_benefit", "calibration_error")
"""These repeat another measure, or depend on the size of a period."""


def has_baseline_band(finding: Finding, metric: Metric) -> bool:
    """Return whether the finding is everyone's calibration or performance, or anyone's approval rate."""
    if finding.group:
        is_whole_group = len(finding.group) == 1 and not finding.part
        return is_whole_group and (finding.check, finding.metric) == (GROUPS_CHECK, _APPROVAL)
    if finding.check == GROUPS_CHECK:
        return finding.metric == _APPROVAL
    is_headline = finding.params.keys() <= _SETTING_PARAMS and not finding.metric.startswith(_REDUNDANT)
    return is_headline and (metric.direction in ("higher", "lower") or finding.metric == _CALIBRATION)


def is_refusal_rare(approvals: Basis) -> bool:
    """Return whether so many of a group are approved that no ratio of approvals would show a rise in refusals."""
    return approvals.interval(LUCK_ALPHA).value > _NEARLY_ALL


def baseline_band(name: str, metric: Metric, baseline: Basis, alpha: float = LUCK_ALPHA) -> Band:
    """Return the values that are about as good as the baseline's."""
    _, low, high = baseline.interval(alpha)
    if name == _APPROVAL:
        return _with_odds(low, 1 / ODDS_TOLERANCE), _with_odds(high, ODDS_TOLERANCE)
    if name == _CALIBRATION:
        return min(low, 1) / TOLERANCE, max(high, 1) * TOLERANCE if math.isfinite(high) else None
    if metric.direction == "lower":
        return None, high + abs(high) * (TOLERANCE - 1)
    if 0 <= low <= 1:
        # A score that is low to begin with could not lose a quarter of what it lacks.
        return max(1 - (1 - low) * TOLERANCE, low / TOLERANCE), None
    return low - abs(low) * (1 - 1 / TOLERANCE), None


def _with_odds(rate: float, factor: float) -> float:
    return factor * rate / (1 - rate + factor * rate)
