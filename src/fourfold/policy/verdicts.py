"""Judges one finding against its band."""

import math
from collections.abc import Sequence

from fourfold.record.basis import Basis, Contrast, Share
from fourfold.record.finding import Classic, Finding, Unit, Verdict
from fourfold.stats.intervals import ALPHA, Interval
from fourfold.stats.sampling import MIN_EXAMPLES

Band = tuple[float, float]
_TOLERANCE = 1e-12
"""Bands include their ends, and 4/5 over 1 must not miss 0.8 through rounding."""
_MAX_ROW_MULTIPLE = 2**14
_NEAR_SIDE_SHARE = 0.9
"""The share of a joint interval's error probability that goes to its limit nearer the band."""


def classic(value: float, band: Band) -> Classic:
    """Return where a value lies against the band."""
    return "inside" if band[0] - _TOLERANCE <= value <= band[1] + _TOLERANCE else "outside"


def by_value(value: float | None, band: Band) -> Verdict:
    """Return the verdict of the point estimate alone."""
    if value is None:
        return "inconclusive"
    return "pass" if classic(value, band) == "inside" else "fail"


def joint_alpha(findings: Sequence[Finding]) -> float:
    """Return the Bonferroni-corrected significance level, which holds however the findings depend on each other."""
    return ALPHA / max(sum(finding.chosen_from for finding in findings if finding.basis), 1)


def joint(basis: Basis, band: Band, alpha: float, times: float = 1) -> Interval:
    """Return an interval that misses with probability `alpha`, and is tight on the side that decides a failure.

    A true value below the band's middle is missed from below with nine tenths of that probability and from above with
    one tenth, and the other way round above it. The middle is fixed beforehand, so the probabilities add up wherever
    the truth lies (as in Benjamini, Hochberg and Stark 1998). It never lies inside the plain interval.
    """
    near_alpha = min(2 * _NEAR_SIDE_SHARE * alpha, ALPHA)
    middle = sum(band) / 2
    wide = basis.interval(2 * alpha - near_alpha, times)
    if wide.high < middle:
        return wide._replace(high=basis.interval(near_alpha, times).high)
    return wide._replace(low=basis.interval(near_alpha, times).low) if wide.low > middle else wide


def decide(basis: Basis | None, band: Band, alpha: float, times: float = 1) -> Verdict:
    """Return the verdict of a finding's interval. `alpha` is the level that is corrected for multiplicity.

    One failure fails a whole audit, so a failure takes the joint interval. A pass needs every finding to pass, so the
    unadjusted interval will do.
    """
    if basis is None:
        return "inconclusive"
    value, low, high = basis.interval(ALPHA, times)
    if classic(value, band) == "inside":
        return "pass" if classic(low, band) == classic(high, band) == "inside" else "inconclusive"
    _, low, high = joint(basis, band, alpha, times)
    return "fail" if high < band[0] - _TOLERANCE or low > band[1] + _TOLERANCE else "inconclusive"


def rows_needed(finding: Finding, band: Band, alpha: float) -> int | None:
    """Return about what `n` would settle the finding, all else in proportion, or None if it is on the band's edge."""
    if decide(finding.basis, band, alpha, _MAX_ROW_MULTIPLE) == "inconclusive":
        return None
    # Bisect the logarithm of the multiple, and then round up to two significant digits.
    too_few = 0.0
    enough = math.log2(_MAX_ROW_MULTIPLE)
    for _ in range(9):
        middle = (too_few + enough) / 2
        if decide(finding.basis, band, alpha, 2**middle) == "inconclusive":
            too_few = middle
        else:
            enough = middle
    multiple = 2**enough
    if isinstance(finding.basis, Share) and (size := finding.basis.size) and size < 1:
        # A handful of examples is discounted, as `cautious_share` does. A larger sample would count in full.
        multiple = max(multiple / MIN_EXAMPLES, 1 / size)
    rows = math.ceil(max(finding.n, 1) * multiple)
    step: int = 10 ** max(len(str(rows)) - 2, 0)
    return (rows + step - 1) // step * step


def clip_intervals(finding: Finding, unit: Unit) -> Finding:
    """Return the finding with its plain and joint intervals cut off where a rate, or a gap of two rates, must end.

    An interval from a standard error knows no such limit, and with few rows it can reach past 100%.
    """
    if unit not in ("percent", "points") or finding.value is None or finding.low is None:
        return finding
    has_negative_floor = (getattr(finding.basis, "floor", None) or 0.0) < 0
    is_signed = unit == "points" or isinstance(finding.basis, Contrast) or has_negative_floor
    floor = -1.0 if is_signed else 0.0
    if not floor <= finding.value <= 1:
        return finding

    def clipped(low: float, high: float | None) -> tuple[float, float]:
        return max(low, floor), 1.0 if high is None else min(high, 1.0)

    low, high = clipped(finding.low, finding.high)
    joint_limits = finding.joint and clipped(*finding.joint)
    if (low, high, joint_limits) == (finding.low, finding.high, finding.joint):
        return finding
    return finding.model_copy(update={"low": low, "high": high, "joint": joint_limits})
