"""Retraining the same model: with sample weights, with more regularisation, or with the rows that a search found."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fourfold.models.engine import Engine
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.remedies.mitigate.context import CannotApply, Remedy, TrainingContext, final_estimator
from fourfold.runner.run import run_audit
from fourfold.stats.arrays import Floats, Ints

_REGULARISERS: dict[str, tuple[float, Sequence[float]]] = {
    "min_samples_leaf": (1, (4, 16, 64)),
    "min_child_samples": (20, (4, 16, 64)),
    "min_child_weight": (1, (4, 16, 64)),
    "n_neighbors": (5, (3, 9, 27)),
    "C": (1, (0.1, 0.01, 0.001)),
    "alpha": (1e-4, (1e2, 1e3, 1e4)),
}
"""By hyperparameter, the value to start from where the model has none, and the factors to multiply it by."""
_SEARCH_MULTIPLES = {"quick": 1, "standard": 2, "thorough": 10, "exhaustive": 10}


def reweighing_weights(memberships: sparse.csr_array, labels: Ints) -> Floats:
    """Return the weights under which the label is independent of the group (Kamiran and Calders 2012).

    A row whose group is uncertain gets the mean of its groups' weights, by its probabilities, and one with none gets 1.
    """
    cells = memberships.T @ np.eye(labels.max() + 1)[labels]
    expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
    by_cell = np.divide(expected, cells, out=np.ones_like(cells), where=cells > 0)
    weights = (memberships @ by_cell)[np.arange(len(labels)), labels]
    return np.where(weights > 0, weights, 1.0)


def reweigh(context: TrainingContext) -> Iterator[Remedy]:
    """Yield models trained with powers of the reweighing weights.

    The paper's weights even out the labels, which often leaves a gap in the decisions. A higher power narrows it.
    """
    weights = reweighing_weights(context.memberships, context.rows.truth)
    for power, suffix in ((1, ""), (1.5, ", half as strongly again"), (2, ", twice as strongly")):
        powered = weights**power
        model = context.train(context.rows.x, context.rows.truth, powered / powered.mean())
        yield Remedy(f"Training rows reweighed{suffix}", model)


def regularise(context: TrainingContext) -> Iterator[Remedy]:
    """Yield models whose final estimator is regularised ever more strongly."""
    unfitted = context.unfitted_model()
    if unfitted is None:
        raise CannotApply("--trainer hides the model's settings; regularise it there, or leave --trainer out")
    prefix, estimator = final_estimator(unfitted)
    params = estimator.get_params()
    name = next((name for name in _REGULARISERS if name in params), None)
    if name is None:
        known = ", ".join(_REGULARISERS)
        raise CannotApply(f"the {type(estimator).__name__} has none of the settings that it turns: {known}")
    default, factors = _REGULARISERS[name]
    current = params[name] if params[name] and np.isfinite(params[name]) else default
    for factor in factors:
        model = context.train(context.rows.x, context.rows.truth, hyperparameters={prefix + name: current * factor})
        yield Remedy(f"Retrained with {name} = {current * factor:g}", model)


def pairs(context: TrainingContext) -> Iterator[Remedy]:
    """Yield models trained with discriminatory pairs added to their rows (Zhang et al. 2020).

    An input that a search constructed has no label, so both halves of its pair take the class of their mean score.
    """
    context.unfitted_model()  # Fails before the search if the model cannot be trained.
    column = context.objective.column
    if not column:
        raise CannotApply("it needs a target that is about a protected column")
    settings = context.settings
    size = len(context.rows)
    bins = {name: edges for name, edges in settings.bins.items() if name == column or name not in settings.protected}
    budget = {"rows": size, "queries": 50_000 * _SEARCH_MULTIPLES[settings.effort], "pairs": size}
    examples = _search(context, "fairness.individual", budget, bins=bins, protected=[column], reference={})[:size]
    originals = _encode(context, [example.before for example in examples])
    counterfactuals = _encode(context, [example.before | example.changes for example in examples])
    engine = Engine(context.model)
    labels = (engine.ask(originals).probabilities + engine.ask(counterfactuals).probabilities).argmax(axis=1)
    is_real_row = np.array([example.params["method"] == "flip" for example in examples])
    labels[is_real_row] = _source_labels(context, examples)[is_real_row]
    for count in dict.fromkeys(math.ceil(len(examples) / divisor) for divisor in (16, 4, 1)):
        x = np.concatenate([originals[:count], counterfactuals[:count]])
        model = _train_augmented(context, x, np.tile(labels[:count], 2))
        yield Remedy(f"Retrained with {count:,} discriminatory pairs", model)


def adversarial(context: TrainingContext) -> Iterator[Remedy]:
    """Yield models after adversarial training (Goodfellow et al. 2015). Each example keeps the label of its source."""
    context.unfitted_model()  # Fails before the search if the model cannot be trained.
    budget = {"rows": 2000 * _SEARCH_MULTIPLES[context.settings.effort], "comparison_rows": 1}
    examples = _search(context, "robustness.attack", budget)
    x = _encode(context, [example.before | example.changes for example in examples])
    labels = _source_labels(context, examples)
    for repeats, suffix in ((1, ""), (4, ", each four times")):
        model = _train_augmented(context, np.tile(x, (repeats, 1)), np.tile(labels, repeats))
        yield Remedy(f"Retrained with {len(examples):,} adversarial rows{suffix}", model)


def _search(context: TrainingContext, check: str, budget: Mapping[str, Any], **changes: Any) -> list[Counterexample]:
    """Return, shuffled, a check's counterexamples from the training rows. The user's limits on what may move hold."""
    options = {check: context.settings.options.get(check, {}) | dict(budget)}
    settings = context.settings.model_copy(update={"only": [check], "skip": [], "options": options} | changes)
    run = run_audit(settings, context.progress).check(check)
    if run.status != "done":
        raise CannotApply(f"the search did not run ({str(run.reason).partition(':')[0]})")
    labelled_rows = set(context.rows.numbers.tolist())
    examples = [example for example in run.counterexamples if example.row in labelled_rows]
    if not examples:
        raise CannotApply("the search found nothing among the training rows")
    return [examples[index] for index in context.rng(check).permutation(len(examples))]


def _source_labels(context: TrainingContext, examples: Sequence[Counterexample]) -> Ints:
    """Return the label of the training row that each counterexample came from."""
    return context.rows.truth[np.searchsorted(context.rows.numbers, [example.row for example in examples])]


def _encode(context: TrainingContext, rows: Sequence[Mapping[str, Scalar]]) -> Floats:
    """Return stored rows of cells as a matrix in the training rows' encoding."""
    columns = []
    for index, feature in enumerate(context.space.features):
        if feature.numeric:
            columns.append(np.array([row[feature.name] for row in rows], np.float64))
            continue
        codes, first_rows = np.unique(context.all_inputs[:, index], return_index=True)
        code_of = {}
        for code, encoded in zip(codes, context.all_inputs[first_rows], strict=True):
            cells = context.model.encoding.cells(encoded)
            code_of[tuple(cells[name] for name in feature.columns)] = code
        columns.append(np.array([code_of[tuple(row[name] for name in feature.columns)] for row in rows]))
    return np.column_stack(columns)


def _train_augmented(context: TrainingContext, x: Floats, labels: Ints) -> Any:
    return context.train(np.concatenate([context.rows.x, x]), np.concatenate([context.rows.truth, labels]))
