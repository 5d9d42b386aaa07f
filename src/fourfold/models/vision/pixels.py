"""What a model shows of the pixels that it takes, and handing it those.

The conversion counts as part of the model, so checks and their budgets stay in pixels from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from fourfold.models.adapter import Adapter
from fourfold.models.tensors import Block, beside, is_tensor
from fourfold.record.pixels import PixelFormat

UNIT = PixelFormat()
BYTES = PixelFormat(white=255)
SYMMETRIC = PixelFormat(black=-1)
IMAGENET = PixelFormat(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CAFFE = PixelFormat(white=255, mean=(123.68, 116.779, 103.939), order="bgr")


@dataclass(frozen=True)
class PixelSpec:
    """The format that a model is fed in unless something says otherwise, and where that comes from."""

    default: PixelFormat = UNIT
    source: Literal["guess", "graph", "dtype", "processor", "contract"] = "guess"
    """Unless it is a guess: "graph" scales its own input, "dtype" takes bytes, "processor" has an image processor, and
    "contract" is a function, which is written for the pixels that the manual promises."""

    def inherit(self, audited: PixelFormat, same_kind: bool) -> PixelFormat:
        """Return the format for a model that stands in for one audited in that format, such as a retrained copy."""
        if self.source == "processor" or (self.source == "contract" and not same_kind):
            return self.default
        return self.default.in_order(audited.order) if self.source in ("graph", "dtype") else audited


def with_pixel_format(adapter: Adapter, pixels: PixelFormat) -> Adapter:
    """Return the adapter of a model that takes this format, as one that takes RGB from 0 to 1."""
    if pixels == UNIT:
        return adapter

    def reordered(block: Block) -> Block:
        return block.flip(-1) if pixels.order == "bgr" else block

    def convert(images: Block) -> Block:
        if not is_tensor(images):
            return pixels.apply(images)
        return reordered(images * beside(images, pixels.scale) + beside(images, pixels.offset))

    converted = replace(adapter.after(convert), notes=[*adapter.notes, f"It was given {pixels.describe()}."])
    if (model_gradient := adapter.gradient) is None:
        return converted

    def gradient(images: Block, weigh: Callable[[Any], Any], **options: bool) -> Block:
        by_input = model_gradient(convert(images), weigh, **options)
        if not is_tensor(by_input):
            return pixels.pull_back(by_input)
        return reordered(by_input) * beside(by_input, pixels.scale)

    return replace(converted, gradient=gradient)
