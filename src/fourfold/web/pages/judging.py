"""A finished audit judged again, as a page's query asks. The stored record is never changed."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.policy import PILLARS, Policy, Rule
from fourfold.report import numbers
from fourfold.report.words import Words
from fourfold.web.pages.form import Form, Given, Option
from fourfold.web.pages.plan import ask_weights, policies
from fourfold.web.vetting import policy_of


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
    from fourfold.policy.judge import judge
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
        hint = "A score of at least this is positive. Only group fairness can follow it; the rest needs a new audit."
        if chosen := form.choose("threshold", "Decision threshold", [own, *(Option(c, c) for c in cuts)], hint):
            changes["threshold"], threshold = chosen, cuts[chosen]
            record = at_threshold(original, threshold)
    # A check that was judged and cannot follow the threshold bars a pass, or its failure would vanish.
    measured = {finding.check for finding in record.findings}
    unmeasured = [f.check for f in original.findings if f.verdict != "info" and f.check not in measured]
    if changes:
        record = judge(record, _requiring(policy, unmeasured))

    # Named for their policy, so that one policy's numbers are never taken for another's.
    stem, rules = preset or "band", list(policy.rules)
    for pillar in PILLARS:
        form.section(pillar, "Bands")
        for place, findings in _gates(record, pillar).items():
            rules[place] = _ask_band(form, f"{stem}-{place}", rules[place], findings, Words(record), changes)
    form.section("overall", "Weights")
    weights = ask_weights(form, policy.weights)
    changes |= {f"weight-{pillar}": f"{weight:.12g}" for pillar, weight in weights.items()}
    if weights or rules != policy.rules:
        name = policy.name if policy.name.startswith("adjusted ") else f"adjusted {policy.name}"
        policy = policy.model_copy(update={"name": name, "rules": rules, "weights": policy.weights | weights})
        record = judge(record, _requiring(policy, unmeasured))
    return Judged(original, record, form, changes, threshold, policy)


def _requiring(policy: Policy, checks: list[str]) -> Policy:
    return policy.model_copy(update={"required": list(dict.fromkeys([*policy.required, *checks]))})


def _gates(record: Record, pillar: str) -> dict[int, list[Finding]]:
    found: dict[int, list[Finding]] = {}
    for finding in record.findings:
        if finding.pillar == pillar and finding.verdict != "info" and finding.rule is not None:
            found.setdefault(finding.rule, []).append(finding)
    return dict(sorted(found.items()))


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
