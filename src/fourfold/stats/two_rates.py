"""The tests of one group's selection rate against another's that are usual in employment cases."""

import math
from collections.abc import Sequence


def pooled_z(rate: float, size: float, other_rate: float, other_size: float) -> float | None:
    """Return the two-sample z statistic with pooled variance, or None if everyone or nobody was selected."""
    pooled = (rate * size + other_rate * other_size) / (size + other_size)
    variance = pooled * (1 - pooled) * (1 / size + 1 / other_size)
    return (rate - other_rate) / math.sqrt(variance) if variance > 0 else None


def fisher_p(hits: int, total: int, other_hits: int, other_total: int) -> float:
    """Return the two-sided p-value of Fisher's exact test."""
    from scipy.stats import fisher_exact

    return float(fisher_exact([[hits, total - hits], [other_hits, other_total - other_hits]]).pvalue)


def shortfall(hits: float, total: float, other_hits: float, other_total: float) -> float:
    """Return how many fewer selections the group got than it would have at the two groups' pooled rate."""
    return total * (hits + other_hits) / (total + other_total) - hits


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Return Holm's (1979) adjusted p-values. `family` is the number of tests, if these were picked from more."""
    family = family or len(p_values)
    adjusted = list(p_values)
    running_max = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_max = max(running_max, min(p_values[index] * (family - rank), 1.0))
        adjusted[index] = running_max
    return adjusted
