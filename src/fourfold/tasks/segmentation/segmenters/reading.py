"""Turning whatever a segmenter returns into class numbers at the image's size."""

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
_THRESHOLDS = {"probability": 0.5, "logit": 0.0}
_ASPECT_TOLERANCE = 0.1
"""How far two proportions may differ, in logarithms, and be the same but for rounding."""


@dataclass
class MaskDecoder:
    """Reads predictions as masks. It keeps what the first ones show, so a black image is read as the others were."""

    output: str | None = None
    """What a lone map of floats holds: label, probability or logit."""
    channels_first: bool | None = None
    usually_first: bool = False
    """Whether to take channels to come first, unless the shape says otherwise beyond doubt."""
    classes: int | None = None
    """How many classes the model knows, once that shows. Class numbers alone do not tell."""

    def semantic(self, raw: Any, count: int, shape: Shape) -> list[Any]:
        """Return a mask of this shape for each of `count` images."""
        array = _as_numbers(raw, _SEMANTIC)
        if count == 1 and array.ndim == 2 and len(array) != 1:
            array = array[None]
        if array.ndim not in (3, 4) or len(array) != count or not array.size:
            raise ModelError(f"the model returned shape {array.shape} for {count:,} images; {_SEMANTIC}")
        if array.ndim == 4:
            if not self._has_channels_first(array.shape[1:], shape):
                array = np.moveaxis(array, 3, 1)
            if array.shape[1] > 1:
                self.classes = array.shape[1]
                return [_argmax(scores, shape) for scores in array]
            array = array[:, 0]
        elif array.shape[1:] == shape[::-1] != shape:
            raise ModelError(f"the model returned masks {array.shape[1:]} for images {shape}; swap the last two axes")
        return self._from_single_maps(array, shape)

    def prompted(self, raw: Any, count: int, shape: Shape, union: bool) -> list[Any]:
        """Return, for each image, all that any prompt found. Of a prompt's several masks, the first is the best."""
        if not hasattr(raw, "__len__") or len(raw) != count:
            raise ModelError(f"the model did not return an answer for each of {count:,} images; {_PROMPTED}")
        masks = []
        for prediction in raw:
            array = _as_numbers(prediction, _PROMPTED)
            if array.ndim not in (2, 3, 4) or not array.size:
                raise ModelError(f"the model returned shape {array.shape} for an image; {_PROMPTED}")
            maps = (array[:, 0] if array.ndim == 4 and not union else array).reshape(-1, *array.shape[-2:])
            masks.append(np.any(self._from_single_maps(maps, shape), axis=0))
        self.classes = 2
        return masks

    def _from_single_maps(self, maps: Any, shape: Shape) -> list[Any]:
        """Return the masks of one map for each image, which holds class numbers or the score of the foreground."""
        if kind := self._score_kind(maps):
            self.classes = 2
            return [enlarged(scores, shape) > _THRESHOLDS[kind] for scores in maps]
        if maps.dtype == bool:
            self.classes = 2
        elif maps.min() < 0 or maps.max() >= MAX_CLASSES:
            raise ModelError(f"the model returned class numbers from {maps.min():g} to {maps.max():g}; count from 0")
        return [nearest(mask, shape) for mask in maps]

    def _score_kind(self, maps: Any) -> str | None:
        """Return "probability" or "logit" for maps of scores, and None for maps of class numbers."""
        if maps.dtype.kind != "f":
            return None
        are_integers = bool((maps == np.rint(maps)).all())
        low, high = maps.min(), maps.max()
        if self.output is None and not (are_integers and low >= 0):
            self.output = "probability" if low >= 0 and high <= 1 else "logit"
        is_out_of_range = low < -1e-4 or high > 1.0001
        if (self.output == "probability" and is_out_of_range) or (self.output == "label" and not are_integers):
            raise ModelError(
                f"the model returned values from {low:g} to {high:g}, which are no {self.output} map; "
                "say what they are with --model-output"
            )
        return self.output if self.output in _THRESHOLDS else None

    def _has_channels_first(self, output_shape: Sequence[int], shape: Shape) -> bool:
        if self.channels_first is not None:
            return self.channels_first
        sizes = tuple(output_shape[1:]), tuple(output_shape[:2])
        first, last = (size == shape for size in sizes)
        if first == last and self.usually_first:
            first, last = True, False
        elif not first and not last:
            first, last = (_could_be_a_map(size, shape) for size in sizes)
        if first == last:
            raise ModelError(
                f"cannot tell which axis of the model's answer {tuple(output_shape)} to an image {shape} "
                "holds the classes; return class numbers (n, height, width)"
            )
        self.channels_first = first
        return first


def _could_be_a_map(size: Sequence[int], shape: Shape) -> bool:
    """Return whether the size has the image's proportions, or is the square that the model works on."""
    height, width = size
    return height == width or abs(math.log(height * shape[1] / (width * shape[0]))) < _ASPECT_TOLERANCE


def _as_numbers(raw: Any, requirement: str) -> Any:
    try:
        array = np.asarray(raw.detach().cpu() if hasattr(raw, "detach") else raw)
    except (ValueError, TypeError):
        raise ModelError(f"the model returned masks of different shapes; {requirement}") from None
    if array.dtype.kind not in "biuf":
        raise ModelError(f"the model returned a {type(raw).__name__} that holds no numbers; {requirement}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ModelError("the model returned NaN in a mask; make it answer every image, even a black one")
    return array


def _argmax(scores: Any, shape: Shape) -> Any:
    """Return the best class of each pixel. Maps are enlarged one by one, since all might not fit in memory."""
    if scores.shape[1:] == shape:
        return scores.argmax(axis=0)
    best = np.full(shape, -np.inf, np.float32)
    mask = np.zeros(shape, np.uint16)
    for number, class_scores in enumerate(scores):
        class_scores = enlarged(class_scores, shape)
        mask[class_scores > best] = number
        np.maximum(best, class_scores, out=best)
    return mask


def enlarged(scores: Any, shape: Shape) -> Any:
    """Return a map of scores at this shape, by bilinear interpolation."""
    if scores.shape == shape:
        return scores
    from PIL import Image

    finite = np.clip(scores.astype(np.float32), -1e30, 1e30)
    return np.asarray(Image.fromarray(finite).resize(shape[::-1], Image.Resampling.BILINEAR))


def nearest(mask: Any, shape: Shape) -> Any:
    """Return the mask at this shape, by nearest neighbours, since class numbers cannot be averaged."""
    if mask.shape[:2] == shape:
        return mask
    rows, columns = ((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(shape, mask.shape, strict=False))
    return mask[rows[:, None], columns]
