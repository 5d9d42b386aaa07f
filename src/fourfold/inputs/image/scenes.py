"""Images that keep their own sizes, as those of a model that says where things are must."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from fourfold.core.corruption import Corruption
from fourfold.data.images import Pixels, Shape
from fourfold.data.images.decode import BadImage, Reference, as_floats, resized
from fourfold.data.images.table import ImageTable
from fourfold.errors import InputError
from fourfold.inputs.image.corruptions import image_corruptions
from fourfold.inputs.image.space import ImageSpace
from fourfold.models.vision.network import guess_cost
from fourfold.stats.arrays import Floats, Items, Mask, as_objects
from fourfold.stats.sampling import generator, sample_indices

T = TypeVar("T")
R = TypeVar("R")
_MAX_SAMPLED = 50
_COST_PER_VALUE = 20_000
"""How many multiply-adds count as one input value when the engine sizes a batch."""
_MAX_GUESSED_COST = 4e9
"""The most that a black box is taken to cost. A guess must not leave a cheap one too few images for a verdict."""


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    """One image at its own size. A task adds what is true of it, which no corruption changes."""

    image: Reference
    shape: Shape
    change: Callable[[Pixels], Pixels] | None = field(default=None, kw_only=True)
    """A corruption. It is applied when the pixels are wanted, so that a batch of corrupted photos is never held."""

    def pixels(self) -> Pixels:
        clean = as_floats(resized(self.image.read(), self.shape))
        return clean if self.change is None else self.change(clean)


@dataclass(frozen=True)
class SceneSpace:
    """The input space of scenes."""

    typical: Shape
    """The size of a middling image, which sets the levels of blur."""

    def image(self, scene: Scene) -> Pixels:
        return scene.pixels()

    def corruptions(self, immutable: Collection[str] = ()) -> Sequence[Corruption]:
        if immutable:
            raise InputError("the option immutable names columns, and images have none; leave it out")
        return [_of_scenes(corruption) for corruption in image_corruptions(lambda pixels: pixels, min(self.typical))]

    def sketch(self, x: Items) -> tuple[Floats, Mask]:
        return ImageSpace(self.typical).sketch(as_objects(scene.image for scene in x))


def _of_scenes(corruption: Corruption) -> Corruption:
    """Return a corruption of pixels as one of scenes, which is applied lazily with a seed for each."""

    def change(level: float, seed: int) -> Callable[[Pixels], Any]:
        return lambda pixels: corruption.apply(as_objects([pixels]), level, np.random.default_rng(seed))[0]

    def apply(x: Items, level: float, rng: np.random.Generator) -> Items:
        return as_objects(replace(scene, change=change(level, int(rng.integers(2**32)))) for scene in x)

    return replace(corruption, apply=apply)


def middling_shape(table: ImageTable) -> Shape | None:
    """Return the median size of some of the images, or None if none of those can be opened."""
    rows = sample_indices(table.source.height, _MAX_SAMPLED, generator(0, "images"))
    sizes = Counter[Shape]()
    for reference in table.references(rows):
        with suppress(BadImage):
            sizes[reference.size()] += 1
    return sorted(sizes.elements(), key=lambda size: (min(size), size))[sizes.total() // 2] if sizes else None


def batch_width(largest: int, cost: float | None) -> int:
    """Return a codec's `width` for images of up to `largest` pixels. A costly network may enlarge a small one."""
    return max(3 * largest, int((cost or 0) / _COST_PER_VALUE))


def black_box_cost(shape: Shape) -> float:
    return min(guess_cost(shape), _MAX_GUESSED_COST)


def map_by_shape(
    predict: Callable[[list[T]], Iterable[R]], inputs: Sequence[T], shapes: Iterable[tuple[int, ...]]
) -> list[R]:
    """Return a prediction for each input, from a function that is handed those of one shape at a time."""
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for index, shape in enumerate(shapes):
        by_shape.setdefault(shape, []).append(index)
    predictions: dict[int, R] = {}
    for indices in by_shape.values():
        predictions |= zip(indices, predict([inputs[index] for index in indices]), strict=True)
    return [predictions[index] for index in range(len(inputs))]
