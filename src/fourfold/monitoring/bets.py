"""The e-values that a measure's bases give against an edge of its band, and the pooling of bases over periods.

Rates, and their ratios and differences, get bets that are exact at any size. Any other basis is taken to be normal.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fourfold.record.basis import (
    F1,
    Basis,
    Contrast,
    Estimate,
    Extremes,
    Farthest,
    Mean,
    Measured,
    Share,
    contrast,
    from_interval,
)
from fourfold.stats import e_detector
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA, critical_value

MIN_NORMAL_ROWS = 30
"""An estimate from fewer rows is too skewed to be taken as normal, and its period gives no evidence."""
_MAX_Z = 8.0
_BISECTIONS = 12


class Edge(NamedTuple):
    value: float
    is_upper: bool


def e_values(bases: Sequence[Basis | None], rows: Sequence[int], edge: Edge) -> Floats:
    """Return the log e-value of each period and stake. A period with no basis gives no evidence."""
    values = np.zeros((len(bases), len(e_detector.STAKES)))
    of_two_rates: dict[int, Contrast] = {}
    for period, basis in enumerate(bases):
        if isinstance(basis, Contrast) and _is_of_two_rates(basis):
            of_two_rates[period] = basis
        elif basis is not None and gives_evidence(basis, rows[period]):
            values[period] = _of_one_period(basis, edge)
    if of_two_rates:
        contrasts = list(of_two_rates.values())
        group, reference = np.array([_counts(basis, edge) for basis in contrasts]).transpose(1, 2, 0)
        ratio, slack = _ratio_and_slack(contrasts[0], edge)
        values[list(of_two_rates)] = e_detector.series_e_values(tuple(group), tuple(reference), ratio, slack)
    return values


def gives_evidence(basis: Basis, rows: int) -> bool:
    """Return whether a bet on this basis is exact, or else rests on enough rows."""
    if isinstance(basis, Share | F1) or (isinstance(basis, Contrast) and _is_of_two_rates(basis)):
        return True
    return min(rows, fewest_rows(basis)) >= MIN_NORMAL_ROWS


def _is_of_two_rates(basis: Contrast) -> bool:
    return isinstance(basis.of, Share) and isinstance(basis.against, Share) and not basis.correlation


def _counts(basis: Contrast, edge: Edge) -> list[tuple[float, float]]:
    """Return the hits and size of the side that a breach makes too low, and then those of the other."""
    sides = [basis.against, basis.of] if edge.is_upper else [basis.of, basis.against]
    return [_hits_and_size(side, place == 0) for place, side in enumerate(sides) if isinstance(side, Share)]


def _hits_and_size(share: Share, undecided_are_hits: bool) -> tuple[float, float]:
    size = share.size or share.total
    return min((share.hits + share.undecided * undecided_are_hits) / share.total, 1.0) * size, size


def _ratio_and_slack(basis: Contrast, edge: Edge) -> tuple[float, float]:
    if basis.kind == "difference":
        return 1.0, edge.value if edge.is_upper else -edge.value
    return 1 / edge.value if edge.is_upper and edge.value else edge.value, 0.0


def _of_one_period(basis: Basis, edge: Edge) -> Floats:
    if isinstance(basis, F1) and edge.value < 2:
        return _of_one_period(basis.of, edge._replace(value=edge.value / (2 - edge.value)))
    if isinstance(basis, Share):
        hits, size = _hits_and_size(basis, not edge.is_upper)
        if edge.is_upper:
            return e_detector.one_rate_e_values(size - hits, size, 1 - edge.value)
        return e_detector.one_rate_e_values(hits, size, edge.value)
    match basis:
        # Calibration sets a rate against the mean score, which is known exactly.
        case Contrast(kind="ratio", of=Share() as rate, against=Estimate(below=0, above=0, dof=None) as known):
            return _of_one_period(rate, edge._replace(value=edge.value * known.estimate))
        case Contrast(kind="difference", of=Estimate(below=0, above=0, dof=None) as known, against=Share() as rate):
            return _of_one_period(rate, Edge(known.estimate - edge.value, not edge.is_upper))
    return e_detector.normal_e_values(_z_beyond(basis, edge))


def _z_beyond(basis: Basis, edge: Edge) -> float:
    """Return how many standard errors the value lies beyond the edge: the level at which its interval reaches it."""
    is_above = basis.interval(ALPHA).value > edge.value
    short = 0.0
    far = _MAX_Z
    for _ in range(_BISECTIONS):
        z = (short + far) / 2
        _, low, high = basis.interval(2 * NormalDist().cdf(-z))
        if low <= edge.value <= high:
            far = z
        else:
            short = z
    return short if is_above == edge.is_upper else -far


def fewest_rows(basis: Basis) -> float:
    """Return the size of the smallest sample that the basis rests on, as far as it says."""
    if isinstance(basis, Share):
        return min(basis.size or basis.total, basis.total)
    if isinstance(basis, Estimate):
        return math.inf if basis.dof is None else basis.dof + 1
    return min(map(fewest_rows, _parts(basis)), default=math.inf)


def _parts(basis: Basis) -> list[Basis]:
    if isinstance(basis, Contrast):
        return [basis.of, basis.against]
    if isinstance(basis, F1):
        return [basis.of]
    return basis.of if isinstance(basis, Mean | Farthest | Extremes) else []


def standard_errors_beyond(recent: Basis, periods: int, edge: Edge, value: float) -> float:
    """Return how far beyond the edge a true `value` lies, in standard errors of one of the periods in `recent`."""
    if isinstance(recent, Contrast) and _is_of_two_rates(recent):
        (_, size), (hits, reference_size) = _counts(recent, edge)
        rate = (hits + 0.5) / (reference_size + 1)
        ratio, slack = _ratio_and_slack(recent, edge)
        true_ratio, true_slack = _ratio_and_slack(recent, edge._replace(value=value))
        least = ratio * rate - slack
        true_rate = true_ratio * rate - true_slack
        if not 0 <= true_rate < least < 1:
            return 0.0
        variance = ratio**2 * rate * (1 - rate) / reference_size + least * (1 - least) / size
        return (least - true_rate) / math.sqrt(variance * periods)
    _, low, high = recent.interval(ALPHA)
    error = (high - low) / 2 / critical_value(ALPHA) * math.sqrt(periods)
    return min(abs(value - edge.value) / error, _MAX_Z) if error else _MAX_Z


def pooled(bases: Sequence[Basis], rows: Sequence[int]) -> Measured:
    """Return the basis of several periods together. Counts are added, and estimates weighted by their rows."""
    together = _pool(bases, np.maximum(np.array(rows, float), 1))
    if isinstance(together, Contrast):
        return contrast(together.kind, together.of, together.against, together.correlation)
    return together


def _pool(bases: Sequence[Basis], rows: Floats) -> Basis:
    first = bases[0]
    if len(bases) == 1:
        return first
    if len(shares := [basis for basis in bases if isinstance(basis, Share)]) == len(bases):
        total = sum(share.total for share in shares)
        size = None
        if any(share.size for share in shares):
            size = total**2 / sum(share.total**2 / (share.size or share.total) for share in shares)
        undecided = sum(share.undecided for share in shares)
        return Share(hits=sum(share.hits for share in shares), total=total, size=size, undecided=undecided)
    if not _parts(first) or any(
        (basis.kind, len(_parts(basis))) != (first.kind, len(_parts(first))) for basis in bases
    ):
        return _weighted_mean(bases, rows / rows.sum())
    parts = [_pool(same, rows) for same in zip(*map(_parts, bases), strict=True)]
    if isinstance(first, Contrast):
        return first.model_copy(update={"of": parts[0], "against": parts[1]})
    return first.model_copy(update={"of": parts[0] if isinstance(first, F1) else parts})


def _weighted_mean(bases: Sequence[Basis], weights: Floats) -> Estimate:
    """Return the mean of the estimates, which is geometric where all have the errors of their logarithms."""
    is_geometric = all(isinstance(basis, Estimate) and basis.logarithmic and basis.estimate > 0 for basis in bases)
    estimates = [
        basis
        if isinstance(basis, Estimate) and basis.logarithmic == is_geometric
        else from_interval(basis.interval(ALPHA))
        for basis in bases
    ]
    values = np.array([estimate.estimate for estimate in estimates])
    dofs = [estimate.dof for estimate in estimates if estimate.dof]
    return estimates[0].model_copy(
        update={
            "estimate": float(np.exp(weights @ np.log(values)) if is_geometric else weights @ values),
            "below": float(np.linalg.norm(weights * [estimate.below for estimate in estimates])),
            "above": float(np.linalg.norm(weights * [estimate.above for estimate in estimates])),
            "dof": sum(dofs) if dofs else None,
        }
    )
