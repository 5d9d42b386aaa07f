"""The scores from 0 to 10, which summarise the findings and agree with the verdicts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from fourfold.policy.agreement import Score, against_band, clamp_to_verdict, deciding, gate_score
from fourfold.policy.verdicts import classic, decide
from fourfold.record.finding import Finding, Verdict, group_name
from fourfold.record.policy import Pillar, Policy
from fourfold.record.sentences import Sentences
from fourfold.stats.intervals import ALPHA, Interval


class ScoreInputs(NamedTuple):
    """What a pillar's score is computed from."""

    scored: Sequence[Finding]
    """The findings that the policy scores."""
    findings: Sequence[Finding]
    """All the findings of the pillar."""
    policy: Policy
    words: Sentences


def is_scored(rule_indices: Sequence[int], policy: Policy) -> bool:
    """Return whether a finding that these rules match is scored. The first rule that says either way decides."""
    choices = (policy.rules[index].score for index in rule_indices)
    return next((choice for choice in choices if choice is not None), False)


def _out_of_ten(value: float, low: float, high: float, explanation: str) -> Score:
    """Return the score for a value and its limits on the scale from 0 to 1."""
    return Score(10 * _clip(value), 10 * _clip(low), 10 * _clip(high), explanation)


def _clip(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def _interval(finding: Finding) -> Interval:
    return Interval(finding.value or 0.0, finding.low or 0.0, 1.0 if finding.high is None else finding.high)


def _extreme(scores: Sequence[Score], pick: Callable[..., Score]) -> Score:
    """Return the `min` or the `max` of several scores, with the range that it could have."""
    low = pick(scores, key=lambda score: score.low).low
    high = pick(scores, key=lambda score: score.high).high
    return pick(scores, key=lambda score: score.value)._replace(low=low, high=high)


def pair_name(findings: Sequence[Finding], words: Sentences) -> str:
    """Name the two groups that the findings compare, with the one that fares worse first."""
    gap = words.gaps.decisive_disparity(findings)
    # Beside a failure, the side of a gap that did not fail would be read as the side of the failure.
    if gap and gap.finding.verdict != "fail" and words.gaps.any_fails:
        return f"{group_name(gap.worse.group)} against {group_name(gap.better.group)}"
    if gap and not words.is_favorable_assumed and not words.gaps.is_only_of_errors(gap.finding):
        verb = "fares" if gap.finding.verdict != "inconclusive" and gap.finding.indication == "fail" else "may fare"
        return f"{group_name(gap.worse.group)}, which {verb} worse than {group_name(gap.better.group)}"
    first = findings[0]
    return group_name(first.group) + (f" against {group_name(first.reference)}" if first.reference else "")


def _pair(finding: Finding) -> frozenset[str]:
    """Return the two groups in no order, since a comparison is turned round where the reference's rate is 0."""
    return frozenset([group_name(finding.group), group_name(finding.reference or {})])


def by_pair(findings: Sequence[Finding], words: Sentences) -> list[list[Finding]]:
    """Return the findings of each pair of groups, with the pairs of known and large groups first."""
    pairs = defaultdict(list)
    for finding in findings:
        pairs[_pair(finding)].append(finding)

    def rank(of_pair: list[Finding]) -> tuple[bool, bool, float, float]:
        outside = [finding for finding in of_pair if finding.classic == "outside"]
        return of_pair[0].is_of_unknown, *min(map(words.gaps.rank, outside or of_pair))

    return sorted(pairs.values(), key=rank)


def _fairness(inputs: ScoreInputs) -> Score | None:
    """Score the share of measures in their band for a pair of groups, or with no groups, the macro F1.

    The pair is the worst of those that decide the verdict, and where none does, the worst of all.
    """
    policy = inputs.policy
    comparisons = [
        finding
        for finding in inputs.scored
        if finding.band and finding.group and not finding.exploratory and not policy.is_small(finding)
        if policy.gate_unknown or not finding.is_of_unknown
    ]
    pairs = by_pair(comparisons, inputs.words)
    deciding_pairs = {_pair(finding) for finding in deciding(inputs.findings)}
    scores = []
    for findings in [findings for findings in pairs if _pair(findings[0]) in deciding_pairs] or pairs:
        inside = sum(classic(finding.value or 0.0, finding.band) == "inside" for finding in findings if finding.band)
        verdicts = [decide(finding.basis, finding.band, ALPHA) for finding in findings if finding.band]
        low = fmean(verdict == "pass" for verdict in verdicts)
        high = fmean(verdict != "fail" for verdict in verdicts)
        explanation = f"{inside} of {len(findings)} measures are in their band for {pair_name(findings, inputs.words)}."
        scores.append(_out_of_ten(inside / len(findings), low, high, explanation))
    if scores:
        return _extreme(scores, min)
    macro_f1 = next((finding for finding in inputs.scored if finding.metric == "macro_f1"), None)
    if macro_f1 is None:
        return None
    explanation = (
        f"With no groups to compare, this is only class balance: the classes' mean F1 is {macro_f1.value:.0%}."
    )
    return _out_of_ten(*_interval(macro_f1), explanation)


def _privacy(inputs: ScoreInputs) -> Score | None:
    """Score the strongest membership attack: 10 at an AUC of 0.5, and 0 at an AUC of 1."""
    aucs = [finding for finding in inputs.scored if finding.metric == "auc"]
    if not aucs:
        return None
    scored = max(aucs, key=_interval)
    # A policy may score only some of the attacks.
    attacks = [
        finding
        for finding in inputs.findings
        if (finding.check, finding.metric) == (scored.check, "auc") and not finding.group
        if finding.band and finding.params.keys() == scored.params.keys()
    ]
    strongest = max([scored, *attacks], key=lambda finding: finding.value or 0.0)

    def name(attack: Finding) -> str:
        return inputs.words.params(attack.check, attack.params) or "unnamed"

    if strongest is scored:
        explanation = f"The strongest attack ({name(scored)}) has an AUC of {scored.value:.2f}; guessing has 0.50."
    else:
        explanation = (
            f"The attack that is scored ({name(scored)}) has an AUC of {scored.value:.2f}; "
            f"the strongest ({name(strongest)}) has {strongest.value:.2f}, and guessing 0.50."
        )
    scores = [
        _out_of_ten(2 * (1 - auc), 2 * (1 - high), 2 * (1 - low), explanation)
        for auc, low, high in map(_interval, aucs)
    ]
    return _extreme(scores, min)


_ROBUSTNESS_TEMPLATES = {
    "robust_accuracy": "Accuracy under attack is {:.0%}",
    "certified_accuracy": "Accuracy proven under any small change is {:.0%}",
    "retained": "{:.0%} of answers withstand the attacks",
    "quality": "Quality under the worst mild corruption is {:.0%}",
}
_ROBUSTNESS_TIERS = (("robust_accuracy", "certified_accuracy"), ("retained",), ("quality",))


def _robustness(inputs: ScoreInputs) -> Score | None:
    """Score robust accuracy.

    Without labels, score the share of predictions that do not change; and without an attack, quality under corruption.
    """
    tiers = ([finding for finding in inputs.scored if finding.metric in tier] for tier in _ROBUSTNESS_TIERS)
    findings = next(filter(None, tiers), None)
    if findings is None:
        return None
    # Each check has a sample of its own, and another's untouched accuracy could be below this one's under attack.
    clean = {
        finding.check: finding.value for finding in reversed(inputs.findings) if finding.metric == "clean_accuracy"
    }
    scores = []
    for finding in findings:
        clean_accuracy = clean.get(finding.check)
        explanation = _ROBUSTNESS_TEMPLATES[finding.metric].format(finding.value)
        if finding.metric == "retained" and finding.check == "robustness.corruption":
            explanation = f"{finding.value:.0%} of answers withstand the corruptions"
        if clean_accuracy is not None and finding.metric.endswith("accuracy"):
            explanation += f", against {clean_accuracy:.0%} untouched"
        scores.append(_out_of_ten(*_interval(finding), f"{explanation}."))
    return _extreme(scores, min)


_SCORED_AS_THEY_ARE = ("faithfulness", "fit", "stability", "sparseness", "comprehensiveness", "monotonicity")
_SCORED_INVERTED: dict[str, Callable[[float], float]] = {
    "max_sensitivity": lambda value: 1 / (1 + max(value, 0)),
    "random_logit": lambda value: 1 - value,
    "sufficiency": lambda value: 1 - value,
}
"""The metrics of an explanation for which lower is better, each with its map onto the scale from 0 to 1."""


def _explanation_quality(finding: Finding) -> Interval:
    """Return a metric of an explanation with its limits, mapped so that higher is better."""
    interval = _interval(finding)
    invert = _SCORED_INVERTED.get(finding.metric)
    return Interval(invert(interval.value), invert(interval.high), invert(interval.low)) if invert else interval


def _explainability(inputs: ScoreInputs) -> Score | None:
    """Score the best explainer, by the mean of its metrics."""
    by_method = defaultdict(list)
    for finding in inputs.scored:
        if finding.metric in _SCORED_INVERTED or finding.metric in _SCORED_AS_THEY_ARE:
            by_method[finding.params.get("method")].append(finding)
    scores = []
    for method, findings in by_method.items():
        qualities = map(_explanation_quality, findings)
        value, low, high = (fmean(map(_clip, part)) for part in zip(*qualities, strict=True))
        metrics = ", ".join(f"{finding.metric.replace('_', ' ')} {finding.value:.2f}" for finding in findings)
        explainer = "The best explainer" if len(by_method) > 1 else "The explainer that is scored"
        if name := inputs.words.param(findings[0].check, "method", method):
            explainer += f" ({name})"
        scores.append(_out_of_ten(value, low, high, f"{explainer} has {metrics}."))
    return _extreme(scores, max) if scores else None


_FORMULAS: dict[Pillar, Callable[[ScoreInputs], Score | None]] = {
    "fairness": _fairness,
    "privacy": _privacy,
    "robustness": _robustness,
    "explainability": _explainability,
}


def formula_score(pillar: Pillar, inputs: ScoreInputs) -> Score | None:
    """Return what the pillar's formula makes of the scored findings, whatever the verdict."""
    defined = [finding for finding in inputs.scored if finding.value is not None]
    return _FORMULAS[pillar](inputs._replace(scored=defined))


def _cause_beyond_formula(pillar: Pillar, inputs: ScoreInputs) -> str | None:
    """Return a sentence on the finding that decides the verdict, where nothing in the formula shows why it is so."""
    causes = deciding(inputs.findings)
    if not causes or (pillar != "fairness" and causes[0].verdict != "fail"):
        return None
    if causes[0].verdict != "fail":
        # A stratum is nearly always less settled than the whole table, and says less.
        causes = [finding for finding in causes if not finding.part] or causes
    shown = [
        finding
        for finding in (causes if pillar == "fairness" else inputs.scored)
        if not (finding.exploratory or inputs.policy.is_small(finding))
        if finding.classic == "outside" and finding in inputs.scored
    ]
    if shown:
        return None
    worst = gate_score(causes, inputs.words)
    return worst.explanation if worst else against_band(causes[0], inputs.words)


def pillar_score(pillar: Pillar, inputs: ScoreInputs, verdict: Verdict | None) -> Score | None:
    """Return a score that agrees with the verdict.

    It is the formula's where that speaks of what was judged, and otherwise it comes from the gated findings.
    """
    by_formula = formula_score(pillar, inputs)
    by_gates = gate_score(inputs.findings, inputs.words)
    if pillar == "fairness":
        formula_covers_gates = any(finding.group for finding in inputs.scored)
    else:
        formula_covers_gates = any(finding.verdict != "info" for finding in inputs.scored)
    if by_formula and formula_covers_gates:
        if cause := _cause_beyond_formula(pillar, inputs):
            # The formula counts the whole table's measures, which would seem to deny what one part of it shows.
            is_of_part = bool(deciding(inputs.findings)[0].part)
            by_formula = by_formula._replace(explanation=cause if is_of_part else f"{cause} {by_formula.explanation}")
        return clamp_to_verdict(by_formula, verdict)
    if by_gates and by_formula and pillar == "robustness":
        ungated = by_formula.explanation[0].lower() + by_formula.explanation[1:]
        by_gates = by_gates._replace(explanation=f"{by_gates.explanation} Not gated: {ungated}")
    return clamp_to_verdict(by_gates or by_formula, verdict)


def overall_score(scores: Mapping[Pillar, Score | None], policy: Policy) -> Score | None:
    """Return the weighted mean over the pillars that have a score."""
    scored = {pillar: score for pillar, score in scores.items() if score}
    if not scored:
        return None
    weights = [policy.weights.get(pillar, 1.0) for pillar in scored]
    value = fmean([score.value for score in scored.values()], weights)
    low = fmean([score.low for score in scored.values()], weights)
    high = fmean([score.high for score in scored.values()], weights)
    weakest = min(scored, key=lambda pillar: scored[pillar].value)
    if len(scored) == 1:
        return Score(value, low, high, f"Of {weakest} alone.")
    explanation = f"Weakest: {weakest}."
    if unscored := [pillar for pillar in scores if pillar not in scored]:
        explanation += f" Not scored: {', '.join(unscored)}."
    return Score(value, low, high, explanation)
