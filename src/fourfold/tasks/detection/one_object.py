"""A detector seen as a classifier of one object, which it finds or does not. Attacks and replays take that view."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from fourfold.core.options import join, split
from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import as_floats
from fourfold.data.target import Target
from fourfold.errors import InputError
from fourfold.inputs.image.scenes import Scene
from fourfold.inputs.image.store import decode_image, encode_image
from fourfold.models.model import Model, call_model
from fourfold.models.outputs import Predictions
from fourfold.record.base import Scalar
from fourfold.stats.arrays import Floats, Items, as_objects
from fourfold.tasks.detection.boxes import Detections, RawDetections, iou
from fourfold.tasks.detection.conventions import Conventions
from fourfold.tasks.detection.space import BoxSpace
from fourfold.tasks.detection.task import BoxFormat

NOTHING = "(nothing)"
_BOX_CELLS = ("left", "top", "width", "height")
_LOWEST_MARGIN = -1.0
_OTHER_CLASSES = -100.0


@dataclass(frozen=True, eq=False)
class SoughtObject:
    """One true box, in its image as it is or as an attacker has altered it."""

    scene: Scene | None
    box: Floats
    category: int
    altered: Any = None
    """Pixels that stand in for the scene's: bytes, or floats where bytes would lose something."""

    @property
    def shape(self) -> Shape:
        return self.scene.shape if self.scene else self.altered.shape[:2]

    def pixels(self) -> Pixels:
        return self.scene.pixels() if self.altered is None and self.scene else as_floats(self.altered)

    def with_pixels(self, pixels: Pixels) -> "SoughtObject":
        """Return the object in this image. Values that are whole 255ths but for rounding are made exactly so."""
        whole = np.rint(pixels * 255)
        return replace(self, altered=whole.astype(np.uint8) if np.abs(whole - pixels * 255).max() < 1e-3 else pixels)

    def overlaps(self, detections: Detections) -> Floats:
        """Return the IoU of each of an image's detections with the object, or 0 for those of another class."""
        return np.asarray(iou(detections.boxes, self.box) * (detections.classes == self.category))


@dataclass(frozen=True, kw_only=True)
class ObjectModel(Model):
    """The classes are the categories and, last, nothing. An object gets its own category for as long as it is found."""

    space: BoxSpace

    @staticmethod
    def of(model: Model, space: BoxSpace) -> "ObjectModel":
        target = Target((*space.categories, NOTHING))
        return ObjectModel(model.adapter, model.codec, target, "logit", threshold=space.point.threshold, space=space)

    def answer(self, x: Items) -> Predictions:
        return self.predictions(x, as_objects(call_model(self.adapter, self.adapter.score, self.codec, x)))

    def predictions(self, x: Items, outputs: Items) -> Predictions:
        """Return what the detector's outputs stand for. The logit of an object's own class is its margin."""
        nothing = len(self.space.categories)
        categories = np.array([sought.category for sought in x])
        margins = np.array([self.margin(sought, output) for sought, output in zip(x, outputs, strict=True)])
        logits = np.full((len(x), nothing + 1), _OTHER_CLASSES)
        logits[:, nothing] = 0
        logits[np.arange(len(x)), categories] = margins
        return Predictions(np.where(margins >= 0, categories, nothing), logits, "logit", outputs)

    def detections(self, sought: SoughtObject, output: RawDetections) -> Detections:
        """Return every box of one image's output, whatever its class."""
        return self.space.conventions.convert(output, np.array([sought.shape[::-1]], np.float64))

    def margin(self, sought: SoughtObject, output: RawDetections) -> float:
        """Return how far the best box is from losing the object, by its score or its overlap. Under 0 it has."""
        detections = self.detections(sought, output)
        point = self.space.point
        overlaps = sought.overlaps(detections)
        by_score = (detections.scores - point.threshold) / max(abs(point.threshold), 1)
        margins = np.minimum(by_score, overlaps - min(point.iou, 1 - 1e-10))
        return float(margins[overlaps > 0].max(initial=_LOWEST_MARGIN))


def to_cells(sought: SoughtObject, space: BoxSpace) -> dict[str, Scalar]:
    """Return the object as a record stores it, with how the audited model wrote boxes of its category."""
    labels = [label for label, category in space.conventions.classes.items() if label and category == sought.category]
    return {
        "image": encode_image(sought.pixels()),
        **dict(zip(_BOX_CELLS, sought.box.tolist(), strict=True)),
        "category": space.categories[sought.category],
        "box_format": space.conventions.box_format,
        "labels": join(labels),
    }


def from_cells(stored: Sequence[Mapping[str, Any]], categories: Sequence[str]) -> tuple[Items, Conventions]:
    """Return the stored objects, and the audited model's conventions as far as they show."""
    damaged = InputError("the record is damaged at its counterexamples; run the audit again")
    try:
        sought = [
            SoughtObject(
                None,
                np.array([cells[name] for name in _BOX_CELLS], np.float64),
                categories.index(cells["category"]),
                decode_image(cells["image"]),
            )
            for cells in stored
        ]
        classes = {
            label: each.category for each, cells in zip(sought, stored, strict=True) for label in split(cells["labels"])
        }
        box_format = stored[0]["box_format"]
    except (KeyError, ValueError, TypeError, AttributeError):
        raise damaged from None
    if box_format not in get_args(BoxFormat) or any(each.altered.shape[2:] != (3,) for each in sought):
        raise damaged
    return as_objects(sought), Conventions(box_format, dict(classes.items()))
