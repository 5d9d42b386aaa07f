"""Images with their objects, as the checks that ask a model see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.core.subject import Examples
from fourfold.data.images import Pixels
from fourfold.inputs.image.scenes import Scene, SceneSpace, batch_width
from fourfold.models.outputs import Predictions
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats, Items, Mask
from fourfold.tasks.detection.boxes import Detections, Objects, RawDetections
from fourfold.tasks.detection.conventions import Conventions
from fourfold.tasks.detection.drawing import KEY, draw_boxes
from fourfold.tasks.detection.matching import OperatingPoint, f1_by_image, find_overlaps
from fourfold.tasks.graded import outputs_of

_MIN_LIKELIHOOD = 1e-3
_MIN_IOU = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class AnnotatedScene(Scene):
    """One image with its true boxes, whose index of the image is 0."""

    objects: Objects


@dataclass(frozen=True)
class BoxSpace(SceneSpace):
    """The input space of a detector's audit: its corruptions, and how its boxes are read, graded and shown."""

    categories: Sequence[str]
    conventions: Conventions
    point: OperatingPoint

    def detections(self, x: Sequence[Any] | Items, outputs: Sequence[RawDetections] | Items) -> Detections:
        """Return what the model gave for some scenes, which are numbered from 0."""
        sizes = np.array([scene.shape[::-1] for scene in x], np.float64)
        return self.conventions.read(RawDetections.join(list(outputs)), sizes)

    def grade(self, examples: Examples, predictions: Predictions) -> Floats:
        """Return each image's F1 score."""
        detections = self.detections(examples.x, outputs_of(predictions))
        objects = objects_in(examples.x)
        return f1_by_image(self.point.match(detections, objects), detections, objects, len(examples))

    def loss(self, examples: Examples, predictions: Predictions) -> Floats:
        """Return each image's negative log-likelihood, for each of its objects.

        An object's likelihood is the best score times IoU of a box of its class, and a false box's is 1 less its score.
        """
        detections = self.detections(examples.x, outputs_of(predictions))
        objects = objects_in(examples.x)
        is_false = self.point.match(detections, objects).is_false
        objects = objects[~objects.is_crowd]
        scores = self.as_probabilities(detections.scores)
        pairs = find_overlaps(detections, objects, _MIN_IOU)
        likelihoods = np.full(len(objects), _MIN_LIKELIHOOD)
        np.maximum.at(likelihoods, pairs.object, scores[pairs.detection] * pairs.iou)
        of_objects = np.bincount(objects.image, -np.log(likelihoods), len(examples))
        of_false_boxes = -np.log(np.maximum(1 - scores, _MIN_LIKELIHOOD)) * is_false
        total = of_objects + np.bincount(detections.image, of_false_boxes, len(examples))
        return np.asarray(total / np.maximum(np.bincount(objects.image, minlength=len(examples)), 1))

    def as_probabilities(self, scores: Floats) -> Floats:
        """Return scores from 0 to 1. Those on another scale, such as percent, are a half at the threshold."""
        threshold = self.point.threshold
        if 0 < threshold <= 1:
            return scores.clip(0, 1)
        return np.asarray(0.5 + np.arctan((scores - threshold) / max(abs(threshold), 1)) / np.pi)

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        """Return the image's sketch with the number and the size of its objects, on which its loss depends too."""
        table, is_category = super().sketch(x)
        of_objects = [
            (len(scene.objects), np.log1p(scene.objects.areas).sum() / max(len(scene.objects), 1)) for scene in x
        ]
        return np.column_stack([table, of_objects]), np.append(is_category, [False, False])

    def draw(self, scene: AnnotatedScene, output: RawDetections, label: str, pixels: Pixels | None = None) -> Picture:
        pixels = scene.pixels() if pixels is None else pixels
        return draw_boxes(pixels, self.detections([scene], [output]), scene.objects, self.point, label)

    @property
    def key(self) -> str:
        return KEY

    def show(self, scene: AnnotatedScene, output: RawDetections, label: str, detail: str) -> Picture:
        """Return one image with its boxes, for the explorer of rows. The picture has a detail of its own."""
        return self.draw(scene, output, label)


def objects_in(scenes: Items) -> Objects:
    """Return the objects of some scenes, which are numbered from 0."""
    return Objects.join([scene.objects for scene in scenes])


def of_one_image(boxes: Any) -> Any:
    """Return the boxes of one image, with that image's index as 0."""
    return replace(boxes, image=np.zeros(len(boxes), np.int64))


@dataclass
class PixelsCodec:
    """The codec that turns anything which has `pixels()` into a detector's batch: a list of images of any sizes."""

    columns: list[str]
    largest: int
    """The number of pixels in the largest image."""
    cost: float | None = None

    @property
    def width(self) -> int:
        return batch_width(self.largest, self.cost)

    def decode(self, x: Items) -> list[Pixels]:
        return [item.pixels() for item in x]

    def describe(self, batch: Any) -> str:
        height, width, _ = batch[0].shape
        return (
            f"it was given RGB floats from 0 to 1 of a shape such as (n, {height}, {width}, 3); "
            "if it takes one size only, set --image-size"
        )
