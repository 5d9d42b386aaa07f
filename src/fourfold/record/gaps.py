"""Comparisons of two groups, seen from the side of the one that fares worse, whichever is the reference."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb, isclose

from fourfold.record.audit import Measurements
from fourfold.record.basis import Basis, Contrast, value_of
from fourfold.record.directions import direction_of
from fourfold.record.finding import Finding, Group
from fourfold.record.names import favorable_classes
from fourfold.record.policy import Policy, Rule
from fourfold.stats.intervals import ALPHA

GROUPS_CHECK = "fairness.groups"

# What is good for a group is not always what is good in a model: a high false positive rate favours the group if the
# positive class is the favorable one. In these tables, 1 means that a higher value is better for the group.
_RATES_OF_FAVORABLE_DECISIONS = {"selection_rate", "four_fifths", "demographic_parity", "equal_opportunity"}
_SIGN_IF_POSITIVE_IS_FAVORABLE = {
    **dict.fromkeys(["positive_rate", "scoring_rate", "tpr", "fpr", "equalized_odds", "fdr", "npv"], 1),
    # Higher precision among those who get the good outcome means that the group must clear a higher bar for it.
    **dict.fromkeys(["fnr", "tnr", "precision", "for"], -1),
}
_SIGN_AS_ERROR_RATE = {
    **dict.fromkeys(["tpr", "tnr", "precision", "npv"], 1),
    **dict.fromkeys(["fpr", "fnr", "fdr", "for"], -1),
}
_ERROR_OUTPUTS = ("errors", "false positives", "false negatives", "the size of the error")
_UNDERLYING_RATE = {"four_fifths": "selection_rate", "demographic_parity": "selection_rate"}
_MIN_LAG = 0.25
"""A group is behind the rest of its column when it trails them by this fraction of its gap to the better group."""
_MAX_SHARE_BEHIND = 0.75
"""A group with a larger share of the rows is not behind the rest: it trails only a favoured few."""


@dataclass(frozen=True)
class GroupValue:
    """A group with its own value of a measure."""

    group: Group
    basis: Basis | None
    """The group's rate or mean; None where the comparison is not a contrast of two such."""

    @property
    def value(self) -> float:
        return 0.0 if self.basis is None else value_of(self.basis) or 0.0

    @property
    def is_known(self) -> bool:
        return None not in self.group.values()


@dataclass(frozen=True)
class Disparity:
    """A finding that compares two groups, with the groups sorted by who fares worse."""

    finding: Finding
    worse: GroupValue
    better: GroupValue
    sign: int
    """1 where a higher value is better for a group, and -1 where it is worse."""

    @property
    def is_reference_worse(self) -> bool:
        return self.worse.group != self.finding.group


def measure_of(finding: Finding) -> str:
    """Return the measure that is compared, such as fpr for fpr_difference."""
    return finding.metric.rpartition("_")[0]


def value_at_parity(finding: Finding) -> int:
    """Return the value that a comparison has when the two groups are equal: 1 for a ratio, and 0 for a difference."""
    if isinstance(finding.basis, Contrast):
        return 1 if finding.basis.kind == "ratio" else 0
    return 1 if finding.metric.endswith("_ratio") else 0


def is_significant(finding: Finding) -> bool:
    """Return whether a comparison's interval shows that the two groups differ at all."""
    parity = value_at_parity(finding)
    return (finding.low or 0) > parity or (finding.high is not None and finding.high < parity)


class Disparities:
    """An audit's comparisons of groups: who fares worse in each, and which of them concern the most people."""

    def __init__(self, measurements: Measurements, policy: Policy) -> None:
        self._findings = measurements.findings
        self._outcome = measurements.outcome
        self._metrics = {run.id: run.metrics for run in measurements.checks}
        self._policy = policy
        self._rules = [rule for rule in policy.rules if rule.applies_to(measurements) and not rule.only_scores]

    def of(self, finding: Finding) -> Disparity | None:
        """Return the finding's disparity, or None unless it compares two groups by a measure with a worse side."""
        if not finding.group or not finding.reference or finding.value is None:
            return None
        sign = self._sign(finding)
        if not sign:
            return None
        contrast = finding.basis if isinstance(finding.basis, Contrast) else None
        group = GroupValue(finding.group, contrast.of if contrast else None)
        reference = GroupValue(finding.reference, contrast.against if contrast else None)
        if sign * (finding.value - value_at_parity(finding)) > 0:
            return Disparity(finding, reference, group, sign)
        return Disparity(finding, group, reference, sign)

    def from_worse_side(self, finding: Finding) -> Finding:
        """Return the comparison turned round if its reference fares worse and its band reads alike from both sides."""
        gap = self.of(finding)
        if gap is None or not gap.is_reference_worse or not isinstance(finding.basis, Contrast):
            return finding
        if finding.band is None or finding.value is None or finding.low is None or finding.high is None:
            return finding
        is_ratio = finding.basis.kind == "ratio"
        joint = finding.joint or (finding.low, finding.high)
        if joint[1] is None or (is_ratio and min(finding.band[0], finding.low, joint[0]) <= 0):
            return finding

        def mirror(value: float) -> float:
            return 1 / value if is_ratio else -value

        if not isclose(mirror(finding.band[1]), finding.band[0]):
            return finding
        turned = {
            "group": finding.reference,
            "reference": finding.group,
            "basis": finding.basis.model_copy(update={"of": finding.basis.against, "against": finding.basis.of}),
            "value": mirror(finding.value),
            "low": mirror(finding.high),
            "high": mirror(finding.low),
            "joint": finding.joint and (mirror(joint[1]), mirror(joint[0])),
        }
        return finding.model_copy(update=turned)

    def extremes(self, finding: Finding) -> tuple[GroupValue, GroupValue] | None:
        """Return the worst-off and best-off groups of the finding's column, if it compares another pair than those."""
        gap = self.of(finding)
        if gap is None or gap.worse.basis is None:
            return None
        groups = [
            other
            for other in (gap.worse, *self._other_groups(gap))
            if other.is_known and self.share(other.group) >= self._policy.small_group
        ]
        groups.sort(key=lambda other: gap.sign * other.value)
        if len(groups) < 3 or (groups[0].group, groups[-1].group) == (gap.worse.group, gap.better.group):
            return None
        return groups[0], groups[-1]

    def is_beyond_chance(self, widest: Disparity) -> bool:
        """Return whether two groups differ, allowing for their having been chosen from all the pairs of a column."""
        pairs = comb(len(self._other_groups(widest)) + 1, 2)
        return _differ_significantly(widest.worse, widest.better, ALPHA / max(pairs, 1))

    def decisive_disparity(self, findings: Sequence[Finding]) -> Disparity | None:
        """Return the disparity that says which group fares worse, given findings that all compare the same two groups.

        Measures can disagree, so the gated ones come first.
        """
        pair = [findings[0].group, findings[0].reference]
        candidates = [finding for finding in self._gated_outside if finding.group in pair and finding.reference in pair]
        # A group that is flagged more is missed less, so where misses are the harm the other measures would mislead.
        if not self._misses_are_the_harm:
            candidates += [finding for finding in findings if finding.classic == "outside" and not finding.crude]

        # What awaits the answer to a question may turn out to show nothing.
        candidates = [finding for finding in candidates if not finding.awaits]

        def precedence(finding: Finding) -> tuple[bool, bool, bool, int]:
            is_ungated = finding.verdict == "info"
            return finding.verdict != "fail", is_ungated, not self.is_harmful_miss(finding), finding.rule or 0

        return next(filter(None, map(self.of, sorted(candidates, key=precedence))), None)

    def rank(self, finding: Finding) -> tuple[bool, float, float]:
        """Return a key that sorts first the gaps of large groups, and of those the gaps to large groups.

        A majority that trails only a small, favoured group comes after the groups that trail the rest.
        """
        if gap := self.of(finding):
            return not self._is_behind_the_rest(gap), -self.share(gap.worse.group), -self.share(gap.better.group)
        if finding.reference:
            shares = self.share(finding.group), self.share(finding.reference)
            return False, -max(shares), -min(shares)
        return False, -(finding.share or 1.0), 0.0

    def is_harmful_miss(self, finding: Finding) -> bool:
        """Return whether the finding is about missed cases, under a policy that holds those to be the harm."""
        return self._misses_are_the_harm and measure_of(finding) in self._miss_measures

    def share(self, group: Group) -> float:
        """Return the group's share of all rows."""
        return self._shares.get(tuple(group.items()), 0.0)

    def against_largest(self, gap: Disparity) -> Disparity:
        """Return the gap to the largest known group that fares clearly better, and is out of band too."""
        finding = gap.finding
        if gap.worse.basis is None or finding.band is None or not isinstance(finding.basis, Contrast):
            return gap
        low, high = finding.band
        worse_value = gap.worse.value
        candidates = [gap.better]
        for other in self._other_groups(gap):
            if not other.is_known or gap.sign * (other.value - worse_value) <= 0:
                continue
            of, against = (other.value, worse_value) if gap.is_reference_worse else (worse_value, other.value)
            if finding.basis.kind == "difference":
                is_inside = low <= of - against <= high
            else:
                is_inside = low * against <= of <= high * against
            if not is_inside and _differ_significantly(gap.worse, other):
                candidates.append(other)
        largest = max(candidates, key=lambda candidate: self.share(candidate.group))
        return Disparity(finding, gap.worse, largest, gap.sign)

    def worst_off_group(self, gap: Disparity) -> GroupValue | None:
        """Return the known group that fares worst, if it trails the gap's worse group and clearly trails its better."""
        if gap.worse.basis is None:
            return None
        trailing = [
            other
            for other in self._other_groups(gap)
            if other.is_known and gap.sign * (other.value - gap.worse.value) < 0
            if self.share(other.group) >= self._policy.small_group or other.group in self._failing_groups
            if _differ_significantly(other, gap.better)
        ]
        return min(trailing, key=lambda other: gap.sign * other.value, default=None)

    @cached_property
    def any_fails(self) -> bool:
        """Whether any finding of fairness fails."""
        return any(finding.pillar == "fairness" and finding.verdict == "fail" for finding in self._findings)

    def is_only_of_errors(self, finding: Finding) -> bool:
        """Return whether the gap is in one kind of error, where nothing says which class is good for a person.

        The group with more false positives is then not the one that is worse off, if the class is a benefit.
        """
        is_error_rate = measure_of(finding).removeprefix("pooled_") in _SIGN_AS_ERROR_RATE
        return is_error_rate and not favorable_classes(self._outcome)

    def _sign(self, finding: Finding) -> int:
        """Return 1 where a higher value is better for the finding's group, -1 where it is worse, and otherwise 0."""
        favorable = favorable_classes(self._outcome)
        if finding.check == "fairness.contexts":
            return self._sign_of_output(str(finding.params.get("output")), favorable)
        if finding.pillar != "fairness":
            return 0
        measure = measure_of(finding).removeprefix("adjusted_")
        if measure not in _SIGN_AS_ERROR_RATE:
            metric = self._metrics.get(finding.check, {}).get(_UNDERLYING_RATE.get(measure, measure))
            direction = direction_of(finding.check, measure, metric)
            if direction in ("higher", "lower"):
                return 1 if direction == "higher" else -1
        if not favorable or (measure in (*self._miss_measures, "npv", "for") and self._misses_are_the_harm):
            return _SIGN_AS_ERROR_RATE.get(measure, 0)
        if measure in _RATES_OF_FAVORABLE_DECISIONS:
            return 1
        positive = finding.params.get("class", self._outcome.positive)
        sign = _SIGN_IF_POSITIVE_IS_FAVORABLE.get(measure, 0)
        return sign if positive is None or str(positive) in favorable else -sign

    def _sign_of_output(self, output: str, favorable: Sequence[str]) -> int:
        """Return the sign for the subgroup search, which names in words the output that it measured."""
        if output in _ERROR_OUTPUTS:
            return -1
        names = [self._outcome.class_names.get(value, value) for value in favorable]
        return int(any(re.search(rf"(“| = ){re.escape(name)}”", output) for name in names))

    def _gate(self, metric: str) -> Rule | None:
        """Return the rule that decides on this metric of group fairness, if it is a gate."""
        for rule in self._rules:
            if rule.names(GROUPS_CHECK, metric):
                return rule if rule.gate else None
        return None

    @cached_property
    def _misses_are_the_harm(self) -> bool:
        """Whether the policy gates missed cases and not selection, as in screening for an illness."""
        gates_misses = any(map(self._gate, ("tpr_difference", "tpr_ratio", "fnr_difference", "fnr_ratio")))
        return gates_misses and not any(map(self._gate, ("selection_rate_ratio", "four_fifths_ratio")))

    @cached_property
    def _miss_measures(self) -> tuple[str, ...]:
        """The measures of missed cases. Where health is the positive class, a missed illness is a false positive."""
        gate = self._gate("fpr_difference")
        return ("tpr", "fnr", "fpr", "tnr") if gate and gate.positive == ["good"] else ("tpr", "fnr")

    @cached_property
    def _gated_outside(self) -> list[Finding]:
        gated = (finding for finding in self._findings if finding.verdict != "info" and finding.check == GROUPS_CHECK)
        return [finding for finding in gated if finding.classic == "outside"]

    @cached_property
    def _failing_groups(self) -> list[Group]:
        return [finding.group for finding in self._findings if finding.verdict == "fail" and not finding.exploratory]

    @cached_property
    def _shares(self) -> dict[tuple[tuple[str, str | None], ...], float]:
        return {
            tuple(finding.group.items()): finding.share
            for finding in self._findings
            if finding.share is not None and not finding.part
        }

    @cached_property
    def _group_values(self) -> dict[tuple[object, ...], list[GroupValue]]:
        """Each group's own value, by check, measure, params and protected column."""
        values: dict[tuple[object, ...], list[GroupValue]] = {}
        for finding in self._findings:
            if len(finding.group) == 1 and finding.reference is None and finding.basis is not None:
                key = (finding.check, finding.metric, *finding.params.items(), *finding.group)
                values.setdefault(key, []).append(GroupValue(finding.group, finding.basis))
        return values

    def _other_groups(self, gap: Disparity) -> list[GroupValue]:
        """Return the other groups of the worse group's column, each with its value of the same measure."""
        finding = gap.finding
        measure = measure_of(finding)
        key = (finding.check, _UNDERLYING_RATE.get(measure, measure), *finding.params.items(), *finding.group)
        return [other for other in self._group_values.get(key, []) if other.group != gap.worse.group]

    def _is_behind_the_rest(self, gap: Disparity) -> bool:
        if self.share(gap.worse.group) > _MAX_SHARE_BEHIND:
            return False
        others = self._other_groups(gap)
        share_of_rest = sum(self.share(other.group) for other in others)
        if not share_of_rest or gap.worse.basis is None:
            return True
        mean_of_rest = sum(self.share(other.group) * other.value for other in others) / share_of_rest
        lag = gap.sign * (mean_of_rest - gap.worse.value)
        return lag >= _MIN_LAG * abs(gap.better.value - gap.worse.value)


def _differ_significantly(first: GroupValue, second: GroupValue, alpha: float = ALPHA) -> bool:
    if first.basis is None or second.basis is None:
        return False
    _, low, high = Contrast(kind="difference", of=first.basis, against=second.basis).interval(alpha)
    return low > 0 or high < 0
