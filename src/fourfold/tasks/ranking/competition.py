"""Comparing the groups of those who are ranked, each with a reference and within the queries that hold both."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import permutations
from typing import Any

import numpy as np

from fourfold.checks.fairness.comparison import CONVENTIONAL_LIMITS, MIN_ROWS, MIN_SHARE, Grouping, Params
from fourfold.core.job import Result
from fourfold.record.basis import Basis, Estimate, Undefined, value_of
from fourfold.record.evidence import Axis, Curve, CurveLine
from fourfold.record.names import group_phrase
from fourfold.stats.arrays import Floats, Ints, Mask
from fourfold.stats.intervals import ALPHA
from fourfold.tasks.ranking.estimators import Comparison, clustered_share, ratio_within_queries
from fourfold.tasks.ranking.lists import Lists, Reading

LIMITS = CONVENTIONAL_LIMITS["selection_rate_ratio"]
_OTHER_TOPS = ("3", "5")
"""The other readings of how many places count, where the user has not said."""
_MAX_STANDARDS = 8
_MAX_LINES = 5
_CURVE_POINTS = 12
_CURVE_ROWS = 200_000
_HIGHEST_DRAWN = 2.0


@dataclass(frozen=True)
class Competition:
    """The groups of one protected column, or of several crossed. The grouping has an entry for each row."""

    result: Result
    grouping: Grouping
    lists: Lists
    reading: Reading

    @cached_property
    def _rows(self) -> list[Ints]:
        member = self.grouping.split.member
        return np.split(np.argsort(member, kind="stable"), np.cumsum(np.bincount(member))[:-1])

    @cached_property
    def _others(self) -> list[int]:
        return [group for group in range(len(self._rows)) if group != self.grouping.reference]

    @cached_property
    def _standards(self) -> list[int]:
        """The known groups that are large enough to set a standard for others, the largest first."""
        grouping = self.grouping
        large = [
            group
            for group in grouping.largest(len(self._rows))
            if grouping.is_known(group) and (grouping.rows[group] >= MIN_ROWS or grouping.shares[group] >= MIN_SHARE)
        ]
        return large or [grouping.reference]

    @property
    def _rate(self) -> str:
        return "selection_rate" if self.reading.top_is_good else "flag_rate"

    def compare(self, credit: Floats, group: int, reference: int, among: Mask | None = None) -> Comparison:
        rows = np.concatenate([self._rows[group], self._rows[reference]])
        rows = rows if among is None else rows[among[rows]]
        people = [person[rows] for person in self.lists.people]
        in_group = self.grouping.split.member[rows] == group
        return ratio_within_queries(credit[rows], in_group, self.lists.query[rows], people)

    def measure_top(self, top: str) -> None:
        """Record who reaches the first `top` places."""
        grouping = self.grouping
        selected = self.lists.places.selected(top)
        params: Params = {"top": top}
        for group, rows in enumerate(self._rows):
            people = [person[rows] for person in self.lists.people]
            rate = clustered_share(selected[rows], np.ones(len(rows)), self.lists.query[rows], people)
            self.result.add(self._rate, rate, len(rows), **grouping.about(group, params))
        metrics = [f"{self._rate}_ratio", *["four_fifths_ratio"] * self.reading.top_is_good]
        if len(grouping.attributes) == 1 and sum(map(grouping.is_known, range(len(self._rows)))) < 2:
            # Saying nothing here would let a column that was never compared pass.
            for metric in metrics:
                alone = Undefined("there is no other group to compare with")
                self.result.add(
                    metric, alone, grouping.rows[grouping.reference], **grouping.about(grouping.reference, params)
                )

        comparisons = {group: self.compare(selected, group, grouping.reference) for group in self._others}
        for group, comparison in comparisons.items():
            if comparison.group.credit and not comparison.reference.credit:
                # No ratio over a rate of 0 is defined, so the reference is set against the group.
                self._record(metrics[0], top, grouping.reference, group, chosen_from=2)
            else:
                self._record(metrics[0], top, group, grouping.reference, comparison)
        standing = {group: _standing(comparisons[group]) if group in comparisons else 1.0 for group in self._standards}
        is_users_reference = any(column in grouping.data.roles.reference for column in grouping.columns)
        if len(grouping.attributes) == 1 and not is_users_reference:
            self._record_between_others(metrics[0], top, standing)
        if self.reading.top_is_good:
            self._record_four_fifths(top, max(standing, key=standing.__getitem__))
            self._record_among_relevant(selected, params)

    def measure_exposure(self) -> None:
        for group in self._others:
            comparison = self.compare(self.lists.exposure, group, self.grouping.reference)
            self.result.add("exposure_ratio", comparison.ratio, comparison.group.rows, **self._about(group, {}))

    def _record_between_others(self, metric: str, top: str, standing: dict[int, float]) -> None:
        """Record a wide gap between two groups that a reference halfway between them would hide."""
        others = [group for group in standing if group != self.grouping.reference]
        if self.grouping.data.for_monitor:
            for group, other in permutations(others[:_MAX_STANDARDS], 2):
                self._record(metric, top, group, other, chosen_from=2)
            return
        pairs = len(others) * (len(others) - 1) // 2
        if not pairs:
            return
        lowest, *_, highest = sorted(others, key=standing.__getitem__)
        comparison = self.compare(self.lists.places.selected(top), lowest, highest)
        if not isinstance(comparison.ratio, Undefined) and comparison.ratio.interval(ALPHA / pairs).high < LIMITS[0]:
            self._record(metric, top, lowest, highest, comparison, pairs, {"between": "farthest groups"})

    def _record_four_fifths(self, top: str, best: int) -> None:
        groups = len(self._rows)
        for_monitor = self.grouping.data.for_monitor
        for standard in self._standards[:_MAX_STANDARDS] if for_monitor else [best]:
            for group in range(groups):
                if group != standard:
                    self._record("four_fifths_ratio", top, group, standard, chosen_from=2 if for_monitor else groups)

    def _record_among_relevant(self, selected: Floats, params: Params) -> None:
        if self.lists.relevance is None or self.grouping.data.roles.label is None:
            return
        for group in self._others:
            comparison = self.compare(selected, group, self.grouping.reference, self.lists.relevance > 0)
            self.result.add(
                "relevant_rate_ratio", comparison.ratio, comparison.group.rows, **self._about(group, params)
            )

    def _about(self, group: int, params: Params, reference: int | None = None) -> dict[str, Any]:
        reference = self.grouping.reference if reference is None else reference
        return self.grouping.about(group, params) | {"reference": self.grouping.groups[reference]}

    def _record(
        self,
        metric: str,
        top: str,
        group: int,
        reference: int,
        comparison: Comparison | None = None,
        chosen_from: int = 1,
        params: Params | None = None,
    ) -> None:
        """Record one ratio of selection, with the people counted and with its value under any other reading."""
        comparison = comparison or self.compare(self.lists.places.selected(top), group, reference)
        alternatives: dict[str, list[Basis]] = {}
        for premise, other in self._other_readings(top):
            ratio = other(group, reference).ratio
            if not isinstance(ratio, Undefined):
                alternatives.setdefault(premise, []).append(ratio)
        self.result.add(
            metric,
            comparison.ratio,
            comparison.group.rows,
            **self._about(group, {"top": top} | (params or {}), reference),
            chosen_from=chosen_from,
            alternatives=alternatives,
            note=self._counts(comparison, top, group, reference),
        )

    def _other_readings(self, top: str) -> Iterator[tuple[str, Callable[[int, int], Comparison]]]:
        places = self.lists.places
        if self.reading.are_blanks_in_doubt:
            yield "missing_decisions", partial(self.compare, places.selected(top), among=np.isfinite(places.first))
        if not self.reading.is_top_given and not self.grouping.data.for_monitor:
            for other in _OTHER_TOPS:
                yield "top", partial(self.compare, places.selected(other))

    def _counts(self, comparison: Comparison, top: str, group: int, reference: int) -> str:
        _, queries, own, other = comparison
        names = [group_phrase(self.grouping.groups[side]) for side in (group, reference)]
        where = f"the {queries:,} queries that hold" if queries > 1 else "the one query that holds"
        counts = (
            f"In {where} both, the top {top} went to {own.credit:,.0f} of the {own.rows:,} in {names[0]}, where equal "
            f"chances would give {own.expected:,.0f}, and to {other.credit:,.0f} of the {other.rows:,} in {names[1]}."
        )
        if 2 * own.rows < self.grouping.rows[group]:
            counts += f" Most of {names[0]} is in other queries, of which this says nothing."
        return counts

    def curve(self, top: str) -> list[Curve]:
        """Return a chart of the ratio for every size of the top, or nothing where the lists are too short."""
        grouping = self.grouping
        longest = int(np.median(self.lists.places.length))
        sizes = np.unique(np.geomspace(1, longest, _CURVE_POINTS).round()).tolist()
        among = self.lists.query <= np.quantile(self.lists.query, min(_CURVE_ROWS / len(self.lists.query), 1))
        credits = [self.lists.places.selected(str(size)) for size in sizes]
        lines = []
        for group in grouping.largest(_MAX_LINES + 1)[1:]:
            ratios = [self.compare(credit, group, grouping.reference, among).ratio for credit in credits]
            points = [
                (size, *np.minimum(ratio.interval(ALPHA), _HIGHEST_DRAWN))
                for size, ratio in zip(sizes, ratios, strict=True)
                if isinstance(ratio, Estimate)
            ]
            if len(points) > 2 and grouping.rows[group] >= MIN_ROWS:
                x, y, low, high = map(list, zip(*points, strict=True))
                lines.append(CurveLine(name=grouping.name(group), x=x, y=y, low=low, high=high))
        reference = group_phrase(grouping.groups[grouping.reference])
        chart = Curve(
            title=f"Who reaches the top, by {grouping.columns[0]}",
            caption=f"Each group's chance of the first k places over that of {reference} in the same queries, with "
            f"95% intervals, drawn up to {_HIGHEST_DRAWN:g}. Only the top {top} is judged.",
            x=Axis(title="The first k places"),
            y=Axis(title="Ratio", unit="ratio"),
            lines=lines,
            marks=[] if top.endswith("%") else [float(top)],
            band_of=f"{self._rate}_ratio",
        )
        return [chart] if lines else []


def _standing(comparison: Comparison) -> float:
    """Return a group's ratio to the reference, by which groups are put in order. One that never meets it is level."""
    if comparison.group.credit and not comparison.reference.credit:
        return np.inf
    value = value_of(comparison.ratio)
    return 1.0 if value is None else value
