"""The mitigation methods, and the metrics that each is tried on unless the user chooses."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fourfold.errors import InputError, quote, suggest
from fourfold.policy.load import load_policy
from fourfold.record.policy import Policy
from fourfold.remedies.mitigate import proxies, retraining, thresholds
from fourfold.remedies.mitigate.context import Remedy, TrainingContext


class MitigationMethod(NamedTuple):
    """A function that yields remedies, with the metrics that it can improve."""

    remedies: Callable[[TrainingContext], Iterator[Remedy]]
    metrics: Sequence[str]
    warning: str | None = None
    reads_protected: bool = False
    """Whether its models decide by a person's protected value."""


_RATES = [f"{rate}_{kind}" for rate in ("selection_rate", "tpr", "fpr", "fnr") for kind in ("ratio", "difference")]
_RATES += ["four_fifths_ratio", "equal_opportunity_difference"]
_LEGAL_ADVICE = "Ask a lawyer before you use it."
METHODS = {
    "thresholds": MitigationMethod(
        thresholds.thresholds,
        _RATES,
        "A threshold for each group decides by the protected value itself. That is unlawful in some settings, "
        f"such as hiring and lending in the United States. {_LEGAL_ADVICE}",
        reads_protected=True,
    ),
    "reweigh": MitigationMethod(retraining.reweigh, _RATES),
    "remove": MitigationMethod(proxies.remove, [*_RATES, "discrimination_rate"]),
    "repair": MitigationMethod(
        proxies.repair,
        _RATES,
        "A repair adjusts each person's inputs by their protected value, which is unlawful in some settings, "
        f"as a threshold for each group is. {_LEGAL_ADVICE}",
        reads_protected=True,
    ),
    "pairs": MitigationMethod(retraining.pairs, ["discrimination_rate"]),
    "adversarial": MitigationMethod(retraining.adversarial, ["retained", "score_shift"]),
    "regularise": MitigationMethod(
        retraining.regularise, ["auc", "tpr_at_1pct_fpr", "retained", "score_shift", "backtracking"]
    ),
}
BLIND_PRESETS = ("hiring", "lending")
TREATABLE = {metric for method in METHODS.values() for metric in method.metrics}


def blind_preset(policy: Policy) -> str | None:
    """Return the preset that the policy is or extends, if it is one that bars deciding by a protected value."""
    for name in BLIND_PRESETS:
        # A policy's rules end with those of the policy that it extends. The web app writes out an adjusted one whole.
        rules = load_policy(name).rules
        if policy.rules[-len(rules) :] == rules or policy.name.removeprefix("adjusted ") == name:
            return name
    return None


def validate_methods(names: Sequence[str]) -> list[str]:
    """Return the named methods in the order of `METHODS`. Raise InputError for an unknown name."""
    if unknown := [name for name in names if name not in METHODS]:
        raise InputError(f"there is no method {quote(unknown[0])} (--methods); {suggest(unknown[0], METHODS)}")
    return [name for name in METHODS if name in names]
