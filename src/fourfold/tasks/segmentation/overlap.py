"""Intersection over union (IoU): the pixels of a class in both masks, divided by those in either."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fourfold.stats.arrays import Ints

BACKGROUND = 0
IGNORED = -1


class Overlap(NamedTuple):
    """One image's pixel counts for each class that either mask holds. Any other class has no IoU."""

    classes: Ints
    intersection: Ints
    union: Ints
    true: Ints
    """The number of pixels of each class in the true mask."""

    @property
    def has_foreground(self) -> bool:
        """Whether the true mask holds any foreground."""
        return bool(self.true[self.classes != BACKGROUND].any())

    @property
    def iou(self) -> float:
        """The mean IoU of the foreground classes, or NaN if neither mask has any."""
        ious = (self.intersection / self.union)[self.classes != BACKGROUND]
        return float(ious.mean()) if len(ious) else math.nan


def overlap(truth: Any, prediction: Any) -> Overlap:
    """Return the overlap of a true and a predicted mask, leaving out the ignored pixels."""
    counted = truth != IGNORED
    truth = truth[counted]
    prediction = prediction[counted]
    size = max(int(truth.max(initial=0)), int(prediction.max(initial=0))) + 1
    true, predicted, intersection = (
        np.bincount(mask, minlength=size) for mask in (truth, prediction, truth[truth == prediction])
    )
    union = true + predicted - intersection
    classes = np.flatnonzero(union)
    return Overlap(classes, intersection[classes], union[classes], true[classes])


@dataclass(frozen=True)
class Legend:
    """What the values in masks stand for."""

    ignored: Sequence[int] = ()
    foreground: int | None = None
    """Where there are only two classes, the lowest value of a true mask that is not background."""

    def truth(self, mask: Any) -> Any:
        """Return a true mask as class numbers, with IGNORED where pixels do not count."""
        classes = mask if self.foreground is None else mask >= self.foreground
        return np.where(np.isin(mask, self.ignored), IGNORED, classes.astype(np.int32))

    def prediction(self, mask: Any) -> Any:
        """Return a predicted mask as class numbers. An ignored value is background, even where the model gives it."""
        if self.foreground is not None:
            return (mask != BACKGROUND).view(np.uint8)
        return np.where(np.isin(mask, self.ignored), BACKGROUND, mask) if self.ignored else mask
