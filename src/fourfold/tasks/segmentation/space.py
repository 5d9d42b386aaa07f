"""Images to be segmented, as the checks see them: each at its own size, with its true mask and its prompts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import Reference, as_floats, resized
from fourfold.errors import InputError
from fourfold.inputs.image.corruptions import image_corruptions
from fourfold.inputs.image.space import ImageSpace, picture
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats, Items, Mask, as_objects
from fourfold.tasks.segmentation.overlap import Legend, Overlap, overlap
from fourfold.tasks.segmentation.overlay import overlay
from fourfold.tasks.segmentation.segmenters import SegmenterInput
from fourfold.tasks.segmentation.segmenters.packed import CompressedMask

_COST_PER_VALUE = 20_000
"""How many multiply-adds count as one input value when the engine sizes a batch."""


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    """One image with its true mask and prompts. A corruption changes the pixels alone."""

    image: Reference
    shape: Shape
    truth: CompressedMask | None = None
    """What a prediction is graded against: the true mask, or the model's own on the clean image.

    Its values are the class numbers plus 1, so that 0 is ignored and 1 is the background.
    """
    prompts: Floats | None = None
    change: Callable[[Pixels], Pixels] | None = None
    """A corruption. It is applied when the pixels are wanted, so that a batch of corrupted photos is never held."""

    def pixels(self) -> Pixels:
        clean = as_floats(resized(self.image.read(), self.shape))
        return clean if self.change is None else self.change(clean)

    def graded_by(self, classes: Any) -> "Scene":
        """Return the scene with this mask of class numbers as its truth."""
        return replace(self, truth=CompressedMask.of(classes + 1))

    def classes(self) -> Any:
        if self.truth is None:
            raise LookupError("this scene has no mask to be graded by")
        return self.truth.unpack().astype(np.int32) - 1


@dataclass(frozen=True)
class MaskSpace:
    """The input space of a segmentation audit: its corruptions, its classes, and how a mask is graded and shown."""

    typical: Shape
    legend: Legend
    names: Mapping[int, str] = field(default_factory=dict)
    """The classes to report, by number."""
    clean: Sequence[Overlap] = ()
    """The overlap of the predicted and the true mask, for each row of the dataset."""
    has_truth: bool = True

    def image(self, scene: Scene) -> Pixels:
        return scene.pixels()

    def overlap(self, scene: Scene, predicted: CompressedMask) -> Overlap:
        return overlap(scene.classes(), self.legend.prediction(predicted.unpack()))

    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        if immutable:
            raise InputError("the option immutable names columns, and images have none; leave it out")
        return [_of_scenes(corruption) for corruption in image_corruptions(lambda pixels: pixels, min(self.typical))]

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        return ImageSpace(self.typical).sketch(as_objects(scene.image for scene in x))

    @property
    def key(self) -> str:
        """The sentence that explains an overlay's colours."""
        line = "the true one" if self.has_truth else "its mask on the clean image"
        return f"Colour is the model's mask, the white line is {line}, and any prompts are cyan."

    def show(self, scene: Scene, predicted: CompressedMask, label: str, detail: str) -> Picture:
        drawn = overlay(scene.pixels(), self.legend.prediction(predicted.unpack()), scene.classes(), scene.prompts)
        return picture(drawn, label, detail)


def _of_scenes(corruption: Corruption) -> Corruption:
    """Return a corruption of pixels as one of scenes, which is applied lazily with a seed for each."""

    def change(level: float, seed: int) -> Callable[[Pixels], Any]:
        return lambda pixels: corruption.apply(as_objects([pixels]), level, np.random.default_rng(seed))[0]

    def apply(x: Items, level: float, rng: np.random.Generator) -> Items:
        return as_objects(replace(scene, change=change(level, int(rng.integers(2**32)))) for scene in x)

    return replace(corruption, apply=apply)


@dataclass
class SceneCodec:
    """The codec that turns scenes into a segmenter's batch."""

    columns: list[str]
    largest: int
    """The number of pixels in the largest image."""
    cost: float | None = None

    @property
    def width(self) -> int:
        return max(3 * self.largest, int((self.cost or 0) / _COST_PER_VALUE))

    def decode(self, x: Items) -> list[SegmenterInput]:
        return [SegmenterInput(scene.pixels(), scene.prompts) for scene in x]

    def describe(self, batch: Any) -> str:
        height, width, _ = batch[0].pixels.shape
        prompts = "" if batch[0].prompts is None else " and a list of arrays of prompts"
        return (
            f"it was given RGB floats from 0 to 1 of a shape such as (n, {height}, {width}, 3){prompts}; "
            "if it takes one size only, set --image-size"
        )
