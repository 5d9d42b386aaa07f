"""Taking the protected column out of a model's sight, with the inputs that stand in for it, or repairing those."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from fourfold.checks.explainability import repair as feldman
from fourfold.mitigated import Repaired
from fourfold.remedies.mitigate.context import CannotApply, Made, Workshop
from fourfold.stats.arrays import Floats

_WEAKEST = 0.005
"""Adjusted mutual information below this is no proxy."""
_KNOTS, _MIN_ROWS = 200, 30


def ranked(shop: Workshop) -> list[int]:
    """The features that tell the groups apart, the most telling first."""
    groups, own = shop.groups, shop.protected_places
    telling = {
        place: adjusted_mutual_info_score(groups, feldman.group(shop.rows.x[:, place], feature.numeric))
        for place, feature in enumerate(shop.space.features)
        if place not in own
    }
    return sorted((place for place in telling if telling[place] >= _WEAKEST), key=lambda place: -telling[place])


def _without(shop: Workshop, x: Floats, places: Sequence[int], maps: dict[str, Any]) -> Repaired:
    """The pipeline still wants its columns. They are shuffled for training, which keeps their categories and spread,
    and held constant ever after."""
    fitted = shop.train(shop.shuffled(x, places), shop.rows.truth)
    return Repaired(fitted, shop.form(fitted), shop.constants(x, places), maps, shop.grouping if maps else None)


def _names(shop: Workshop, places: Sequence[int]) -> str:
    return ", ".join(shop.space.features[place].name for place in places)


def remove(shop: Workshop) -> Iterator[Made]:
    own = list(dict.fromkeys([*shop.protected_places, *shop.hidden]))
    proxies = [place for place in ranked(shop) if place not in own]
    # Where only the protected value itself is at fault, its proxies can stay.
    counts = (0,) if shop.aim.metric == "discrimination_rate" else (0, 1, 3)
    choices = dict.fromkeys((*own, *proxies[:count]) for count in counts)
    if not (usable := [places for places in choices if 0 < len(places) < len(shop.space.features)]):
        raise CannotApply("the model takes neither the protected column nor a proxy for it, or it takes nothing else")
    for places in usable:
        yield Made(f"Retrained without {_names(shop, places)}", _without(shop, shop.rows.x, places, {}))


def repair(shop: Workshop) -> Iterator[Made]:
    """Feldman et al. (2015), as a map for each group that can be applied to one new row at a time."""
    groups, x, features = shop.groups, shop.rows.x.copy(), shop.space.features
    if not (places := [place for place in ranked(shop) if features[place].numeric]):
        raise CannotApply("no numeric input tells the groups apart, and a category can only be repaired at random")
    maps: dict[str, Any] = {}
    for place in places:
        rows = np.flatnonzero(np.isfinite(x[:, place]))
        column, codes = x[rows, place], np.unique(groups[rows], return_inverse=True)[1]
        full = feldman.repair_numbers(column, feldman.ranking(column, shop.rng("ties")), codes, len(column))
        maps[features[place].name] = own = {"whole": features[place].whole, "by_group": list[Any]()}
        for group in np.flatnonzero(np.bincount(groups[rows]) >= _MIN_ROWS).tolist():
            members = groups[rows] == group
            before, ties = np.unique(column[members], return_inverse=True)
            after = np.bincount(ties, full[members]) / np.bincount(ties)
            knots = np.unique(np.linspace(0, len(before) - 1, _KNOTS).round().astype(np.int64))
            own["by_group"].append([group, before[knots], after[knots]])  # type: ignore[attr-defined]
            moved = np.interp(column[members], before[knots], after[knots])
            x[rows[members], place] = moved.round() if features[place].whole else moved
    yield Made(f"Retrained with {_names(shop, places)} repaired", _without(shop, x, shop.protected_places, maps))
