"""Turns measurements into a judged record. It needs no data and no model, so a saved audit can be judged again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fourfold.policy import rules, verifai
from fourfold.policy.agreement import Score, clamp_to_verdict
from fourfold.policy.premises import apply_premises
from fourfold.policy.scores import ScoreInputs, is_scored, overall_score, pillar_score
from fourfold.policy.standing import overall_verdict, pillar_verdict, roll_ups, summary
from fourfold.policy.verdicts import by_value, classic, clip_intervals, decide, joint, joint_alpha, rows_needed
from fourfold.record.audit import Measurements, Record, Scores
from fourfold.record.finding import JUDGED, Finding, Verdict
from fourfold.record.headline import Headline
from fourfold.record.names import join_names
from fourfold.record.policy import PILLARS, Pillar, Policy, Standing
from fourfold.record.sections import DATA_SECTION, is_about_data
from fourfold.record.sentences import Sentences
from fourfold.stats.intervals import ALPHA

_MAX_STATED_FAULTS = 2
_EVEN_IF_PERFECT = (
    "The true outcomes themselves differ by more than the band allows, so even a perfect model would miss it."
)


def judge(measurements: Measurements, policy: Policy) -> Record:
    """Return the record with a verdict for each finding, each pillar and the audit, and with their scores."""
    matched_rules = rules.matches(measurements, policy)
    findings, alphas = _judge_findings(measurements.findings, policy, matched_rules)
    findings, premises = apply_premises(findings, alphas, measurements.premises, policy)
    metric_of = Sentences(measurements, policy).metric
    findings = [clip_intervals(finding, metric_of(finding).unit) for finding in findings]
    missing = rules.missing(measurements, policy, matched_rules)
    scored = [finding for finding, indices in zip(findings, matched_rules, strict=True) if is_scored(indices, policy)]
    # An attack towards one class succeeds less often than one towards any, so its score would flatter the model.
    scored = [finding for finding in scored if "target" not in finding.params]
    scored = [finding for finding in scored if not finding.crude and not finding.part]
    words = Headline(measurements.model_copy(update={"findings": findings}), policy)

    by_pillar = defaultdict(list)
    for finding in findings:
        by_pillar[finding.pillar].append(finding)
    verdicts: dict[Pillar, Verdict | None] = {}
    scores: dict[Pillar, Score | None] = {}
    standings: dict[Pillar, Standing] = {}
    for pillar in PILLARS:
        runs = [run for run in measurements.checks if run.pillar == pillar]
        unmeasured = [name for name in missing if missing[name] == pillar]
        verdicts[pillar] = pillar_verdict(by_pillar[pillar], runs, policy)
        if unmeasured and verdicts[pillar] != "fail":
            verdicts[pillar] = "inconclusive"
        scored_in_pillar = [finding for finding in scored if finding.pillar == pillar]
        inputs = ScoreInputs(scored_in_pillar, by_pillar[pillar], policy, words)
        if policy.scoring == "verifai":
            scores[pillar] = verifai.pillar_score(pillar, inputs)
        else:
            scores[pillar] = pillar_score(pillar, inputs, verdicts[pillar])
        standings[pillar] = _standing(verdicts[pillar], scores[pillar], unmeasured)

    data_standing = _data_standing(measurements, by_pillar[DATA_SECTION], policy, missing)
    # Faulty data fails a model's audit, but sound data says too little of the model to pass it.
    is_scan = is_about_data(measurements)
    decisive = [f for f in findings if is_scan or f.pillar != DATA_SECTION or f.verdict != "pass"]
    verdict = overall_verdict(verdicts, decisive, measurements.checks)
    stated: dict[str, Verdict | None] = {str(pillar): verdicts[pillar] for pillar in PILLARS}
    if is_scan and data_standing.verdict and not any(verdicts.values()):
        stated = {}
    if data_standing.verdict and (is_scan or data_standing.verdict != "pass"):
        stated[DATA_SECTION] = data_standing.verdict
    faults = [
        words.sentence(finding)
        for section in ("performance", DATA_SECTION)
        for finding in [finding for finding in by_pillar[section] if finding.verdict == "fail"][:_MAX_STATED_FAULTS]
    ]
    # What was seen to get out, such as a card number, is proof that no score conveys.
    faults += [
        words.sentence(finding)
        for finding in by_pillar["privacy"]
        if finding.verdict == "fail" and not finding.group and words.metric(finding).unit == "count"
    ][:_MAX_STATED_FAULTS]
    if verdict == "pass" and (missing or any(premise.status == "open" for premise in premises)):
        verdict = "inconclusive"
    overall = overall_score(scores, policy)
    if policy.scoring != "verifai":
        overall = clamp_to_verdict(overall, verdict)
    fields = {name: getattr(measurements, name) for name in Measurements.model_fields}
    return Record(
        **fields | {"findings": findings, "premises": premises},
        verdict=verdict,
        summary=summary(
            verdict,
            stated,
            findings,
            measurements.checks,
            policy,
            list(missing),
            premises,
            [*words.worse_off(), *faults, *_waivers(measurements, policy)],
        ),
        scores=Scores(
            overall=overall.value if overall else None,
            **{str(pillar): score.value for pillar, score in scores.items() if score},
        ),
        pillars=standings,
        overall=_standing(verdict, overall, list(missing)),
        data_standing=data_standing,
        roll_ups=roll_ups(findings, policy),
        policy=policy,
    )


def _waivers(measurements: Measurements, policy: Policy) -> list[str]:
    metrics = [metric.replace("_", " ") for metric in rules.waived(measurements, policy)]
    return [f"With no true outcomes, the {join_names(metrics)} was not judged."] if metrics else []


def _data_standing(
    measurements: Measurements, findings: Sequence[Finding], policy: Policy, missing: dict[str, str]
) -> Standing:
    """Return where the scans stand. In a model's audit, a doubt that holds back no pass is no verdict."""
    runs = [run for run in measurements.checks if run.pillar == DATA_SECTION]
    if not is_about_data(measurements):
        findings = [finding for finding in findings if finding.verdict != "inconclusive" or finding.holds_back]
    verdict = pillar_verdict(findings, runs, policy)
    unmeasured = [name for name in missing if missing[name] == DATA_SECTION]
    return Standing(verdict="inconclusive" if unmeasured and verdict != "fail" else verdict, missing=unmeasured)


def _standing(verdict: Verdict | None, score: Score | None, missing: list[str]) -> Standing:
    if score is None:
        return Standing(verdict=verdict, missing=missing)
    return Standing(verdict=verdict, score_range=(score.low, score.high), score_of=score.explanation, missing=missing)


def _judge_findings(
    findings: Sequence[Finding], policy: Policy, matched_rules: Sequence[Sequence[int]]
) -> tuple[list[Finding], list[float]]:
    """Return each finding as its own interval judges it, and the corrected significance level of each."""
    rule_indices = [_deciding_rule(indices, policy) for indices in matched_rules]
    family_keys = [_family(finding, policy, index) for finding, index in zip(findings, rule_indices, strict=True)]
    families = defaultdict(list)
    for finding, key in zip(findings, family_keys, strict=True):
        families[key].append(finding)
    alpha_of_family = {key: joint_alpha(members) for key, members in families.items()}
    alphas = [alpha_of_family[key] for key in family_keys]
    judged = [
        _updated(finding, _judged_fields(finding, policy, rule_index, alpha))
        for finding, rule_index, alpha in zip(findings, rule_indices, alphas, strict=True)
    ]
    return judged, alphas


def _deciding_rule(rule_indices: Sequence[int], policy: Policy) -> int | None:
    """Return the first of these rules. One that only scores comes after all the others."""
    return min(rule_indices, key=lambda index: policy.rules[index].only_scores, default=None)


def _family(finding: Finding, policy: Policy, rule_index: int | None) -> tuple[str, ...]:
    """Return the key of the family of tests within which the finding is corrected for multiplicity.

    That is its pillar for a gated finding, and otherwise the groups of one metric.
    """
    if rule_index is not None and _is_gated(finding, policy, rule_index):
        return (finding.pillar,)
    return finding.check, finding.metric, *finding.group


def _is_gated(finding: Finding, policy: Policy, rule_index: int) -> bool:
    if finding.crude:
        return False
    return policy.rules[rule_index].gate and (policy.gate_unknown or not finding.is_of_unknown)


def _updated(finding: Finding, fields: dict[str, Any]) -> Finding:
    """Return the finding with these fields. Most findings do not change, and are not copied."""
    current = vars(finding)
    changed = {name: value for name, value in fields.items() if current[name] != value}
    return finding.model_copy(update=changed) if changed else finding


def _judged_fields(finding: Finding, policy: Policy, rule_index: int | None, alpha: float) -> dict[str, Any]:
    """Return every field that a policy sets, so that nothing is left of an earlier judgement."""
    note = finding.note and finding.note.replace(_EVEN_IF_PERFECT, "").strip()
    fields: dict[str, Any] = JUDGED | {"rule": rule_index, "note": note or None}
    if rule_index is None or (band := policy.rules[rule_index].band_for(finding)) is None:
        return fields
    # The worst of a search's many candidates is nearly always out of band, so it needs its interval under any policy.
    is_by_value = policy.judge_by == "value" and not finding.exploratory
    verdict = by_value(finding.value, band) if is_by_value else decide(finding.basis, band, alpha)
    fields["band"] = band
    fields["classic"] = None if finding.value is None else classic(finding.value, band)
    fields["indication"] = verdict
    if not _is_gated(finding, policy, rule_index):
        return fields

    fields["verdict"] = verdict
    if finding.basis and not is_by_value:
        _, low, high = joint(finding.basis, band, alpha)
        fields["joint"] = (low, high if math.isfinite(high) else None)
    if verdict == "inconclusive":
        is_minor = finding.exploratory or policy.is_small(finding)
        if policy.rules[rule_index].fail_only:
            is_minor = is_minor or decide(finding.basis, band, ALPHA) != "fail"
        fields["holds_back"] = not is_minor
        fields["rows_needed"] = rows_needed(finding, band, alpha)
    if verdict != "pass" and finding.if_perfect is not None and classic(finding.if_perfect, band) == "outside":
        fields["note"] = " ".join(filter(None, [note, _EVEN_IF_PERFECT]))
    return fields
