"""One group's rate of selection against another's, by the tests that are usual in employment cases."""

import math
from collections.abc import Sequence


def pooled_z(rate: float, size: float, other_rate: float, other_size: float) -> float | None:
    """None where everyone, or nobody, was selected."""
    pooled = (rate * size + other_rate * other_size) / (size + other_size)
    variance = pooled * (1 - pooled) * (1 / size + 1 / other_size)
    return (rate - other_rate) / math.sqrt(variance) if variance > 0 else None


def fisher_p(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """Two-sided."""
    from scipy.stats import fisher_exact

    return float(fisher_exact([[hits, total - hits], [other_hits, other_total - other_hits]]).pvalue)


def shortfall(hits: float, total: float, other_hits: float, other_total: float) -> float:
    """The selections expected at the two groups' pooled rate, less those made."""
    return total * (hits + other_hits) / (total + other_total) - hits


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Holm's (1979) adjustment, of p-values that may have been picked from a larger `family`."""
    adjusted, highest, family = list(p_values), 0.0, family or len(p_values)
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = max(highest, min(p_values[place] * (family - rank), 1.0))
    return adjusted
