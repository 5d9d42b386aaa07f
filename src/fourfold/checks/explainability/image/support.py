"""The number that is explained: how strongly a model supports a class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fourfold.data.images import Pixels
from fourfold.models.engine import MAX_CELLS, Engine
from fourfold.models.outputs import Predictions
from fourfold.stats.arrays import Floats, Ints

_TINY = 1e-30


@dataclass(frozen=True)
class Support:
    """A class's logit; or its log-odds, where the model gives probabilities or has only two classes.

    A probability barely moves once it is near 1, and of two logits one may be a constant.
    """

    engine: Engine
    floor: float = _TINY
    """What a probability of 0 counts as."""

    @classmethod
    def of(cls, engine: Engine, seen: Predictions) -> "Support":
        """A forest's votes and bare labels are often 0, which must not dwarf their other answers."""
        if seen.output == "logit" or engine.model.adapter.gradient or seen.scores.all():
            return cls(engine)
        return cls(engine, max(float(seen.scores[seen.scores > 0].min()) / 2, _TINY))

    @property
    def is_logit(self) -> bool:
        return self.engine.model.output == "logit" and len(self.engine.model.target.classes) > 2

    def batches(self, count: int, weight: int = 1) -> Iterator[Ints]:
        """Places from 0 to `count`, few enough at a time that their images fit in memory `weight` times over."""
        size = max(MAX_CELLS // (weight * self.engine.model.codec.width), 1)
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def values(self, images: Pixels, classes: Sequence[int]) -> Floats:
        """A row for each image, and a column for each of the classes."""
        answers = self.engine.ask(images)
        own = answers.scores[:, classes]
        if self.is_logit:
            return own
        # Summed, since 1 minus a probability near 1 has no digits left.
        rest = np.column_stack([np.delete(answers.scores, wanted, axis=1).sum(axis=1) for wanted in classes])
        if answers.output == "logit":
            return np.asarray(own - rest)
        return np.asarray(np.log(np.maximum(own, self.floor) / np.maximum(rest, self.floor)))

    def slopes(self, images: Pixels, wanted: int) -> Pixels:
        def weigh(logits: Floats, rows: slice) -> Floats:
            own = np.broadcast_to(np.arange(logits.shape[1]) == wanted, logits.shape)
            if self.is_logit:
                return own.astype(np.float64)
            rest = np.where(own, -np.inf, logits)
            shares = np.exp(rest - rest.max(axis=1, keepdims=True))
            return np.asarray(own - shares / shares.sum(axis=1, keepdims=True))

        return self.engine.slopes(images, weigh)[1]
