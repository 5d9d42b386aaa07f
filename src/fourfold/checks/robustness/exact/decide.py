"""Deciding every row at every budget: proven robust, broken or undecided."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fourfold.checks.confirm import goals_for
from fourfold.checks.robustness.adversarial import AttackOutcome, confirm_candidates
from fourfold.checks.robustness.exact.cuts import find_cuts
from fourfold.checks.robustness.exact.ensemble import EnsembleProver
from fourfold.checks.robustness.exact.linear import LinearProver
from fourfold.checks.robustness.exact.prover import Prover
from fourfold.checks.robustness.exact.search import NodeBudget
from fourfold.checks.robustness.table.threat_model import TableThreatModel
from fourfold.core.subject import Bench, Examples
from fourfold.errors import listing
from fourfold.inputs.table.space import Box, TableSpace
from fourfold.models.engine import Engine, Search
from fourfold.models.formats.scikit import is_stock
from fourfold.models.pipeline import Monotonicity, UnreadableModel
from fourfold.models.trees.forms import Trees, dense
from fourfold.models.trees.read import Structure, read_structure
from fourfold.stats.arrays import Floats

MAX_COMPARED_ROWS = 1000
SPOT_CHECKS_PER_PROOF = 8
_SAMPLE_ROWS = 20
MONOTONICITY_POINTS = 64
"""How many values along each feature's range the pipeline is tried on."""


class UnorderedFeatures(UnreadableModel):
    """The model does not read some moving features as ordered numbers. Holding those still would be enough."""


def is_readable(bench: Bench, threat_model: TableThreatModel) -> bool:
    """Return whether the model is of a kind that gets certificates, without asking it anything."""
    model = bench.model
    if not model.target.has_classes or model.adapter.native is None:
        return False
    try:
        structure = read_structure(model, bench.examples.x[:_SAMPLE_ROWS])
    except UnreadableModel:
        return False
    is_unordered = structure.monotonicity[threat_model.spread[structure.sources] > 0] == Monotonicity.OTHER
    return is_stock(model.adapter.native) and not is_unordered.any()


def make_prover(
    engine: Engine, threat_model: TableThreatModel, examples: Examples, nodes: int, rng: Generator
) -> Prover:
    """Return a prover. Raise `UnreadableModel` if the model's structure cannot be read, or belies its scores.

    What was read is compared with the model on real rows, and on rows moved within the largest budget.
    """
    space = threat_model.space
    rows = examples.x[rng.permutation(len(examples))[:MAX_COMPARED_ROWS]]
    structure = read_structure(engine.model, rows)
    movable = threat_model.radii[-1] > 0
    domain = replace(
        threat_model.box(rows[0], -1),
        low=np.where(movable, space.lowest, rows[0]),
        high=np.where(movable, space.highest, rows[0]),
    )
    _require_defined(structure, space, domain)
    if names := [space.features[feature].name for feature in _unordered_features(structure, domain)]:
        raise UnorderedFeatures(f"the model reads {listing(names)} as categories, bins or curves rather than in order")

    compared = np.concatenate([rows, *(_random_rows(threat_model, row, -1, 1, rng) for row in rows)])
    structure.check_reproduces(compared, engine.ask(compared))
    if not is_stock(engine.model.adapter.native):
        raise UnreadableModel("the model predicts with code of its own, which may depart from its structure on any row")
    if isinstance(form := structure.form, Trees):
        cuts = find_cuts(structure, form, domain)
        return EnsembleProver(engine, structure, form, cuts, NodeBudget(nodes), int(rng.integers(2**32)))
    return LinearProver(engine, structure, form)


def _require_defined(structure: Structure, space: TableSpace, domain: Box) -> None:
    """Raise `UnreadableModel` if a step of the pipeline is undefined anywhere in the domain.

    A logarithm or a root is undefined only below some value, so the lowest row shows whether any row is.
    """
    for curve in structure.unpacked.curves:
        output = curve.output(domain.low[None])
        step_name = getattr(getattr(curve.step, "func", None), "__name__", type(curve.step).__name__)
        undefined = curve.sources[np.isnan(dense(output)[0]) & domain.free[curve.sources]]
        if names := [space.features[feature].name for feature in np.unique(undefined)]:
            raise UnorderedFeatures(f"the pipeline's {step_name} is undefined for some values of {listing(names)}")
        if step_name == "QuantileTransformer" and hasattr(output, "toarray"):
            raise UnreadableModel("the pipeline's QuantileTransformer leaves the zeros of a sparse matrix out of order")


def _unordered_features(structure: Structure, domain: Box) -> list[int]:
    """Return the movable features in which the estimator's inputs are not monotone."""
    form = structure.form
    sources = structure.sources
    low, high = (np.where(domain.free, edge, 0) for edge in (domain.low, domain.high))
    inputs = structure.inputs(domain.project(np.linspace(low, high, MONOTONICITY_POINTS)))
    # What the steps are known to do is also tried, which catches a library's own recoding of a column.
    unordered = (structure.monotonicity == Monotonicity.OTHER) | ~(inputs[1:] >= inputs[:-1]).all(axis=0)
    if isinstance(form, Trees):
        unordered &= np.isin(np.arange(len(unordered)), form.column[~form.leaf])
        unordered[form.column[form.categorical]] = True
    else:
        # A sum of two rising curves, weighted apart, may peak anywhere.
        varies = inputs[0] != inputs[-1]
        unordered |= (structure.monotonicity == Monotonicity.MONOTONE) & (np.bincount(sources, varies)[sources] > 1)
    return sorted(set(sources[unordered & domain.free[sources]].tolist()))


def decide(
    prover: Prover,
    engine: Engine,
    threat_model: TableThreatModel,
    examples: Examples,
    advance: Callable[[int], object],
) -> AttackOutcome:
    """Return the outcome, in which an example that is neither broken nor undecided is proven robust.

    A proof holds at every smaller budget and a counterexample at every larger one, so the budgets are bisected.
    """
    n_levels = len(threat_model.epsilons)
    goals = goals_for(examples.answers)
    outcome = AttackOutcome.empty(n_levels, len(examples))
    outcome.undecided[:] = True

    def box(index: int, level: int) -> Box:
        return threat_model.box(examples.x[index], level)

    for level in _bisection_order(0, n_levels):
        indices = np.flatnonzero(outcome.undecided[level]).tolist()
        advance(len(examples) - len(indices))
        if not indices:
            continue
        candidates = {}
        results = prover([box(index, level) for index in indices], examples.answers.decisions[indices])
        for index, result in zip(indices, results, strict=True):
            if result.proven:
                outcome.undecided[: level + 1, index] = False
            if result.candidate is not None:
                candidates[index] = result.candidate
            advance(1)
        outcome.add(confirm_candidates(engine, candidates, goals, box, range(level + 1)))
    return outcome


def spot_check_proofs(
    engine: Engine, threat_model: TableThreatModel, examples: Examples, outcome: AttackOutcome, rng: Generator
) -> None:
    """Raise `UnreadableModel` unless the model keeps its decision on some random rows of each proven box."""
    levels = range(len(threat_model.epsilons))
    n_proven_levels = np.sum([~outcome.undecided[level] & ~outcome.broken(level) for level in levels], axis=0)

    def holds(index: int) -> Search[bool]:
        rows = _random_rows(threat_model, examples.x[index], n_proven_levels[index] - 1, SPOT_CHECKS_PER_PROOF, rng)
        return bool(((yield rows).decisions == examples.answers.decisions[index]).all())

    if not all(end.result for end in engine.run(map(holds, np.flatnonzero(n_proven_levels).tolist()))):
        raise UnreadableModel("the model changed an answer that its structure says cannot change")


def _random_rows(threat_model: TableThreatModel, row: Floats, level: int, count: int, rng: Generator) -> Floats:
    """Return random valid rows within a budget of this one. A third of the moves go to the very edge."""
    radius = threat_model.radii[level]
    return threat_model.box(row, level).project(row + radius * rng.uniform(-1.5, 1.5, (count, len(radius))))


def _bisection_order(start: int, stop: int) -> Iterator[int]:
    if start < stop:
        middle = (start + stop) // 2
        yield middle
        yield from _bisection_order(start, middle)
        yield from _bisection_order(middle + 1, stop)
