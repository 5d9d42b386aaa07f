"""Which rule of a policy applies to each finding."""

from collections.abc import Sequence
from functools import cache

from fourfold.record.base import Scalar
from fourfold.record.finding import Finding
from fourfold.record.policy import ModalityName, Policy, Rule


def match(findings: Sequence[Finding], policy: Policy, modality: ModalityName) -> list[int | None]:
    """For each finding, the place of the first rule that matches it."""
    measured = {finding.check for finding in findings if finding.value is not None}
    in_force = [
        (at, rule)
        for at, rule in enumerate(policy.rules)
        if rule.unless not in measured and modality in (rule.modalities or [modality])
    ]

    @cache
    def named(check: str, metric: str) -> list[int]:
        return [at for at, rule in in_force if rule.names(check, metric)]

    @cache
    def wanted(place: int) -> dict[str, Scalar]:
        rule = policy.rules[place]
        if not rule.nearest:
            return rule.where
        return rule.where | _nearest(rule, [f for f in findings if place in named(f.check, f.metric)])

    def fits(finding: Finding, place: int) -> bool:
        partial = bool(finding.group) or "class" in finding.params
        return finding.has(wanted(place)) and not (partial and policy.rules[place].overall)

    return [next((at for at in named(f.check, f.metric) if fits(f, at)), None) for f in findings]


def _nearest(rule: Rule, findings: Sequence[Finding]) -> dict[str, Scalar]:
    chosen: dict[str, Scalar] = {}
    for name, target in rule.nearest.items():
        values = (finding.params.get(name) for finding in findings if finding.has(rule.where))
        # From the largest down, so that a tie goes to the harder test.
        measured = sorted({v for v in values if isinstance(v, int | float) and v > 0}, reverse=True)
        distances = [round(abs(value - target), 12) for value in measured]
        chosen[name] = measured[distances.index(min(distances))] if measured else target
    return chosen
