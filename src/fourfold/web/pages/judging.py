"""A finished audit judged again, as a page's query asks. The stored record is never changed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.policy import PILLARS, Policy, Rule
from fourfold.report import numbers
from fourfold.report.words import ReportWording
from fourfold.web.pages.form import Form, Given, Option, as_number
from fourfold.web.pages.plan import ask_weights, policies
from fourfold.web.vetting import policy_of

_AS_AUDITED = "band"
_BAND_FIELD = re.compile(r"([\w-]+)-([0-9]{1,4})-(low|high)")
"""The name of a band's field: the policy, the index of its rule, and the end of that rule's band."""
_STAND_INS = ({"selection_rate_ratio", "four_fifths_ratio"}, {"tpr_difference", "equal_opportunity_difference"})
"""Pairs of metrics of which a preset gates one in place of the other."""


@dataclass(frozen=True)
class Judged:
    """A record as it was audited and as it is judged now, with the form that asked for the difference."""

    original: Record
    record: Record
    form: Form
    changes: dict[str, str]
    """The answers that differ from the audit's own, which every link carries on."""
    threshold: float | None
    policy: Policy
    """The policy as it was chosen, for a new audit."""

    @property
    def query(self) -> str:
        return f"?{urlencode(self.changes)}" if self.changes else ""

    def settings(self, submitted: dict[str, Any]) -> dict[str, Any]:
        """Return the settings with which a new audit would give these verdicts."""
        settings = dict(submitted)
        policy = self.policy
        if self.threshold is not None:
            settings |= {"threshold": [self.threshold], "top": None, "decision": None}
        if self.changes.keys() - {"threshold"} == {"policy"}:
            settings["policy"] = policy.name
        elif policy != self.original.policy:
            # It is stored whole, because a rule added to a preset would come before rules that it must not hide.
            settings["policy"] = policy.model_dump(mode="json", exclude_defaults=True)
        return {name: value for name, value in settings.items() if value is not None}


def judge_again(original: Record, given: Given) -> Judged:
    """Return the record judged under the policy, threshold, bands and weights that the query gives."""
    from fourfold.policy.rejudge import judge_saved
    from fourfold.web.pages.threshold import at_threshold, thresholds

    form = Form(given)
    record = original
    changes = {}
    form.section("judging", "")
    as_audited = Option("", f"As audited ({original.policy.name})")
    if preset := form.choose("policy", "Policy", [as_audited, *policies()], "Each sets its own gates and bands."):
        changes["policy"] = preset
    policy = policy_of(preset) if preset else original.policy
    threshold = None
    if cuts := {f"{cut:.12g}": cut for cut in thresholds(original)}:
        used = original.settings.get("threshold")
        as_audited = Option("", f"As audited ({used[0]:g})" if isinstance(used, list) and used else "As audited")
        hint = "A score of at least this is positive. Only group fairness can follow it, so a pass needs a new audit."
        options = [as_audited, *(Option(cut, cut) for cut in cuts)]
        if chosen := form.choose("threshold", "Decision threshold", options, hint):
            record = at_threshold(original, cuts[chosen])
            if record is not original:
                changes["threshold"] = chosen
                threshold = cuts[chosen]
    # A check that was judged and cannot follow the threshold bars a pass, or its failure would vanish.
    measured = {finding.check for finding in record.findings}
    unmeasured = [
        finding.check for finding in original.findings if finding.verdict != "info" and finding.check not in measured
    ]
    if changes:
        record = judge_saved(record, _requiring(policy, unmeasured))

    # The fields are named for their policy, so that one policy's numbers are never taken for another's.
    stem = preset or _AS_AUDITED
    rules = list(policy.rules)
    gates = {pillar: _gates(record, pillar) for pillar in PILLARS}
    in_use = {f"{stem}-{index}": rules[index] for by_rule in gates.values() for index in by_rule}
    carried, dropped = _carry_bands(given, original.policy, stem, in_use)
    form.given = {**carried, **given}
    if dropped:
        form.refuse("policy", f"This policy has no such gate, so your band for {' and '.join(dropped)} was not used.")
    for pillar in PILLARS:
        form.section(pillar, "Bands")
        for index, findings in gates[pillar].items():
            rules[index] = _ask_band(form, f"{stem}-{index}", rules[index], findings, ReportWording(record), changes)
    form.section("overall", "Weights")
    weights = ask_weights(form, policy.weights)
    changes |= {f"weight-{pillar}": f"{weight:.12g}" for pillar, weight in weights.items()}
    if weights or rules != policy.rules:
        name = policy.name if policy.name.startswith("adjusted ") else f"adjusted {policy.name}"
        policy = policy.model_copy(update={"name": name, "rules": rules, "weights": policy.weights | weights})
        record = judge_saved(record, _requiring(policy, unmeasured))
    return Judged(original, record, form, changes, threshold, policy)


def _requiring(policy: Policy, checks: list[str]) -> Policy:
    return policy.model_copy(update={"required": list(dict.fromkeys([*policy.required, *checks]))})


def _gates(record: Record, pillar: str) -> dict[int, list[Finding]]:
    """Return a pillar's gated findings, by the index of their rule."""
    by_rule: dict[int, list[Finding]] = {}
    for finding in record.findings:
        if finding.pillar == pillar and finding.verdict != "info" and finding.rule is not None:
            by_rule.setdefault(finding.rule, []).append(finding)
    return dict(sorted(by_rule.items()))


def _carry_bands(given: Given, audited: Policy, stem: str, gates: dict[str, Rule]) -> tuple[Given, list[str]]:
    """Return the ends of bands that were typed under another policy, named for this one's gates on the same measures.

    Also return the measures for which this policy has no gate.
    """
    presets = {option.value for option in policies()}
    carried: dict[str, Sequence[str]] = {}
    dropped = []
    for name, values in given.items():
        parts = _BAND_FIELD.fullmatch(name)
        if not parts or not values:
            continue
        former_stem, rule_index, end = parts.groups()
        if former_stem == stem or former_stem not in (_AS_AUDITED, *presets):
            continue
        rules = audited.rules if former_stem == _AS_AUDITED else policy_of(former_stem).rules
        former = rules[int(rule_index)] if int(rule_index) < len(rules) else None
        if former is None or former.band is None:
            continue
        # The field came filled with the former policy's own end, as it is or in percent.
        default = former.band[end == "high"]
        if as_number(values[0]) in (None, float(f"{default:.12g}"), float(f"{100 * default:.12g}")):
            continue
        successors = _matching_gates(former, gates)
        carried |= {f"{gate}-{end}": values for gate in successors}
        if not successors:
            dropped += [metric.replace("_", " ") for metric in former.metrics]
    return carried, list(dict.fromkeys(dropped))


def _matching_gates(former: Rule, gates: dict[str, Rule]) -> list[str]:
    """Return the names of the gates on the former rule's measures, or else of those on their stand-ins."""
    scope = (former.check, former.where, bool(former.unknown))
    alike = {name: rule for name, rule in gates.items() if (rule.check, rule.where, bool(rule.unknown)) == scope}
    metrics = set(former.metrics)
    stand_ins = {metric for pair in _STAND_INS if pair & metrics for metric in pair}
    direct = [name for name, rule in alike.items() if metrics.intersection(rule.metrics)]
    return direct or [name for name, rule in alike.items() if stand_ins.intersection(rule.metrics)]


def _ask_band(
    form: Form, name: str, rule: Rule, gated: list[Finding], words: ReportWording, changes: dict[str, str]
) -> Rule:
    """Ask for the ends of a rule's band. Return the rule with that band, and add what differs to `changes`."""
    metrics = [words.metric(finding) for finding in gated]
    unit = metrics[0].unit
    band = rule.band or (0, 1)
    scale, suffix = {"percent": (100, " (%)"), "points": (100, " (points)")}.get(unit, (1, ""))
    form.line(name, " · ".join(dict.fromkeys(metric.title for metric in metrics)))
    ends = list(band)
    binding = numbers.binding(band, unit)
    edited = {}
    for index, (end, label) in enumerate((("low", "At least"), ("high", "At most"))):
        if band[index] not in binding:
            continue
        default = f"{band[index] * scale:.12g}"
        field_name = f"{name}-{end}"
        if (value := form.number(field_name, label + suffix, guess=default)) is None or abs(value) > 1e9:
            form.refuse(field_name, f"Write a number. The policy has {default}.")
        elif value != float(default):
            ends[index] = round(value / scale, 12)
            edited[field_name] = f"{value:.12g}"
    if ends[0] >= ends[1]:
        form.refuse(next(iter(edited)), "The band's lower end must be below its upper end.")
    if not edited or ends[0] >= ends[1]:
        return rule
    changes |= edited
    why = f"This band was set by hand. The policy's own is {numbers.band(band, unit)}."
    return rule.model_copy(update={"band": tuple(ends), "why": why})
