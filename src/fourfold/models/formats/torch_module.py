"""Loading a torch module, and borrowing one, whatever its inputs stand for."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from fourfold.errors import InputError, ModelError, brief
from fourfold.models.extras import need, remedy
from fourfold.stats.arrays import Floats

WEIGHTS_ONLY = "build the module and load them in a Python file, and give python:MODULE:ATTRIBUTE"


def load_torch(path: Path) -> Any:
    """A pickled module, TorchScript or an exported program. Each can run code, so the file must be trusted."""
    torch = need("torch", path.name)
    try:
        parts = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
        if any(part.endswith(("/archive_format", "serialized_exported_program.json")) for part in parts):
            with path.open("rb") as file:
                loaded = torch.export.load(file).module()
        elif any(part.endswith("/constants.pkl") for part in parts):
            loaded = torch.jit.load(path, map_location="cpu")
        else:
            loaded = torch.load(path, map_location="cpu", weights_only=False)
    except Exception as error:
        fix = remedy(error, "the module's class must be importable, and the file whole")
        raise InputError(f"cannot load {path.name} ({brief(error)}); {fix}") from error
    if isinstance(loaded, Mapping):
        raise InputError(f"{path.name} holds weights, not a model; {WEIGHTS_ONLY}")
    return loaded


@contextmanager
def borrowed(module: Any) -> Iterator[None]:
    """In evaluation mode for the while. Each part then gets back its own mode, and any buffer that changed."""
    import torch

    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    buffers = [
        (part, name, buffer, buffer.detach().clone())
        for part in module.modules()
        for name, buffer in part.named_buffers(recurse=False)
    ]
    try:
        # An exported program has its mode built in, and refuses another.
        with suppress(NotImplementedError):
            module.eval()
        yield
    finally:
        # A module may do more in train() than set a flag. Parents come first, so each part has the last word.
        for part, training in modes:
            if part.training != training:
                part.train(training)
        for part, name, buffer, before in buffers:
            if getattr(part, name) is not buffer:
                setattr(part, name, buffer)
            if buffer.layout == torch.strided and not torch.equal(buffer, before):
                buffer.data = before


def answers(module: Any, x: Any) -> Any:
    """From an array to an array."""
    import torch

    with borrowed(module), torch.no_grad():
        return _array(forward(module, _tensor(module, x)))


def gradients(module: Any, x: Any, weigh: Callable[[Any], Any]) -> Floats:
    """See `Adapter.gradient`. Zeros where the answers have no derivative. No gradient is left on a weight."""
    import torch

    with borrowed(module), torch.inference_mode(False), torch.enable_grad():
        given = _tensor(module, x).requires_grad_()
        # A copy, since a first layer may work in place.
        scores = forward(module, given.clone())
        if not scores.requires_grad:
            return np.zeros(x.shape)
        weights = torch.as_tensor(np.asarray(weigh(_array(scores))), dtype=scores.dtype, device=scores.device)
        (slopes,) = torch.autograd.grad(scores, given, weights.reshape(scores.shape), allow_unused=True)
    return np.zeros(x.shape) if slopes is None else np.asarray(_array(slopes), np.float64)


def _tensor(module: Any, x: Any) -> Any:
    """In the module's own dtype, on its own device."""
    import torch

    like = next((own for own in chain(module.parameters(), module.buffers()) if own.is_floating_point()), None)
    return torch.tensor(x, dtype=torch.float32) if like is None else like.new_tensor(x)


def forward(module: Any, given: Any) -> Any:
    """The one tensor of scores, with a row for each input."""
    import torch

    raw = module(given)
    if isinstance(raw, tuple | list) and len(raw) == 1:
        raw = raw[0]
    scores = raw.get("logits") if isinstance(raw, Mapping) else getattr(raw, "logits", raw)
    if not isinstance(scores, torch.Tensor):
        raise ModelError(f"the torch module returned a {type(raw).__name__}; wrap it in one that returns one tensor")
    # squeeze() takes the axis of rows too, when there is one row.
    return scores[None] if len(given) == 1 and scores.shape[:1] != (1,) else scores


def _array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
