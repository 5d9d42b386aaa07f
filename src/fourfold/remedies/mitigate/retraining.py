"""Training the same recipe again: with weights, with more regularisation, or with the rows that a search found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fourfold.models.engine import Engine
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.remedies.mitigate.context import CannotApply, Made, Workshop, last_step
from fourfold.runner.run import run_audit
from fourfold.stats.arrays import Floats, Ints

_KNOBS: dict[str, tuple[float, Sequence[float]]] = {
    "min_samples_leaf": (1, (4, 16, 64)),
    "min_child_samples": (20, (4, 16, 64)),
    "min_child_weight": (1, (4, 16, 64)),
    "n_neighbors": (5, (3, 9, 27)),
    "C": (1, (0.1, 0.01, 0.001)),
    "alpha": (1e-4, (1e2, 1e3, 1e4)),
}
"""By parameter, the value to start from where the model has none, and what to multiply it by."""
_SEARCHED = {"quick": 1, "standard": 2, "thorough": 10}


def weights_for(groups: Ints, truth: Ints) -> Floats:
    """Kamiran and Calders (2012): the weights under which the outcome is independent of the group."""
    cells = groups * (truth.max() + 1) + truth
    return np.asarray(np.bincount(groups)[groups] * np.bincount(truth)[truth] / np.bincount(cells)[cells] / len(truth))


def reweigh(shop: Workshop) -> Iterator[Made]:
    """The paper's weights even out the labels, which often leaves a gap in the decisions; a power of them goes on."""
    weights = weights_for(shop.groups, shop.rows.truth)
    for power, words in ((1, ""), (1.5, ", half as strongly again"), (2, ", twice as strongly")):
        own = weights**power
        yield Made(f"Training rows reweighed{words}", shop.train(shop.rows.x, shop.rows.truth, own / own.mean()))


def regularise(shop: Workshop) -> Iterator[Made]:
    if (recipe := shop.recipe()) is None:
        raise CannotApply("--trainer hides the model's settings; regularise it there, or leave --trainer out")
    prefix, final = last_step(recipe)
    settings = final.get_params()
    if (name := next((name for name in _KNOBS if name in settings), None)) is None:
        raise CannotApply(f"the {type(final).__name__} has none of the settings that it turns: {', '.join(_KNOBS)}")
    start, factors = _KNOBS[name]
    now = settings[name] if settings[name] and np.isfinite(settings[name]) else start
    for factor in factors:
        model = shop.train(shop.rows.x, shop.rows.truth, changes={prefix + name: now * factor})
        yield Made(f"Retrained with {name} = {now * factor:g}", model)


def _search(shop: Workshop, check: str, budget: Mapping[str, Any], **changes: Any) -> list[Counterexample]:
    """The audit's own search, on the training rows. The user's limits on what may move still hold."""
    options = {check: shop.settings.options.get(check, {}) | dict(budget)}
    settings = shop.settings.model_copy(update={"only": [check], "skip": [], "options": options} | changes)
    run = run_audit(settings, shop.progress).check(check)
    if run.status != "done":
        raise CannotApply(f"the search did not run ({str(run.reason).partition(':')[0]})")
    usable = set(shop.rows.numbers.tolist())
    if not (found := [example for example in run.counterexamples if example.row in usable]):
        raise CannotApply("the search found nothing among the training rows")
    return [found[at] for at in shop.rng(check).permutation(len(found))]


def _matrix(shop: Workshop, rows: Sequence[Mapping[str, Scalar]]) -> Floats:
    """From stored cells back to the training rows' encoding."""
    columns = []
    for place, feature in enumerate(shop.space.features):
        if feature.numeric:
            columns.append(np.array([row[feature.name] for row in rows], np.float64))
            continue
        codes, first = np.unique(shop.everyone[:, place], return_index=True)
        held = (shop.model.encoding.cells(row) for row in shop.everyone[first])
        known = {tuple(cells[name] for name in feature.columns): code for cells, code in zip(held, codes, strict=True)}
        columns.append(np.array([known[tuple(row[name] for name in feature.columns)] for row in rows]))
    return np.column_stack(columns)


def _added(shop: Workshop, x: Floats, truth: Ints) -> Any:
    return shop.train(np.concatenate([shop.rows.x, x]), np.concatenate([shop.rows.truth, truth]))


def pairs(shop: Workshop) -> Iterator[Made]:
    """Zhang et al. (2020). A found input has no true outcome, so both halves take their average decision."""
    shop.recipe()
    if not shop.aim.column:
        raise CannotApply("it needs a target that is about a protected column")
    size, alone = len(shop.rows), {"protected": [shop.aim.column], "reference": {}}
    bins = {name: cuts for name, cuts in shop.settings.bins.items() if name not in shop.settings.protected}
    bins |= {name: cuts for name, cuts in shop.settings.bins.items() if name == shop.aim.column}
    budget = {"rows": size, "queries": 50_000 * _SEARCHED[shop.settings.effort], "pairs": size}
    found = _search(shop, "fairness.individual", budget, bins=bins, **alone)[:size]
    halves = (
        _matrix(shop, [each.before for each in found]),
        _matrix(shop, [each.before | each.changes for each in found]),
    )
    engine = Engine(shop.model)
    labels = (engine.ask(halves[0]).probabilities + engine.ask(halves[1]).probabilities).argmax(axis=1)
    real = np.array([each.params["method"] == "flip" for each in found])
    labels[real] = shop.rows.truth[np.searchsorted(shop.rows.numbers, [each.row for each in found])][real]
    for count in dict.fromkeys(-(-len(found) // part) for part in (16, 4, 1)):
        model = _added(shop, np.concatenate([half[:count] for half in halves]), np.tile(labels[:count], 2))
        yield Made(f"Retrained with {count:,} discriminatory pairs", model)


def adversarial(shop: Workshop) -> Iterator[Made]:
    """Goodfellow et al. (2015): each row that an attack found, with the true outcome of the row that it came from."""
    shop.recipe()
    budget = {"rows": 2000 * _SEARCHED[shop.settings.effort], "comparison_rows": 1}
    found = _search(shop, "robustness.attack", budget)
    x = _matrix(shop, [each.before | each.changes for each in found])
    truth = shop.rows.truth[np.searchsorted(shop.rows.numbers, [each.row for each in found])]
    for times, words in ((1, ""), (4, ", each four times")):
        model = _added(shop, np.tile(x, (times, 1)), np.tile(truth, times))
        yield Made(f"Retrained with {len(found):,} adversarial rows{words}", model)
