"""From measurements to a judged record. It needs no data and no model, so a saved audit can be judged again."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fourfold.policy import rules, verifai
from fourfold.policy.agreement import Score, agree
from fourfold.policy.criteria import roll_ups
from fourfold.policy.premises import apply_premises
from fourfold.policy.ranges import within_range
from fourfold.policy.scores import Material, overall_score, pillar_score
from fourfold.policy.standing import overall_verdict, pillar_verdict, summary
from fourfold.policy.verdicts import by_value, classic, decide, joint, joint_alpha, rows_needed
from fourfold.record.audit import Measurements, Record, Scores
from fourfold.record.finding import JUDGED, Finding, Verdict
from fourfold.record.policy import PILLARS, Pillar, Policy, Standing
from fourfold.record.sentences import Sentences
from fourfold.stats.intervals import ALPHA

_EVEN_IF_PERFECT = (
    "The true outcomes themselves differ by more than the band allows, so even a perfect model would miss it."
)


def judge(measured: Measurements, policy: Policy) -> Record:
    places = rules.matches(measured, policy)
    findings, alphas = _judge_findings(measured.findings, policy, places)
    findings, premises = apply_premises(findings, alphas, measured.premises, policy)
    metric_of = Sentences(measured, policy).metric
    findings = [within_range(finding, metric_of(finding).unit) for finding in findings]
    missing = rules.missing(measured, policy, places)
    scored = [finding for finding, own in zip(findings, places, strict=True) if _is_scored(own, policy)]
    words = Sentences(measured.model_copy(update={"findings": findings}), policy)
    is_classic = policy.scoring == "verifai"
    verdicts: dict[Pillar, Verdict | None] = {}
    scores: dict[Pillar, Score | None] = {}
    by_pillar = defaultdict(list)
    for finding in findings:
        by_pillar[finding.pillar].append(finding)
    for pillar in PILLARS:
        own = by_pillar[pillar]
        found = pillar_verdict(own, [run for run in measured.checks if run.pillar == pillar], policy)
        verdicts[pillar] = "inconclusive" if found != "fail" and pillar in missing.values() else found
        material = Material([finding for finding in scored if finding.pillar == pillar], own, policy, words)
        if is_classic:
            scores[pillar] = verifai.pillar_score(pillar, material)
        else:
            scores[pillar] = pillar_score(pillar, material, verdicts[pillar])
    verdict, overall = overall_verdict(verdicts, findings, measured.checks), overall_score(scores, policy)
    if verdict == "pass" and (missing or any(premise.status == "open" for premise in premises)):
        verdict = "inconclusive"
    if not is_classic:
        overall = agree(overall, verdict)
    fields = {name: getattr(measured, name) for name in Measurements.model_fields}
    return Record(
        **fields | {"findings": findings, "premises": premises},
        verdict=verdict,
        summary=summary(
            verdict, verdicts, findings, measured.checks, policy, list(missing), premises, words.worse_off()
        ),
        scores=Scores(
            overall=overall.value if overall else None,
            **{str(pillar): score.value for pillar, score in scores.items() if score},
        ),
        pillars={
            pillar: _standing(verdicts[pillar], scores[pillar], [what for what in missing if missing[what] == pillar])
            for pillar in PILLARS
        },
        overall=_standing(verdict, overall, list(missing)),
        roll_ups=roll_ups(findings, policy),
        policy=policy,
    )


def _is_scored(places: Sequence[int], policy: Policy) -> bool:
    return next((said for place in places if (said := policy.rules[place].score) is not None), False)


def _standing(verdict: Verdict | None, score: Score | None, missing: list[str]) -> Standing:
    if score is None:
        return Standing(verdict=verdict, missing=missing)
    return Standing(verdict=verdict, score_range=(score.low, score.high), score_of=score.of, missing=missing)


def _judge_findings(
    findings: Sequence[Finding], policy: Policy, matches: Sequence[Sequence[int]]
) -> tuple[list[Finding], list[float]]:
    """Return each finding as its own interval judges it, and the joint level at which it was judged."""
    places = [min(own, key=lambda place: policy.rules[place].only_scores, default=None) for own in matches]

    def family(finding: Finding, place: int | None) -> tuple[str, ...]:
        """Gated findings hold jointly across their pillar, and the others across the groups of one metric."""
        gated = place is not None and _is_gated(finding, policy, place)
        return (finding.pillar,) if gated else (finding.check, finding.metric, *finding.group)

    families = defaultdict(list)
    for finding, place in zip(findings, places, strict=True):
        families[family(finding, place)].append(finding)
    alphas = {name: joint_alpha(members) for name, members in families.items()}
    levels = [alphas[family(finding, place)] for finding, place in zip(findings, places, strict=True)]
    judged = [
        _with(finding, _judgement(finding, policy, place, alpha))
        for finding, place, alpha in zip(findings, places, levels, strict=True)
    ]
    return judged, levels


def _is_gated(finding: Finding, policy: Policy, place: int) -> bool:
    return policy.rules[place].gate and (policy.gate_unknown or not finding.is_of_unknown)


def _with(finding: Finding, fields: dict[str, Any]) -> Finding:
    own = vars(finding)
    changed = {name: value for name, value in fields.items() if own[name] != value}
    return finding.model_copy(update=changed) if changed else finding


def _judgement(finding: Finding, policy: Policy, place: int | None, alpha: float) -> dict[str, Any]:
    note = finding.note and finding.note.replace(_EVEN_IF_PERFECT, "").strip()
    fields: dict[str, Any] = JUDGED | {"rule": place, "note": note or None}
    if place is None or (band := policy.rules[place].band) is None:
        return fields
    # The worst of a search's many candidates is nearly always out of band, so it needs its interval under any policy.
    bare = policy.judge_by == "value" and not finding.exploratory
    verdict = by_value(finding.value, band) if bare else decide(finding.basis, band, alpha)
    fields |= {"band": band, "classic": None if finding.value is None else classic(finding.value, band)}
    if not _is_gated(finding, policy, place):
        return fields | {"indication": verdict}

    fields |= {"verdict": verdict, "indication": verdict}
    if finding.basis and not bare:
        _, low, high = joint(finding.basis, band, alpha)
        fields["joint"] = (low, high if math.isfinite(high) else None)
    if verdict == "inconclusive":
        minor = finding.exploratory or policy.is_small(finding)
        if policy.rules[place].fail_only:
            minor = minor or decide(finding.basis, band, ALPHA) != "fail"
        fields["holds_back"] = not minor
        fields["rows_needed"] = rows_needed(finding, band, alpha)
    if verdict != "pass" and finding.if_perfect is not None and classic(finding.if_perfect, band) == "outside":
        fields["note"] = " ".join(filter(None, [note, _EVEN_IF_PERFECT]))
    return fields
