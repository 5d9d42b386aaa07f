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
    about: str
    """What it does, for a lay reader."""
    warning: str | None = None
    reads_protected: bool = False
    """Whether its models decide by a person's protected value."""


_RATES = [f"{rate}_{kind}" for rate in ("selection_rate", "tpr", "fpr", "fnr") for kind in ("ratio", "difference")]
_RATES += ["four_fifths_ratio", "adjusted_selection_rate_ratio", "equal_opportunity_difference"]
ALTERNATIVE = "alternative"
"""The name in --methods of the search for a less discriminatory alternative."""
ALTERNATIVE_ABOUT = "Searches for a model that approves as many and predicts about as well, with a narrower gap."
APPROVAL_RATIOS = ("selection_rate_ratio", "four_fifths_ratio", "adjusted_selection_rate_ratio")
"""The targets that it can be run for."""
SEARCHED_METHODS = ("reweigh", "remove")
_LEGAL_ADVICE = "Ask a lawyer before you use it."
METHODS = {
    "thresholds": MitigationMethod(
        thresholds.thresholds,
        _RATES,
        "Keeps the model, and moves its cut-off group by group.",
        "A threshold for each group decides by the protected value itself. That can be unlawful, "
        f"as in hiring and lending in the United States. {_LEGAL_ADVICE}",
        reads_protected=True,
    ),
    "reweigh": MitigationMethod(
        retraining.reweigh, _RATES, "Trains again, with more weight on the outcomes that are rare in a group."
    ),
    "remove": MitigationMethod(
        proxies.remove,
        [*_RATES, "discrimination_rate"],
        "Trains again without the protected column and what stands in for it.",
    ),
    "repair": MitigationMethod(
        proxies.repair,
        _RATES,
        "Trains again on numbers that are made alike across the groups.",
        "A repair adjusts each person's inputs by their protected value, which can be unlawful, "
        f"as a threshold for each group can. {_LEGAL_ADVICE}",
        reads_protected=True,
    ),
    "pairs": MitigationMethod(
        retraining.pairs,
        ["discrimination_rate"],
        "Trains again on pairs of people who differ only by group, with one outcome for both.",
    ),
    "adversarial": MitigationMethod(
        retraining.adversarial, ["retained", "score_shift"], "Trains again on the small changes that fooled the model."
    ),
    "regularise": MitigationMethod(
        retraining.regularise,
        ["auc", "tpr_at_1pct_fpr", "retained", "score_shift", "backtracking"],
        "Trains a simpler model, which remembers less of single people.",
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
    known = [ALTERNATIVE, *METHODS]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"there is no method {quote(unknown[0])} (--methods); {suggest(unknown[0], known)}")
    if ALTERNATIVE in names and (others := [name for name in names if name not in (ALTERNATIVE, *SEARCHED_METHODS)]):
        raise InputError(f"{ALTERNATIVE} searches by reweigh and remove only; try {others[0]} in a run of its own")
    return [name for name in known if name in names]
