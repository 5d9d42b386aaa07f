"""Where discriminatory pairs concentrate, in conditions on one feature."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fourfold.data.encoding import Feature
from fourfold.record.evidence import Bar
from fourfold.stats.arrays import Floats, Mask
from fourfold.stats.intervals import wilson

_MIN_ROWS = 30
_MAX_LEVELS = 20
_SHOWN = 4


class Condition(NamedTuple):
    words: str
    place: int
    above: float
    most: float

    def met(self, x: Floats) -> Mask:
        return (x[:, self.place] > self.above) & (x[:, self.place] <= self.most)


def conditions(features: list[Feature], x: Floats, skipped: int) -> Iterator[Condition]:
    """Each feature's common values, or its quarters. None rests on so few rows as to give one away."""
    for place, feature in enumerate(features):
        known = x[np.isfinite(x[:, place]), place]
        values, counts = np.unique(known, return_counts=True)
        if place == skipped or len(values) < 2:
            continue
        if feature.numeric and len(values) > 4:
            # A quartile is one row's own value, which a redacted report must not show.
            quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="lower").tolist()
            digits = 1 - int(np.floor(np.log10(quartiles[2] - quartiles[0] or values[-1] - values[0])))
            cuts = sorted({round(quartile, digits) for quartile in quartiles})
            for above, most in pairwise([-np.inf, *cuts, np.inf]):
                if ((known > above) & (known <= most)).sum() >= _MIN_ROWS:
                    ends = [("over", above), ("to" if above > -np.inf else "up to", most)]
                    words = " ".join(f"{word} {feature.show(end)}" for word, end in ends if np.isfinite(end))
                    yield Condition(f"{feature.name} {words}", place, above, most)
            continue
        for at in np.argsort(-counts, kind="stable")[:_MAX_LEVELS]:
            if counts[at] >= _MIN_ROWS:
                value = values[at]
                yield Condition(f"{feature.name} = {feature.show(value)}", place, np.nextafter(value, -np.inf), value)


def _best(scores: dict[Condition, float]) -> list[Condition]:
    """Of those that score above 0, and one for each feature."""
    best: dict[int, Condition] = {}
    for condition in sorted(scores, key=lambda condition: -scores[condition]):
        if scores[condition] > 0:
            best.setdefault(condition.place, condition)
    return list(best.values())[:_SHOWN]


def hot_spots(features: list[Feature], x: Floats, hit: Mask, skipped: int) -> list[Bar]:
    """The rate where it is highest, and then everywhere. One half of the shuffled rows chooses, the other measures."""
    (seen, held), (seen_hit, held_hit) = np.array_split(x, 2), np.array_split(hit, 2)

    def bar(words: str, hits: Mask) -> Bar:
        value, low, high = wilson(float(hits.mean()), len(hits))
        return Bar(label=words, value=value, low=low, high=high)

    scores = {
        c: (bar("", seen_hit[c.met(seen)]).low or 0.0) - seen_hit.mean() for c in conditions(features, seen, skipped)
    }
    bars = [bar(c.words, held_hit[c.met(held)]) for c in _best(scores) if c.met(held).any()]
    return [*sorted(bars, key=lambda bar: -bar.value), bar("Everyone", held_hit)] if bars else []


def crowded(features: list[Feature], x: Floats, finds: Floats, skipped: int) -> list[Bar]:
    """The conditions that a search's finds meet more often than the data's rows do, with both shares."""
    shares = {c: (float(c.met(finds).mean()), float(c.met(x).mean())) for c in conditions(features, x, skipped)}
    return [
        Bar(label=condition.words, series=series, value=share)
        for condition in _best({condition: found - usual for condition, (found, usual) in shares.items()})
        for series, share in zip(("Share of the finds", "Share of the data"), shares[condition], strict=True)
    ]
