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
from fourfold.report.words import Words
from fourfold.web.pages.form import Form, Given, Option, as_number
from fourfold.web.pages.plan import ask_weights, policies
from fourfold.web.vetting import policy_of

_AS_AUDITED = "band"
_BAND_FIELD = re.compile(r"([\w-]+)-([0-9]{1,4})-(low|high)")
"""The policy, the place of its rule, and the end of that rule's band."""
_STAND_INS = ({"selection_rate_ratio", "four_fifths_ratio"}, {"tpr_difference", "equal_opportunity_difference"})
"""Measures of which a preset gates one in the other's place."""


@dataclass(frozen=True)
class Judged:
    original: Record
    record: Record
    form: Form
    changes: dict[str, str]
    """The answers that differ from the audit's own, which every link carries on."""
    threshold: float | None
    policy: Policy
    """As it was chosen, for a new audit."""

    @property
    def query(self) -> str:
        return f"?{urlencode(self.changes)}" if self.changes else ""

    def settings(self, submitted: dict[str, Any]) -> dict[str, Any]:
        """What to audit with, for these verdicts."""
        settings, policy = dict(submitted), self.policy
        if self.threshold is not None:
            settings |= {"threshold": [self.threshold], "top": None, "decision": None}
        if self.changes.keys() - {"threshold"} == {"policy"}:
            settings["policy"] = policy.name
        elif policy != self.original.policy:
            # Whole, because a rule that is added to a preset would come before rules that it must not hide.
            settings["policy"] = policy.model_dump(mode="json", exclude_defaults=True)
        return {name: value for name, value in settings.items() if value is not None}


def judge_again(original: Record, given: Given) -> Judged:
    from fourfold.policy.again import judge_saved
    from fourfold.web.pages.threshold import at_threshold, thresholds

    form, record, changes = Form(given), original, {}
    form.section("judging", "")
    own = Option("", f"As audited ({original.policy.name})")
    if preset := form.choose("policy", "Policy", [own, *policies()], "Each sets its own gates and bands."):
        changes["policy"] = preset
    policy, threshold = policy_of(preset) if preset else original.policy, None
    if cuts := {f"{cut:.12g}": cut for cut in thresholds(original)}:
        used = original.settings.get("threshold")
        own = Option("", f"As audited ({used[0]:g})" if isinstance(used, list) and used else "As audited")
        hint = "A score of at least this is positive. Only group fairness can follow it, so a pass needs a new audit."
        if chosen := form.choose("threshold", "Decision threshold", [own, *(Option(c, c) for c in cuts)], hint):
            record = at_threshold(original, cuts[chosen])
            if record is not original:
                changes["threshold"], threshold = chosen, cuts[chosen]
    # A check that was judged and cannot follow the threshold bars a pass, or its failure would vanish.
    measured = {finding.check for finding in record.findings}
    unmeasured = [f.check for f in original.findings if f.verdict != "info" and f.check not in measured]
    if changes:
        record = judge_saved(record, _requiring(policy, unmeasured))

    # Named for their policy, so that one policy's numbers are never taken for another's.
    stem, rules = preset or _AS_AUDITED, list(policy.rules)
    gates = {pillar: _gates(record, pillar) for pillar in PILLARS}
    in_use = {f"{stem}-{place}": rules[place] for own in gates.values() for place in own}
    carried, dropped = _carry_bands(given, original.policy, stem, in_use)
    form.given = {**carried, **given}
    if dropped:
        form.refuse("policy", f"This policy has no such gate, so your band for {' and '.join(dropped)} was not used.")
    for pillar in PILLARS:
        form.section(pillar, "Bands")
        for place, findings in gates[pillar].items():
            rules[place] = _ask_band(form, f"{stem}-{place}", rules[place], findings, Words(record), changes)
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
    found: dict[int, list[Finding]] = {}
    for finding in record.findings:
        if finding.pillar == pillar and finding.verdict != "info" and finding.rule is not None:
            found.setdefault(finding.rule, []).append(finding)
    return dict(sorted(found.items()))


def _carry_bands(given: Given, audited: Policy, stem: str, gates: dict[str, Rule]) -> tuple[Given, list[str]]:
    """Return the ends of bands that were typed under another policy, named for this one's gates on the same measures.

    Also return the measures for which this policy has no gate.
    """
    presets = {option.value for option in policies()}
    carried: dict[str, Sequence[str]] = {}
    dropped = []
    for name, written in given.items():
        parts = _BAND_FIELD.fullmatch(name)
        if not parts or parts[1] == stem or parts[1] not in (_AS_AUDITED, *presets) or not written:
            continue
        rules = audited.rules if parts[1] == _AS_AUDITED else policy_of(parts[1]).rules
        former = rules[int(parts[2])] if int(parts[2]) < len(rules) else None
        if former is None or former.band is None:
            continue
        # The field came filled with the former policy's own end, as it is or in percent.
        start = former.band[parts[3] == "high"]
        if as_number(written[0]) in (None, float(f"{start:.12g}"), float(f"{100 * start:.12g}")):
            continue
        heirs = _heirs(former, gates)
        carried |= {f"{own}-{parts[3]}": written for own in heirs}
        if not heirs:
            dropped += [metric.replace("_", " ") for metric in former.metrics]
    return carried, list(dict.fromkeys(dropped))


def _heirs(former: Rule, gates: dict[str, Rule]) -> list[str]:
    """Return the names of the gates on the former rule's measures, or else of those on their stand-ins."""
    scope = (former.check, former.where, bool(former.unknown))
    alike = {name: rule for name, rule in gates.items() if (rule.check, rule.where, bool(rule.unknown)) == scope}
    metrics = set(former.metrics)
    stand_ins = {metric for pair in _STAND_INS if pair & metrics for metric in pair}
    direct = [name for name, rule in alike.items() if metrics.intersection(rule.metrics)]
    return direct or [name for name, rule in alike.items() if stand_ins.intersection(rule.metrics)]


def _ask_band(form: Form, name: str, rule: Rule, gated: list[Finding], words: Words, changes: dict[str, str]) -> Rule:
    metrics = [words.metric(finding) for finding in gated]
    unit, band = metrics[0].unit, rule.band or (0, 1)
    times, suffix = {"percent": (100, " (%)"), "points": (100, " (points)")}.get(unit, (1, ""))
    form.line(name, " · ".join(dict.fromkeys(metric.title for metric in metrics)))
    ends, binding, written = list(band), numbers.binding(band, unit), {}
    for at, (end, label) in enumerate((("low", "At least"), ("high", "At most"))):
        if band[at] not in binding:
            continue
        start, asked = f"{band[at] * times:.12g}", f"{name}-{end}"
        if (value := form.number(asked, label + suffix, guess=start)) is None or abs(value) > 1e9:
            form.refuse(asked, f"Write a number. The policy has {start}.")
        elif value != float(start):
            ends[at], written[asked] = round(value / times, 12), f"{value:.12g}"
    if ends[0] >= ends[1]:
        form.refuse(next(iter(written)), "The band's lower end must be below its upper end.")
    if not written or ends[0] >= ends[1]:
        return rule
    changes |= written
    why = f"This band was set by hand. The policy's own is {numbers.band(band, unit)}."
    return rule.model_copy(update={"band": tuple(ends), "why": why})
