"""From whatever a segmenter returns to class numbers at the image's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.errors import ModelError
from fourfold.tasks.segmentation.segmenters.packed import MAX_CLASSES

_SEMANTIC = "it must return class numbers or booleans (n, height, width), or a map of scores for each class"
_PROMPTED = "for each image it must return a mask (height, width), or one for each prompt (prompts, height, width)"
_CUTS = {"probability": 0.5, "logit": 0.0}
_NEARLY = 0.1
"""How far two proportions may differ, in logarithms, and be the same but for rounding."""


@dataclass
class MaskReader:
    """What the first answers show is kept, so that a black image is read as the others were."""

    output: str | None = None
    """What a lone map of floats holds: label, probability or logit."""
    channels_first: bool | None = None
    usually_first: bool = False
    """Channels come first unless the shape says otherwise beyond doubt."""
    classes: int | None = None
    """How many it knows. Class numbers alone do not tell."""

    def semantic(self, raw: Any, count: int, shape: Shape) -> list[Any]:
        array = _numbers(raw, _SEMANTIC)
        array = array[None] if count == 1 and array.ndim == 2 and 1 not in array.shape[:1] else array
        if array.ndim not in (3, 4) or len(array) != count or not array.size:
            raise ModelError(f"the model returned shape {array.shape} for {count:,} images; {_SEMANTIC}")
        if array.ndim == 4:
            array = array if self._first(array.shape[1:], shape) else np.moveaxis(array, 3, 1)
            if array.shape[1] > 1:
                self.classes = array.shape[1]
                return [_highest(scores, shape) for scores in array]
            array = array[:, 0]
        elif array.shape[1:] == shape[::-1] != shape:
            raise ModelError(f"the model returned masks {array.shape[1:]} for images {shape}; swap the last two axes")
        return self._lone(array, shape)

    def prompted(self, raw: Any, count: int, shape: Shape, union: bool) -> list[Any]:
        """Everything that any prompt found. Where a prompt has several masks, the best is the first."""
        if not hasattr(raw, "__len__") or len(raw) != count:
            raise ModelError(f"the model did not return an answer for each of {count:,} images; {_PROMPTED}")
        masks = []
        for own in (_numbers(each, _PROMPTED) for each in raw):
            if own.ndim not in (2, 3, 4) or not own.size:
                raise ModelError(f"the model returned shape {own.shape} for an image; {_PROMPTED}")
            maps = (own[:, 0] if own.ndim == 4 and not union else own).reshape(-1, *own.shape[-2:])
            masks.append(np.any(self._lone(maps, shape), axis=0))
        self.classes = 2
        return masks

    def _lone(self, maps: Any, shape: Shape) -> list[Any]:
        """One map an image: class numbers, or the score of the foreground."""
        if cut := self._score_kind(maps):
            self.classes = 2
            return [enlarged(scores, shape) > _CUTS[cut] for scores in maps]
        if maps.dtype == bool:
            self.classes = 2
        elif maps.min() < 0 or maps.max() >= MAX_CLASSES:
            raise ModelError(f"the model returned class numbers from {maps.min():g} to {maps.max():g}; count from 0")
        return [nearest(mask, shape) for mask in maps]

    def _score_kind(self, maps: Any) -> str | None:
        if maps.dtype.kind != "f":
            return None
        whole, low, high = bool((maps == np.rint(maps)).all()), maps.min(), maps.max()
        if self.output is None and not (whole and low >= 0):
            self.output = "probability" if low >= 0 and high <= 1 else "logit"
        if (self.output == "probability" and (low < -1e-4 or high > 1.0001)) or (self.output == "label" and not whole):
            raise ModelError(
                f"the model returned values from {low:g} to {high:g}, which are no {self.output} map; "
                "say what they are with --model-output"
            )
        return self.output if self.output in _CUTS else None

    def _first(self, answer: Sequence[int], shape: Shape) -> bool:
        if self.channels_first is not None:
            return self.channels_first
        sides = tuple(answer[1:]), tuple(answer[:2])
        first, last = (own == shape for own in sides)
        if first == last and self.usually_first:
            first, last = True, False
        elif not first and not last:
            # A smaller map has the image's proportions, or is the square that the model works on.
            first, last = (h == w or abs(math.log(h * shape[1] / (w * shape[0]))) < _NEARLY for h, w in sides)
        if first == last:
            raise ModelError(
                f"cannot tell which axis of the model's answer {tuple(answer)} to an image {shape} holds the classes; "
                "return class numbers (n, height, width)"
            )
        self.channels_first = first
        return first


def _numbers(raw: Any, wanted: str) -> Any:
    try:
        array = np.asarray(raw.detach().cpu() if hasattr(raw, "detach") else raw)
    except (ValueError, TypeError):
        raise ModelError(f"the model returned masks of different shapes; {wanted}") from None
    if array.dtype.kind not in "biuf":
        raise ModelError(f"the model returned a {type(raw).__name__} that holds no numbers; {wanted}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ModelError("the model returned NaN in a mask; make it answer every image, even a black one")
    return array


def _highest(scores: Any, shape: Shape) -> Any:
    """Class by class, since all the enlarged maps of a model with many classes would not fit in memory."""
    if scores.shape[1:] == shape:
        return scores.argmax(axis=0)
    best, mask = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.uint16)
    for number, own in enumerate(scores):
        own = enlarged(own, shape)
        mask[own > best] = number
        np.maximum(best, own, out=best)
    return mask


def enlarged(scores: Any, shape: Shape) -> Any:
    if scores.shape == shape:
        return scores
    from PIL import Image

    finite = np.clip(scores.astype(np.float32), -1e30, 1e30)
    return np.asarray(Image.fromarray(finite).resize(shape[::-1], Image.Resampling.BILINEAR))


def nearest(mask: Any, shape: Shape) -> Any:
    """Class numbers cannot be averaged."""
    if mask.shape[:2] == shape:
        return mask
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(shape, mask.shape, strict=False))
    return mask[rows[:, None], columns]
