"""Every row at every budget: proven, broken or undecided."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from fourfold.checks.confirm import confirm
from fourfold.checks.robustness.exact.cuts import find_cuts
from fourfold.checks.robustness.exact.ensemble import EnsembleProver
from fourfold.checks.robustness.exact.linear import LinearProver
from fourfold.checks.robustness.exact.outcome import Prover
from fourfold.checks.robustness.exact.search import Work
from fourfold.checks.robustness.sweep import AdversarialExample, Swept
from fourfold.core.subject import Examples
from fourfold.errors import listing
from fourfold.inputs.table.space import Box, TableSpace
from fourfold.models.engine import Engine
from fourfold.models.formats.scikit import is_stock
from fourfold.models.pipeline import Opaque, Shape
from fourfold.models.trees.forms import Trees, dense
from fourfold.models.trees.read import Structure, read_structure
from fourfold.stats.arrays import Floats

_COMPARED, _TRIES = 1000, 8
_STEPS = 64
"""How many values along each feature's range the pipeline is tried on."""


class Unordered(Opaque):
    """The model does not read some moving features as ordered numbers. Holding those still would be enough."""


def make_prover(
    engine: Engine, space: TableSpace, examples: Examples, reach: Floats, nodes: int, rng: Generator
) -> Prover:
    """Reads the model, and tries what was read on real rows and on rows moved within the largest `reach`."""
    tried = examples[rng.permutation(len(examples))[:_COMPARED]]
    structure = read_structure(engine.model, tried.x)
    moves, origin = reach > 0, tried.x[0]
    low, high = np.where(moves, space.lowest, origin), np.where(moves, space.highest, origin)
    span = replace(space.box(origin, reach), low=low, high=high)
    _need_defined(structure, space, span)
    if names := [space.features[at].name for at in _unordered(structure, span)]:
        raise Unordered(f"the model reads {listing(names)} as categories, bins or curves rather than in order")

    x = np.concatenate([tried.x, *(_wander(space, row, reach, 1, rng) for row in tried.x)])
    structure.compare(x, engine.ask(x))
    if not is_stock(engine.model.adapter.native):
        raise Opaque("the model predicts with code of its own, which may depart from its structure on any row")
    if isinstance(form := structure.form, Trees):
        cuts = find_cuts(structure, form, span)
        return EnsembleProver(engine, structure, form, cuts, Work(nodes), int(rng.integers(2**32)))
    return LinearProver(engine, structure, form)


def _need_defined(structure: Structure, space: TableSpace, span: Box) -> None:
    """A logarithm or a root is undefined only below some value, so the lowest row shows whether any row is."""
    for curve in structure.unpacked.curves:
        output = curve.output(span.low[None])
        name = getattr(getattr(curve.step, "func", None), "__name__", type(curve.step).__name__)
        undefined = curve.sources[np.isnan(dense(output)[0]) & span.free[curve.sources]]
        if names := [space.features[at].name for at in np.unique(undefined)]:
            raise Unordered(f"the pipeline's {name} is undefined for some values of {listing(names)}")
        if name == "QuantileTransformer" and hasattr(output, "toarray"):
            raise Opaque("the pipeline's QuantileTransformer leaves the zeros of a sparse matrix out of order")


def _unordered(structure: Structure, span: Box) -> list[int]:
    form, sources = structure.form, structure.sources
    low, high = (np.where(span.free, edge, 0) for edge in (span.low, span.high))
    inputs = structure.inputs(span.snap(np.linspace(low, high, _STEPS)))
    # What the steps are known to do is also tried, which catches a library's own recoding of a column.
    odd = (structure.shapes == Shape.OTHER) | ~(inputs[1:] >= inputs[:-1]).all(axis=0)
    if isinstance(form, Trees):
        odd &= np.isin(np.arange(len(odd)), form.column[~form.leaf])
        odd[form.column[form.categorical]] = True
    else:
        # A sum of two rising curves, weighted apart, may peak anywhere.
        varies = inputs[0] != inputs[-1]
        odd |= (structure.shapes == Shape.MONOTONE) & (np.bincount(sources, varies)[sources] > 1)
    return sorted(set(sources[odd & span.free[sources]].tolist()))


def decide(
    prover: Prover,
    engine: Engine,
    space: TableSpace,
    examples: Examples,
    reaches: Sequence[Floats],
    advance: Callable[[int], object],
) -> Swept:
    """A proof holds at every smaller budget and a break at every larger one, so the budgets are bisected."""
    swept, decisions = Swept(np.ones((len(reaches), len(examples)), bool)), examples.answers.decisions
    for level in _middle_first(0, len(reaches)):
        boxes = {
            at: space.box(examples.x[at], reaches[level]) for at in np.flatnonzero(swept.undecided[level]).tolist()
        }
        advance(len(examples) - len(boxes))
        if not boxes:
            continue
        found = {}
        for at, outcome in zip(boxes, prover(list(boxes.values()), decisions[list(boxes)]), strict=True):
            swept.undecided[: level + 1, at] &= not outcome.proven
            if outcome.row is not None:
                found[at] = outcome.row
            advance(1)
        for at, decision in confirm(engine, found, decisions, boxes).items():
            least = next(n for n, reach in enumerate(reaches) if space.box(examples.x[at], reach).holds(found[at]))
            swept.breaks[at] = AdversarialExample(least, found[at], decision)
            swept.undecided[least:, at] = False
    return swept


def try_proofs(
    engine: Engine, space: TableSpace, examples: Examples, reaches: Sequence[Floats], swept: Swept, rng: Generator
) -> None:
    """Proofs are not trusted blindly either: the model must agree on some random rows of each proven box."""
    levels = sum(~swept.undecided[level] & ~swept.broken(level) for level in range(len(reaches)))
    proven = np.flatnonzero(levels)
    rows = [_wander(space, examples.x[at], reaches[np.take(levels, at) - 1], _TRIES, rng) for at in proven]
    if rows and (engine.ask(np.concatenate(rows)).decisions != examples.answers.decisions[proven].repeat(_TRIES)).any():
        raise Opaque("the model changed an answer that its structure says cannot change")


def _wander(space: TableSpace, row: Floats, reach: Floats, count: int, rng: Generator) -> Floats:
    """Random valid rows. A third of the moves go to the very edge."""
    return space.box(row, reach).snap(row + reach * rng.uniform(-1.5, 1.5, (count, len(reach))))


def _middle_first(start: int, stop: int) -> Iterator[int]:
    if start < stop:
        yield (middle := (start + stop) // 2)
        yield from _middle_first(start, middle)
        yield from _middle_first(middle + 1, stop)
