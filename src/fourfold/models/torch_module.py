"""Running a user's torch module without changing it, whatever its inputs stand for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np

from fourfold.errors import ModelError
from fourfold.stats.arrays import Floats


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Put the module in evaluation mode. Afterwards restore each layer's mode, and any buffer that changed."""
    import torch

    modes = [(layer, layer.training) for layer in module.modules() if hasattr(layer, "training")]
    buffers = [
        (layer, name, buffer, buffer.detach().clone())
        for layer in module.modules()
        for name, buffer in layer.named_buffers(recurse=False)
    ]
    try:
        # An exported program has its mode built in, and refuses another.
        with suppress(NotImplementedError):
            module.eval()
        yield
    finally:
        # A module may do more in train() than set a flag. Parents come first, so each layer has the last word.
        for layer, training in modes:
            if layer.training != training:
                layer.train(training)
        for layer, name, buffer, original in buffers:
            if getattr(layer, name) is not buffer:
                setattr(layer, name, buffer)
            if buffer.layout == torch.strided and not torch.equal(buffer, original):
                buffer.data = original


def forward(module: Any, inputs: Any) -> Any:
    """Return the module's one tensor of scores, with a row for each input."""
    import torch

    raw = module(inputs)
    if isinstance(raw, tuple | list) and len(raw) == 1:
        raw = raw[0]
    scores = raw.get("logits") if isinstance(raw, Mapping) else getattr(raw, "logits", raw)
    if not isinstance(scores, torch.Tensor):
        raise ModelError(f"the torch module returned a {type(raw).__name__}; wrap it in one that returns one tensor")
    # squeeze() takes the axis of rows too, when there is one row.
    return scores[None] if len(inputs) == 1 and scores.shape[:1] != (1,) else scores


def predict(module: Any, x: Any) -> Any:
    """Return the module's scores for an array of inputs, as an array."""
    import torch

    with evaluating(module), torch.no_grad():
        return _to_array(forward(module, _to_tensor(module, x)))


def input_gradient(module: Any, x: Any, weigh: Callable[[Any], Any]) -> Floats:
    """Return what `Adapter.gradient` does, or zeros if the scores have none. No gradient is left on a weight."""
    import torch

    with evaluating(module), torch.inference_mode(False), torch.enable_grad():
        inputs = _to_tensor(module, x).requires_grad_()
        # The module gets a copy, since a first layer may work in place.
        scores = forward(module, inputs.clone())
        if not scores.requires_grad:
            return np.zeros(x.shape)
        weights = torch.as_tensor(np.asarray(weigh(_to_array(scores))), dtype=scores.dtype, device=scores.device)
        (gradient,) = torch.autograd.grad(scores, inputs, weights.reshape(scores.shape), allow_unused=True)
    return np.zeros(x.shape) if gradient is None else np.asarray(_to_array(gradient), np.float64)


def _to_tensor(module: Any, x: Any) -> Any:
    """Return the array in the module's own dtype, on its own device."""
    import torch

    tensors = chain(module.parameters(), module.buffers())
    template = next((tensor for tensor in tensors if tensor.is_floating_point()), None)
    return torch.tensor(x, dtype=torch.float32) if template is None else template.new_tensor(x)


def _to_array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
