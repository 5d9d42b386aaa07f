"""Scores that agree with their verdicts, whatever a policy gates and whatever it scores."""

from collections.abc import Sequence
from typing import NamedTuple

from fourfold.record import numbers
from fourfold.record.finding import Finding, Verdict
from fourfold.record.sentences import Sentences


class Score(NamedTuple):
    value: float
    low: float
    high: float
    of: str


LIMITS: dict[Verdict, tuple[float, float]] = {"fail": (0.0, 4.9), "inconclusive": (5.0, 7.9), "pass": (8.0, 10.0)}
"""The scores that each verdict allows."""
_WHY: dict[Verdict, str] = {
    "fail": "A failure scores under 5.",
    "inconclusive": "What has neither failed nor passed scores from 5 to under 8.",
    "pass": "A pass scores at least 8.",
}


def agree(score: Score | None, verdict: Verdict | None) -> Score | None:
    """Return the nearest score that the verdict allows, and no score for what was not judged."""
    if score is None or verdict is None:
        return None
    least, most = LIMITS[verdict]
    value, low, high = (min(max(part, least), most) for part in (score.value, score.low, score.high))
    is_moved = abs(value - score.value) > 1e-9
    return Score(value, low, high, f"{score.of} {_WHY[verdict]}" if is_moved else score.of)


def gate_score(findings: Sequence[Finding], words: Sentences) -> Score | None:
    """Score a pillar by the gated finding that stands worst against its band.

    A finding scores 10 at the ideal value and 8 at the edge of its band. Outside the band it starts again under 5,
    and halves each time that its distance from the ideal doubles.
    """
    deciding = [finding for finding in findings if finding.verdict in ("pass", "fail") or finding.holds_back]
    deciding = [finding for finding in deciding if finding.verdict == "fail"] or deciding
    scores = []
    for finding in deciding:
        if finding.band is None or finding.value is None:
            continue
        unit = words.metric(finding).unit
        edges = numbers.binding(finding.band, unit)
        ideal = _ideal(finding.band, edges, unit == "ratio")
        ends = [end for end in (finding.value, finding.low, finding.high) if end is not None]
        points = [_points(end, ideal, edges) for end in ends]
        value = numbers.value(finding, unit, suffix=True)
        # A group says enough of whom it is about, and a tile has little room.
        heading = words.heading(finding.model_copy(update={"params": {}}) if finding.group else finding)
        of = f"{heading}: {value}, where the policy allows {numbers.band(finding.band, unit)}."
        scores.append(Score(points[0], min(points), max(points), of))
    if not scores:
        return None
    worst = min(scores, key=lambda score: score.value)
    return worst._replace(low=min(score.low for score in scores), high=min(score.high for score in scores))


def _ideal(band: tuple[float, float], edges: Sequence[float], is_ratio: bool) -> float:
    low, high = band
    if len(edges) == 2:
        return 1.0 if is_ratio and low < 1 < high else (low + high) / 2
    if edges[0] == high:
        return 0.0 if high > 0 else low
    return 1.0 if low < 1 else high


def _points(value: float, ideal: float, edges: Sequence[float]) -> float:
    # The distance is 0 at the ideal and 1 at an edge.
    distance = max(0.0, *((value - ideal) / (edge - ideal) for edge in edges if edge != ideal), 0.0)
    return 10 - 2 * distance if distance <= 1 else LIMITS["fail"][1] / distance
