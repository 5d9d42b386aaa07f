"""An image classifier that is loaded, and waits to learn the images' size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fourfold.data.images import Shape
from fourfold.models.adapter import Adapter
from fourfold.models.vision.network import Network, quickest


@dataclass(frozen=True)
class Classifier:
    adapt: Callable[[Shape], Adapter]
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
