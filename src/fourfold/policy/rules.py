"""Which rule of a policy applies to each finding."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from fourfold.record.audit import Measurements
from fourfold.record.base import Scalar
from fourfold.record.finding import Finding
from fourfold.record.policy import Policy, Rule


def matches(measured: Measurements, policy: Policy) -> list[list[int]]:
    """Return, for each finding, the indices of the rules that match it, in order."""
    findings = measured.findings
    by_name = defaultdict(list)
    for index, finding in enumerate(findings):
        for metric in (finding.metric, *finding.judged_as):
            by_name[finding.check, metric].append(index)
    places: list[list[int]] = [[] for _ in findings]
    for place, rule in _in_force(measured, policy).items():
        named = {index for name, indices in by_name.items() if rule.names(*name) for index in indices}
        for index in _narrowed(rule, {index: findings[index] for index in named}):
            places[index].append(place)
    return places


def matching(rule: Rule, findings: Sequence[Finding]) -> list[int]:
    """Return the indices of the findings that one rule matches, if it is in force."""
    named = {
        index: finding
        for index, finding in enumerate(findings)
        if any(rule.names(finding.check, metric) for metric in (finding.metric, *finding.judged_as))
    }
    return _narrowed(rule, named)


def _narrowed(rule: Rule, named: Mapping[int, Finding]) -> list[int]:
    """Return the indices of those of the findings that a rule names which also meet its conditions."""
    wanted = rule.where | _nearest(rule, list(named.values()))
    return [index for index, finding in named.items() if finding.has(wanted) and _in_scope(finding, rule)]


def missing(measured: Measurements, policy: Policy, places: Sequence[Sequence[int]]) -> dict[str, str]:
    """Return what the policy insists on and the audit lacks, in words, each with its pillar."""
    ran = {run.id for run in measured.checks if run.status == "done"}
    required = [*policy.required, *(policy.required_with_model if measured.model else ())]
    lacking = {check: check for check in required if check not in ran}
    matched: dict[int, set[str]] = defaultdict(set)
    for finding, rule_indices in zip(measured.findings, places, strict=True):
        for place in rule_indices:
            matched[place] |= {finding.metric, *finding.judged_as}
    for place, rule in _in_force(measured, policy).items():
        if not rule.gate or rule.optional or rule.check in lacking or _is_waived(rule, measured):
            continue
        where = ", ".join(f"{name} = {value}" for name, value in rule.where.items())
        for pattern in rule.metrics:
            if not any(fnmatchcase(metric, pattern) for metric in matched[place]):
                measure = f"{pattern} of {rule.check}"
                lacking[f"{measure} ({where})" if where else measure] = rule.check
    return {words: check.partition(".")[0] for words, check in lacking.items()}


def waived(measured: Measurements, policy: Policy) -> list[str]:
    """Return the gated metrics that the policy does without, because the audit has no true outcomes."""
    gates = [rule for rule in _in_force(measured, policy).values() if rule.gate and _is_waived(rule, measured)]
    return list(dict.fromkeys(metric for rule in gates for metric in rule.metrics))


def _is_waived(rule: Rule, measured: Measurements) -> bool:
    return rule.optional_without_label and measured.model is None and measured.outcome.label is None


def _in_scope(finding: Finding, rule: Rule) -> bool:
    if rule.unknown is not None and rule.unknown != finding.is_of_unknown:
        return False
    if rule.adjusted is not None and rule.adjusted != bool(finding.judged_as):
        return False
    if rule.overall:
        return not finding.group and "class" not in finding.params
    return rule.overall is None or bool(finding.group)


def _in_force(measured: Measurements, policy: Policy) -> dict[int, Rule]:
    with_values = {finding.check for finding in measured.findings if finding.value is not None}
    return {
        place: rule
        for place, rule in enumerate(policy.rules)
        if with_values.isdisjoint(rule.yields_to)
        if rule.applies_to(measured)
    }


def _nearest(rule: Rule, findings: Sequence[Finding]) -> dict[str, Scalar]:
    chosen: dict[str, Scalar] = {}
    for name, target in rule.nearest.items():
        values = (finding.params.get(name) for finding in findings if finding.has(rule.where))
        # From the largest down, so that a tie goes to the harder test.
        measured = sorted({v for v in values if isinstance(v, int | float) and v > 0}, reverse=True)
        distances = [round(abs(value - target), 12) for value in measured]
        chosen[name] = measured[distances.index(min(distances))] if measured else target
    return chosen
