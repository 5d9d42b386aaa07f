"""Rows of a table: how far one may move and still be a valid row, and how to show one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fourfold.data.encoding import Encoding, Feature
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.record.evidence import Change
from fourfold.stats.arrays import Floats, Mask

Scale = Literal["percentile", "range"] | Mapping[str, float]


@dataclass(frozen=True)
class Box:
    """The valid rows within a budget of one row. A feature that may not move has no room."""

    origin: Floats
    low: Floats
    high: Floats
    whole: Mask
    single: Mask

    @property
    def free(self) -> Mask:
        return self.high > self.low

    def snap(self, rows: Floats) -> Floats:
        """The nearest valid rows."""
        rows = np.where(self.whole, np.round(rows), rows)
        if self.single.any():
            rows[..., self.single] = rows[..., self.single].astype(np.float32)
        return np.where(self.free, np.clip(rows, self.low, self.high), self.origin)

    def holds(self, row: Floats) -> bool:
        return np.array_equal(self.snap(row), row, equal_nan=True)


class TableSpace:
    """What the audited rows show of each feature: its range, its spread, and whether it is whole."""

    def __init__(self, encoding: Encoding, x: Floats, protected_columns: Collection[str]) -> None:
        self.encoding = encoding
        self.features: list[Feature] = encoding.features
        self.numeric = np.array([feature.numeric for feature in self.features])
        self.protected = np.array([any(c in protected_columns for c in f.columns) for f in self.features])
        self._whole = np.array([feature.whole for feature in self.features])
        self._single = np.array([feature.single for feature in self.features])
        known = (column[np.isfinite(column)] for column in x.T)
        marks = np.array([np.percentile(c, [0, 1, 99, 100]) if len(c) else np.zeros(4) for c in known])
        self.lowest, self._p1, self._p99, self.highest = marks.T

    def find(self, name: str, option: str) -> int:
        for exact in (True, False):
            for place, feature in enumerate(self.features):
                names = (feature.name, *feature.columns)
                if name in names if exact else key(name) in map(key, names):
                    return place
        names_known = [feature.name for feature in self.features]
        raise InputError(f"{quote(name)} ({option}) is not an input of the model; {suggest(name, names_known)}")

    def spread(self, scale: Scale, immutable: Collection[str], check: str) -> Floats:
        """The unit of epsilon for each feature; 0 for those that must stay as they are."""
        spread: Floats = self.highest - self.lowest if scale == "range" else self._p99 - self._p1
        if not isinstance(scale, str):
            for name, unit in scale.items():
                place = self.find(name, f"{check}.scale")
                if not self.numeric[place] or self.protected[place]:
                    raise InputError(
                        f"{quote(name)} ({check}.scale) is categorical or protected and never moves; leave it out"
                    )
                spread[place] = unit
        spread[[self.find(name, f"{check}.immutable") for name in immutable]] = 0
        return np.where(self.numeric & ~self.protected, spread, 0.0)

    def reach(self, spread: Floats, epsilon: float) -> Floats:
        """How far each feature may move, in its own units."""
        return np.where(self._whole, np.floor(spread * epsilon + 1e-9), spread * epsilon)

    def box(self, row: Floats, reach: Floats) -> Box:
        moves = np.isfinite(row) & (reach > 0)
        low = np.where(moves, np.maximum(row - reach, np.minimum(self.lowest, row)), row)
        high = np.where(moves, np.minimum(row + reach, np.maximum(self.highest, row)), row)
        if self._single.any():
            low[self._single] = _single_within(low[self._single], row[self._single])
            high[self._single] = _single_within(high[self._single], row[self._single])
        return Box(row, low, high, self._whole, self._single)

    def changes(self, before: Floats, after: Floats) -> list[Change]:
        """Every feature of a row, before and after, with enough digits to tell the two apart."""
        fields = []
        for feature, old, new in zip(self.features, before, after, strict=True):
            digits = next((d for d in (5, 8, 17) if feature.show(old, d) != feature.show(new, d)), 5)
            fields.append(Change(name=feature.name, before=feature.show(old, digits), after=feature.show(new, digits)))
        return fields


def _single_within(edge: Floats, origin: Floats) -> Floats:
    """The 32-bit number nearest an edge of the budget that does not pass it."""
    rounded = edge.astype(np.float32)
    beyond = np.abs(rounded - origin) > np.abs(edge - origin)
    return np.where(beyond, np.nextafter(rounded, origin.astype(np.float32)), rounded).astype(np.float64)
