"""Certificates for a sum of trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.cuts import Cuts
from fourfold.checks.robustness.exact.leaves import gather
from fourfold.checks.robustness.exact.outcome import Outcome
from fourfold.checks.robustness.exact.reach import Reached, reach
from fourfold.checks.robustness.exact.rule import bar, voting_bar
from fourfold.checks.robustness.exact.search import Work, candidates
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
    work: Work
    seed: int

    def __call__(self, boxes: Sequence[Box], decisions: Ints) -> Iterator[Outcome]:
        cuts, inputs = self.cuts, self.structure.inputs(np.array([box.origin for box in boxes]))
        free = np.array([box.free[cuts.features] for box in boxes])
        start = cuts.cells(np.array([box.low for box in boxes])) * free
        stop = (cuts.cells(np.array([box.high for box in boxes])) + 1) * free
        searches = (
            self._decide(boxes[at], int(decisions[at]), reached, start[at], np.maximum(stop[at], 1))
            for at, reached in enumerate(reach(self.trees, cuts, inputs, start, stop))
        )
        for ended in self.engine.run(searches):
            yield ended.result or Outcome()

    def _decide(self, box: Box, own: int, reached: Reached | None, start: Ints, stop: Ints) -> Search[Outcome]:
        if reached is None:
            return Outcome()
        trees, places, rng = self.trees, self.structure.classes, np.random.default_rng(self.seed)
        tree, values = np.searchsorted(trees.roots, reached.nodes, side="right") - 1, trees.value[reached.nodes]
        leads = values[:, places] - values[:, [places[own]]]
        ahead = trees.offset[places] - trees.offset[places[own]]
        most = np.maximum.reduceat(leads, np.searchsorted(tree, np.arange(len(trees.roots)))).sum(axis=0) + ahead
        rounded, proven = bar(self.structure, own, trees.slack), True
        for rival in np.argsort(-most, kind="stable").tolist():
            if rival == own or most[rival] < rounded.maybe:
                continue
            votes = trees.link == "probability" and voting_bar(self.structure, len(trees.roots), own, rival, values)
            leaves = gather(tree, leads[:, rival], reached.low, reached.high, start, stop)
            search = candidates(leaves, (votes or rounded).less(ahead[rival]), rng, self.work)
            try:
                while True:
                    rows = self.cuts.rows(box, next(search))
                    changed = (yield rows).decisions != own
                    if changed.any():
                        return Outcome(row=rows[changed.argmax()])
            except StopIteration as end:
                proven &= end.value
        return Outcome(proven)
