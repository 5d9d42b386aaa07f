"""Certificates for a sum of trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.cuts import Cuts
from fourfold.checks.robustness.exact.leaves import gather_leaves
from fourfold.checks.robustness.exact.prover import ProofResult, flip_margin, voting_flip_margin
from fourfold.checks.robustness.exact.reach import ReachableLeaves, reachable_leaves
from fourfold.checks.robustness.exact.search import NodeBudget, search_cells
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Engine, Search
from fourfold.models.trees.forms import Trees
from fourfold.models.trees.read import Structure
from fourfold.stats.arrays import Ints


@dataclass(frozen=True)
class EnsembleProver:
    engine: Engine
    structure: Structure
    trees: Trees
    cuts: Cuts
    budget: NodeBudget
    seed: int

    def __call__(self, boxes: Sequence[Box], decisions: Ints) -> Iterator[ProofResult]:
        cuts = self.cuts
        inputs = self.structure.inputs(np.array([box.origin for box in boxes]))
        free = np.array([box.free[cuts.features] for box in boxes])
        start = cuts.cells(np.array([box.low for box in boxes])) * free
        stop = (cuts.cells(np.array([box.high for box in boxes])) + 1) * free
        searches = (
            self._prove(boxes[row], int(decisions[row]), reachable, start[row], np.maximum(stop[row], 1))
            for row, reachable in enumerate(reachable_leaves(self.trees, cuts, inputs, start, stop))
        )
        for ended in self.engine.run(searches):
            yield ended.result or ProofResult()

    def _prove(
        self, box: Box, decision: int, reachable: ReachableLeaves | None, start: Ints, stop: Ints
    ) -> Search[ProofResult]:
        """Search the box's cells against each other class in turn, from the one with the highest bound."""
        if reachable is None:
            return ProofResult()
        trees = self.trees
        n_trees = len(trees.roots)
        columns = self.structure.classes
        rng = np.random.default_rng(self.seed)
        tree_of_leaf = np.searchsorted(trees.roots, reachable.nodes, side="right") - 1
        values = trees.value[reachable.nodes]
        leaf_margins = values[:, columns] - values[:, [columns[decision]]]
        offsets = trees.offset[columns] - trees.offset[columns[decision]]
        first_leaves = np.searchsorted(tree_of_leaf, np.arange(n_trees))
        upper_bounds = np.maximum.reduceat(leaf_margins, first_leaves).sum(axis=0) + offsets
        rounded = flip_margin(self.structure, decision, trees.slack)
        proven = True
        for other in np.argsort(-upper_bounds, kind="stable").tolist():
            if other == decision or upper_bounds[other] < rounded.possible:
                continue
            exact = None
            if trees.link == "probability":
                exact = voting_flip_margin(self.structure, n_trees, decision, other, values)
            leaves = gather_leaves(tree_of_leaf, leaf_margins[:, other], reachable.low, reachable.high, start, stop)
            search = search_cells(leaves, (exact or rounded).minus(offsets[other]), rng, self.budget)
            try:
                while True:
                    rows = self.cuts.rows(box, next(search))
                    flipped = (yield rows).decisions != decision
                    if flipped.any():
                        return ProofResult(candidate=rows[flipped.argmax()])
            except StopIteration as end:
                proven &= end.value
        return ProofResult(proven)
