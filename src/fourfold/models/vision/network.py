"""Running a torch module on a block of images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.errors import ModelError, brief
from fourfold.models.device import device_of, has_bf16
from fourfold.models.formats.torch_module import borrowed, forward

LUMA = (0.299, 0.587, 0.114)
GREY = "It takes one channel, so it was given each image's brightness."
_DEEP, _ROUNDING = 16, 1e-4
"""The fewest convolutions that gain from another layout, and the share by which that may move an answer."""


def channels_first(block: Any) -> Any:
    """Always a copy, laid out as usual: a first layer may work in place, and a later one may call view."""
    import torch

    return block.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)


def grey(block: Any) -> Any:
    # Not a product of matrices, which bf16 would round.
    return (block * block.new_tensor(LUMA)).sum(dim=3)[:, None]


@dataclass(frozen=True)
class Network:
    module: Any
    feed: Callable[[Any], Any] = channels_first
    """From a tensor (n, height, width, 3) to the module's input, differentiably."""
    call: Callable[[Any, Any], Any] = forward
    """From the module and its input to one tensor."""
    channels_last: bool = False
    """The input has the same shape and values, with each pixel's channels side by side in memory."""

    def score(self, block: Pixels) -> Any:
        import torch

        with borrowed(self.module), torch.no_grad():
            return _array(self._run(self._tensor(block)))

    def gradient(self, block: Pixels, weigh: Callable[[Any], Any], fast: bool = False) -> Pixels:
        """See `Adapter.gradient`. Zeros where the answers have no derivative. No weight's gradient is computed."""
        import torch

        with borrowed(self.module), torch.inference_mode(False), torch.enable_grad():
            given = self._tensor(block).requires_grad_()
            scores = self._run(given, fast and has_bf16(given.device))
            weights, slopes = weigh(_array(scores)), None
            if scores.requires_grad:
                weights = torch.as_tensor(np.asarray(weights), dtype=scores.dtype, device=scores.device)
                try:
                    (slopes,) = torch.autograd.grad(scores, given, weights.reshape(scores.shape), allow_unused=True)
                except RuntimeError as error:
                    if "not implemented" not in str(error):
                        raise
        return np.zeros(block.shape, np.float32) if slopes is None else _array(slopes.contiguous())

    def cost(self, shape: Shape) -> float:
        """The multiply-adds of one answer, counted and not timed, so that budgets repeat."""
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        with borrowed(self.module), torch.no_grad(), FlopCounterMode(display=False) as counter:
            self._run(self._tensor(blank(1, shape)))
        weights = sum(weight.numel() for weight in self.module.parameters())
        return float(max(counter.get_total_flops() / 2, weights, 3 * shape[0] * shape[1]))

    def _tensor(self, block: Pixels) -> Any:
        import torch

        return torch.from_numpy(np.require(block, np.float32, ["C", "W"])).to(device_of(self.module))

    def _run(self, given: Any, in_bf16: bool = False) -> Any:
        import torch

        own = chain(self.module.parameters(), self.module.buffers())
        dtype = next((part.dtype for part in own if part.is_floating_point()), torch.float32)
        fed = self.feed(given).to(dtype)
        if self.channels_last:
            fed = fed.contiguous(memory_format=torch.channels_last)
        if not in_bf16:
            return self.call(self.module, fed)
        with torch.autocast(given.device.type, torch.bfloat16):
            return self.call(self.module, fed)


def fitted(module: Any, shape: Shape, call: Callable[[Any, Any], Any] = forward) -> Network:
    """Fed with three channels, or with one if only that works."""
    problems = []
    for feed in (channels_first, grey):
        network = Network(module, feed, call)
        try:
            # A module that reshapes its input may take each channel for an image.
            if (answered := network.score(blank(2, shape)).shape)[:1] == (2,):
                return network
            problems.append(f"returned shape {answered}")
        except ModelError:
            raise
        except Exception as error:
            problems.append(f"raised {brief(error)}")
    raise ModelError(
        f"given a tensor of shape {(2, 3, *shape)}, the torch module {problems[0]}; "
        "if it takes another size, set --image-size"
    )


def quickest(network: Network, shape: Shape) -> Network:
    """A CPU convolves about a fifth sooner with channels last. Some modules refuse that layout, or misread it."""
    import torch

    layers = sum(isinstance(part, torch.nn.Conv2d) for part in network.module.modules())
    if layers < _DEEP or device_of(network.module).type != "cpu":
        return network
    other, seen = replace(network, channels_last=True), []
    # Two images, since a view across images still works on one.
    test = np.random.default_rng(0).random((2, *shape, 3), np.float32)

    def weigh(scores: Any) -> Any:
        seen.append(scores)
        return np.ones_like(scores)

    try:
        usual = network.score(test)
        other.gradient(test, weigh)
    except Exception:
        return network
    return other if np.abs(seen[0] - usual).max() <= _ROUNDING * np.abs(usual).max() else network


def blank(count: int, shape: Shape) -> Pixels:
    return np.full((count, *shape, 3), 0.5, np.float32)


def guess_cost(shape: Shape, weights: float | None = None) -> float:
    """For a black box. Both rules give about ResNet-50's cost at its size."""
    pixels = shape[0] * shape[1]
    return max(min(1.6 * pixels**2, 8e4 * pixels) if weights is None else weights * max(pixels / 300, 1), 3 * pixels)


def _array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()
