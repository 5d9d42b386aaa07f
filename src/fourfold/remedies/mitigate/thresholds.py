"""A decision threshold for each group (Hardt et al. 2016), without the paper's randomisation.

The paper mixes two thresholds at random to meet a rate exactly. An audit needs the same answer for the same row,
so each group takes the one threshold that comes nearest.
"""

from collections.abc import Iterator

import numpy as np

from fourfold.models.refit import CannotRefit, refit
from fourfold.record.finding import value_name
from fourfold.remedies.mitigate.context import CannotApply, Remedy, TrainingContext
from fourfold.remedies.mitigate.operating import thresholds_for_rates
from fourfold.stats.arrays import Floats, Ints, Mask

_MIN_GROUP_ROWS = 30
_MAX_NAMED_GROUPS = 12
_FOLDS = 3
_COMMON_RATES = np.linspace(0, 1, 1001)


def equalise(scores: Floats, groups: Ints, counted: Mask, default: float, strength: float) -> Floats:
    """Return thresholds that move each group's rate among the `counted` rows `strength` of the way to a common rate.

    The common rate is the one at which as many rows are flagged in all as at the `default` threshold. Groups with too
    few rows keep that threshold, which is also the last of those returned.
    """
    large_groups = np.flatnonzero(np.bincount(groups[counted]) >= _MIN_GROUP_ROWS)
    if len(large_groups) < 2:
        raise CannotApply(
            f"it needs two groups with at least {_MIN_GROUP_ROWS} training rows that count for the target"
        )
    # This has a row for each group, and a column for each common rate that is tried.
    candidates = np.full((groups.max() + 2, len(_COMMON_RATES)), default)
    extra_flagged = np.zeros(len(_COMMON_RATES))
    for group in large_groups:
        counted_scores = scores[(groups == group) & counted]
        current_rate = (counted_scores >= default).mean()
        candidates[group] = thresholds_for_rates(
            counted_scores, strength * _COMMON_RATES + (1 - strength) * current_rate
        )
        sorted_scores = np.sort(scores[groups == group])
        extra_flagged += np.searchsorted(sorted_scores, default) - np.searchsorted(sorted_scores, candidates[group])
    return candidates[:, np.abs(extra_flagged).argmin()]


def _out_of_fold_scores(context: TrainingContext, positive: int) -> tuple[Floats, str]:
    """Return each training row's score from a copy of the model that never saw it, and a caveat if there is none.

    A model is more confident on its own training rows than on others.
    """
    rows = context.rows
    rng = context.rng("folds")
    persons = context.persons
    folds = rng.permutation(persons.max() + 1)[persons] % _FOLDS
    try:
        subsets = [np.flatnonzero(folds != fold) for fold in range(_FOLDS)]
        copies = refit(context.model, rows.x, rows.truth, subsets, rows.x, rng)
    except CannotRefit:
        caveat = " They were set on the model's scores for its own training rows, so they may miss on others."
        return rows.answers.probabilities[:, positive], caveat
    return np.choose(folds, [copy.probabilities[:, positive] for copy in copies]), ""


def _counted_rows(context: TrainingContext, positive: int) -> Mask:
    """Return the training rows among which the target's rate is measured."""
    labels = context.rows.truth
    is_positive: Mask = labels == positive
    match context.objective.metric.rpartition("_")[0]:
        case "selection_rate" | "four_fifths":
            return np.ones_like(is_positive)
        case "equal_opportunity":
            return np.isin(labels, context.model.target.favored)
        case "tpr" | "fnr":
            return is_positive
        case "fpr":
            return ~is_positive
    raise CannotApply("it evens out selection, true positive or false positive rates, and the target is none")


def thresholds(context: TrainingContext) -> Iterator[Remedy]:
    """Yield the original model with thresholds that close half, nine tenths and all of the gap."""
    model = context.model
    groups = context.groups
    if len(model.target.classes) != 2 or model.output == "label":
        raise CannotApply("it needs a model that gives scores for two classes")
    if model.adapter.native is None:
        raise CannotApply("it needs a model that can be saved with the thresholds; give a file or a Python object")
    positive = model.target.need_positive()
    counted = _counted_rows(context, positive)
    scores, caveat = _out_of_fold_scores(context, positive)
    attribute = next(attribute for attribute in context.data.attributes if attribute.name == context.objective.column)
    for strength, amount in ((0.5, "half"), (0.9, "nine tenths"), (1, "all")):
        by_group = equalise(scores, groups, counted, context.cut_off, strength)
        named = zip(attribute.groups[:_MAX_NAMED_GROUPS], by_group, strict=False)
        listed = ", ".join(f"{value_name(name)} {threshold:.3f}" for name, threshold in named)
        wrapped = context.with_thresholds(model.adapter.native, by_group.tolist(), context.grouping)
        yield Remedy(f"Group thresholds that close {amount} of the gap", wrapped, f"Thresholds: {listed}.{caveat}")
