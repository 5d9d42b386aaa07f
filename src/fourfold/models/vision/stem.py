"""Reading a network's pixel range from its stem: all that comes before its first layer with weights.

A network may scale its input in a layer, in bare operations or in a function, so the stem is measured and not read:
plain images are sent in, and what comes out shows which range becomes numbers near 1.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.models.vision.network import Network
from fourfold.models.vision.pixels import BYTES, UNIT, PixelSpec


def measure_stem(stem: Callable[[Pixels], Any], shape: Shape) -> PixelSpec:
    """Return the pixel range that the stem shows. `stem` gives the input of the first layer with weights."""

    def response(level: float) -> float:
        return float(np.median(stem(np.full((1, *shape, 3), level, np.float32))))

    try:
        at_zero, at_half, at_one = map(response, (0, 0.5, 1))
    except Exception:
        # A graph that cannot be cut open, such as TorchScript's, shows nothing. It may still predict well.
        return PixelSpec()
    gain = at_one - at_zero
    # What does not rise in a straight line has been through more than a scaling.
    if not (gain > 1e-3 and abs(at_half - at_zero - gain / 2) < 0.1 * gain):
        return PixelSpec()
    centre = -at_zero / gain
    if gain < 0.03 or 20 < centre < 235:
        return PixelSpec(BYTES, "graph")
    return PixelSpec(UNIT, "graph") if gain > 100 or 0.1 < centre < 0.9 else PixelSpec()


def torch_stem(network: Network, images: Pixels) -> Any:
    """Return what reaches the network's first convolution or linear layer."""
    import torch

    captured: list[Any] = []

    def capture(layer: Any, inputs: Any) -> None:
        if not captured:
            captured.append(inputs[0].float().cpu().numpy().copy())

    with ExitStack() as hooks:
        for layer in network.module.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(capture))
        network.score(images)
    return captured[0]
