"""The input space of a table: how far a row may be perturbed and stay valid, and how to show a change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.encoding import Encoding, Feature
from fourfold.data.values import key
from fourfold.errors import InputError, quote, suggest
from fourfold.inputs.table.corruptions import table_corruptions
from fourfold.record.evidence import Change
from fourfold.stats.arrays import Floats, Ints, Mask

Scale = Literal["percentile", "range"] | Mapping[str, float]


class CategoryCounts(NamedTuple):
    """The codes and counts of one feature's categories in the audited rows, without missing values."""

    codes: Floats
    counts: Ints


@dataclass(frozen=True)
class Box:
    """The set of valid rows within a perturbation budget of `origin`. An immutable feature has `low == high`."""

    origin: Floats
    low: Floats
    high: Floats
    whole: Mask
    """Which features hold integers."""
    single: Mask
    """Which features are stored as 32-bit floats."""
    choices: Mapping[int, CategoryCounts] = field(default_factory=dict)
    """The categories that each categorical feature may take, by the feature's index."""
    swaps: int = 0
    """How many categorical features may change at once."""

    @property
    def free(self) -> Mask:
        """Which numeric features may move."""
        return self.high > self.low

    @property
    def radius(self) -> Floats:
        """The largest move that each feature may make."""
        low, origin, high = (np.where(self.free, values, 0.0) for values in (self.low, self.origin, self.high))
        longest: Floats = np.maximum(high - origin, origin - low)
        return longest

    def project(self, rows: Floats) -> Floats:
        """Project the rows onto the box: round, clip, and undo category changes beyond the first `swaps`."""
        rows = np.where(self.whole, np.round(rows) + 0.0, rows)  # adding 0 turns -0 into 0
        if self.single.any():
            rows[..., self.single] = rows[..., self.single].astype(np.float32)
        snapped = np.where(self.free, np.clip(rows, self.low, self.high), self.origin)
        if self.choices:
            columns = list(self.choices)
            proposed = rows[..., columns]
            original = self.origin[columns]
            is_valid = [np.isin(rows[..., column], self.choices[column].codes) for column in columns]
            changed = np.stack(is_valid, axis=-1) & (proposed != original)
            within_budget = changed.cumsum(axis=-1) <= self.swaps
            snapped[..., columns] = np.where(changed & within_budget, proposed, original)
        return snapped

    def contains(self, row: Floats) -> bool:
        """Return whether the row is a valid row inside the box."""
        return np.array_equal(self.project(row), row, equal_nan=True)


class TableSpace:
    """Each feature's range, spread and type, as the audited rows show them."""

    def __init__(self, encoding: Encoding, x: Floats, protected_columns: Collection[str]) -> None:
        self.encoding = encoding
        self._x = x
        self.features: list[Feature] = encoding.features
        self.numeric = np.array([feature.numeric for feature in self.features])
        self.protected = np.array(
            [any(column in protected_columns for column in feature.columns) for feature in self.features]
        )
        self._whole = np.array([feature.whole for feature in self.features])
        self._single = np.array([feature.single for feature in self.features])
        finite = (column[np.isfinite(column)] for column in x.T)
        percentiles = [np.percentile(values, [0, 1, 99, 100]) if len(values) else np.zeros(4) for values in finite]
        self.lowest, self._p1, self._p99, self.highest = np.array(percentiles).T

    def find(self, name: str, option: str) -> int:
        """Return the index of the feature with this name or column, preferring an exact match. Raise InputError."""
        aliases = [(feature.name, *feature.columns) for feature in self.features]
        for index, names in enumerate(aliases):
            if name in names:
                return index
        for index, names in enumerate(aliases):
            if key(name) in map(key, names):
                return index
        known = [feature.name for feature in self.features]
        raise InputError(f"{quote(name)} ({option}) is not an input of the model; {suggest(name, known)}")

    def spread(self, scale: Scale, immutable: Collection[str], check: str) -> Floats:
        """Return the unit of epsilon for each feature, which is 0 for those that must not move."""
        spread: Floats = self.highest - self.lowest if scale == "range" else self._p99 - self._p1
        if not isinstance(scale, str):
            for name, unit in scale.items():
                index = self.find(name, f"{check}.scale")
                if not self.numeric[index] or self.protected[index]:
                    raise InputError(
                        f"{quote(name)} ({check}.scale) is categorical or protected and never moves; leave it out"
                    )
                spread[index] = unit
        return np.where(self.numeric & self.movable(immutable, check), spread, 0.0)

    def movable(self, immutable: Collection[str], check: str) -> Mask:
        """Return which features are neither protected nor immutable."""
        movable: Mask = ~self.protected
        movable[[self.find(name, f"{check}.immutable") for name in immutable]] = False
        return movable

    def choices(self, movable: Mask) -> dict[int, CategoryCounts]:
        """Return the categories of each movable categorical feature that has more than one."""
        categories = {}
        for index in np.flatnonzero(movable & ~self.numeric).tolist():
            is_named = np.array([level is not None for level in self.features[index].levels or ()])
            counts = np.bincount(self._x[:, index].astype(np.int64), minlength=len(is_named)) * is_named
            codes = np.flatnonzero(counts)
            if len(codes) > 1:
                categories[index] = CategoryCounts(codes.astype(np.float64), counts[codes])
        return categories

    def sketch(self, x: Floats) -> tuple[Floats, Mask]:
        """Return the rows themselves as their summary features, and which of those are categorical."""
        return x, ~self.numeric

    def corruptions(self, immutable: Collection[str] = ()) -> list[Corruption]:
        movable = self.movable(immutable, "robustness.corruption")
        spread = np.where(movable, self.spread("percentile", (), ""), 0.0)
        project = partial(self._project, np.where(spread > 0, np.inf, 0.0))
        return table_corruptions(self.encoding, movable, spread, self.choices(movable), project)

    def _project(self, radius: Floats, originals: Floats, perturbed: Floats) -> Floats:
        return self.box(originals, radius).project(perturbed)

    def radius(self, spread: Floats, epsilon: float) -> Floats:
        """Return how far each feature may move under this epsilon, in its own units."""
        return np.where(self._whole, np.floor(spread * epsilon + 1e-9), spread * epsilon)

    def box(
        self, row: Floats, radius: Floats, choices: Mapping[int, CategoryCounts] | None = None, swaps: int = 0
    ) -> Box:
        """Return the box of valid rows around `row`. Without `choices`, `row` may be a matrix of rows."""
        moves = np.isfinite(row) & (radius > 0)
        radius = np.where(moves, radius, 0.0)
        low = np.where(moves, np.maximum(row - radius, np.minimum(self.lowest, row)), row)
        high = np.where(moves, np.minimum(row + radius, np.maximum(self.highest, row)), row)
        if self._single.any():
            for edge in (low, high):
                edge[..., self._single] = _round_inwards(edge[..., self._single], row[..., self._single])
        swappable = {
            index: categories
            for index, categories in (choices or {}).items()
            if swaps and row[index] in categories.codes
        }
        return Box(row, low, high, self._whole, self._single, swappable, swaps)

    def distance(self, before: Floats, after: Floats, spread: Floats) -> float:
        """Return the smallest epsilon that allows the changes to the numeric features."""
        moves = (spread > 0) & np.isfinite(before)
        return float((np.abs(after[moves] - before[moves]) / spread[moves]).max(initial=0))

    def changes(self, before: Floats, after: Floats) -> list[Change]:
        """Return every feature's value before and after, with enough digits to tell the two apart."""
        changes = []
        for feature, old, new in zip(self.features, before, after, strict=True):
            distinct = (digits for digits in (5, 8, 17) if feature.show(old, digits) != feature.show(new, digits))
            digits = next(distinct, 5)
            changes.append(Change(name=feature.name, before=feature.show(old, digits), after=feature.show(new, digits)))
        return changes


def _round_inwards(edge: Floats, origin: Floats) -> Floats:
    """Return the 32-bit float nearest to an edge of the box that does not lie outside it."""
    rounded = edge.astype(np.float32)
    beyond = np.where(edge > origin, rounded > edge, rounded < edge)
    return np.where(beyond, np.nextafter(rounded, origin.astype(np.float32)), rounded).astype(np.float64)
