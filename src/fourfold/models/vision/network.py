"""Running a torch module on a batch of images."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from fourfold.data.images import Pixels, Shape
from fourfold.errors import ModelError, brief
from fourfold.models.batch_limit import BatchLimit, power_of_two
from fourfold.models.device import Placement, allocated_memory, batch_memory, device_of, has_bf16, is_gpu
from fourfold.models.tensors import Block, concatenate, is_tensor, to_device, to_host
from fourfold.models.torch_module import evaluating, forward

LUMA = (0.299, 0.587, 0.114)
GREY_NOTE = "It takes one channel, so it was given each image's brightness."
_MIN_CONVOLUTIONS = 16
"""A shallower network gains nothing from another memory layout."""
_LAYOUT_TOLERANCE = 1e-4
"""The share by which another memory layout may move a score."""
MAX_PASS_IMAGES = 1024
MAX_PASS_VALUES = 2**27
"""A larger pass makes a GPU no faster, and its layers' outputs may pass the 2**31 values that kernels can index."""
_PIXEL_COPIES = 16
"""About how many copies of an image a loop holds on the device, beside the network's own."""
_FORWARD_SHARE = 0.25
"""About how much of a gradient's memory a prediction takes, since it keeps no layer's output."""
_PASSES_PER_CALL = 8
_SIZES_PER_DOUBLING = 8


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
    bf16_channels_last: bool = False
    """Whether they do so in bf16 alone, which is when a GPU gains by it."""
    bears_bf16: bool = True
    limit: BatchLimit = field(default_factory=BatchLimit)
    """The most images in one pass of `score`."""

    def score(self, images: Block) -> Any:
        """Return the scores as an array, for images on the host or on the device."""
        import torch

        def score_rows(rows: slice) -> Any:
            return to_host(self._run(self._to_tensor(images[rows])))

        with evaluating(self.module), torch.no_grad():
            return concatenate(list(self.limit.map(score_rows, len(images))))

    def gradient(self, images: Block, weigh: Callable[[Any], Any], fast: bool = False) -> Block:
        """Return what `Adapter.gradient` does, or zeros if the scores have none. No weight's gradient is computed.

        The gradient is a tensor if the images are. Only the scores and their weights pass through the host.
        """
        import torch

        gradient = None
        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            inputs = self._to_tensor(images).requires_grad_()
            scores = self._run(inputs, fast and self.bears_bf16 and has_bf16(inputs.device))
            weights = weigh(to_host(scores))
            if scores.requires_grad:
                weights = torch.as_tensor(np.asarray(weights), dtype=scores.dtype, device=scores.device)
                try:
                    (gradient,) = torch.autograd.grad(scores, inputs, weights.reshape(scores.shape), allow_unused=True)
                except RuntimeError as error:
                    if "not implemented" not in str(error):
                        raise
        gradient = torch.zeros_like(inputs) if gradient is None else gradient.contiguous()
        return gradient if is_tensor(images) else to_host(gradient)

    def cost(self, shape: Shape) -> float:
        """Return the multiply-adds of one prediction. They are counted and not timed, so that budgets repeat."""
        import torch
        from torch.utils.flop_counter import FlopCounterMode

        with evaluating(self.module), torch.no_grad(), FlopCounterMode(display=False) as counter:
            self._run(self._to_tensor(blank_images(1, shape)))
        weights = sum(weight.numel() for weight in self.module.parameters())
        return float(max(counter.get_total_flops() / 2, weights, 3 * shape[0] * shape[1]))

    def _to_tensor(self, images: Block) -> Any:
        if not is_tensor(images):
            return to_device(np.asarray(images, np.float32), device_of(self.module))
        # A tensor that was made in the user's inference mode can take no gradient.
        return (images.clone() if images.is_inference() else images.detach()).to(device_of(self.module))

    def _run(self, images: Any, in_bf16: bool = False) -> Any:
        import torch

        tensors = chain(self.module.parameters(), self.module.buffers())
        dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
        inputs = self.feed(images).to(dtype)
        padding = padded_size(len(images)) - len(images) if images.device.type == "cuda" else 0
        if padding:
            inputs = torch.cat([inputs, inputs[:padding].detach()])
        if self.channels_last or (in_bf16 and self.bf16_channels_last):
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        # A model in half precision is as fast as it is, and bf16 has fewer digits.
        if in_bf16 and dtype == torch.float32:
            with torch.autocast(images.device.type, torch.bfloat16):
                scores = self.call(self.module, inputs)
        else:
            scores = self.call(self.module, inputs)
        return scores[: len(images)] if padding else scores


def padded_size(count: int) -> int:
    """Return the size to which a batch is filled up on a CUDA device, which is at most an eighth more.

    cuDNN plans every convolution anew for each size of batch, and an attack's batch shrinks at nearly every step.
    """
    step = max(power_of_two(count) // _SIZES_PER_DOUBLING, 1)
    return -(-count // step) * step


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
    device = device_of(module)
    other_fix = f", or if it cannot run on {device.type}, --device cpu" if is_gpu(device) else ""
    raise ModelError(
        f"given a tensor of shape {(2, 3, *shape)}, the torch module {problems[0]}; "
        f"if it takes another size, set --image-size{other_fix}"
    )


def with_fastest_layout(network: Network, shape: Shape) -> Network:
    """Return the network with channels last in memory, unless it gains nothing, refuses that layout or misreads it.

    A CPU convolves about a fifth faster that way, and it is the layout that a GPU's tensor cores work in.
    """
    import torch

    convolutions = sum(isinstance(layer, torch.nn.Conv2d) for layer in network.module.modules())
    device_type = device_of(network.module).type
    if convolutions < _MIN_CONVOLUTIONS or device_type not in ("cpu", "cuda"):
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
    if not difference <= _LAYOUT_TOLERANCE * np.abs(usual_scores).max():
        return network
    return candidate if device_type == "cpu" else replace(network, bf16_channels_last=True)


def with_bearable_precision(network: Network, shape: Shape) -> Network:
    """Return the network without its search in bf16, if a GPU would use that and one of its operations refuses it."""
    device = device_of(network.module)
    if not (is_gpu(device) and has_bf16(device)):
        return network
    try:
        network.gradient(blank_images(2, shape), np.ones_like, fast=True)
    except Exception:
        return replace(network, bears_bf16=False)
    return network


def place(network: Network, shape: Shape) -> Placement:
    """Return where the network runs and, on a GPU, the batches that fill its memory.

    They are powers of two, so that a little more or less free memory leaves them, and with them the rounding, the same.
    """
    device = device_of(network.module)
    if not is_gpu(device):
        return Placement(device)
    values = 3 * shape[0] * shape[1]
    activations = _gradient_memory(network, shape)
    memory = batch_memory(device)

    def limit(share: float) -> BatchLimit:
        fitting = memory / (share * activations + _PIXEL_COPIES * 4 * values)
        return BatchLimit(power_of_two(min(fitting, MAX_PASS_IMAGES, MAX_PASS_VALUES / values)))

    forward_limit = limit(_FORWARD_SHARE)
    return Placement(device, _PASSES_PER_CALL * forward_limit.size, forward_limit, limit(1))


def _gradient_memory(network: Network, shape: Shape) -> int:
    """Return the bytes that a GPU holds for one image between the forward pass and the backward pass."""
    device = device_of(network.module)
    before = allocated_memory(device)
    held = 0

    def weigh(scores: Any) -> Any:
        nonlocal held
        held = allocated_memory(device) - before
        return np.ones_like(scores)

    # A network that refuses gradients may still predict. Its batches shrink if they turn out too large.
    with suppress(Exception):
        network.gradient(blank_images(1, shape), weigh)
    return max(held, 0)


def blank_images(count: int, shape: Shape) -> Pixels:
    return np.full((count, *shape, 3), 0.5, np.float32)


def guess_cost(shape: Shape, weights: float | None = None) -> float:
    """Return a guess at a black box's multiply-adds. Both rules give about ResNet-50's cost at its size."""
    pixels = shape[0] * shape[1]
    guess = min(1.6 * pixels**2, 8e4 * pixels) if weights is None else weights * max(pixels / 300, 1)
    return max(guess, 3 * pixels)
