"""An image classifier that is loaded, and waits to learn the images' size and the format of its pixels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fourfold.data.images import Shape
from fourfold.models.adapter import Adapter
from fourfold.models.vision.network import Network, quickest
from fourfold.models.vision.pixels import PixelSpec, fed
from fourfold.record.pixels import PixelFormat


@dataclass(frozen=True)
class SizedClassifier:
    """A classifier that knows the images' size."""

    adapter: Adapter
    """It takes a block in the model's own format, with the channels last."""
    spec: PixelSpec
    sibling: Callable[[Any], "SizedClassifier"] | None = None
    """Adapts what a trainer returns, to the same size."""

    def taking(self, pixels: PixelFormat) -> Adapter:
        """Return an adapter that takes RGB from 0 to 1, and hands the model this format."""
        if (sibling := self.sibling) is None:
            return fed(self.adapter, pixels)

        def adapt_sibling(model: Any) -> Adapter:
            other = sibling(model)
            if pixels == self.spec.default:
                return other.taking(other.spec.default)
            return other.taking(other.spec.inherit(pixels, same_kind=other.adapter.kind == self.adapter.kind))

        return replace(fed(self.adapter, pixels), sibling=adapt_sibling)


@dataclass(frozen=True)
class Classifier:
    adapt: Callable[[Shape], SizedClassifier]
    shape: Shape | None = None
    """The size that it works at, where it says."""
    resizes: bool = False
    """It brings any image to that size by itself."""
    crops: bool = False
    """In doing so it keeps the proportions and cuts off the sides."""
    names: tuple[str, ...] = ()
    """What it calls its classes, though the data may number them."""


def adapt_network(network: Network, shape: Shape, name: str, kind: str, **more: Any) -> Adapter:
    network = quickest(network, shape)
    return Adapter(name, kind, network.score, gradient=network.gradient, cost=network.cost(shape), **more)
