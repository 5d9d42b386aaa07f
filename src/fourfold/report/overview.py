"""What a first screen says beside the verdict: how well the model performs, its cut-off and its protected inputs."""

from typing import NamedTuple

from fourfold.record import numbers
from fourfold.record.audit import Record
from fourfold.record.finding import Finding
from fourfold.record.names import join_names, quoted_classes
from fourfold.report.words import ReportWording

_HEADLINE_METRICS = ("accuracy", "balanced_accuracy", "auc", "mae", "rmse", "r_squared")
_HEADLINE_IF_GATED = ("observed_over_expected", "calibration_slope")
_MAX_OTHER_METRICS = 2


class HeadlineMeasure(NamedTuple):
    title: str
    value: str
    interval: str


def performance(record: Record, words: ReportWording) -> list[HeadlineMeasure]:
    """Return the leading measures of performance, since a useless model can pass everything else.

    Where there are several cut-offs, the first stands for all.
    """
    first: dict[str, Finding] = {}
    for finding in record.findings:
        is_overall = not finding.group and not finding.part and "class" not in finding.params
        if finding.pillar == "performance" and is_overall and finding.low is not None:
            first.setdefault(finding.metric, finding)
    chosen = [first[metric] for metric in _HEADLINE_METRICS if metric in first]
    chosen = chosen or list(first.values())[:_MAX_OTHER_METRICS]
    gated = [first[metric] for metric in _HEADLINE_IF_GATED if metric in first and first[metric].verdict != "info"]
    chosen += [finding for finding in gated if finding not in chosen]
    measures = []
    for finding in chosen:
        unit = words.metric(finding).unit
        value = numbers.value(finding, unit, suffix=True)
        measures.append(HeadlineMeasure(words.heading(finding), value, numbers.span(finding.low, finding.high, unit)))
    return measures


def performance_sentence(record: Record, words: ReportWording) -> str:
    measures = performance(record, words)
    return " ".join(f"{title}: {value} (95% interval {interval})." for title, value, interval in measures)


def protected_inputs(record: Record) -> str:
    """Return whether the model takes a protected column, or nothing where the audit cannot tell."""
    if record.model is None:
        return ""
    names = record.model.protected_inputs
    if len(names) == 1:
        return f"The protected column {names[0]} is an input of the model."
    if names:
        return f"The protected columns {join_names(names)} are inputs of the model."
    if record.protected and record.input_kind == "table":
        return "The model takes no protected column, though other columns may stand in for one."
    return ""


def is_cut_at_median(record: Record) -> bool:
    """Return whether the audit is of a scoring tool, which selects nobody."""
    is_cut_given = record.outcome.decision or record.settings.get("threshold") or record.settings.get("top")
    return bool(record.outcome.score) and not is_cut_given and record.model is None


def positive_side(record: Record) -> str:
    """Return on which side of a cut-off the positive scores lie: above, or as with ranks, below."""
    return "below" if record.settings.get("score_order") == "lower" else "above"


def cut_off(record: Record) -> str:
    """Return how scores became decisions, as in "threshold 5", or nothing where the audit made no cut."""
    cuts = [
        f"threshold {value:.12g}" for value in _setting_values(record, "threshold") if isinstance(value, int | float)
    ]
    cuts += [f"top {value}" for value in _setting_values(record, "top")]
    return ", ".join(cuts)


def decision_rule(record: Record) -> str:
    """Return where the decisions came from, with any threshold, or nothing for a task that has no decisions."""
    outcome = record.outcome
    if not outcome.has_classes:
        return ""
    score = f"the score in column {outcome.score}" if record.model is None else "the model's score"
    positive = "positive" if outcome.positive is None else quoted_classes(outcome, [outcome.positive])
    side = positive_side(record)
    if cuts := cut_off(record):
        return f"The decision is {positive} where {score} is at or {side} the cut-off: {cuts}."
    if not _has_decisions(record):
        return "No threshold was given, so the scores were judged and no decisions."
    if record.model:
        return "The decisions are the model's own; the audit set no threshold."
    if is_cut_at_median(record):
        return f"No threshold was given, so the decision is {positive} where {score} is {side} its median."
    if record.settings.get("stages"):
        return "The decisions are those recorded at each stage; the audit set no threshold."
    if outcome.decision:
        return f"The decisions are those in column {outcome.decision}; the audit set no threshold."
    return ""


def _has_decisions(record: Record) -> bool:
    """Return whether an audit of classes that was given no cut-off has decisions all the same."""
    return record.model is None or record.model.output != "value"


def _setting_values(record: Record, setting: str) -> list[object]:
    values = record.settings.get(setting)
    return list(values) if isinstance(values, list) else []
