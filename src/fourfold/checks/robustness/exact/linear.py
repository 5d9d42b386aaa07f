"""Certificates for a linear score: against each rival, the worst row is a corner of the box."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.outcome import Outcome
from fourfold.checks.robustness.exact.rule import bar
from fourfold.inputs.table.space import Box
from fourfold.models.engine import Engine
from fourfold.models.trees.forms import SINGLE, Linear
from fourfold.models.trees.read import Structure
from fourfold.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class LinearProver:
    engine: Engine
    structure: Structure
    linear: Linear

    def __call__(self, boxes: Sequence[Box], decisions: Ints) -> Iterator[Outcome]:
        structure, places, every = self.structure, self.structure.classes, np.arange(len(boxes))
        low, high = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
        lowest, highest, weights = structure.inputs(low), structure.inputs(high), self.linear.weights[:, places]
        belongs = structure.sources[:, None] == np.arange(low.shape[1])
        slack = self.linear.slack(np.maximum(np.abs(lowest), np.abs(highest)))
        if boxes[0].single.any():
            slack *= SINGLE / self.linear.precision
        bars = np.array([bar(structure, own, 0) for own in range(len(places))])[decisions]
        proven = np.ones(len(boxes), bool)
        found: dict[int, Floats] = {}
        for turn in range(1, len(places)):
            rivals = (decisions + turn) % len(places)
            slopes = ((highest - lowest) * (weights[:, rivals] - weights[:, decisions]).T) @ belongs
            corners = np.where(slopes > 0, high, np.where(slopes < 0, low, [box.origin for box in boxes]))
            scores = self.linear.scores(structure.inputs(corners))[:, places]
            leads = scores[every, rivals] - scores[every, decisions]
            close = np.flatnonzero(leads >= bars[:, 0] - slack)
            if len(close):
                changed = self.engine.ask(corners[close]).decisions != decisions[close]
                found |= {at: corners[at] for at in close[changed] if at not in found}
                # Rounding never reverses an order, so with one score a corner that ties and holds is still the worst.
                proven[close] &= (len(places) == 2) & (leads <= bars[:, 1] + slack)[close]
        for at in range(len(boxes)):
            yield Outcome(row=found[at]) if at in found else Outcome(bool(proven[at]))
