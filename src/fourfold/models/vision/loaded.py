"""A model of images between loading and use: it waits to learn the images' size, and then their pixel format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.vision.network import GREY_NOTE, LUMA, Network, place, with_bearable_precision, with_fastest_layout
from fourfold.models.vision.pixels import PixelSpec, with_pixel_format
from fourfold.record.pixels import PixelFormat


@dataclass(frozen=True)
class SizedImageModel:
    """A model that knows the images' size."""

    adapter: Adapter
    """It takes a batch in the model's own pixel format, with the channels last."""
    spec: PixelSpec
    sibling: Callable[[Any], "SizedImageModel"] | None = None
    """Adapts what a trainer returns, to the same size."""

    def taking(self, pixels: PixelFormat) -> Adapter:
        """Return an adapter that takes RGB from 0 to 1, and hands the model this format."""
        adapter = with_pixel_format(self.adapter, pixels)
        if (sibling := self.sibling) is None:
            return adapter

        def adapt_sibling(model: Any) -> Adapter:
            other = sibling(model)
            if pixels == self.spec.default:
                return other.taking(other.spec.default)
            return other.taking(other.spec.inherit(pixels, same_kind=other.adapter.kind == self.adapter.kind))

        return replace(adapter, sibling=adapt_sibling)


@dataclass(frozen=True)
class ImageModel:
    """What a format offers for images. Its input size is known before any image is read."""

    adapt: Callable[[Shape], SizedImageModel]
    shape: Shape | None = None
    """The size that the model works at, if it declares one."""
    resizes: bool = False
    """Whether it brings any image to that size by itself."""
    crops: bool = False
    """Whether, in doing so, it keeps the proportions and cuts off the sides."""
    names: tuple[str, ...] = ()
    """What it calls its classes, though the data may number them."""
    channels_first: bool = False
    """Whether it works with channels first, so that a map which it returns is likely to be laid out so too."""


def adapt_network(network: Network, shape: Shape, name: str, kind: str, **fields: Any) -> Adapter:
    """Return the adapter of a torch network, with its gradient and cost. `fields` are further fields of it."""
    network = with_bearable_precision(with_fastest_layout(network, shape), shape)
    placement = place(network, shape)
    network = replace(network, limit=placement.forward)
    fields |= {"cost": network.cost(shape), "placement": placement}
    return Adapter(name, kind, network.score, gradient=network.gradient, **fields)


@dataclass(frozen=True)
class InputLayout:
    """The input of a model that declares its shape, as ONNX and Keras models do."""

    shape: Shape | None
    channels: int
    """3, 1, or 0 where grey images have no axis of channels."""
    channels_first: bool

    def arrange(self, images: Any) -> Any:
        """Return an array or tensor of shape (n, height, width, 3) in this layout."""
        if self.channels < 3:
            images = sum(images[..., channel : channel + 1] * weight for channel, weight in enumerate(LUMA))
        if not self.channels:
            return images[..., 0]
        return images.swapaxes(2, 3).swapaxes(1, 2) if self.channels_first else images

    @property
    def notes(self) -> list[str]:
        return [GREY_NOTE] if self.channels < 3 else []


def read_layout(declared: Sequence[Any], model_kind: str) -> InputLayout:
    """Return the layout of a declared shape, which begins with the batch. A size that is no positive number is free."""
    sizes = [size if isinstance(size, int) and size > 0 else None for size in declared[1:]]
    channels_first = len(sizes) == 3 and sizes[0] in (1, 3)
    channels_last = len(sizes) == 3 and sizes[2] in (1, 3)
    if len(sizes) == 2:
        height, width = sizes
        channels = None
    elif channels_first and not channels_last:
        channels, height, width = sizes
    elif channels_last and not channels_first:
        height, width, channels = sizes
    else:
        raise InputError(
            f"cannot tell where the {model_kind}'s input of shape {tuple(declared)} has its 1 or 3 channels; "
            "give a function of an RGB array that runs it"
        )
    return InputLayout((height, width) if height and width else None, channels or 0, channels_first)
