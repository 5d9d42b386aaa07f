"""Who is compared with whom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from fourfold.core.job import Result
from fourfold.data.dataset import Dataset
from fourfold.data.tally import Counted, Mass, Split
from fourfold.record.base import Scalar
from fourfold.record.basis import Basis, Measured, Share, Undefined, contrast, value_of
from fourfold.record.finding import Group, value_name
from fourfold.stats.intervals import ALPHA

MAX_INTERSECTIONS = 300
MIN_ROWS = 30
MIN_SHARE = 0.02
"""A group under both of these is not chosen as a reference for its value. US hiring guidance has the same 2%."""
Params = dict[str, Scalar]
Kind = Literal["difference", "ratio"]
_GROSS = {
    **dict.fromkeys(["selection_rate_ratio", "four_fifths_ratio"], (0.8, 1.25)),
    **dict.fromkeys(["fpr_ratio", "fnr_ratio", "mae_ratio", "quality_ratio"], (0.8, 1.25)),
    **dict.fromkeys(["tpr_difference", "fpr_difference", "equal_opportunity_difference"], (-0.1, 0.1)),
    "standardized_prediction_difference": (-0.25, 0.25),
}
"""The conventional limits beyond which a gap between any two groups is worth a finding of its own."""


class Reading(NamedTuple):
    """A measure under another reading of a premise, for each group as itself and as the reference."""

    premise: str
    own: Sequence[Counted]
    reference: Sequence[Counted]


@dataclass(frozen=True)
class Grouping:
    """The groups of one protected column, or of several crossed. With none, everyone is one group."""

    data: Dataset
    attributes: tuple[int, ...]
    split: Split

    @cached_property
    def columns(self) -> list[str]:
        return [self.data.attributes[attribute].name for attribute in self.attributes]

    @cached_property
    def groups(self) -> list[Group]:
        attributes = [self.data.attributes[attribute] for attribute in self.attributes]
        return [{a.name: a.groups[code] for a, code in zip(attributes, key, strict=True)} for key in self.split.keys]

    @cached_property
    def rows(self) -> list[int]:
        return [int(mass.rows) for mass in self.split.masses()]

    @cached_property
    def shares(self) -> list[float]:
        everyone = sum(self.rows)
        return [rows / everyone for rows in self.rows]

    @property
    def is_named(self) -> bool:
        return all(column in self.data.references for column in self.columns)

    @cached_property
    def reference(self) -> int:
        """The largest group that has the values the user named, and of equals the best off. Missing comes last."""
        named = [self.data.references.get(column) for column in self.columns]

        tally = self.data.tally
        favored = self.split.total(
            tally.weight, bool(tally.decided) and np.isin(tally.decided[0], self.data.target.favored)
        )

        def merit(group: int) -> tuple[int, bool, int, float]:
            agrees = sum(code == wanted for code, wanted in zip(self.split.keys[group], named, strict=True))
            return agrees, None not in self.groups[group].values(), self.rows[group], favored[group]

        return max(range(len(self.groups)), key=merit)

    def extreme(self, values: Sequence[Counted], pick: Callable[..., int]) -> int:
        """Return the named group with the `min` or `max` value. A handful of people set no standard for the rest."""
        known = {
            group: value
            for group, (measured, _) in enumerate(values)
            if (value := value_of(measured)) is not None and None not in self.groups[group].values()
        }
        sizable = [group for group in known if self.rows[group] >= MIN_ROWS or self.shares[group] >= MIN_SHARE]
        return pick(sizable or known, key=known.get, default=self.reference)

    def largest(self, most: int) -> list[int]:
        """For a chart: the reference, then others by size."""
        return sorted(range(len(self.groups)), key=lambda group: (group != self.reference, -self.rows[group]))[:most]

    def name(self, group: int) -> str:
        return ", ".join(value_name(value) for value in self.groups[group].values())

    def about(self, group: int, params: Params) -> dict[str, Any]:
        """The fields that say whom a finding is about."""
        share = self.shares[group] if self.attributes else None
        return {
            "group": self.groups[group],
            "params": params,
            "share": share,
            "exploratory": len(self.attributes) > 1,
        }


def groupings(data: Dataset, depth: int, result: Result) -> list[Grouping]:
    """Each protected column, then their intersections of up to `depth` columns."""
    found = []
    for size in range(1, depth + 1):
        for attributes in combinations(range(len(data.attributes)), size):
            grouping = Grouping(data, attributes, data.tally.split(attributes))
            if size > 1 and len(grouping.groups) > MAX_INTERSECTIONS:
                result.notes.append(
                    f"{' and '.join(grouping.columns)} were not crossed: they make {len(grouping.groups):,} "
                    f"groups, and the limit is {MAX_INTERSECTIONS}."
                )
            else:
                found.append(grouping)
    return found


@dataclass(frozen=True)
class Comparer:
    """Records measures of one grouping: for each group, and against a reference."""

    result: Result
    grouping: Grouping
    params: Params
    reference: int
    chosen: bool = False
    """The reference was chosen by its value, so every pair of groups was in the running."""

    def record(self, metric: str, values: Sequence[Counted]) -> None:
        for group, counted in enumerate(values):
            self.result.add(metric, *counted, **self.grouping.about(group, self.params))

    def contrasts(self, kind: Kind, values: Sequence[Counted], exclusive: bool = False) -> list[Counted]:
        """`exclusive` is for shares of one total, where one group's gain is the other's loss."""
        against = values[self.reference][0]

        def correlation(measured: Measured) -> float:
            p, q = (value_of(measured) or 0.0, value_of(against) or 0.0) if exclusive else (0.0, 0.0)
            return -(min(p * q / max((1 - p) * (1 - q), 1e-300), 1.0) ** 0.5) if p * q else 0.0

        return [(contrast(kind, measured, against, correlation(measured)), rows) for measured, rows in values]

    def record_against(
        self,
        metric: str,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        alternatives: Sequence[dict[str, list[Basis]]] = (),
    ) -> None:
        """Record each group's contrast with the reference, which `values` already holds."""
        grouping = self.grouping
        known = [group for group in grouping.groups if None not in group.values()]
        if len(known) <= 1 and len(grouping.attributes) == 1:
            # Saying nothing here would let a column that was never compared pass.
            alone = Undefined("there is no other group to compare with")
            self.result.add(metric, alone, values[self.reference][1], **grouping.about(self.reference, self.params))
        for group, counted in enumerate(values):
            if group != self.reference:
                self.result.add(
                    metric,
                    *counted,
                    **grouping.about(group, self.params),
                    reference=grouping.groups[self.reference],
                    chosen_from=len(values) if self.chosen else 1,
                    if_perfect=value_of(if_perfect[group][0]) if if_perfect else None,
                    alternatives=alternatives[group] if alternatives else {},
                )

    def contrast(
        self,
        metric: str,
        kind: Kind,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        readings: Sequence[Reading] = (),
    ) -> None:
        """Record the ratio or the difference between each group's value and the reference's."""
        perfect = self.contrasts(kind, if_perfect) if if_perfect else ()
        alternatives = [_alternatives(kind, readings, group, self.reference) for group in range(len(values))]
        self.record_against(metric, self.contrasts(kind, values, metric.startswith("ppr_")), perfect, alternatives)
        reference = values[self.reference][0]
        if kind == "ratio" and isinstance(reference, Share) and not reference.hits:
            self._record_inverse(metric, values, readings)
        elif metric in _GROSS and len(self.grouping.attributes) == 1 and (self.chosen or not self.grouping.is_named):
            self._record_widest(metric, kind, values, readings)

    def _record_widest(self, metric: str, kind: Kind, values: Sequence[Counted], readings: Sequence[Reading]) -> None:
        """Record a gross gap between two groups that a reference halfway between them, or a small one, would hide."""
        grouping = self.grouping
        known = [
            group
            for group, (measured, _) in enumerate(values)
            if not isinstance(measured, Undefined) and None not in grouping.groups[group].values()
        ]
        others = [group for group in known if group != self.reference]
        if len(others) < 2:
            return
        pairs = len(others) * (len(others) - 1) // 2

        def is_gross(group: int, reference: int) -> bool:
            measured = contrast(kind, values[group][0], values[reference][0])
            if isinstance(measured, Undefined):
                return False
            _, low, high = measured.interval(ALPHA / pairs)
            return high < _GROSS[metric][0] or low > _GROSS[metric][1]

        limits = {
            group: basis.interval(ALPHA / pairs)
            for group in others
            if not isinstance(basis := values[group][0], Undefined)
        }
        lowest = min(limits, key=lambda group: limits[group].high)
        highest = max(limits, key=lambda group: limits[group].low)
        if not is_gross(lowest, highest) or any(is_gross(group, self.reference) for group in others):
            return
        self.result.add(
            metric,
            contrast(kind, values[lowest][0], values[highest][0]),
            values[lowest][1],
            **grouping.about(lowest, self.params | {"between": "farthest groups"}),
            reference=grouping.groups[highest],
            chosen_from=pairs,
            alternatives=_alternatives(kind, readings, lowest, highest),
        )

    def _record_inverse(self, metric: str, values: Sequence[Counted], readings: Sequence[Reading]) -> None:
        """No ratio is defined over a rate of 0, so set the reference against the group most clearly above it."""
        grouping = self.grouping
        floors = {
            group: (None not in grouping.groups[group].values(), measured.interval(ALPHA).low)
            for group, (measured, _) in enumerate(values)
            if isinstance(measured, Share) and measured.hits
        }
        if not floors:
            return
        other = max(floors, key=lambda group: floors[group])
        measured, rows = values[self.reference]
        self.result.add(
            metric,
            contrast("ratio", measured, values[other][0]),
            rows,
            **grouping.about(self.reference, self.params),
            reference=grouping.groups[other],
            chosen_from=len(values) - 1,
            alternatives=_alternatives("ratio", readings, self.reference, other),
        )

    def compare(
        self,
        metric: str,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        readings: Sequence[Reading] = (),
    ) -> None:
        """Record the measure itself, its ratio and its difference."""
        self.record(metric, values)
        kinds: tuple[Kind, ...] = ("difference",) if metric == "bias" else ("ratio", "difference")
        for kind in kinds if self.grouping.attributes else ():
            self.contrast(f"{metric}_{kind}", kind, values, if_perfect, readings)


def _alternatives(kind: Kind, readings: Sequence[Reading], group: int, reference: int) -> dict[str, list[Basis]]:
    """Return, by premise, the group's contrast with the reference under each other reading that defines one."""
    alternatives: dict[str, list[Basis]] = {}
    for reading in readings:
        own = reading.own[group][0]
        against = reading.reference[reference][0]
        measured = contrast(kind, own, against)
        if kind == "ratio" and value_of(against) == 0:
            measured = contrast(kind, against, own)
        if not isinstance(measured, Undefined):
            alternatives.setdefault(reading.premise, []).append(measured)
    return alternatives


def measure_shares(result: Result, grouping: Grouping) -> None:
    masses = grouping.split.masses()
    whole = sum(masses, Mass())
    shares = [(whole.share(mass, ""), int(whole.rows)) for mass in masses]
    Comparer(result, grouping, {}, grouping.reference).record("group_share", shares)
