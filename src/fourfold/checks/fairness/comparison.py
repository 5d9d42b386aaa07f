"""The groups of a data set, the choice of a reference group, and each group's contrast with that reference."""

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
ContrastKind = Literal["difference", "ratio"]
CONVENTIONAL_LIMITS = {
    **dict.fromkeys(["selection_rate_ratio", "four_fifths_ratio"], (0.8, 1.25)),
    **dict.fromkeys(["fpr_ratio", "fnr_ratio", "mae_ratio", "quality_ratio", "ndcg_ratio"], (0.8, 1.25)),
    **dict.fromkeys(["tpr_difference", "fpr_difference", "equal_opportunity_difference"], (-0.1, 0.1)),
    "standardized_prediction_difference": (-0.25, 0.25),
}
"""The conventional limits beyond which a gap between any two groups is worth a finding of its own."""


class PremiseReading(NamedTuple):
    """Each group's value of a measure under another reading of a premise.

    A worst-case reading treats a group and its reference differently, so there is a value for each role.
    """

    premise: str
    as_group: Sequence[Counted]
    as_reference: Sequence[Counted]


@dataclass(frozen=True)
class Grouping:
    """The groups of one protected column, or of several crossed. With none, everyone is one group."""

    data: Dataset
    attributes: tuple[int, ...]
    split: Split
    is_part: bool = False
    """Whether the data is one stratum or stage of a table."""
    usual_reference: int | None = None
    """In a part of the table, the group that is the reference in the whole of it."""

    @cached_property
    def columns(self) -> list[str]:
        return [self.data.attributes[attribute].name for attribute in self.attributes]

    @cached_property
    def groups(self) -> list[Group]:
        attributes = [self.data.attributes[attribute] for attribute in self.attributes]
        return [
            {attribute.name: attribute.groups[code] for attribute, code in zip(attributes, key, strict=True)}
            for key in self.split.keys
        ]

    @cached_property
    def rows(self) -> list[int]:
        return [int(mass.rows) for mass in self.split.masses()]

    @cached_property
    def shares(self) -> list[float]:
        everyone = sum(self.rows)
        return [rows / everyone for rows in self.rows]

    @property
    def has_given_reference(self) -> bool:
        return all(column in self.data.references for column in self.columns)

    def is_known(self, group: int) -> bool:
        """Return whether none of the group's protected values is missing."""
        return None not in self.groups[group].values()

    @cached_property
    def reference(self) -> int:
        """The largest group among those with the values that the user gave as references.

        Groups with a missing value come last, and a tie goes to the group with more favorable decisions.
        """
        if self.usual_reference is not None:
            return self.usual_reference
        given = [self.data.references.get(column) for column in self.columns]
        tally = self.data.tally
        is_favorable = bool(tally.decided) and np.isin(tally.decided[0], self.data.target.favored)
        favorable = self.split.total(tally.weight, is_favorable)

        def priority(group: int) -> tuple[int, bool, int, float]:
            matches = sum(code == wanted for code, wanted in zip(self.split.keys[group], given, strict=True))
            return matches, self.is_known(group), self.rows[group], favorable[group]

        return max(range(len(self.groups)), key=priority)

    def extreme(self, values: Sequence[Counted], pick: Callable[..., int]) -> int:
        """Return the known group with the `min` or `max` value. A handful of people set no standard for the rest."""
        known = {
            group: value
            for group, (measured, _) in enumerate(values)
            if (value := value_of(measured)) is not None and self.is_known(group)
        }
        sizable = [group for group in known if self.rows[group] >= MIN_ROWS or self.shares[group] >= MIN_SHARE]
        if self.is_part and pick is max:
            # Among many small strata, some handful is always highest by luck, and no gap to them could be shown.
            known |= {group: _lower_limit(values[group][0]) for group in known}
        return pick(sizable or known, key=known.get, default=self.reference)

    def largest(self, count: int) -> list[int]:
        """Return up to `count` groups to draw: the reference, then the others by size."""
        return sorted(range(len(self.groups)), key=lambda group: (group != self.reference, -self.rows[group]))[:count]

    def name(self, group: int) -> str:
        return ", ".join(value_name(value) for value in self.groups[group].values())

    def about(self, group: int, params: Params) -> dict[str, Any]:
        """Return the fields of a finding that say whom it is about."""
        share = self.shares[group] if self.attributes else None
        return {
            "group": self.groups[group],
            "params": params,
            "share": share,
            "exploratory": len(self.attributes) > 1,
        }


def _lower_limit(measured: Measured) -> float:
    return -np.inf if isinstance(measured, Undefined) else measured.interval(ALPHA).low


def groupings(data: Dataset, depth: int, result: Result) -> list[Grouping]:
    """Return a grouping for each protected column, then for each intersection of up to `depth` columns.

    An intersection of too many groups is left out, with a note in `result`.
    """
    kept = []
    for size in range(1, depth + 1):
        for attributes in combinations(range(len(data.attributes)), size):
            grouping = Grouping(data, attributes, data.tally.split(attributes))
            if size > 1 and len(grouping.groups) > MAX_INTERSECTIONS:
                result.notes.append(
                    f"{' and '.join(grouping.columns)} were not crossed: they make {len(grouping.groups):,} "
                    f"groups, and the limit is {MAX_INTERSECTIONS}."
                )
            else:
                kept.append(grouping)
    return kept


@dataclass(frozen=True)
class Comparer:
    """A recorder of one grouping's measures: each group's value, and its contrast with a reference group."""

    result: Result
    grouping: Grouping
    params: Params
    reference: int
    chosen: bool = False
    """Whether the reference was chosen by its value, so that intervals must be corrected for the choice."""

    def record(self, metric: str, values: Sequence[Counted]) -> None:
        for group, counted in enumerate(values):
            self.result.add(metric, *counted, **self.grouping.about(group, self.params))

    def compute_contrasts(
        self, kind: ContrastKind, values: Sequence[Counted], exclusive: bool = False
    ) -> list[Counted]:
        """Return each group's ratio to the reference, or difference from it.

        With `exclusive` the values are shares of one total, which are negatively correlated as in a multinomial.
        """
        reference = values[self.reference][0]

        def correlation(measured: Measured) -> float:
            if not exclusive:
                return 0.0
            p = value_of(measured) or 0.0
            q = value_of(reference) or 0.0
            odds_product = p * q / max((1 - p) * (1 - q), 1e-300)
            return -(min(odds_product, 1.0) ** 0.5) if p * q else 0.0

        return [(contrast(kind, measured, reference, correlation(measured)), rows) for measured, rows in values]

    def record_computed_contrasts(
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

    def record_contrast(
        self,
        metric: str,
        kind: ContrastKind,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        readings: Sequence[PremiseReading] = (),
    ) -> None:
        """Record the ratio or the difference between each group's value and the reference's.

        `if_perfect` holds the values that a model with no errors would have.
        """
        perfect = self.compute_contrasts(kind, if_perfect) if if_perfect else ()
        alternatives = [_alternatives(kind, readings, group, self.reference) for group in range(len(values))]
        contrasts = self.compute_contrasts(kind, values, exclusive=metric.startswith("ppr_"))
        self.record_computed_contrasts(metric, contrasts, perfect, alternatives)
        reference = values[self.reference][0]
        is_users_reference = self.grouping.has_given_reference and not self.chosen
        if kind == "ratio" and isinstance(reference, Share) and not reference.hits:
            self._record_inverse(metric, values, readings)
        elif metric in CONVENTIONAL_LIMITS and len(self.grouping.attributes) == 1 and not is_users_reference:
            self._record_widest(metric, kind, values, readings)

    def _record_widest(
        self, metric: str, kind: ContrastKind, values: Sequence[Counted], readings: Sequence[PremiseReading]
    ) -> None:
        """Record a wide gap between two groups that a reference halfway between them, or a small one, would hide."""
        grouping = self.grouping
        known = [
            group
            for group, (measured, _) in enumerate(values)
            if not isinstance(measured, Undefined) and grouping.is_known(group)
        ]
        others = [group for group in known if group != self.reference]
        if len(others) < 2:
            return
        pairs = len(others) * (len(others) - 1) // 2

        def is_beyond_limits(group: int, reference: int) -> bool:
            measured = contrast(kind, values[group][0], values[reference][0])
            if isinstance(measured, Undefined):
                return False
            _, low, high = measured.interval(ALPHA / pairs)
            lower_limit, upper_limit = CONVENTIONAL_LIMITS[metric]
            return high < lower_limit or low > upper_limit

        intervals = {
            group: basis.interval(ALPHA / pairs)
            for group in others
            if not isinstance(basis := values[group][0], Undefined)
        }
        lowest = min(intervals, key=lambda group: intervals[group].high)
        highest = max(intervals, key=lambda group: intervals[group].low)
        if not is_beyond_limits(lowest, highest) or any(is_beyond_limits(group, self.reference) for group in others):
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

    def _record_inverse(self, metric: str, values: Sequence[Counted], readings: Sequence[PremiseReading]) -> None:
        """Record the reference's ratio to the group most clearly above it, as no ratio over a rate of 0 is defined."""
        grouping = self.grouping
        lower_limits = {
            group: (grouping.is_known(group), measured.interval(ALPHA).low)
            for group, (measured, _) in enumerate(values)
            if isinstance(measured, Share) and measured.hits
        }
        if not lower_limits:
            return
        other = max(lower_limits, key=lambda group: lower_limits[group])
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

    def record_with_contrasts(
        self,
        metric: str,
        values: Sequence[Counted],
        if_perfect: Sequence[Counted] = (),
        readings: Sequence[PremiseReading] = (),
    ) -> None:
        """Record the measure itself, its ratio and its difference."""
        self.record(metric, values)
        if not self.grouping.attributes:
            return
        kinds: tuple[ContrastKind, ...] = ("difference",) if metric == "bias" else ("ratio", "difference")
        for kind in kinds:
            self.record_contrast(f"{metric}_{kind}", kind, values, if_perfect, readings)


def _alternatives(
    kind: ContrastKind, readings: Sequence[PremiseReading], group: int, reference: int
) -> dict[str, list[Basis]]:
    """Return, by premise, the group's contrast with the reference under each other reading that defines one."""
    alternatives: dict[str, list[Basis]] = {}
    for reading in readings:
        group_value = reading.as_group[group][0]
        reference_value = reading.as_reference[reference][0]
        measured = contrast(kind, group_value, reference_value)
        if kind == "ratio" and value_of(reference_value) == 0:
            measured = contrast(kind, reference_value, group_value)
        if not isinstance(measured, Undefined):
            alternatives.setdefault(reading.premise, []).append(measured)
    return alternatives


def measure_shares(result: Result, grouping: Grouping) -> None:
    """Record each group's share of all rows."""
    masses = grouping.split.masses()
    whole = sum(masses, Mass())
    shares = [(whole.share(mass, ""), int(whole.rows)) for mass in masses]
    Comparer(result, grouping, {}, grouping.reference).record("group_share", shares)


def cut_params(data: Dataset, cut: int) -> Params:
    """Return the params that name a cut-off, given by its index. Decisions that were not cut from scores have none."""
    return data.cuts[cut].params if data.cuts else {}
