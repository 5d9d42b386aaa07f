"""From findings to 0 to 10. The scores summarise, and agree with the verdicts."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from fourfold.policy.agreement import Score, agree, gate_score
from fourfold.policy.verdicts import classic, decide
from fourfold.record.finding import Finding, Verdict, group_name
from fourfold.record.policy import Pillar, Policy
from fourfold.record.sentences import Sentences
from fourfold.stats.intervals import ALPHA


class Material(NamedTuple):
    """What a pillar's score is made from."""

    scored: Sequence[Finding]
    """The findings that the policy scores."""
    findings: Sequence[Finding]
    """All the findings of the pillar."""
    policy: Policy
    words: Sentences


def _scaled(value: float, low: float, high: float, of: str) -> Score:
    """From the scale of 0 to 1."""
    return Score(10 * _clip(value), 10 * _clip(low), 10 * _clip(high), of)


def _clip(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def _limits(finding: Finding) -> tuple[float, float, float]:
    return finding.value or 0.0, finding.low or 0.0, 1.0 if finding.high is None else finding.high


def _over(scores: Sequence[Score], pick: Callable[..., Score]) -> Score:
    """The `min` or `max` of several, with the range that it could have."""
    low, high = pick(scores, key=lambda s: s.low).low, pick(scores, key=lambda s: s.high).high
    return pick(scores, key=lambda s: s.value)._replace(low=low, high=high)


def pair_name(findings: Sequence[Finding], words: Sentences) -> str:
    """Name the two groups that the findings compare, with the one that fares worse first."""
    gap = words.gaps.deciding(findings)
    if gap and not words.is_reading_assumed:
        verb = "may fare" if gap.finding.verdict == "inconclusive" else "fares"
        return f"{group_name(gap.worse.group)}, which {verb} worse than {group_name(gap.better.group)}"
    first = findings[0]
    return group_name(first.group) + (f" against {group_name(first.reference)}" if first.reference else "")


def by_pair(findings: Sequence[Finding], words: Sentences) -> list[list[Finding]]:
    """Return the findings of each pair of groups, with the pairs of known and large groups first."""
    pairs = defaultdict(list)
    for finding in findings:
        # A comparison is turned round where the reference's rate is 0, and still belongs to the same pair.
        pairs[frozenset([group_name(finding.group), group_name(finding.reference or {})])].append(finding)

    def rank(own: list[Finding]) -> tuple[bool, bool, float, float]:
        outside = [finding for finding in own if finding.classic == "outside"]
        return own[0].is_of_unknown, *min(map(words.gaps.rank, outside or own))

    return sorted(pairs.values(), key=rank)


def _fairness(material: Material) -> Score | None:
    policy = material.policy
    compared = [
        finding
        for finding in material.scored
        if finding.band and finding.group and not finding.exploratory and not policy.is_small(finding)
        if policy.gate_unknown or not finding.is_of_unknown
    ]
    scores = []
    for own in by_pair(compared, material.words):
        inside = sum(classic(finding.value or 0.0, finding.band) == "inside" for finding in own if finding.band)
        verdicts = [decide(finding.basis, finding.band, ALPHA) for finding in own if finding.band]
        low = fmean(verdict == "pass" for verdict in verdicts)
        high = fmean(verdict != "fail" for verdict in verdicts)
        of = f"{inside} of {len(own)} measures are in their band for {pair_name(own, material.words)}."
        scores.append(_scaled(inside / len(own), low, high, of))
    if scores:
        return _over(scores, min)
    balance = next((finding for finding in material.scored if finding.metric == "macro_f1"), None)
    of = "With no groups to compare, this is only class balance: the classes' mean F1 is {:.0%}."
    return _scaled(*_limits(balance), of.format(balance.value)) if balance else None


def _privacy(material: Material) -> Score | None:
    scored = [finding for finding in material.scored if finding.metric == "auc"]
    if not scored:
        return None
    chosen = max(scored, key=_limits)
    # A policy may score only some of the attacks.
    overall = [
        finding
        for finding in material.findings
        if (finding.check, finding.metric) == (chosen.check, "auc") and not finding.group
        if finding.band and finding.params.keys() == chosen.params.keys()
    ]
    strongest = max([chosen, *overall], key=lambda finding: finding.value or 0.0)
    names = [material.words.params(finding.check, finding.params) or "unnamed" for finding in (chosen, strongest)]
    if strongest is chosen:
        of = f"The strongest attack ({names[0]}) has an AUC of {chosen.value:.2f}; guessing has 0.50."
    else:
        of = (
            f"The attack that is scored ({names[0]}) has an AUC of {chosen.value:.2f}; "
            f"the strongest ({names[1]}) has {strongest.value:.2f}, and guessing 0.50."
        )
    scores = [_scaled(2 * (1 - auc), 2 * (1 - high), 2 * (1 - low), of) for auc, low, high in map(_limits, scored)]
    return _over(scores, min)


_ROBUSTNESS_WORDS = {
    "robust_accuracy": "Accuracy under attack is {:.0%}",
    "certified_accuracy": "Accuracy proven under any small change is {:.0%}",
    "retained": "{:.0%} of answers withstand the attacks",
    "quality": "Quality under the worst mild corruption is {:.0%}",
}
_ROBUSTNESS_TIERS = (("robust_accuracy", "certified_accuracy"), ("retained",), ("quality",))


def _robustness(material: Material) -> Score | None:
    """Score accuracy under attack; without true outcomes, the share of answers that stay as they are; and where there
    was no attack, quality under corruption."""
    tiers = ([finding for finding in material.scored if finding.metric in tier] for tier in _ROBUSTNESS_TIERS)
    chosen = next(filter(None, tiers), None)
    if chosen is None:
        return None
    clean = next((finding.value for finding in material.findings if finding.metric == "clean_accuracy"), None)
    scores = []
    for finding in chosen:
        of = _ROBUSTNESS_WORDS[finding.metric].format(finding.value)
        if finding.metric == "retained" and finding.check == "robustness.corruption":
            of = f"{finding.value:.0%} of answers withstand the corruptions"
        if clean is not None and finding.metric.endswith("accuracy"):
            of += f", against {clean:.0%} untouched"
        scores.append(_scaled(*_limits(finding), f"{of}."))
    return _over(scores, min)


_BETTER_HIGH = ("faithfulness", "fit", "stability", "sparseness", "comprehensiveness", "monotonicity")
_BETTER_LOW: dict[str, Callable[[float], float]] = {
    "max_sensitivity": lambda value: 1 / (1 + max(value, 0)),
    "random_logit": lambda value: 1 - value,
    "sufficiency": lambda value: 1 - value,
}


def _merit(finding: Finding) -> tuple[float, float, float]:
    """An explanation's metric with its limits, turned so that higher is better."""
    value, low, high = _limits(finding)
    turn = _BETTER_LOW.get(finding.metric)
    return (turn(value), turn(high), turn(low)) if turn else (value, low, high)


def _explainability(material: Material) -> Score | None:
    by_method = defaultdict(list)
    for finding in material.scored:
        if finding.metric in _BETTER_LOW or finding.metric in _BETTER_HIGH:
            by_method[finding.params.get("method")].append(finding)
    scores = []
    for method, findings in by_method.items():
        value, low, high = (fmean(map(_clip, part)) for part in zip(*map(_merit, findings), strict=True))
        parts = ", ".join(f"{finding.metric.replace('_', ' ')} {finding.value:.2f}" for finding in findings)
        which = "The best explainer" if len(by_method) > 1 else "The explainer that is scored"
        if name := material.words.param(findings[0].check, "method", method):
            which += f" ({name})"
        scores.append(_scaled(value, low, high, f"{which} has {parts}."))
    return _over(scores, max) if scores else None


_FORMULAS: dict[Pillar, Callable[[Material], Score | None]] = {
    "fairness": _fairness,
    "privacy": _privacy,
    "robustness": _robustness,
    "explainability": _explainability,
}


def formula_score(pillar: Pillar, material: Material) -> Score | None:
    """Return what the pillar's formula makes of the scored findings, whatever the verdict."""
    defined = [finding for finding in material.scored if finding.value is not None]
    return _FORMULAS[pillar](material._replace(scored=defined))


def pillar_score(pillar: Pillar, material: Material, verdict: Verdict | None) -> Score | None:
    """Return a score that agrees with the verdict.

    It is the formula's where that speaks of what was judged, and otherwise it comes from the gated findings.
    """
    formula = formula_score(pillar, material)
    is_of_gates = any(finding.verdict != "info" for finding in material.scored)
    if pillar == "fairness":
        is_of_gates = any(finding.group for finding in material.scored)
    score = gate_score(material.findings, material.words)
    if formula and is_of_gates:
        counted = [own for own in material.scored if not own.exploratory and not material.policy.is_small(own)]
        if score and verdict == "fail" and all(finding.classic != "outside" for finding in counted):
            # Nothing in the formula shows why the pillar fails, so its sentence must.
            formula = formula._replace(of=f"{score.of} {formula.of}")
        return agree(formula, verdict)
    if score and formula and pillar == "robustness":
        score = score._replace(of=f"{score.of} Not gated: {formula.of[0].lower()}{formula.of[1:]}")
    return agree(score or formula, verdict)


def overall_score(scores: Mapping[Pillar, Score | None], policy: Policy) -> Score | None:
    ran = {pillar: score for pillar, score in scores.items() if score}
    if not ran:
        return None
    weights = [policy.weights.get(pillar, 1.0) for pillar in ran]
    value, low, high = (fmean(part, weights) for part in zip(*(s[:3] for s in ran.values()), strict=True))
    of = (
        f"Weakest: {min(ran, key=lambda pillar: ran[pillar].value)}."
        if len(ran) > 1
        else f"Of {next(iter(ran))} alone."
    )
    if len(ran) > 1 and (missing := [pillar for pillar in scores if pillar not in ran]):
        of += f" Not scored: {', '.join(missing)}."
    return Score(value, low, high, of)
