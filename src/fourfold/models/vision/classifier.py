"""From what the user names as an image classifier to its adapter."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourfold.data.images import Shape
from fourfold.errors import InputError
from fourfold.models.adapter import Adapter
from fourfold.models.device import placed
from fourfold.models.function import adapt_function
from fourfold.models.load import find_model, is_address
from fourfold.models.vision.network import LUMA, Network, fitted, grey, guess_cost


@dataclass(frozen=True)
class Classifier:
    """A model that is loaded, and waits to learn the images' size."""

    adapt: Callable[[Shape], Adapter]
    shape: Shape | None = None
    """The size that it works at, where it says."""
    resizes: bool = False
    """It brings any image to that size by itself."""
    crops: bool = False
    """In doing so it keeps the proportions and cuts off the sides."""
    names: tuple[str, ...] = ()
    """What it calls its classes, though the data may number them."""


def load_classifier(model: object, trust_pickle: bool = False, device: str = "auto") -> Classifier:
    if is_address(model):
        raise InputError("images cannot be sent to an address; give a Python function that calls the service")
    found = find_model(model, trust_pickle)
    classifier = _classifier(found.model, device)

    def adapt(shape: Shape) -> Adapter:
        adapter = found.stamp(classifier.adapt(shape))
        return replace(adapter, sibling=lambda other: _classifier(other, device).adapt(shape))

    return replace(classifier, adapt=adapt)


def _classifier(model: Any, device: str) -> Classifier:
    if _is(model, "torch.nn", "Module"):
        return Classifier(lambda shape: _adapt_module(model, shape, device))
    return Classifier(lambda shape: _adapt_function(model, shape))


def _is(model: Any, module: str, name: str) -> bool:
    """A model can only be a library's if that has been imported, which takes seconds."""
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def adapt_network(network: Network, shape: Shape, name: str, kind: str, native: Any) -> Adapter:
    notes = ["It takes one channel, so it was given each image's brightness."] if network.feed is grey else []
    return Adapter(
        name, kind, network.score, gradient=network.gradient, native=native, cost=network.cost(shape), notes=notes
    )


def _adapt_module(module: Any, shape: Shape, device: str) -> Adapter:
    import torch

    name = getattr(module, "original_name", type(module).__name__)
    if any(torch.nn.parameter.is_lazy(weight) for weight in module.parameters()):
        raise InputError(f"the {name} has lazy layers with no weights yet; train or load it before auditing it")
    return adapt_network(fitted(placed(module, device), shape), shape, name, f"PyTorch module ({name})", module)


def _adapt_function(model: Any, shape: Shape) -> Adapter:
    adapter = replace(adapt_function(model), features=None, cost=guess_cost(shape))
    width, pixels = getattr(model, "n_features_in_", None), shape[0] * shape[1]
    if width not in (pixels, 3 * pixels):
        return adapter
    what = "brightness" if width == pixels else "red, green and blue"
    note = f"It takes {width:,} numbers, so it was given each pixel's {what} from 0 to 1, row by row."
    flat = adapter.after(lambda block: (block @ np.array(LUMA) if width == pixels else block).reshape(len(block), -1))
    return replace(flat, notes=[note])
