"""Intersection over union: the pixels that are of a class in both masks, over those that are in either."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fourfold.stats.arrays import Ints

BACKGROUND, IGNORED = 0, -1


class Overlap(NamedTuple):
    """For one image, the classes that either mask holds. Any other has no IoU."""

    classes: Ints
    both: Ints
    either: Ints
    true: Ints

    @property
    def has_foreground(self) -> bool:
        """In the true mask."""
        return bool(self.true[self.classes != BACKGROUND].any())

    @property
    def iou(self) -> float:
        """The mean over the foreground classes; NaN where neither mask has any."""
        ious = (self.both / self.either)[self.classes != BACKGROUND]
        return float(ious.mean()) if len(ious) else math.nan


def overlap(truth: Any, answer: Any) -> Overlap:
    counted = truth != IGNORED
    truth, answer = truth[counted], answer[counted]
    size = max(int(truth.max(initial=0)), int(answer.max(initial=0))) + 1
    true, given, both = (np.bincount(own, minlength=size) for own in (truth, answer, truth[truth == answer]))
    classes = np.flatnonzero(either := true + given - both)
    return Overlap(classes, both[classes], either[classes], true[classes])


@dataclass(frozen=True)
class Legend:
    """What the values in masks stand for."""

    ignored: Sequence[int] = ()
    foreground: int | None = None
    """Where there are only two classes, the least value of a true mask that is not background."""

    def truth(self, mask: Any) -> Any:
        classes = mask if self.foreground is None else mask >= self.foreground
        return np.where(np.isin(mask, self.ignored), IGNORED, classes.astype(np.int32))

    def answer(self, mask: Any) -> Any:
        """An ignored value is no class, even where the model gives it."""
        if self.foreground is not None:
            return (mask != BACKGROUND).view(np.uint8)
        return np.where(np.isin(mask, self.ignored), BACKGROUND, mask) if self.ignored else mask
