"""Running a user's torch module without changing it, whatever its inputs stand for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fourfold.errors import ModelError
from fourfold.models.device import device_of
from fourfold.models.precision import SharedContext, own_precision
from fourfold.stats.arrays import Floats

_COMPARED_CALLS = 2
"""For a module's first calls every buffer is compared, since batch normalization writes to its own without a trace."""


class _Copy(NamedTuple):
    buffer: Any
    version: int
    values: Any
    """They are kept on the host, since they last as long as the module."""


class _Guard:
    """What puts one module into evaluation mode, and hands it back as it came.

    Nearly every module leaves its buffers alone. So after the first calls a buffer is copied again only if its
    version shows a write, or if the module has been seen to write to it.
    """

    def __init__(self) -> None:
        self.context = SharedContext()
        self._copies: dict[tuple[int, str], _Copy] = {}
        self._written: set[tuple[int, str]] = set()
        self._calls = 0

    @contextmanager
    def evaluating(self, module: Any) -> Iterator[None]:
        layers = list(module.modules())
        modes = [(layer, layer.training) for layer in layers if hasattr(layer, "training")]
        buffers = {
            (index, name): buffer
            for index, layer in enumerate(layers)
            for name, buffer in layer._buffers.items()
            if buffer is not None
        }
        compared = buffers.keys() if self._calls < _COMPARED_CALLS else self._written
        for key, buffer in buffers.items():
            copy = self._copies.get(key)
            if key in compared or copy is None or copy.buffer is not buffer or copy.version != _version(buffer):
                self._copies[key] = _Copy(buffer, _version(buffer), buffer.detach().to("cpu", copy=True))
        try:
            if any(training for _, training in modes):
                # An exported program has its mode built in, and refuses another.
                with suppress(NotImplementedError):
                    module.eval()
            yield
        finally:
            # A module may do more in train() than set a flag. Parents come first, so each layer has the last word.
            for layer, training in modes:
                if layer.training != training:
                    layer.train(training)
            for key, buffer in buffers.items():
                index, name = key
                if layers[index]._buffers[name] is not buffer:
                    setattr(layers[index], name, buffer)
                if key in compared or self._copies[key].version != _version(buffer):
                    self._restore(key, buffer)

    def count_call(self) -> None:
        """Note that the module has run to its end, and so has shown which buffers it writes to."""
        self._calls += 1

    def _restore(self, key: tuple[int, str], buffer: Any) -> None:
        import torch

        if buffer.layout == torch.strided and not torch.equal(buffer.cpu(), self._copies[key].values):
            buffer.data = self._copies.pop(key).values.to(buffer.device)
            self._written.add(key)


def _version(buffer: Any) -> int:
    """Return torch's count of the writes to a tensor. One that was made in inference mode has no such count."""
    return 0 if buffer.is_inference() else int(buffer._version)


_GUARDS: WeakKeyDictionary[Any, _Guard] = WeakKeyDictionary()


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Run the module in evaluation mode and its own precision. Afterwards restore each layer's mode and buffers."""
    guard = _GUARDS.get(module) or _GUARDS.setdefault(module, _Guard())
    with guard.context.using(partial(guard.evaluating, module)), own_precision(device_of(module)):
        yield
    guard.count_call()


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
