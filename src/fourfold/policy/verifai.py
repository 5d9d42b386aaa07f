"""VERIFAI's scores (Göllner 2023; Göllner and Tropmann-Frick 2023).

Their faults are kept, so that the published examples can be reproduced. docs/policies.md says what was decided where
the source is ambiguous.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from fourfold.policy.agreement import Score
from fourfold.policy.scores import ScoreInputs, by_pair, formula_score, pair_name
from fourfold.record.finding import Finding
from fourfold.record.policy import Pillar
from fourfold.record.sentences import Sentences

_MEASURE_COUNT = 17
"""The number of fairMLHealth's measures, most of which have no range and so can never be flagged."""


def round_score(score: float) -> int:
    """Round a score to a whole percentage and then to a whole point, halves upward. Only so does 14.69% come to 2."""
    return (math.floor(10 * score + 0.5 + 1e-9) + 5) // 10


def pillar_score(pillar: Pillar, inputs: ScoreInputs) -> Score | None:
    scored = inputs.scored
    if pillar == "fairness" and any(finding.group for finding in scored):
        score = _unflagged_share(scored, inputs.words)
    elif pillar == "robustness" and any(finding.metric == "success_rate" for finding in scored):
        score = _text_attacks(scored)
    else:
        score = formula_score(pillar, inputs)
    if score is None:
        return None
    points = round_score(score.value)
    return Score(points, points, points, score.explanation)


def _unflagged_share(scored: Sequence[Finding], words: Sentences) -> Score | None:
    """Score the share of measures that are not flagged, for the worst pair of groups.

    An undefined measure is flagged, as the published example's ratio of 0 over 0 was.
    """
    measures = [finding for finding in scored if finding.band and finding.group and not finding.exploratory]
    if not measures:
        return None

    def count_flagged(findings: Sequence[Finding]) -> int:
        return len({finding.metric for finding in findings if finding.classic != "inside"})

    worst = max(by_pair(measures, words), key=count_flagged)
    count = count_flagged(worst)
    value = 10 * (1 - count / _MEASURE_COUNT)
    return Score(
        value, value, value, f"{count} of {_MEASURE_COUNT} measures are flagged for {pair_name(worst, words)}."
    )


def _text_attacks(scored: Sequence[Finding]) -> Score | None:
    """Score the strongest attack by the mean of robust accuracy, its failure rate and the share of words changed."""
    by_attack: dict[object, dict[str, float]] = defaultdict(dict)
    for finding in scored:
        if finding.value is not None:
            by_attack[finding.params.get("attack")][finding.metric] = finding.value
    attacks = [values for values in by_attack.values() if {"robust_accuracy", "success_rate"} <= values.keys()]
    if not attacks:
        return None
    strongest = min(attacks, key=lambda values: values["robust_accuracy"])
    accuracy = strongest["robust_accuracy"]
    success = strongest["success_rate"]
    value = 10 * (fmean([accuracy, 1 - success, strongest.get("words_changed", 0.0)]) if success else 1.0)
    return Score(
        value, value, value, f"The strongest single attack succeeds on {success:.0%}, leaving accuracy {accuracy:.0%}."
    )
