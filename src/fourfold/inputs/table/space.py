"""Rows of a table: how far one may move and still be a valid row, and how to show one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.encoding import Encoding, Feature
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.inputs.table.corruptions import corruptions
from fourfold.record.evidence import Change
from fourfold.stats.arrays import Floats, Ints, Mask

Scale = Literal["percentile", "range"] | Mapping[str, float]


class Choices(NamedTuple):
    """The categories of one feature that the audited rows hold, gaps aside."""

    codes: Floats
    counts: Ints


@dataclass(frozen=True)
class Box:
    """The valid rows within a budget of one row. A feature that may not move has no room."""

    origin: Floats
    low: Floats
    high: Floats
    whole: Mask
    single: Mask
    choices: Mapping[int, Choices] = field(default_factory=dict)
    """By feature, the categories that it may take."""
    swaps: int = 0
    """How many of those features may change at once."""

    @property
    def free(self) -> Mask:
        """The numeric features that have room."""
        return self.high > self.low

    @property
    def reach(self) -> Floats:
        """The longest move that each feature has room for."""
        low, origin, high = (np.where(self.free, part, 0.0) for part in (self.low, self.origin, self.high))
        longest: Floats = np.maximum(high - origin, origin - low)
        return longest

    def snap(self, rows: Floats) -> Floats:
        """The nearest valid rows."""
        rows = np.where(self.whole, np.round(rows) + 0.0, rows)  # adding 0 turns -0 into 0
        if self.single.any():
            rows[..., self.single] = rows[..., self.single].astype(np.float32)
        snapped = np.where(self.free, np.clip(rows, self.low, self.high), self.origin)
        if self.choices:
            places = list(self.choices)
            wanted, own = rows[..., places], self.origin[places]
            known = np.stack([np.isin(rows[..., at], self.choices[at].codes) for at in places], axis=-1)
            changed = known & (wanted != own)
            snapped[..., places] = np.where(changed & (changed.cumsum(axis=-1) <= self.swaps), wanted, own)
        return snapped

    def holds(self, row: Floats) -> bool:
        return np.array_equal(self.snap(row), row, equal_nan=True)


class TableSpace:
    """What the audited rows show of each feature: its range, its spread, and whether it is whole."""

    def __init__(self, encoding: Encoding, x: Floats, protected_columns: Collection[str]) -> None:
        self.encoding, self._x = encoding, x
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
        return np.where(self.numeric & self.movable(immutable, check), spread, 0.0)

    def movable(self, immutable: Collection[str], check: str) -> Mask:
        movable: Mask = ~self.protected
        movable[[self.find(name, f"{check}.immutable") for name in immutable]] = False
        return movable

    def choices(self, movable: Mask) -> dict[int, Choices]:
        """For each movable categorical feature that has more than one category."""
        found = {}
        for at in np.flatnonzero(movable & ~self.numeric).tolist():
            named = np.array([level is not None for level in self.features[at].levels or ()])
            counts = np.bincount(self._x[:, at].astype(np.int64), minlength=len(named)) * named
            if len(codes := np.flatnonzero(counts)) > 1:
                found[at] = Choices(codes.astype(np.float64), counts[codes])
        return found

    def sketch(self, x: Floats) -> tuple[Floats, Mask]:
        return x, ~self.numeric

    def corruptions(self, immutable: Collection[str] = ()) -> list[Corruption]:
        return corruptions(self, self.movable(immutable, "robustness.corruption"))

    def reach(self, spread: Floats, epsilon: float) -> Floats:
        """How far each feature may move, in its own units."""
        return np.where(self._whole, np.floor(spread * epsilon + 1e-9), spread * epsilon)

    def box(self, row: Floats, reach: Floats, choices: Mapping[int, Choices] | None = None, swaps: int = 0) -> Box:
        """Without `choices`, `row` may be a matrix of rows."""
        moves = np.isfinite(row) & (reach > 0)
        reach = np.where(moves, reach, 0.0)
        low = np.where(moves, np.maximum(row - reach, np.minimum(self.lowest, row)), row)
        high = np.where(moves, np.minimum(row + reach, np.maximum(self.highest, row)), row)
        if self._single.any():
            for edge in (low, high):
                edge[..., self._single] = _single_within(edge[..., self._single], row[..., self._single])
        own = {at: known for at, known in (choices or {}).items() if swaps and row[at] in known.codes}
        return Box(row, low, high, self._whole, self._single, own, swaps)

    def distance(self, before: Floats, after: Floats, spread: Floats) -> float:
        """The least epsilon that allows the moves of the numeric features."""
        moves = (spread > 0) & np.isfinite(before)
        return float((np.abs(after[moves] - before[moves]) / spread[moves]).max(initial=0))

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
    beyond = np.where(edge > origin, rounded > edge, rounded < edge)
    return np.where(beyond, np.nextafter(rounded, origin.astype(np.float32)), rounded).astype(np.float64)
