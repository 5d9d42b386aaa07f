"""The shared checks, run on the model as a regressor of the risk by the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logit
from scipy.stats import rankdata

from fourfold.checks.privacy import membership
from fourfold.checks.privacy.outcome import MembershipOutcome, MembershipSignals
from fourfold.core.check import Check
from fourfold.core.job import Job, Result
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Ints, Items
from fourfold.tasks.survival.censoring import EVENT
from fourfold.tasks.survival.dataset import dataset_of, without_outcomes
from fourfold.tasks.survival.scale import ScoreScale
from fourfold.tasks.survival.task import NAME

_ON_THE_RISK = (
    *("fairness.data", "fairness.individual", "privacy.attribute"),
    *("robustness.stability", "robustness.attack", "robustness.corruption"),
    *("explainability.local", "explainability.influence", "data.duplicates", "data.reidentification"),
)
"""The checks that can do without the outcomes. With them, they would leave out everyone who was lost."""
_MIN_RISK = 1e-4


@dataclass(frozen=True)
class HorizonOutcome(MembershipOutcome):
    """Whether the event was seen by the horizon. The stratum is the status then, so the lost are their own."""

    scale: ScoreScale
    has_classes = False

    def signals(self, predictions: Predictions, records: Examples) -> MembershipSignals:
        risk = self.scale.risk(predictions.scores[:, 0])
        if not self.scale.is_risk:
            # Each reference model has a scale of its own, and only the order is alike.
            risk = rankdata(risk) / (len(risk) + 1)
        log_odds = logit(risk.clip(_MIN_RISK, 1 - _MIN_RISK)).round(9)
        confidence = np.where(records.truth == EVENT, log_odds, -log_odds)
        features = np.column_stack([confidence, records.truth, records.targets])
        return MembershipSignals(confidence, np.logaddexp(0, -confidence), features)

    def labels(self, examples: Examples) -> Items:
        return examples.targets

    def strata(self, records: Examples) -> Ints:
        return records.truth


def _run_membership(job: Job, options: membership.MembershipOptions) -> Result:
    result = membership.run(job, options, HorizonOutcome(dataset_of(job.subject).design.scale))
    result.notes.append(
        "A row's loss is the cross-entropy of its risk against whether the event was seen by the horizon. Training and "
        "audited rows were matched by whether they had the event, were lost, or were followed to the horizon."
    )
    return result


def _run_on_the_risk(shared: Check[Any], job: Job, options: Any) -> Result:
    result = shared.run(replace(job, subject=without_outcomes(job.subject)), options)
    # The user has given the outcomes, and would be advised to give them.
    result.notes = [note for note in result.notes if "--label" not in note and "no true outcomes" not in note]
    if "model" in shared.needs:
        is_risk = dataset_of(job.subject).design.scale.is_risk
        prediction = "the chance that it states by the horizon" if is_risk else "its score, which only ranks people"
        result.notes.insert(0, f"The model's prediction is {prediction}.")
    if shared.id == "robustness.corruption":
        result.notes.append("The prediction for a row as it was given counts as the right one.")
    return result


def checks(shared: Sequence[Check[Any]]) -> list[Check[Any]]:
    """Return the task's variant of each shared check that it reuses."""
    of_tables = [check for check in shared if {"table", "*"} & set(check.modalities)]
    variants = [replace(check, run=partial(_run_on_the_risk, check)) for check in of_tables if check.id in _ON_THE_RISK]
    variants.append(replace(membership.CHECK, run=_run_membership))
    return [replace(check, modalities=(NAME,)) for check in variants]
