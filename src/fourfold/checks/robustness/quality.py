"""The quality of a classifier's or a regressor's predictions: 1 for each that is right, and 0 for the others."""

import numpy as np

from fourfold.checks.robustness.sample import has_labels, no_labels_note
from fourfold.core.job import Job
from fourfold.core.subject import Examples, Grader
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats

DEFAULT_TOLERANCE = 0.2
"""As a share of the predictions' spread: four times the budget on the inputs that the default policy gates."""


def default_grader(job: Job, tolerance: float | None) -> Grader:
    """Return the grader for a task that brings none of its own."""
    labelled = has_labels(job)
    notes = [] if labelled else [no_labels_note("row")]
    if job.bench.model.output != "value":

        def same_class(examples: Examples, predictions: Predictions) -> Floats:
            expected = examples.truth if labelled else examples.answers.decisions
            return np.asarray(predictions.decisions == expected, np.float64)

        return Grader(same_class, "Accuracy" if labelled else "Answers unchanged", notes)

    max_error, in_words = tolerance_for(job, tolerance)

    def within_tolerance(examples: Examples, predictions: Predictions) -> Floats:
        expected = examples.targets if labelled else examples.answers.scores[:, 0]
        return np.asarray(np.abs(predictions.scores[:, 0] - expected) <= max_error, np.float64)

    notes.append(f"A prediction is right if it is off by no more than {in_words}.")
    return Grader(within_tolerance, "Predictions within the tolerance", notes)


def tolerance_for(job: Job, given: float | None) -> tuple[float, str]:
    """Return how far a regressor's prediction may be off, as a number and in words."""
    if given is not None:
        return given, f"{given:g}"
    lowest, p1, p99, highest = np.percentile(job.bench.examples.answers.scores[:, 0], [0, 1, 99, 100])
    tolerance = float(f"{DEFAULT_TOLERANCE * (p99 - p1 or highest - lowest):.3g}")
    return tolerance, f"{tolerance:g}, a fifth of the predictions' spread ({job.check}.tolerance sets it)"
