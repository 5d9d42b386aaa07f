"""One finding against its band."""

import math
from collections.abc import Sequence

from fourfold.record.basis import Basis
from fourfold.record.finding import Classic, Finding, Verdict
from fourfold.stats.intervals import ALPHA, Interval

Band = tuple[float, float]
_SLACK = 1e-12
"""Bands include their ends, and 4/5 over 1 must not miss 0.8 through rounding."""
_MAX_TIMES = 2**14
_NEAR = 0.9
"""The share of a joint interval's chance of error that goes to its limit nearer the band."""


def classic(value: float, band: Band) -> Classic:
    return "inside" if band[0] - _SLACK <= value <= band[1] + _SLACK else "outside"


def by_value(value: float | None, band: Band) -> Verdict:
    if value is None:
        return "inconclusive"
    return "pass" if classic(value, band) == "inside" else "fail"


def joint_alpha(findings: Sequence[Finding]) -> float:
    """Bonferroni's level, which holds however the findings depend on each other."""
    return ALPHA / max(sum(finding.chosen_from for finding in findings if finding.basis), 1)


def joint(basis: Basis, band: Band, alpha: float, times: float = 1) -> Interval:
    """An interval that misses with a chance of `alpha`, and is tight on the side that decides a failure.

    A true value below the band's middle is missed from below with nine tenths of that chance and from above with one
    tenth, and the other way round above it. The middle is fixed beforehand, so the chances add up wherever the truth
    lies (as in Benjamini, Hochberg and Stark 1998). It never lies inside the plain interval.
    """
    near, middle = min(2 * _NEAR * alpha, ALPHA), sum(band) / 2
    wide = basis.interval(2 * alpha - near, times)
    if wide.high < middle:
        return wide._replace(high=basis.interval(near, times).high)
    return wide._replace(low=basis.interval(near, times).low) if wide.low > middle else wide


def decide(basis: Basis | None, band: Band, alpha: float, times: float = 1) -> Verdict:
    """One failure fails a whole audit, so failing takes the joint interval. A pass needs every finding to
    pass, so the plain one will do."""
    if basis is None:
        return "inconclusive"
    value, low, high = basis.interval(ALPHA, times)
    if classic(value, band) == "inside":
        return "pass" if classic(low, band) == classic(high, band) == "inside" else "inconclusive"
    _, low, high = joint(basis, band, alpha, times)
    return "fail" if high < band[0] - _SLACK or low > band[1] + _SLACK else "inconclusive"


def rows_needed(finding: Finding, band: Band, alpha: float) -> int | None:
    """About what n would settle it, with all else in proportion. None where the value is on the band's edge."""
    if decide(finding.basis, band, alpha, _MAX_TIMES) == "inconclusive":
        return None
    too_few, enough = 0.0, math.log2(_MAX_TIMES)
    for _ in range(9):
        middle = (too_few + enough) / 2
        settled = decide(finding.basis, band, alpha, 2**middle) != "inconclusive"
        too_few, enough = (too_few, middle) if settled else (middle, enough)
    rows = math.ceil(max(finding.n, 1) * 2**enough)
    step: int = 10 ** max(len(str(rows)) - 2, 0)
    return -(-rows // step) * step
