"""Uno's concordance at a horizon (Uno, Cai, Pencina, D'Agostino and Wei 2011), in time n log n.

Each person whose event came by the horizon is paired with everyone known to have lasted longer. A pair is weighted by
the inverse chance that both were still followed then. One who had a competing event first never has the event, and so
is paired with every later case too (Wolbers, Blanche, Koller, Witteman and Gerds 2014).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.validation import Linearized
from fourfold.tasks.survival.censoring import COMPETING, Censoring, divide


class _Side(NamedTuple):
    """The people on one side of some pairs. A pair's weight is the product of its two members' weights."""

    rows: Ints
    step: Ints
    rank: Ints
    weight: Floats

    def mirrored(self, highest_rank: int) -> "_Side":
        return self._replace(step=-self.step, rank=highest_rank - self.rank)


def concordance(censoring: Censoring, risk: Floats) -> Linearized | None:
    """Return the share of the pairs in which the earlier event had the higher risk, or None if there is no pair."""
    follow_up = censoring.follow_up
    rank = np.unique(risk, return_inverse=True)[1]
    highest_rank = int(rank.max())
    concordant = np.zeros(len(risk))
    paired = np.zeros(len(risk))
    for cases, others in _pairings(censoring, rank):
        for own, partners in ((cases, others), (others.mirrored(highest_rank), cases.mirrored(highest_rank))):
            lower, later = _lower_and_later(own, partners, highest_rank)
            concordant[own.rows] += own.weight * lower
            paired[own.rows] += own.weight * later
    # Each pair has been counted for both of its members.
    total = float(paired.sum()) / 2
    if total <= 0:
        return None
    value = float(np.clip(concordant.sum() / paired.sum(), 0, 1))
    return Linearized(value, (concordant - value * paired) / total / follow_up.weight)


def _pairings(censoring: Censoring, rank: Ints) -> Iterator[tuple[_Side, _Side]]:
    """Yield cases with others. A case is paired with each of the others whose step is later than its own."""
    follow_up = censoring.follow_up
    step = follow_up.step
    known_weight = follow_up.weight * censoring.weights
    rows = np.flatnonzero(follow_up.has_event)
    cases = _Side(rows, step[rows], rank[rows], known_weight[rows])
    for members in censoring.strata:
        rows = np.flatnonzero(members)
        weight = divide(cases.weight, follow_up.following(members)[cases.step])
        yield cases._replace(weight=weight), _Side(rows, step[rows], rank[rows], follow_up.weight[rows])
    rows = np.flatnonzero(follow_up.status == COMPETING)
    if len(rows):
        yield cases._replace(step=-cases.step - 1), _Side(rows, -step[rows], rank[rows], known_weight[rows])


def _lower_and_later(own: _Side, partners: _Side, highest_rank: int) -> tuple[Floats, Floats]:
    """Return for each person the weight of the later partners with a lower rank, ties counting half, and of all.

    The later partners are a range of a wavelet matrix, which narrows to those of equal rank one bit at a time.
    """
    order = np.argsort(partners.step, kind="stable")
    ranks = partners.rank[order]
    weights = partners.weight[order]
    start = np.searchsorted(partners.step[order], own.step, side="right")
    end = np.full(len(start), len(order))

    def in_range(values: Floats) -> Floats:
        sums = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(sums[end] - sums[start])

    later = in_range(weights)
    lower = np.zeros(len(start))
    for bit in reversed(range(highest_rank.bit_length())):
        is_clear = (ranks >> bit) & 1 == 0
        has_bit = (own.rank >> bit) & 1 == 1
        lower += has_bit * in_range(weights * is_clear)
        clear_before = np.concatenate([[0], np.cumsum(is_clear)])
        start = np.where(has_bit, clear_before[-1] + start - clear_before[start], clear_before[start])
        end = np.where(has_bit, clear_before[-1] + end - clear_before[end], clear_before[end])
        ranks = np.concatenate([ranks[is_clear], ranks[~is_clear]])
        weights = np.concatenate([weights[is_clear], weights[~is_clear]])
    return lower + in_range(weights) / 2, later
