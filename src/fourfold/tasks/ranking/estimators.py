"""Ratios within queries and means over them, with the query as the cluster.

Each function takes an entry for each row. `people` has an array of codes for each kind of identifier that recurs across
queries, such as candidates or searchers. Their rows are clustered too (Cameron, Gelbach and Miller 2011).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fourfold.record.basis import Estimate, Measured, Share, Undefined
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.clusters import ClusterVariance, effective_size

MIN_PEOPLE = 5
"""The results of fewer people say nothing of a group, however many rows they have."""
FEW_QUERIES = 20
FEW_ROWS = 200
"""With fewer queries, or rows in a group, they may agree by luck. A variance is then at least that of shuffled rows."""
_EMPTY_TOP_ERROR = 2.5
"""The error of a count of 0, with which a normal limit is above Poisson's exact one up to four standard errors."""
_FEW_PEOPLE = Undefined(f"it is of fewer than {MIN_PEOPLE} people")


class Side(NamedTuple):
    """One group's part of a comparison."""

    rows: int
    credit: float
    expected: float
    """Its credit if each query's were shared equally by the rows of the two groups."""


class Comparison(NamedTuple):
    """Two groups, in the queries that hold both."""

    ratio: Measured
    queries: int
    group: Side
    reference: Side


def ratio_within_queries(credit: Floats, in_group: Mask, query: Ints, people: Sequence[Ints] = ()) -> Comparison:
    """Return Mantel and Haenszel's ratio of the group's mean credit to that of the other rows, the reference."""
    has_both = (np.bincount(query, in_group) > 0) & (np.bincount(query, ~in_group) > 0)
    kept = has_both[query]
    credit = credit[kept]
    in_group = in_group[kept]
    query = (np.cumsum(has_both) - 1)[query[kept]]
    people = [person[kept] for person in people]
    queries = int(has_both.sum())
    if not queries:
        return Comparison(Undefined("no query holds both groups"), 0, Side(0, 0, 0), Side(0, 0, 0))

    n, m, a, c = (np.bincount(query, values) for values in (in_group, ~in_group, credit * in_group, credit * ~in_group))
    mean = (a + c) / (n + m)
    sides = Side(int(n.sum()), float(a.sum()), float(n @ mean)), Side(int(m.sum()), float(c.sum()), float(m @ mean))
    r = float(a @ (m / (n + m)))
    s = float(c @ (n / (n + m)))
    if _are_few([person[side] for person in people for side in (in_group, ~in_group)]):
        return Comparison(_FEW_PEOPLE, queries, *sides)
    if min(side.rows for side in sides) < 2:
        return Comparison(Undefined("only one row of a group meets the other group"), queries, *sides)
    if not s:
        return Comparison(Undefined("nobody of the reference group gets there"), queries, *sides)
    dof = max(queries - 1, 1)
    if not r:
        # At worst a query, or a person, is a single chance to get there.
        chances = min(s, queries, *(len(np.unique(person[in_group])) * s / sides[0].rows for person in people))
        return Comparison(
            Estimate(estimate=0, below=0, above=_EMPTY_TOP_ERROR / chances, dof=dof, floor=0), queries, *sides
        )

    ratio = r / s
    reference_mean = ((a + c) / (ratio * n + m))[query]
    of_group = (m / (n + m))[query] * (credit - ratio * reference_mean) / r
    of_reference = (n / (n + m))[query] * (reference_mean - credit) / s
    spread = _variance(np.where(in_group, of_group, of_reference), query, people)
    variance = spread.variance
    if queries < FEW_QUERIES or min(side.rows for side in sides) < FEW_ROWS:
        squares = np.bincount(query, (credit - mean[query]) ** 2)
        variance = max(variance, float(squares @ (n * m / (n + m) / (n + m - 1))) / (r * s))
    error = math.sqrt(variance)
    estimate = Estimate(estimate=ratio, below=error, above=error, dof=spread.dof, logarithmic=True)
    return Comparison(estimate, queries, *sides)


def clustered_mean(values: Floats, query: Ints, people: Sequence[Ints] = ()) -> Measured:
    """Return the mean of the values, with Student's interval over the queries."""
    if len(np.unique(query)) < 2:
        return Undefined("it takes at least two queries")
    if _are_few(people):
        return _FEW_PEOPLE
    mean = float(values.mean())
    spread = _variance((values - mean) / len(values), query, people)
    error = math.sqrt(spread.variance)
    return Estimate(estimate=mean, below=error, above=error, dof=spread.dof)


def mean_quality(values: Floats, query: Ints, people: Sequence[Ints] = ()) -> Measured:
    """Return the mean of one value from 0 to 1 for each query.

    A few such values may miss a long tail, so the variance allows for one more at the farther end of the scale.
    """
    if len(values) < MIN_PEOPLE:
        return Undefined(f"fewer than {MIN_PEOPLE} queries have a relevant row")
    mean = clustered_mean(values, query, people)
    if not isinstance(mean, Estimate):
        return mean
    below, above = (math.hypot(mean.below, room / len(values) / 2) for room in (mean.estimate, 1 - mean.estimate))
    return mean.model_copy(update={"below": below, "above": above, "floor": 0, "ceiling": 1})


def clustered_share(hits: Floats, among: Floats, query: Ints, people: Sequence[Ints] = ()) -> Measured:
    """Return the sum of `hits` over that of `among`, with Korn and Graubard's (1998) interval."""
    counted = among > 0
    total = float(among.sum())
    if not counted.any():
        return Undefined("no row counts")
    people = [person[counted] for person in people]
    if _are_few(people):
        return _FEW_PEOPLE
    rate = min(float(hits.sum()) / total, 1.0)
    spread = _variance((hits - rate * among)[counted] / total, query[counted], people)
    return Share(hits=rate * total, total=total, size=min(effective_size(rate, spread), total))


def _are_few(people: Sequence[Ints]) -> bool:
    return any(np.count_nonzero(np.bincount(person)) < MIN_PEOPLE for person in people)


def _variance(influence: Floats, query: Ints, people: Sequence[Ints]) -> ClusterVariance:
    """Return the variance of an estimate from each row's influence on it, which recurring people never lower."""
    queries = int(np.count_nonzero(np.bincount(query)))
    by_query = _sum_of_squares(influence, query) * queries / max(queries - 1, 1)
    variance = by_query
    uncertainty = by_query**2 / max(queries - 1, 1)
    clusters = queries
    for person in people:
        count = int(np.count_nonzero(np.bincount(person)))
        _, appearance = np.unique(query * (person.max() + 1) + person, return_inverse=True)
        squares = np.bincount(person, influence) ** 2
        across_queries = (float(squares.sum()) - _sum_of_squares(influence, appearance)) * count / (count - 1)
        clusters = min(clusters, count)
        if across_queries > 0:
            variance += across_queries
            uncertainty += across_queries**2 * float(squares @ squares) / float(squares.sum()) ** 2
    # These are Satterthwaite's degrees of freedom, which without people are one less than the queries.
    dof = min(variance**2 / uncertainty, queries - 1) if variance > by_query and uncertainty else queries - 1
    return ClusterVariance(variance, max(dof, 1), clusters)


def _sum_of_squares(influence: Floats, cluster: Ints) -> float:
    sums = np.bincount(cluster, influence)
    return float(sums @ sums)
