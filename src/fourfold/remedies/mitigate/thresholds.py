"""A threshold for each group (Hardt et al. 2016), without the paper's coin.

The paper mixes two thresholds at random to meet a rate exactly. An audit needs the same answer for the same row,
so each group takes the one threshold that comes nearest.
"""

from collections.abc import Iterator

import numpy as np

from fourfold.models.refit import CannotRefit, refit
from fourfold.record.finding import value_name
from fourfold.remedies.mitigate.context import CannotApply, Made, Workshop
from fourfold.remedies.mitigate.operating import cuts_for
from fourfold.stats.arrays import Floats, Ints, Mask

_MIN_ROWS, _FOLDS = 30, 3
_RATES = np.linspace(0, 1, 1001)


def equalise(scores: Floats, groups: Ints, counted: Mask, usual: float, level: float) -> Floats:
    """Return thresholds that move each group's rate among the `counted` rows `level` of the way to a common rate.

    The common rate is the one at which as many rows are flagged in all as at the `usual` threshold. Groups with too
    few rows keep that threshold, which is also the last of those returned.
    """
    large = np.flatnonzero(np.bincount(groups[counted]) >= _MIN_ROWS)
    if len(large) < 2:
        raise CannotApply(f"it needs two groups with at least {_MIN_ROWS} training rows that count for the target")
    tried = np.full((groups.max() + 2, len(_RATES)), usual)
    more_flagged = np.zeros(len(_RATES))
    for group in large:
        own = scores[(groups == group) & counted]
        tried[group] = cuts_for(own, level * _RATES + (1 - level) * (own >= usual).mean())
        members = np.sort(scores[groups == group])
        more_flagged += np.searchsorted(members, usual) - np.searchsorted(members, tried[group])
    return tried[:, np.abs(more_flagged).argmin()]


def _scores(shop: Workshop, positive: int) -> tuple[Floats, str]:
    """A model is surer of its own training rows than of others, so each is scored by a copy that never saw it."""
    rows, rng = shop.rows, shop.rng("folds")
    persons = shop.persons
    folds = rng.permutation(persons.max() + 1)[persons] % _FOLDS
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
    everyone, deserving = np.ones_like(positive), np.isin(shop.rows.truth, model.target.favored)
    among = {"selection_rate": everyone, "four_fifths": everyone, "equal_opportunity": deserving}
    counted = (among | {"tpr": positive, "fnr": positive, "fpr": ~positive}).get(rate)
    if counted is None:
        raise CannotApply("it evens out selection, true positive or false positive rates, and the target is none")
    scores, caveat = _scores(shop, place)
    names = next(attribute.groups for attribute in shop.data.attributes if attribute.name == shop.aim.column)
    for level, words in ((0.5, "half"), (0.9, "nine tenths"), (1, "all")):
        cuts = equalise(scores, groups, counted, shop.cut_off, level)
        said = ", ".join(f"{value_name(name)} {cut:.3f}" for name, cut in zip(names[:12], cuts, strict=False))
        made = shop.cut(model.adapter.native, cuts.tolist(), shop.grouping)
        yield Made(f"Group thresholds that close {words} of the gap", made, f"Thresholds: {said}.{caveat}")
