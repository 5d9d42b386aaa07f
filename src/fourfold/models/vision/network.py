"""Running a torch module on a batch of images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.errors import ModelError, brief
from fourfold.models.device import device_of, has_bf16
from fourfold.models.torch_module import evaluating, forward

LUMA = (0.299, 0.587, 0.114)
GREY_NOTE = "It takes one channel, so it was given each image's brightness."
_MIN_CONVOLUTIONS = 16
"""A shallower network gains nothing from another memory layout."""
_LAYOUT_TOLERANCE = 1e-4
"""The share by which another memory layout may move a score."""


def channels_first(images: Any) -> Any:
    """Return a contiguous copy with channels first. A first layer may work in place, and a later one may call view."""
    import torch

    return images.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)


def to_grey(images: Any) -> Any:
    # A product of matrices would be rounded in bf16.
    return (images * images.new_tensor(LUMA)).sum(dim=3)[:, None]


@dataclass(frozen=True)
class Network:
    """A torch module, with the steps that lead to its input and from its output."""

    module: Any
    feed: Callable[[Any], Any] = channels_first
    """Turns a tensor (n, height, width, 3) into the module's input, differentiably."""
    call: Callable[[Any, Any], Any] = forward
    """Takes the module and its input, and returns one tensor."""
    channels_last: bool = False
    """Whether each pixel's channels lie side by side in memory. The input's shape and values are the same."""

    def score(self, images: Pixels) -> Any:
        import torch

        with evaluating(self.module), torch.no_grad():
            return _to_array(self._run(self._to_tensor(images)))

    def gradient(self, images: Pixels, weigh: Callable[[Any], Any], fast: bool = False) -> Pixels:
        """Return what `Adapter.gradient` does, or zeros if the scores have none. No weight's gradient is computed."""
        import torch

        gradient = None
        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            inputs = self._to_tensor(images).requires_grad_()
            scores = self._run(inputs, fast and has_bf16(inputs.device))
            weights = weigh(_to_array(scores))
            if scores.requires_grad:
                weights = torch.as_tensor(np.asarray(weights), dtype=scores.dtype, device=scores.device)
                try:
                    (gradient,) = torch.autograd.grad(scores, inputs, weights.reshape(scores.shape), allow_unused=True)
                except RuntimeError as error:
                    if "not implemented" not in str(error):
                        raise
        return np.zeros(images.shape, np.float32) if gradient is None else _to_array(gradient.contiguous())

    def cost(self, shape: Shape) -> float:
        """Return the multiply-adds of one prediction. They are counted and not timed, so that budgets repeat."""
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        with evaluating(self.module), torch.no_grad(), FlopCounterMode(display=False) as counter:
            self._run(self._to_tensor(blank_images(1, shape)))
        weights = sum(weight.numel() for weight in self.module.parameters())
        return float(max(counter.get_total_flops() / 2, weights, 3 * shape[0] * shape[1]))

    def _to_tensor(self, images: Pixels) -> Any:
        import torch

        return torch.from_numpy(np.require(images, np.float32, ["C", "W"])).to(device_of(self.module))

    def _run(self, images: Any, in_bf16: bool = False) -> Any:
        import torch

        tensors = chain(self.module.parameters(), self.module.buffers())
        dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
        inputs = self.feed(images).to(dtype)
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        if not in_bf16:
            return self.call(self.module, inputs)
        with torch.autocast(images.device.type, torch.bfloat16):
            return self.call(self.module, inputs)


def wrap_module(module: Any, shape: Shape, call: Callable[[Any, Any], Any] = forward) -> Network:
    """Return the module as a network that is fed three channels, or one if only that works."""
    problems = []
    for feed in (channels_first, to_grey):
        network = Network(module, feed, call)
        try:
            output_shape = network.score(blank_images(2, shape)).shape
        except ModelError:
            raise
        except Exception as error:
            problems.append(f"raised {brief(error)}")
            continue
        # A module that reshapes its input may take each channel for an image.
        if output_shape[:1] == (2,):
            return network
        problems.append(f"returned shape {output_shape}")
    raise ModelError(
        f"given a tensor of shape {(2, 3, *shape)}, the torch module {problems[0]}; "
        "if it takes another size, set --image-size"
    )


def with_fastest_layout(network: Network, shape: Shape) -> Network:
    """Return the network with channels last in memory, unless it gains nothing, refuses that layout or misreads it.

    A CPU convolves about a fifth faster that way.
    """
    import torch

    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in network.module.modules())
    if convolutions < _MIN_CONVOLUTIONS or device_of(network.module).type != "cpu":
        return network
    candidate = replace(network, channels_last=True)
    candidate_scores = []
    # It takes two images to show a view across images, which still works on one.
    probe = np.random.default_rng(0).random((2, *shape, 3), np.float32)

    def weigh(scores: Any) -> Any:
        candidate_scores.append(scores)
        return np.ones_like(scores)

    try:
        usual_scores = network.score(probe)
        candidate.gradient(probe, weigh)
    except Exception:
        return network
    difference = np.abs(candidate_scores[0] - usual_scores).max()
    return candidate if difference <= _LAYOUT_TOLERANCE * np.abs(usual_scores).max() else network


def blank_images(count: int, shape: Shape) -> Pixels:
    return np.full((count, *shape, 3), 0.5, np.float32)


def guess_cost(shape: Shape, weights: float | None = None) -> float:
    """Return a guess at a black box's multiply-adds. Both rules give about ResNet-50's cost at its size."""
    pixels = shape[0] * shape[1]
    guess = min(1.6 * pixels**2, 8e4 * pixels) if weights is None else weights * max(pixels / 300, 1)
    return max(guess, 3 * pixels)


def _to_array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    is_half_precision = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half_precision else tensor).numpy()
