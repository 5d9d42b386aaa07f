"""Images to be segmented, as the checks see them: each at its own size, with its true mask and its prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fourfold.inputs.image.scenes import Scene, SceneSpace, batch_width
from fourfold.inputs.image.space import picture
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats, Items
from fourfold.tasks.segmentation.overlap import Legend, Overlap, overlap
from fourfold.tasks.segmentation.overlay import overlay
from fourfold.tasks.segmentation.segmenters import SegmenterInput
from fourfold.tasks.segmentation.segmenters.packed import CompressedMask


@dataclass(frozen=True, slots=True, eq=False)
class MaskedScene(Scene):
    """One image with its true mask and prompts."""

    truth: CompressedMask | None = None
    """What a prediction is graded against: the true mask, or the model's own on the clean image.

    Its values are the class numbers plus 1, so that 0 is ignored and 1 is the background.
    """
    prompts: Floats | None = None

    def graded_by(self, classes: Any) -> "MaskedScene":
        """Return the scene with this mask of class numbers as its truth."""
        return replace(self, truth=CompressedMask.of(classes + 1))

    def classes(self) -> Any:
        if self.truth is None:
            raise LookupError("this scene has no mask to be graded by")
        return self.truth.unpack().astype(np.int32) - 1


@dataclass(frozen=True)
class MaskSpace(SceneSpace):
    """The input space of a segmentation audit: its corruptions, its classes, and how a mask is graded and shown."""

    legend: Legend
    names: Mapping[int, str] = field(default_factory=dict)
    """The classes to report, by number."""
    clean: Sequence[Overlap] = ()
    """The overlap of the predicted and the true mask, for each row of the dataset."""
    has_truth: bool = True

    def overlap(self, scene: MaskedScene, predicted: CompressedMask) -> Overlap:
        return overlap(scene.classes(), self.legend.prediction(predicted.unpack()))

    @property
    def key(self) -> str:
        """The sentence that explains an overlay's colours."""
        line = "the true one" if self.has_truth else "its mask on the clean image"
        return f"Colour is the model's mask, the white line is {line}, and any prompts are cyan."

    def show(self, scene: MaskedScene, predicted: CompressedMask, label: str, detail: str) -> Picture:
        drawn = overlay(scene.pixels(), self.legend.prediction(predicted.unpack()), scene.classes(), scene.prompts)
        return picture(drawn, label, detail)


@dataclass
class SceneCodec:
    """The codec that turns scenes into a segmenter's batch."""

    columns: list[str]
    largest: int
    """The number of pixels in the largest image."""
    cost: float | None = None

    @property
    def width(self) -> int:
        return batch_width(self.largest, self.cost)

    def decode(self, x: Items) -> list[SegmenterInput]:
        return [SegmenterInput(scene.pixels(), scene.prompts) for scene in x]

    def describe(self, batch: Any) -> str:
        height, width, _ = batch[0].pixels.shape
        prompts = "" if batch[0].prompts is None else " and a list of arrays of prompts"
        return (
            f"it was given RGB floats from 0 to 1 of a shape such as (n, {height}, {width}, 3){prompts}; "
            "if it takes one size only, set --image-size"
        )
