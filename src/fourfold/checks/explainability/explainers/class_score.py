"""The number that an image's explanation is about: the model's score for one class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.models.batch_limit import BatchLimit
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.models.tensors import Block, to_device
from fourfold.models.vision.feeding import feeder_of
from fourfold.stats.arrays import Floats, Ints, Items

_MIN_PROBABILITY = 1e-30
_GRADIENT_MEMORY_FACTOR = 3
"""A backward pass keeps every layer's output, so its batches are smaller."""


@dataclass(frozen=True)
class ClassScore:
    """A class's logit, or its log-odds where the model gives probabilities or has only two classes.

    A probability barely moves once it is near 1, and one of two logits may be a constant.
    """

    engine: Engine
    min_probability: float = _MIN_PROBABILITY
    """What a probability of 0 counts as."""

    @classmethod
    def of(cls, engine: Engine, predictions: Predictions) -> "ClassScore":
        """Return the score of a model that made these predictions.

        A forest's votes and bare labels are often 0, whose logarithm must not dwarf that of their other values.
        """
        if predictions.output == "logit" or engine.model.adapter.gradient or predictions.scores.all():
            return cls(engine)
        least_positive = float(predictions.scores[predictions.scores > 0].min())
        return cls(engine, max(least_positive / 2, _MIN_PROBABILITY))

    @property
    def is_logit(self) -> bool:
        return self.engine.model.output == "logit" and len(self.engine.model.target.classes) > 2

    def place(self, array: Items) -> Block:
        """Return the array on the model's GPU, if it has one."""
        feeder = feeder_of(self.engine.model)
        return to_device(array, feeder and feeder.device)

    def limit(self, with_gradients: bool = False) -> BatchLimit:
        """Return how many images fit in memory at a time."""
        model = self.engine.model
        if feeder_of(model) and (placement := model.adapter.placement):
            return placement.backward if with_gradients else placement.forward
        memory_factor = _GRADIENT_MEMORY_FACTOR if with_gradients else 1
        return BatchLimit(max(MAX_CELLS // (memory_factor * model.codec.width), 1))

    def batches(self, count: int) -> Iterator[Ints]:
        """Yield the indices below `count`, so few at a time that their images fit in memory."""
        size = self.limit().size
        for start in range(0, count, size):
            yield np.arange(start, min(start + size, count))

    def values(self, images: Block, classes: Sequence[int]) -> Floats:
        """Return the scores, with a row for each image and a column for each of the classes."""
        predictions = self.engine.ask(images)
        scores = predictions.scores[:, classes]
        if self.is_logit:
            return scores
        # The other classes are summed, since 1 minus a probability near 1 has no digits left.
        others = np.column_stack([np.delete(predictions.scores, target, axis=1).sum(axis=1) for target in classes])
        if predictions.output == "logit":
            return np.asarray(scores - others)
        odds = np.maximum(scores, self.min_probability) / np.maximum(others, self.min_probability)
        return np.asarray(np.log(odds))

    def gradients(self, images: Block, target: int) -> Block:
        """Return the gradient of the target class's score with respect to each image, in the images' own place."""

        def gradient_by_logit(logits: Floats, rows: slice) -> Floats:
            is_target = np.broadcast_to(np.arange(logits.shape[1]) == target, logits.shape)
            if self.is_logit:
                return is_target.astype(np.float64)
            other_logits = np.where(is_target, -np.inf, logits)
            exponentials = np.exp(other_logits - other_logits.max(axis=1, keepdims=True))
            return np.asarray(is_target - exponentials / exponentials.sum(axis=1, keepdims=True))

        return self.engine.image_gradients(images, gradient_by_logit)[1]
