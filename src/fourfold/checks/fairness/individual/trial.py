"""The individual-fairness trial that tables, texts and language models share (Galhotra et al. 2017).

The model is asked about an example and its counterfactuals, which differ from it only in the protected value. A pair
whose predictions differ is a flip. Each kind of input makes its own counterfactuals, and confirms its flips on the
model. This module compares the predictions, counts the discrimination rate and stores the counterexamples.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.record.audit import Counterexample
from fourfold.record.base import Scalar
from fourfold.record.basis import Measured, Share, Undefined
from fourfold.record.evidence import Evidence
from fourfold.record.finding import Finding
from fourfold.stats.arrays import Floats, Ints, Items, Mask

MIN_TO_CLEAR = 200
"""With no flip among so many examples, the rate is shown to be under 2%."""
UNSTEADY = "the model answers the same row differently from one call to the next, so a changed answer proves nothing"
Cells = dict[str, Scalar]


@dataclass(frozen=True)
class Flips:
    """Pairs of an example and a counterfactual whose predictions still differed when the model was asked again."""

    origins: Ints
    """For each pair, the index of the example that was tried, or that a search started from."""
    originals: Items
    counterfactuals: Items
    predictions: list[tuple[Predictions, Predictions]]
    """For each pair, the predictions for the original and for the counterfactual, as batches of one."""
    unconfirmed: int
    """The number of other pairs, which differed at first and not when the model was asked again."""

    def __len__(self) -> int:
        return len(self.origins)

    def mask(self, tried: int) -> Mask:
        """Return which of the `tried` examples have a flip."""
        return np.isin(np.arange(tried), self.origins)

    def is_unsteady(self, tried: int) -> bool:
        """Return whether the changed predictions are nearly all noise, and so many that no rate can be given."""
        return self.unconfirmed > max(10 * len(self), 0.05 * tried, 2)


@dataclass(frozen=True)
class CounterfactualTrial:
    """The trial of one protected attribute by one method, which records its findings and counterexamples."""

    job: Job
    result: Result
    attribute: str
    method: str
    tolerance: float | None = None
    """The change in a continuous prediction that counts as a flip. Replies in words have none."""

    @property
    def params(self) -> dict[str, Scalar]:
        params: dict[str, Scalar] = {"attribute": self.attribute, "method": self.method}
        if self.tolerance is not None and not self.job.bench.model.target.classes:
            params["tolerance"] = self.tolerance
        return params

    def record(
        self, metric: str, measured: Measured, n: int, params: dict[str, Scalar] | None = None, **about: Any
    ) -> Finding:
        """Record a finding under the trial's params and any further `params`."""
        return self.result.add(metric, measured, n, params=self.params | (params or {}), **about)

    def record_rate(self, flips: Flips, tried: int, **about: Any) -> Finding | None:
        """Record and return the discrimination rate. For an unsteady model, record it as undefined and return None.

        Flips that were not confirmed are undecided, and raise the rate's upper limit.
        """
        if flips.is_unsteady(tried):
            self.record("discrimination_rate", Undefined(f"{UNSTEADY}; fix its seed"), tried)
            return None
        rate = Share(hits=len(flips), total=tried, undecided=flips.unconfirmed)
        return self.record("discrimination_rate", rate, tried, **about)

    def store(
        self,
        row: int,
        before: Cells,
        changes: Cells,
        decisions: Iterable[str],
        params: dict[str, Scalar] | None = None,
    ) -> None:
        """Store a pair as a counterexample, with a decision for each side. `row` is 0 for a constructed example."""
        decision_before, decision_after = decisions
        self.result.counterexamples.append(
            Counterexample(
                row=row,
                before=before,
                changes=changes,
                decision_before=decision_before,
                decision_after=decision_after,
                params=self.params | (params or {}),
                constructed=not row,
            )
        )

    def decision(self, prediction: Predictions) -> str:
        """Return one prediction as a counterexample stores it: its class, or its value to the last digit."""
        classes = self.job.bench.model.target.classes
        return classes[prediction.decisions[0]] if classes else repr(prediction.scores[0, 0].item())

    def describe(self, prediction: Predictions) -> str:
        """Return one prediction as the report shows it: its class with the probability, or its rounded value."""
        if prediction.output == "value":
            return f"{prediction.scores[0, 0]:.6g}"
        decision = prediction.decisions[0]
        name = self.job.bench.model.target.name(decision)
        return name if prediction.output == "label" else f"{name} ({prediction.probabilities[0, decision]:.0%})"


def differ(first: Predictions, second: Predictions, tolerance: float) -> Mask:
    """Return which predictions differ in class, or in value by more than the tolerance. A batch of one is broadcast."""
    if first.output == "value":
        return np.abs(first.scores[:, 0] - second.scores[:, 0]) > tolerance
    return np.not_equal(first.decisions, second.decisions)


def tolerance_for(predictions: Predictions, given: float | None) -> float:
    """Return how far a continuous prediction may move without a flip: by default, a tenth of its standard deviation."""
    if given is not None or predictions.output != "value":
        return given or 0.0
    values = predictions.scores[:, 0]
    return float(f"{max(0.1 * values.std(), 1e-6 * np.abs(values).max()):.2g}")


def tolerance_note(tolerance: float) -> str:
    return f"A prediction counts as changed when it moves by more than {tolerance:g}."


def row_number(examples: Examples, origin: int, example: str | Floats) -> int:
    """Return the number of the row `origin` if it holds this very example, and 0 for one that was constructed.

    An example from a template has a negative origin.
    """
    if origin < 0:
        return 0
    if isinstance(example, str):
        is_unchanged = examples.x[origin] == example
    else:
        is_unchanged = np.array_equal(examples.x[origin], example, equal_nan=True)
    return int(examples.numbers[origin]) if is_unchanged else 0


def fold_evidence(evidence: Iterable[Evidence], attribute: str, in_view: bool) -> list[Evidence]:
    """Return an attribute's evidence, folded under its name unless it is to stay in view."""
    fold = None if in_view else f"More on {attribute}"
    return [piece.model_copy(update={"fold": fold}) for piece in evidence]
