"""From findings to 0 to 10. The scores summarise, and never override a verdict."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from fourfold.policy.verdicts import classic, decide
from fourfold.record.finding import Finding, group_name
from fourfold.record.policy import Pillar, Policy
from fourfold.stats.intervals import ALPHA


class Score(NamedTuple):
    value: float
    low: float
    high: float
    of: str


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


def _fairness(scored: Sequence[Finding], policy: Policy) -> Score | None:
    by_group = defaultdict(list)
    for finding in scored:
        if finding.band and finding.group and not finding.exploratory and not policy.is_small(finding):
            where = classic(finding.value or 0.0, finding.band), decide(finding.basis, finding.band, ALPHA)
            by_group[group_name(finding.group)].append(where)
    scores = []
    for group, measures in by_group.items():
        inside = sum(side == "inside" for side, _ in measures)
        low = fmean(verdict == "pass" for _, verdict in measures)
        high = fmean(verdict != "fail" for _, verdict in measures)
        of = f"{inside} of {len(measures)} measures are in their band for the worst group ({group})."
        scores.append(_scaled(inside / len(measures), low, high, of))
    if scores:
        return _over(scores, min)
    balance = next((finding for finding in scored if finding.metric == "macro_f1"), None)
    of = "With no groups to compare, this is only class balance: the classes' mean F1 is {:.0%}."
    return _scaled(*_limits(balance), of.format(balance.value)) if balance else None


def _privacy(scored: Sequence[Finding], policy: Policy) -> Score:
    scores = [
        _scaled(
            2 * (1 - auc),
            2 * (1 - high),
            2 * (1 - low),
            f"The strongest attack has an AUC of {auc:.2f}; guessing has 0.50.",
        )
        for auc, low, high in sorted(map(_limits, scored), reverse=True)
    ]
    return _over(scores, min)


def _robustness(scored: Sequence[Finding], policy: Policy) -> Score:
    """Accuracy under attack; without true outcomes, the share of answers that stay as they are; and where there
    was no attack, quality under corruption."""
    attacked = [finding for finding in scored if finding.metric != "quality"]
    accuracies = [finding for finding in attacked if finding.metric != "retained"]
    words = "Accuracy under attack is {:.0%}." if accuracies else "{:.0%} of answers withstand the attacks."
    if all(finding.metric == "certified_accuracy" for finding in accuracies or scored):
        words = "Accuracy proven under any small change is {:.0%}."
    words = words if attacked else "Quality under the worst mild corruption is {:.0%}."
    return _over([_scaled(*_limits(f), words.format(f.value)) for f in accuracies or attacked or scored], min)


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


def _explainability(scored: Sequence[Finding], policy: Policy) -> Score:
    by_method = defaultdict(list)
    for finding in scored:
        by_method[finding.params.get("method")].append(finding)
    scores = []
    for findings in by_method.values():
        value, low, high = (fmean(map(_clip, part)) for part in zip(*map(_merit, findings), strict=True))
        parts = ", ".join(f"{finding.metric.replace('_', ' ')} {finding.value:.2f}" for finding in findings)
        scores.append(_scaled(value, low, high, f"The best explainer has {parts}."))
    return _over(scores, max)


_FORMULAS: dict[Pillar, Callable[[Sequence[Finding], Policy], Score | None]] = {
    "fairness": _fairness,
    "privacy": _privacy,
    "robustness": _robustness,
    "explainability": _explainability,
}


def pillar_score(pillar: Pillar, scored: Sequence[Finding], context: Sequence[Finding], policy: Policy) -> Score | None:
    """`scored` are the findings that the policy scores, and `context` all those of the pillar."""
    defined = [finding for finding in scored if finding.value is not None]
    score = _FORMULAS[pillar](defined, policy) if defined else None
    clean = next((finding.value for finding in context if finding.metric == "clean_accuracy"), None)
    if score and clean is not None:
        ungated = " Attacks are scored, not gated." * all(finding.verdict == "info" for finding in defined)
        return score._replace(of=f"{score.of.removesuffix('.')}, against {clean:.0%} untouched.{ungated}")
    return score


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
