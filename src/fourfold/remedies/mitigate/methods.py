"""The methods, and the measures that each is tried on unless the user chooses."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fourfold.errors import InputError, quote, suggest
from fourfold.policy.load import load_policy
from fourfold.record.policy import Policy
from fourfold.remedies.mitigate import proxies, retraining, thresholds
from fourfold.remedies.mitigate.context import Made, Workshop


class Method(NamedTuple):
    make: Callable[[Workshop], Iterator[Made]]
    metrics: Sequence[str]
    warning: str | None = None
    reads_protected: bool = False
    """Its models decide by a person's protected value."""


_RATES = [f"{rate}_{kind}" for rate in ("selection_rate", "tpr", "fpr", "fnr") for kind in ("ratio", "difference")]
_RATES += ["four_fifths_ratio", "equal_opportunity_difference"]
_ASK = "Ask a lawyer before you use it."
METHODS = {
    "thresholds": Method(
        thresholds.thresholds,
        _RATES,
        "A threshold for each group decides by the protected value itself. That is unlawful in some settings, "
        f"such as hiring and lending in the United States. {_ASK}",
        reads_protected=True,
    ),
    "reweigh": Method(retraining.reweigh, _RATES),
    "remove": Method(proxies.remove, [*_RATES, "discrimination_rate"]),
    "repair": Method(
        proxies.repair,
        _RATES,
        "A repair adjusts each person's inputs by their protected value, which is unlawful in some settings, "
        f"as a threshold for each group is. {_ASK}",
        reads_protected=True,
    ),
    "pairs": Method(retraining.pairs, ["discrimination_rate"]),
    "adversarial": Method(retraining.adversarial, ["retained", "score_shift"]),
    "regularise": Method(retraining.regularise, ["auc", "tpr_at_1pct_fpr", "retained", "score_shift", "backtracking"]),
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


def named(names: Sequence[str]) -> list[str]:
    if unknown := [name for name in names if name not in METHODS]:
        raise InputError(f"there is no method {quote(unknown[0])} (--methods); {suggest(unknown[0], METHODS)}")
    return [name for name in METHODS if name in names]
