"""Which way is better for a metric that was declared before a `Metric` could say so itself.

Those are the metrics in records of format 1, and those of plug-ins that were written for it. The names here are
frozen: a new metric states its own `direction`.
"""

from typing import Any

from fourfold.record.finding import Metric, MetricDirection

_HIGHER = """accuracy balanced_accuracy precision recall f1 macro_f1 auc tpr iou pooled_iou quality correct exact_match
token_f1 retained robust_accuracy certified_accuracy consistency faithfulness best_faithfulness_gain comprehensiveness
best_comprehensiveness_gain stability fit sparseness r_squared"""
_LOWER = """mae rmse fpr very_incorrect discrimination_rate calibration_error max_sensitivity sufficiency random_logit
refused_rate empty_rate cut_rate malformed_rate"""
_BY_NAME: dict[str, MetricDirection] = {
    **dict.fromkeys(_HIGHER.split(), "higher"),
    **dict.fromkeys(_LOWER.split(), "lower"),
    "bias": 0.0,
    "observed_over_expected": 1.0,
}
_PRIVACY_ATTACKS = ("privacy.membership", "privacy.attribute")
_CONTROLS = ("control_auc", "baseline_accuracy")
"""These attacks do not use the model, so neither way is better."""


def format_1_direction(check: str, name: str) -> MetricDirection | None:
    """Return the direction that a metric of this name had in format 1, or None if it had none."""
    if check in _PRIVACY_ATTACKS:
        return None if name in _CONTROLS else "lower"
    return _BY_NAME.get(name)


def direction_of(check: str, name: str, metric: Metric | None) -> MetricDirection | None:
    """Return the direction that a check's metric states, or else the one that its name had in format 1."""
    if metric is not None and metric.direction is not None:
        return metric.direction
    return format_1_direction(check, name)


def add_format_1_directions(fields: dict[str, Any]) -> None:
    """Give each metric in the parsed JSON of a format 1 record its direction. Damage is left for validation to name."""
    checks = fields.get("checks")
    for run in checks if isinstance(checks, list) else ():
        match run:
            case {"id": str(check), "metrics": dict(metrics)}:
                for name, metric in metrics.items():
                    if isinstance(metric, dict):
                        metric["direction"] = format_1_direction(check, name)
