"""How a classifier's, a regressor's and a segmenter's answers are graded when other pixel formats are tried."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from fourfold.core.subject import Examples
from fourfold.data.tally import UNKNOWN
from fourfold.inputs.image.pixels import Trial
from fourfold.inputs.image.space import ImageSpace
from fourfold.models.adapter import Adapter
from fourfold.models.engine import Engine
from fourfold.models.outputs import Predictions
from fourfold.record.pixels import PixelFormat
from fourfold.runner.prepare import Prepared
from fourfold.stats.arrays import Floats, Ints
from fourfold.stats.sampling import generator


def image_trial(prepared: Prepared, adapter_for: Callable[[PixelFormat], Adapter], names_classes: bool) -> Trial | None:
    """Return the trial of a classifier or a regressor, or None where the labels cannot tell formats apart."""
    bench = prepared.subject.bench
    if bench is None:
        return None
    examples = bench.examples[bench.examples.truth != UNKNOWN]
    amounts = bench.model.output == "value"
    if len(np.unique(examples.targets if amounts else examples.truth)) < 2:
        return None
    spread = float(examples.targets.std())

    def grade(own: Examples, answers: Predictions) -> Floats:
        if amounts:
            return np.asarray(1 - np.abs(answers.scores[:, 0] - own.targets) / spread)
        return np.asarray(answers.decisions == own.truth, np.float64)

    def retry(pixels: PixelFormat, rows: Ints) -> Floats:
        other = adapter_for(pixels)
        model = replace(bench.model, adapter=replace(bench.model.adapter, score=other.score, decide=other.decide))
        return grade(examples[rows], Engine(model).ask(examples.x[rows]))

    def words(quality: float) -> str:
        return f"a mean error of {(1 - quality) * spread:.3g}" if amounts else f"a balanced accuracy of {quality:.0%}"

    quality = grade(examples, examples.answers)
    space = bench.of(ImageSpace)
    trial = Trial(quality, examples.truth, retry, lambda row: space.image(examples.x[row]), words)
    if amounts:
        return replace(trial, chance=1 - float(np.abs(examples.targets - np.median(examples.targets)).mean()) / spread)
    relabelled = -np.inf if names_classes else _relabelled(examples, len(bench.model.target.classes))
    return replace(trial, chance=1 / len(np.unique(examples.truth)), relabelled=relabelled)


def _relabelled(examples: Examples, classes: int) -> float:
    """Return the balanced accuracy when each half of the images is read in the class order that suits the other."""
    truth = examples.truth
    decisions = examples.answers.decisions
    weights = 1 / np.bincount(truth)[truth]
    halves = np.array_split(generator(0, "relabelled").permutation(len(truth)), 2)
    right = 0.0
    for choosing, testing in (halves, halves[::-1]):
        recalls = np.zeros((classes, classes))
        np.add.at(recalls, (truth[choosing], decisions[choosing]), weights[choosing])
        order = linear_sum_assignment(recalls, maximize=True)[1]
        right += weights[testing] @ (order[truth[testing]] == decisions[testing])
    return float(right / weights.sum())


def mask_trial(prepared: Prepared, adapter_for: Callable[[PixelFormat], Adapter]) -> Trial | None:
    """Return the trial of a segmenter, or None where there are no true masks."""
    bench = prepared.subject.bench
    if bench is None or bench.grader is None or not prepared.subject.has_truth:
        return None
    examples = bench.examples
    grade = bench.grader.grade

    def retry(pixels: PixelFormat, rows: Ints) -> Floats:
        model = replace(bench.model, adapter=replace(bench.model.adapter, score=adapter_for(pixels).score))
        return grade(examples[rows], Engine(model).ask(examples.x[rows]))

    quality = grade(examples, examples.answers)
    return Trial(
        quality,
        np.zeros(len(examples), np.int64),
        retry,
        lambda row: examples.x[row].pixels(),
        "an IoU of {:.0%}".format,
    )
