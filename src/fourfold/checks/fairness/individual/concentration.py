"""The conditions on one feature under which flips concentrate."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fourfold.data.encoding import Feature
from fourfold.record.evidence import ChartBar
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import wilson

_MIN_ROWS = 30
"""A condition that fewer rows meet could give one of them away."""
_MAX_LEVELS = 20
_MAX_SHOWN = 4


class FeatureRange(NamedTuple):
    """The condition that a feature is over `low` and at most `high`."""

    label: str
    column: int
    low: float
    high: float

    def contains(self, x: Floats) -> Mask:
        return (x[:, self.column] > self.low) & (x[:, self.column] <= self.high)


def highest_rates(features: list[Feature], x: Floats, flipped: Mask, protected_column: int) -> list[ChartBar]:
    """Return the discrimination rate under the conditions where it is highest, and then for everyone.

    One half of the shuffled rows chooses the conditions, and the other measures them.
    """
    x_search, x_test = np.array_split(x, 2)
    flipped_search, flipped_test = np.array_split(flipped, 2)
    excess_rates = {
        condition: (_rate_bar("", flipped_search[condition.contains(x_search)]).low or 0.0) - flipped_search.mean()
        for condition in _conditions(features, x_search, protected_column)
    }
    bars = [
        _rate_bar(condition.label, flipped_test[condition.contains(x_test)])
        for condition in _best(excess_rates)
        if condition.contains(x_test).any()
    ]
    if not bars:
        return []
    return [*sorted(bars, key=lambda bar: -bar.value), _rate_bar("Everyone", flipped_test)]


def overrepresented(features: list[Feature], x: Floats, discovered: Floats, protected_column: int) -> list[ChartBar]:
    """Return the conditions that the inputs a search `discovered` meet more often than the data, with both shares."""
    shares = {
        condition: (float(condition.contains(discovered).mean()), float(condition.contains(x).mean()))
        for condition in _conditions(features, x, protected_column)
    }
    excess_shares = {condition: of_search - of_data for condition, (of_search, of_data) in shares.items()}
    return [
        ChartBar(label=condition.label, series=series, value=share)
        for condition in _best(excess_shares)
        for series, share in zip(("Share of the finds", "Share of the data"), shares[condition], strict=True)
    ]


def _conditions(features: list[Feature], x: Floats, protected_column: int) -> Iterator[FeatureRange]:
    """Yield each other feature's common values, or the ranges between its quartiles."""
    for column, feature in enumerate(features):
        known = x[np.isfinite(x[:, column]), column]
        values, counts = np.unique(known, return_counts=True)
        if column == protected_column or len(values) < 2:
            continue
        if feature.numeric and len(values) > 4:
            yield from _quartile_ranges(feature, column, known)
            continue
        for index in np.argsort(-counts, kind="stable")[:_MAX_LEVELS]:
            if counts[index] >= _MIN_ROWS:
                value = values[index]
                label = f"{feature.name} = {feature.show(value)}"
                yield FeatureRange(label, column, np.nextafter(value, -np.inf), value)


def _quartile_ranges(feature: Feature, column: int, values: Floats) -> Iterator[FeatureRange]:
    # A quartile is one row's own value, which a redacted report must not show, so it is rounded.
    quartiles = np.quantile(values, [0.25, 0.5, 0.75], method="lower").tolist()
    spread = quartiles[2] - quartiles[0] or np.ptp(values)
    digits = 1 - int(np.floor(np.log10(spread)))
    cuts = sorted({round(quartile, digits) for quartile in quartiles})
    for low, high in pairwise([-np.inf, *cuts, np.inf]):
        if ((values > low) & (values <= high)).sum() >= _MIN_ROWS:
            ends = [("over", low), ("to" if low > -np.inf else "up to", high)]
            words = " ".join(f"{word} {feature.show(end)}" for word, end in ends if np.isfinite(end))
            yield FeatureRange(f"{feature.name} {words}", column, low, high)


def _best(scores: dict[FeatureRange, float]) -> list[FeatureRange]:
    """Return the few conditions that score highest, of those above 0, and one at most for each feature."""
    best: dict[int, FeatureRange] = {}
    for condition in sorted(scores, key=lambda condition: -scores[condition]):
        if scores[condition] > 0:
            best.setdefault(condition.column, condition)
    return list(best.values())[:_MAX_SHOWN]


def _rate_bar(label: str, flipped: Mask) -> ChartBar:
    value, low, high = wilson(float(flipped.mean()), len(flipped))
    return ChartBar(label=label, value=value, low=low, high=high)
