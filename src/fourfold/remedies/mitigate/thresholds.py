"""A threshold for each group (Hardt et al. 2016), without the paper's coin.

The paper mixes two thresholds at random to meet a rate exactly. An audit needs the same answer for the same row,
so each group takes the one threshold that comes nearest.
"""

from collections.abc import Iterator

import numpy as np

from fourfold.models.refit import CannotRefit, refit
from fourfold.record.finding import value_name
from fourfold.remedies.mitigate.workshop import CannotApply, Made, Workshop
from fourfold.stats.arrays import Floats, Ints, Mask

_FEWEST_ROWS, _FOLDS = 30, 3
_RATES = np.linspace(0, 1, 1001)


def cuts_for(scores: Floats, rates: Floats) -> Floats:
    """For each rate, the threshold that the nearest share of the scores reach. It lies between two of them."""
    values, counts = np.unique(scores, return_counts=True)
    cuts = np.concatenate([[0], (values[:-1] + values[1:]) / 2, [np.nextafter(values[-1], 2)]])[::-1]
    reached = np.concatenate([[0], counts[::-1].cumsum()]) / len(scores)
    return cuts[np.searchsorted((reached[:-1] + reached[1:]) / 2, rates)]


def equalise(scores: Floats, positive: Mask, groups: Ints, counted: Mask, usual: float, level: float) -> Floats:
    """Moves each group's rate among the `counted` rows `level` of the way to the most accurate common rate.

    Groups with too few rows keep the `usual` threshold, which is also the last of those returned.
    """
    cuts, right = np.full(groups.max() + 2, usual), np.zeros(len(_RATES))
    large = np.flatnonzero(np.bincount(groups[counted]) >= _FEWEST_ROWS)
    if len(large) < 2:
        raise CannotApply(f"it needs two groups with at least {_FEWEST_ROWS} training rows that count for the target")
    for group in large:
        own = groups == group
        tried = cuts_for(scores[own & counted], _RATES)
        yes, no = np.sort(scores[own & positive]), np.sort(scores[own & ~positive])
        right += np.searchsorted(no, tried) - np.searchsorted(yes, tried)
    common = _RATES[right.argmax()]
    for group in large:
        own = scores[(groups == group) & counted]
        cuts[group] = cuts_for(own, np.array([level * common + (1 - level) * (own >= usual).mean()]))[0]
    return cuts


def _scores(shop: Workshop, positive: int) -> tuple[Floats, str]:
    """A model is surer of its own training rows than of others, so each is scored by a copy that never saw it."""
    rows, rng = shop.rows, shop.rng("folds")
    folds = rng.permutation(len(rows)) % _FOLDS
    try:
        subsets = [np.flatnonzero(folds != fold) for fold in range(_FOLDS)]
        copies = refit(shop.model, rows.x, rows.truth, subsets, rows.x, rng)
    except CannotRefit:
        caveat = " They were set on the model's scores for its own training rows, so they may miss on others."
        return rows.answers.probabilities[:, positive], caveat
    return np.choose(folds, [copy.probabilities[:, positive] for copy in copies]), ""


def thresholds(shop: Workshop) -> Iterator[Made]:
    model, groups = shop.model, shop.groups
    if len(model.target.classes) != 2 or model.output == "label":
        raise CannotApply("it needs a model that gives scores for two classes")
    if model.adapter.native is None:
        raise CannotApply("it needs a model that can be saved with the thresholds; give a file or a Python object")
    place = model.target.need_positive()
    positive = shop.rows.truth == place
    rate = shop.aim.metric.rpartition("_")[0]
    everyone, deserving = np.ones_like(positive), shop.rows.truth == model.target.favorable
    among = {"selection_rate": everyone, "four_fifths": everyone, "equal_opportunity": deserving}
    counted = (among | {"tpr": positive, "fnr": positive, "fpr": ~positive}).get(rate)
    if counted is None:
        raise CannotApply("it evens out selection, true positive or false positive rates, and the target is none")
    scores, caveat = _scores(shop, place)
    names = next(attribute.groups for attribute in shop.data.attributes if attribute.name == shop.aim.column)
    for level, words in ((0.5, "half"), (0.9, "nine tenths"), (1, "all")):
        cuts = equalise(scores, positive, groups, counted, 0.5 if model.threshold is None else model.threshold, level)
        said = ", ".join(f"{value_name(name)} {cut:.3f}" for name, cut in zip(names[:12], cuts, strict=False))
        made = shop.cut(model.adapter.native, cuts.tolist(), shop.grouping)
        yield Made(f"Group thresholds that close {words} of the gap", made, f"Thresholds: {said}.{caveat}")
