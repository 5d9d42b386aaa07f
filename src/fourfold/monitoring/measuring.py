"""One period's findings, from the checks of an audit, as observations of the measures that are followed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import permutations
from typing import Any, NamedTuple

from fourfold.checks.fairness.comparison import CONVENTIONAL_LIMITS, MIN_ROWS, MIN_SHARE, ContrastKind
from fourfold.core.settings import Settings
from fourfold.core.subject import Subject
from fourfold.data.values import key
from fourfold.errors import InputError
from fourfold.monitoring.bands import has_baseline_band
from fourfold.monitoring.state import Measure
from fourfold.policy import rules
from fourfold.record.audit import Measurements
from fourfold.record.basis import Basis, Contrast, Estimate, Share
from fourfold.record.finding import Finding, Group
from fourfold.record.gaps import GROUPS_CHECK, measure_of
from fourfold.record.policy import Policy
from fourfold.record.premise import Premise
from fourfold.runner.execute import run_check, skip_reason
from fourfold.runner.plan import PlannedCheck

CHECKS = ("performance.overall", GROUPS_CHECK)
"""The checks that every task has, and that need no further queries of a model."""
DRIFT_CHECK = "data.drift"
_MAX_BEST = 8
"""How many of the largest groups are each taken in turn to be the best off."""
_DIGITS = 10
_RateKey = tuple[object, ...]


class Reading(NamedTuple):
    """A measure in one period."""

    measure: Measure
    n: int
    basis: Basis
    alternatives: dict[str, list[Basis]]


class _Side(NamedTuple):
    """One group's own part of a comparison."""

    group: Group
    n: int
    share: float
    kind: ContrastKind
    basis: Basis
    alternatives: dict[str, list[Basis]]


def monitored_steps(steps: Sequence[PlannedCheck], settings: Settings) -> list[PlannedCheck]:
    """Return the checks to run on each period. Raise an InputError for options about any other."""
    followed = (*CHECKS, DRIFT_CHECK)
    known = {*followed, *(check.partition(".")[0] for check in followed)}
    if other := next((name for name in [*settings.only, *settings.options] if name not in known), None):
        raise InputError(f"a monitor follows only {', '.join(followed)}; leave out {other}, and audit for that")
    if settings.options.get(GROUPS_CHECK, {}).get("reference", "largest") != "largest":
        raise InputError(
            f"{GROUPS_CHECK}.reference would choose another group in each period; name one with --reference, or "
            "compare with the best-off group by --policy hiring"
        )
    # With no groups, the check of groups still gives everyone's approval rate.
    return [
        replace(step, check=replace(step.check, needs=[need for need in step.check.needs if need != "groups"]))
        for step in steps
        if step.check.id in CHECKS and not step.left_out_by
    ]


def gates(findings: Sequence[Finding], audit: Measurements, policy: Policy) -> list[int | None]:
    """Return the index of the rule that gates each finding, or None where none does."""
    matched = rules.matches(audit.model_copy(update={"findings": list(findings)}), policy)
    deciding = (min(indices, key=lambda index: policy.rules[index].only_scores, default=None) for indices in matched)
    return [
        index
        if index is not None and policy.rules[index].gate and (policy.gate_unknown or not finding.is_of_unknown)
        else None
        for finding, index in zip(findings, deciding, strict=True)
    ]


class Measurer:
    """A runner of the checks on one period after another. `audit` describes the whole log, and has no findings."""

    def __init__(
        self,
        steps: Sequence[PlannedCheck],
        settings: Settings,
        policy: Policy,
        audit: Measurements,
        references: Mapping[str, str],
    ) -> None:
        self._steps = steps
        self._settings = settings
        self._policy = policy
        self._audit = audit
        self._references = references
        self._needs_outcomes: dict[tuple[str, str], bool] = {}
        self.warnings: dict[str, str] = {}
        """By check, why it gave up on some period."""

    def measure(self, subject: Subject) -> tuple[list[Reading], list[Premise]]:
        """Return the readings of what is gated or compared with a baseline, and the premises left unsettled."""
        # Scoring rates are about the median of all rows, which would move with every run.
        subject.data.median = None
        subject.data.for_monitor = True
        findings, premises = self._run(subject)
        doubts = [premise for premise in premises if premise.status == "open" or premise.settled_by]
        explaining = [premise for premise in (*self._audit.premises, *doubts) if _may_explain(premise)]
        metrics = {run.id: run.metrics for run in self._audit.checks}
        families: dict[object, list[Finding]] = defaultdict(list)
        gated = list(zip(findings, gates(findings, self._audit, self._policy), strict=True))
        of_groups = {self._gate_key(finding, gate) for finding, gate in gated if finding.check == GROUPS_CHECK}
        for finding, gate in gated:
            # Both checks may hold one measure to one band, which must not raise two alarms.
            if gate is not None and finding.check != GROUPS_CHECK and self._gate_key(finding, gate) in of_groups:
                continue
            # Such a pair is recorded only when its gap is wide, which is no fair sample of the periods.
            if "between" in finding.params and finding.reference:
                continue
            if gate is not None or has_baseline_band(finding, metrics[finding.check][finding.metric]):
                others = {p.id: finding.alternatives[p.id] for p in explaining if p.id in finding.alternatives}
                family = (finding.check, finding.metric, *finding.params.items(), *finding.group)
                families[family].append(finding.model_copy(update={"alternatives": others}))
        self._learn_needs(subject, {(family[0].check, family[0].metric) for family in families.values()})
        own_rates = {_rate_key(finding, finding.metric, finding.group): finding.basis for finding in findings}
        readings = [reading for family in families.values() for reading in self._readings(family, own_rates)]
        return readings, doubts

    def _gate_key(self, finding: Finding, gate: int | None) -> object:
        """Return what a finding measures and the band that gates it, whichever check made it."""
        band = None if gate is None else self._policy.rules[gate].band
        return _rate_key(finding, finding.metric, finding.group)[1:], str(finding.reference), str(band)

    def _run(self, subject: Subject, must_succeed: bool = True) -> tuple[list[Finding], list[Premise]]:
        findings: list[Finding] = []
        premises: list[Premise] = []
        for step in self._steps:
            run, found, declared = run_check(step, subject, self._settings, lambda amount: lambda done: None)
            if run.status == "error" and must_succeed:
                raise RuntimeError(f"{run.id}: {run.reason}")
            if run.status == "skipped" and must_succeed and not skip_reason(step, subject):
                self.warnings[run.id] = f"{run.title} was not measured, since {run.reason}."
            findings += found
            premises += declared
        return findings, premises

    def _learn_needs(self, subject: Subject, metrics: set[tuple[str, str]]) -> None:
        """Find out which of these metrics need true outcomes, by measuring again without them."""
        if metrics <= self._needs_outcomes.keys():
            return
        blind = copy(subject.data)
        blind.roles = replace(blind.roles, label=None)
        findings, _ = self._run(replace(subject, data=blind, has_truth=False), must_succeed=False)
        without = {(finding.check, finding.metric) for finding in findings}
        self._needs_outcomes = {metric: metric not in without for metric in metrics} | self._needs_outcomes

    def _readings(self, family: Sequence[Finding], own_rates: Mapping[_RateKey, Basis | None]) -> Iterator[Reading]:
        compared = [finding for finding in family if finding.reference is not None]
        is_against_best = bool(compared) and all(finding.chosen_from > 1 for finding in compared)
        if is_against_best and all(_has_sides(finding.basis) for finding in compared if finding.basis):
            yield from self._against_each(compared)
            return
        for finding in family:
            if finding.chosen_from > 1 and isinstance(finding.basis, Estimate):
                # Its two sides cannot be paired afresh, so the check has recorded every pair in both orders.
                is_minor = not is_against_best and self._is_between_others(finding)
                yield self._reading(finding, finding.basis, is_against_best=True, is_minor=is_minor)
                continue
            reference = finding.reference or {}
            if not is_against_best and any(self._references.get(name, own) != own for name, own in reference.items()):
                continue
            basis = finding.basis
            if basis is None and reference and finding.metric.endswith("_ratio"):
                # A ratio over a rate of 0 has no value, but its counts are evidence like any others.
                of, against = (
                    own_rates.get(_rate_key(finding, measure_of(finding), g)) for g in (finding.group, reference)
                )
                if isinstance(of, Share) and isinstance(against, Share):
                    basis = Contrast(kind="ratio", of=of, against=against)
            if basis is not None:
                yield self._reading(finding, basis)
        if compared and self._is_gated_between_any_two(compared[0]):
            sides = _sides([finding for finding in compared if finding.chosen_from == 1])
            for side, other in permutations(_largest(sides), 2):
                yield self._pair(compared[0], side, other, is_minor=True)

    def _is_between_others(self, finding: Finding) -> bool:
        """Return whether neither of the finding's groups is its column's reference."""
        sides = [*finding.group.items(), *(finding.reference or {}).items()]
        return all(self._references.get(name) != value for name, value in sides)

    def _is_gated_between_any_two(self, finding: Finding) -> bool:
        """Return whether an audit would also gate the farthest two groups, whose gap the reference could hide."""
        given = set(map(key, self._settings.reference))
        is_of_one_column = len(finding.group) == 1
        return finding.metric in CONVENTIONAL_LIMITS and is_of_one_column and given.isdisjoint(map(key, finding.group))

    def _against_each(self, compared: Sequence[Finding]) -> Iterator[Reading]:
        """Yield each group against every group that could be best off, since a choice by the rates is biased."""
        defined = [(finding, finding.basis) for finding in compared if isinstance(finding.basis, Contrast)]
        if not defined:
            return
        first, contrast = defined[0]
        sides = _sides(compared)
        rest = max(1 - sum(finding.share or 0.0 for finding in compared), 0.0)
        rows = round(contrast.against.total) if isinstance(contrast.against, Share) else first.n
        # The fillings of missing decisions come in pairs, in which the reference gets the opposite of the group's.
        as_group = {premise: bases[::-1] for premise, bases in _parts(first, "against").items()}
        sides.append(_Side(first.reference or {}, rows, rest, contrast.kind, contrast.against, as_group))
        for best in _largest(sides):
            yield from (self._pair(first, side, best) for side in sides if side is not best)

    def _pair(self, like: Finding, side: _Side, best: _Side, is_minor: bool = False) -> Reading:
        """Return the measure of the finding `like` for one group against another, at its lower edge only."""
        alternatives = {
            premise: [
                Contrast(kind=side.kind, of=of, against=against)
                for of, against in zip(bases, best.alternatives[premise][::-1], strict=False)
            ]
            for premise, bases in side.alternatives.items()
            if premise in best.alternatives
        }
        about = {"group": side.group, "reference": best.group, "n": side.n, "alternatives": alternatives}
        pair = like.model_copy(update=about | {"share": min(side.share, best.share)})
        basis = Contrast(kind=side.kind, of=side.basis, against=best.basis)
        return self._reading(pair, basis, is_against_best=True, is_minor=is_minor)

    def _reading(
        self, finding: Finding, basis: Basis, is_against_best: bool = False, is_minor: bool = False
    ) -> Reading:
        measure = Measure(
            **finding.model_dump(include={"check", "metric", "group", "reference", "params"}),
            is_minor=is_minor or finding.exploratory or self._policy.is_small(finding),
            needs_outcomes=self._needs_outcomes[finding.check, finding.metric],
            is_against_best=is_against_best,
        )
        alternatives = {premise: list(map(_rounded, bases)) for premise, bases in finding.alternatives.items()}
        return Reading(measure, finding.n, _rounded(basis), alternatives)


def _may_explain(premise: Premise) -> bool:
    """Return whether a breach that only one reading of the premise shows would be a false alarm under another."""
    return premise.settled_by == "no_failure" or (premise.settled_by == "all_pass" and premise.explains_failure)


def _rate_key(finding: Finding, metric: str, group: Group) -> _RateKey:
    return finding.check, metric, *finding.params.items(), *group.items()


def _sides(compared: Sequence[Finding]) -> list[_Side]:
    return [
        _Side(finding.group, finding.n, finding.share or 0.0, basis.kind, basis.of, _parts(finding, "of"))
        for finding in compared
        if isinstance(basis := finding.basis, Contrast) and _has_sides(basis)
    ]


def _largest(sides: Sequence[_Side]) -> list[_Side]:
    """Return the known groups that are large enough to set a standard for others."""
    sizable = [s for s in sides if None not in s.group.values() and (s.n >= MIN_ROWS or s.share >= MIN_SHARE)]
    return sorted(sizable, key=lambda side: (-side.n, str(side.group)))[:_MAX_BEST]


def _has_sides(basis: Basis) -> bool:
    return isinstance(basis, Contrast) and not basis.correlation


def _parts(finding: Finding, side: str) -> dict[str, list[Basis]]:
    return {
        premise: [getattr(basis, side) for basis in bases if isinstance(basis, Contrast)]
        for premise, bases in finding.alternatives.items()
    }


def _rounded(basis: Basis) -> Basis:
    """Return the basis without the last digits of its sums, which depend on the order in which rows were added."""

    def rounded(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: rounded(part) for name, part in value.items()}
        if isinstance(value, list):
            return list(map(rounded, value))
        return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) and not value.is_integer() else value

    return basis.model_validate(rounded(basis.model_dump()))
