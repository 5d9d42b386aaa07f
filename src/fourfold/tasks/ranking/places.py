"""Where each row stands in its query's list, and the credit for standing there. Tied rows share their places."""

from dataclasses import dataclass

import numpy as np

from fourfold.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Places:
    """Each row's places, counted from 1 at the top."""

    first: Floats
    """The first of the places that it shares with its ties. It is infinite for a row that was not ranked."""
    tied: Floats
    """How many rows share those places."""
    length: Floats
    """The length of its list, with any rows that were not ranked."""

    def __getitem__(self, rows: Ints) -> "Places":
        return Places(self.first[rows], self.tied[rows], self.length[rows])

    @property
    def middle(self) -> Floats:
        return self.first + (self.tied - 1) / 2

    def cut_off(self, top: str) -> Floats:
        """Return the last place that counts in each row's list, for a `top` such as "10" or "5%"."""
        if top.endswith("%"):
            return np.ceil(self.length * float(top[:-1]) / 100 - 1e-9)
        return np.full(len(self.first), float(top))

    def selected(self, top: str) -> Floats:
        """Return each row's chance of being in the top if ties are broken at random."""
        chance: Floats = np.clip(self.cut_off(top) - self.first + 1, 0, self.tied) / self.tied
        return chance


def places_by_score(query: Ints, scores: Floats) -> Places:
    """Return the places with the highest score first. A row whose score is NaN is not ranked."""
    order = np.lexsort((-scores, query))
    ordered = scores[order]
    starts_list = np.diff(query[order], prepend=-1) != 0
    starts_tie = starts_list | np.append(True, ordered[1:] != ordered[:-1])
    position = np.arange(len(order))
    list_start = np.maximum.accumulate(position * starts_list)
    tie_start = np.maximum.accumulate(position * starts_tie)
    first = np.empty(len(order))
    tied = np.empty(len(order))
    first[order] = np.where(np.isnan(ordered), np.inf, tie_start - list_start + 1)
    tied[order] = np.bincount(tie_start)[tie_start]
    return Places(first, tied, np.bincount(query)[query].astype(np.float64))


def places_by_rank(query: Ints, ranks: Floats) -> Places:
    """Return the places that ranks from 1 stand for. A place that no row holds stays empty.

    Ties may be written in any of the usual ways: 1 2 2 4, 1 2 2 3, 1 3 3 4 or 1 2.5 2.5 4.
    """
    places = places_by_score(query, -ranks)
    # No way of writing ties gives a rank beyond the last of their places, so only a gap can.
    has_gap = (np.bincount(query, ranks > places.first + places.tied - 1) > 0)[query]
    if not has_gap.any():
        return places
    skipped = np.nan_to_num(np.floor(ranks) - places.first, nan=0).clip(0) * has_gap
    order = np.lexsort((places.first, query))
    # The offset starts the running maximum afresh in each list.
    offset = query[order] * (skipped.max() + 1)
    skipped[order] = np.maximum.accumulate(skipped[order] + offset) - offset
    first = places.first + skipped
    last = np.zeros(query.max() + 1)
    np.maximum.at(last, query, np.where(np.isfinite(first), first + places.tied - 1, 0))
    return Places(first, places.tied, np.maximum(places.length, last[query]))


def exposure(query: Ints, places: Places, top: str | None = None) -> Floats:
    """Return 1 / log2(1 + place) for each row (Singh and Joachims 2018), which is 0 beyond any `top`."""
    order = np.lexsort((places.first, query))
    first = places.first[order]
    starts_tie = (np.diff(query[order], prepend=-1) != 0) | np.append(True, first[1:] != first[:-1])
    position = np.arange(len(order))
    tie_start = np.maximum.accumulate(position * starts_tie)
    place = first + position - tie_start
    discount = 1 / np.log2(1 + place)
    if top is not None:
        discount *= place <= places.cut_off(top)[order]
    shared = np.empty(len(order))
    shared[order] = np.bincount(tie_start, discount)[tie_start] / np.bincount(tie_start)[tie_start]
    return shared


def ndcg(query: Ints, places: Places, relevance: Floats, top: str) -> tuple[Floats, Floats]:
    """Return each query's normalised discounted cumulative gain, and what a random order of its rows would get.

    The gain is the relevance itself (Järvelin and Kekäläinen 2002), and an unjudged row gains nothing. Both are NaN for
    a query with nothing relevant.
    """
    gain = np.nan_to_num(relevance)
    discount = exposure(query, places, top)
    ideal_places = places_by_score(query, gain)
    ideal_discount = exposure(query, Places(ideal_places.first, ideal_places.tied, places.length), top)
    ideal = np.bincount(query, gain * ideal_discount)
    ideal = np.where(ideal > 0, ideal, np.nan)
    by_chance = np.bincount(query, gain) * np.bincount(query, discount) / np.maximum(np.bincount(query), 1)
    return np.bincount(query, gain * discount) / ideal, by_chance / ideal


def places_if_changed(query: Ints, scores: Floats, changed: Floats) -> Places:
    """Return the places that each row would have with its `changed` score, if the rest of its list kept theirs."""
    levels, level = np.unique(np.concatenate([scores, changed]), return_inverse=True)
    keys, changed_keys = np.split(np.tile(query, 2) * len(levels) + level, 2)
    keys = np.sort(keys)
    not_higher = np.searchsorted(keys, changed_keys, side="right")
    higher = np.searchsorted(keys, (query + 1) * len(levels)) - not_higher - (scores > changed)
    equal = not_higher - np.searchsorted(keys, changed_keys) - (scores == changed)
    return Places(higher + 1.0, equal + 1.0, np.bincount(query)[query].astype(np.float64))
