"""How good an answer is: one number for each example, from 0 to 1."""

import numpy as np

from fourfold.core.job import Job
from fourfold.core.subject import Examples, Grader
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats

_TOLERANCE = 0.2
"""As a share of the predictions' spread: four times the budget on the inputs that the default policy gates."""


def grader(job: Job, tolerance: float | None) -> Grader:
    labelled = job.subject.data.roles.label is not None
    notes = [] if labelled else ["With no true outcomes, the model's own answer to each row counts as the right one."]
    if job.bench.model.output != "value":

        def same_class(examples: Examples, answers: Predictions) -> Floats:
            wanted = examples.truth if labelled else examples.answers.decisions
            return np.asarray(answers.decisions == wanted, np.float64)

        return Grader(same_class, "Accuracy" if labelled else "Answers unchanged", notes)

    allowed, words = tolerance_for(job, tolerance)

    def close_enough(examples: Examples, answers: Predictions) -> Floats:
        wanted = examples.targets if labelled else examples.answers.scores[:, 0]
        return np.asarray(np.abs(answers.scores[:, 0] - wanted) <= allowed, np.float64)

    notes.append(f"A prediction is right if it is off by no more than {words}.")
    return Grader(close_enough, "Predictions within the tolerance", notes)


def tolerance_for(job: Job, given: float | None) -> tuple[float, str]:
    """For a regression, how far a prediction may be off; and that in words."""
    if given is not None:
        return given, f"{given:g}"
    lowest, p1, p99, highest = np.percentile(job.bench.examples.answers.scores[:, 0], [0, 1, 99, 100])
    tolerance = float(f"{_TOLERANCE * (p99 - p1 or highest - lowest):.3g}")
    return tolerance, f"{tolerance:g}, a fifth of the predictions' spread ({job.check}.tolerance sets it)"
