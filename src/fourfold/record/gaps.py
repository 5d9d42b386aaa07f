"""A comparison of two groups, seen from the side of the one that fares worse, whichever is the reference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fourfold.record.audit import Outcome
from fourfold.record.basis import Basis, Contrast, value_of
from fourfold.record.finding import Finding, Group
from fourfold.record.names import favorable_classes
from fourfold.record.policy import Policy, Rule
from fourfold.stats.intervals import ALPHA

GROUPS_CHECK = "fairness.groups"

# For each measure, 1 where a higher value is better for the group and -1 where it is worse.
_ALWAYS = {
    **dict.fromkeys(["accuracy", "balanced_accuracy", "auc", "f1", "quality", "correct"], 1),
    **dict.fromkeys(["mae", "rmse", "calibration_error"], -1),
    **dict.fromkeys(["refused_rate", "empty_rate", "cut_rate", "malformed_rate"], -1),
}
_OF_FAVORABLE_DECISIONS = {"selection_rate", "four_fifths", "demographic_parity", "equal_opportunity"}
_IF_POSITIVE_IS_FAVORABLE = {
    **dict.fromkeys(["positive_rate", "scoring_rate", "tpr", "fpr", "equalized_odds", "fdr", "npv"], 1),
    # Higher precision among those who get the good outcome means that the group must clear a higher bar for it.
    **dict.fromkeys(["fnr", "tnr", "precision", "for"], -1),
}
_AS_ERRORS = {
    **dict.fromkeys(["tpr", "tnr", "precision", "npv"], 1),
    **dict.fromkeys(["fpr", "fnr", "fdr", "for"], -1),
}
_ERROR_OUTPUTS = ("errors", "false positives", "false negatives", "the size of the error")
_LEVEL_OF = {"four_fifths": "selection_rate", "demographic_parity": "selection_rate"}
_BEHIND = 0.25
"""A group is behind the rest of its column when it trails them by this part of its gap to the better group."""

_NEARLY_ALL = 0.75
"""A group with more of the rows than this trails only a favoured few."""

_Key = tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class Side:
    group: Group
    basis: Basis | None
    """The group's own rate or mean, where the comparison is of two such."""


@dataclass(frozen=True)
class Gap:
    finding: Finding
    worse: Side
    better: Side
    direction: int
    """1 where a higher value is better for a group, and -1 where it is worse."""

    @property
    def is_turned(self) -> bool:
        """Whether it is the finding's reference that fares worse."""
        return self.worse.group != self.finding.group


def measure_of(finding: Finding) -> str:
    """Return the measure that is compared, such as fpr for fpr_difference."""
    return finding.metric.rpartition("_")[0]


class Gaps:
    """Tells who fares worse in each of an audit's comparisons, and which gaps concern the most people."""

    def __init__(self, findings: Sequence[Finding], outcome: Outcome, policy: Policy) -> None:
        self._findings = findings
        self._outcome = outcome
        self._policy = policy

    def of(self, finding: Finding) -> Gap | None:
        """Return None unless the finding compares two groups by a measure that has a worse direction."""
        if not finding.group or not finding.reference or finding.value is None:
            return None
        if not (direction := self._direction(finding)):
            return None
        basis = finding.basis
        if isinstance(basis, Contrast):
            own, other = Side(finding.group, basis.of), Side(finding.reference, basis.against)
            is_ratio = basis.kind == "ratio"
        else:
            own, other = Side(finding.group, None), Side(finding.reference, None)
            is_ratio = finding.metric.endswith("_ratio")
        if direction * (finding.value - (1 if is_ratio else 0)) > 0:
            return Gap(finding, other, own, direction)
        return Gap(finding, own, other, direction)

    def deciding(self, of_pair: Sequence[Finding]) -> Gap | None:
        """Return the gap that says which of two groups fares worse. Measures can disagree, so gated ones come first."""
        pair = [of_pair[0].group, of_pair[0].reference]
        gated = [finding for finding in self._gated_outside if finding.group in pair and finding.reference in pair]
        # A group that is flagged more is missed less, so under such a policy the other measures would mislead.
        others = [] if self._misses_are_the_harm else of_pair
        outside = [finding for finding in (*gated, *others) if finding.classic == "outside"]
        outside.sort(
            key=lambda own: (
                own.verdict != "fail",
                own.verdict == "info",
                not self.is_gravest_error(own),
                own.rule or 0,
            )
        )
        return next(filter(None, map(self.of, outside)), None)

    def rank(self, finding: Finding) -> tuple[bool, float, float]:
        """Return a key that sorts first the gaps of large groups, and of those the gaps to large groups.

        A majority that trails only a small, favoured group comes after the groups that trail the rest.
        """
        if gap := self.of(finding):
            return not self._is_behind(gap), -self.share(gap.worse.group), -self.share(gap.better.group)
        if finding.reference:
            shares = self.share(finding.group), self.share(finding.reference)
            return False, -max(shares), -min(shares)
        return False, -(finding.share or 1.0), 0.0

    def is_gravest_error(self, finding: Finding) -> bool:
        """Return whether the finding is about missed cases, under a policy that holds those to be the harm."""
        return self._misses_are_the_harm and measure_of(finding) in self._misses

    def share(self, group: Group) -> float:
        return self._shares.get(tuple(group.items()), 0.0)

    def against_largest(self, gap: Gap) -> Gap:
        """Return the gap to the largest known group that is out of band too and clearly differs."""
        finding = gap.finding
        if gap.worse.basis is None or finding.band is None or not isinstance(finding.basis, Contrast):
            return gap
        candidates = [gap.better]
        for side in self._column(gap):
            own, other = value_of(gap.worse.basis) or 0.0, _level(side)
            if None in side.group.values() or gap.direction * (other - own) <= 0:
                continue
            of, against = (other, own) if gap.is_turned else (own, other)
            if finding.basis.kind == "difference":
                is_inside = finding.band[0] <= of - against <= finding.band[1]
            else:
                is_inside = finding.band[0] * against <= of <= finding.band[1] * against
            if not is_inside and _clearly_differ(gap.worse, side):
                candidates.append(side)
        return Gap(finding, gap.worse, max(candidates, key=lambda side: self.share(side.group)), gap.direction)

    def worse_still(self, gap: Gap) -> Side | None:
        """Return the known group that fares worst, if it trails the gap's worse group and clearly trails its better."""
        behind = [
            side
            for side in self._column(gap)
            if None not in side.group.values() and gap.direction * (_level(side) - _level(gap.worse)) < 0
            if self.share(side.group) >= self._policy.small_group and _clearly_differ(side, gap.better)
        ]
        return min(behind, key=lambda side: gap.direction * _level(side), default=None) if gap.worse.basis else None

    def _direction(self, finding: Finding) -> int:
        favorable = favorable_classes(self._outcome)
        if finding.check == "fairness.contexts":
            return self._direction_of_output(str(finding.params.get("output")), favorable)
        measure = measure_of(finding)
        if finding.pillar != "fairness":
            return 0
        if measure in _ALWAYS:
            return _ALWAYS[measure]
        if not favorable or (measure in (*self._misses, "npv", "for") and self._misses_are_the_harm):
            return _AS_ERRORS.get(measure, 0)
        if measure in _OF_FAVORABLE_DECISIONS:
            return 1
        positive = finding.params.get("class", self._outcome.positive)
        is_favorable = positive is None or str(positive) in favorable
        return _IF_POSITIVE_IS_FAVORABLE.get(measure, 0) * (1 if is_favorable else -1)

    def _direction_of_output(self, output: str, favorable: Sequence[str]) -> int:
        if output in _ERROR_OUTPUTS:
            return -1
        names = [self._outcome.class_names.get(value, value) for value in favorable]
        return int(any(re.search(rf"(“| = ){re.escape(name)}”", output) for name in names))

    def _gate(self, metric: str) -> Rule | None:
        """Return the rule that decides on this measure of group fairness, if it is a gate."""
        for rule in self._policy.rules:
            applies = rule.applies_if(self._outcome.positive_means) and not rule.only_scores
            if applies and rule.names(GROUPS_CHECK, metric):
                return rule if rule.gate else None
        return None

    @cached_property
    def _misses_are_the_harm(self) -> bool:
        """Whether the policy gates missed cases and not selection, as for an illness: bad to have, worse to miss."""
        misses = any(map(self._gate, ("tpr_difference", "tpr_ratio", "fnr_difference", "fnr_ratio")))
        return misses and not any(map(self._gate, ("selection_rate_ratio", "four_fifths_ratio")))

    @cached_property
    def _misses(self) -> tuple[str, ...]:
        """The measures of missed cases. Where health is the positive class, a missed illness is a false positive."""
        gate = self._gate("fpr_difference")
        return ("tpr", "fnr", "fpr", "tnr") if gate and gate.positive == ["good"] else ("tpr", "fnr")

    @cached_property
    def _gated_outside(self) -> list[Finding]:
        gated = (finding for finding in self._findings if finding.verdict != "info" and finding.check == GROUPS_CHECK)
        return [finding for finding in gated if finding.classic == "outside"]

    @cached_property
    def _shares(self) -> dict[_Key, float]:
        return {tuple(finding.group.items()): finding.share for finding in self._findings if finding.share is not None}

    @cached_property
    def _levels(self) -> dict[tuple[object, ...], list[Side]]:
        """Each group's own value, by check, measure, params and protected column."""
        levels: dict[tuple[object, ...], list[Side]] = {}
        for finding in self._findings:
            if len(finding.group) == 1 and finding.reference is None and finding.basis is not None:
                key = (finding.check, finding.metric, *finding.params.items(), *finding.group)
                levels.setdefault(key, []).append(Side(finding.group, finding.basis))
        return levels

    def _column(self, gap: Gap) -> list[Side]:
        """Return the other groups of the worse group's column, each with its value of the same measure."""
        finding = gap.finding
        measure = measure_of(finding)
        key = (finding.check, _LEVEL_OF.get(measure, measure), *finding.params.items(), *finding.group)
        return [side for side in self._levels.get(key, []) if side.group != gap.worse.group]

    def _is_behind(self, gap: Gap) -> bool:
        if self.share(gap.worse.group) > _NEARLY_ALL:
            return False
        others = self._column(gap)
        weight = sum(self.share(side.group) for side in others)
        if not weight or gap.worse.basis is None:
            return True
        rest = sum(self.share(side.group) * _level(side) for side in others) / weight
        own = _level(gap.worse)
        return gap.direction * (rest - own) >= _BEHIND * abs(_level(gap.better) - own)


def _clearly_differ(first: Side, second: Side) -> bool:
    if first.basis is None or second.basis is None:
        return False
    _, low, high = Contrast(kind="difference", of=first.basis, against=second.basis).interval(ALPHA)
    return low > 0 or high < 0


def _level(side: Side) -> float:
    return 0.0 if side.basis is None else value_of(side.basis) or 0.0
