"""The absolute error, as the measure by which two ways of feeding a regressor are compared."""

import numpy as np

from fourfold.core.reader import Yardstick
from fourfold.core.subject import Examples
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats


def error_yardstick(labelled: Examples) -> Yardstick | None:
    """Return the yardstick, or None where all the targets are equal. Quality is 1 less the error in deviations."""
    targets = labelled.targets
    if len(np.unique(targets)) < 2:
        return None
    deviation = float(targets.std())

    def grade(examples: Examples, predictions: Predictions) -> Floats:
        return np.asarray(1 - np.abs(predictions.scores[:, 0] - examples.targets) / deviation)

    def describe(quality: float) -> str:
        return f"a mean error of {(1 - quality) * deviation:.3g}"

    chance = 1 - float(np.abs(targets - np.median(targets)).mean()) / deviation
    return Yardstick(labelled, grade, labelled.truth, describe, chance=chance)
