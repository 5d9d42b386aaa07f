"""Intervals kept within the values that their measure can take."""

from fourfold.record.basis import Contrast
from fourfold.record.finding import Finding, Unit


def within_range(finding: Finding, unit: Unit) -> Finding:
    """Return the finding with its plain and joint intervals cut off where a rate, or a gap of two rates, must end.

    An interval from a standard error knows no such limit, and with few rows it can reach past 100%.
    """
    if unit not in ("percent", "points") or finding.value is None or finding.low is None:
        return finding
    is_signed = unit == "points" or isinstance(finding.basis, Contrast) or _has_negative_floor(finding)
    least = -1.0 if is_signed else 0.0
    if not least <= finding.value <= 1:
        return finding

    def clipped(low: float, high: float | None) -> tuple[float, float]:
        return max(low, least), 1.0 if high is None else min(high, 1.0)

    plain = clipped(finding.low, finding.high)
    joint = finding.joint and clipped(*finding.joint)
    if (plain, joint) == ((finding.low, finding.high), finding.joint):
        return finding
    return finding.model_copy(update={"low": plain[0], "high": plain[1], "joint": joint})


def _has_negative_floor(finding: Finding) -> bool:
    return (getattr(finding.basis, "floor", None) or 0.0) < 0
