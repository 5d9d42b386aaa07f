"""Certificates for a linear model: against each other class, the worst row is a corner of the box."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.checks.robustness.exact.prover import ProofResult, flip_margin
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

    def __call__(self, boxes: Sequence[Box], decisions: Ints) -> Iterator[ProofResult]:
        from scipy.sparse import csr_array

        structure = self.structure
        n_classes = len(structure.classes)
        weights = self.linear.weights[:, structure.classes]
        origins = np.array([box.origin for box in boxes])
        low = np.array([box.low for box in boxes])
        high = np.array([box.high for box in boxes])
        low_inputs, high_inputs = structure.inputs(low), structure.inputs(high)
        inputs = len(structure.sources)
        feature_of_input = csr_array(
            (np.ones(inputs), structure.sources, np.arange(inputs + 1)), (inputs, low.shape[1])
        )
        slack = self.linear.slack(np.maximum(np.abs(low_inputs), np.abs(high_inputs)))
        if boxes[0].single.any():
            slack *= SINGLE / self.linear.precision
        possible, certain = np.array([flip_margin(structure, code, 0) for code in range(n_classes)])[decisions].T

        every_row = np.arange(len(boxes))
        proven = np.ones(len(boxes), bool)
        candidates: dict[int, Floats] = {}
        for offset in range(1, n_classes):
            others = (decisions + offset) % n_classes
            effects = ((high_inputs - low_inputs) * (weights[:, others] - weights[:, decisions]).T) @ feature_of_input
            corners = np.where(effects > 0, high, np.where(effects < 0, low, origins))
            scores = self.linear.scores(structure.inputs(corners))[:, structure.classes]
            margins = scores[every_row, others] - scores[every_row, decisions]
            may_flip = np.flatnonzero(margins >= possible - slack)
            if len(may_flip):
                flipped = self.engine.ask(corners[may_flip]).decisions != decisions[may_flip]
                candidates |= {row: corners[row] for row in may_flip[flipped] if row not in candidates}
                # Rounding never reverses an order, so with one score a corner that ties and holds is still the worst.
                proven[may_flip] &= (n_classes == 2) & (margins <= certain + slack)[may_flip]
        for row in range(len(boxes)):
            yield ProofResult(candidate=candidates[row]) if row in candidates else ProofResult(bool(proven[row]))
